# Runs the experiments in chaos/, a job for each component, and merges the results.
name: chaos-components
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read
# Two runs on one cluster would trigger reconciles that hide each other's bugs.
concurrency: operator-chaos
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      # Raise it if no two components share an owner, or if each job has a cluster of its own.
      max-parallel: 1
      matrix:
        component: [frontend, backend]
    env:
      COMPONENT: ${{ matrix.component }}
      NAMESPACE: shop
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.OPERATOR_CHAOS_REPOSITORY }}
          ref: ${{ vars.OPERATOR_CHAOS_REF }}
          path: .operator-chaos
      - uses: actions/setup-go@v5
        with:
          go-version-file: .operator-chaos/go.mod
          cache-dependency-path: .operator-chaos/go.sum
      - name: Install
        working-directory: .operator-chaos
        run: make install
      - name: Connect
        id: connect
        env:
          CONTENT: ${{ secrets.CHAOS_KUBECONFIG }}
        run: |
          (umask 077 && printenv CONTENT > "$RUNNER_TEMP/kubeconfig")
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
      - name: Run
        # Without "chaos/ --recursive", it runs the component's bundled experiments.
        # Cancelling a job signals only the step's own process. With exec that is the run, which then reverts its fault.
        run: exec operator-chaos run chaos/ --recursive --component "$COMPONENT" -n "$NAMESPACE" --diagnose --suite-timeout 30m --report-dir results
      - name: Clean
        if: always() && steps.connect.outcome == 'success'
        run: operator-chaos clean -n "$NAMESPACE"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.component }}
          path: results
          overwrite: true
  report:
    needs: test
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.OPERATOR_CHAOS_REPOSITORY }}
          ref: ${{ vars.OPERATOR_CHAOS_REF }}
          path: .operator-chaos
      - uses: actions/setup-go@v5
        with:
          go-version-file: .operator-chaos/go.mod
          cache-dependency-path: .operator-chaos/go.sum
      - name: Install
        working-directory: .operator-chaos
        run: make install
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: results
      - name: Merge
        run: |
          operator-chaos report results --format markdown >> "$GITHUB_STEP_SUMMARY"
          operator-chaos report results --format junit --output chaos.xml
          operator-chaos report results --format html --output chaos.html
      - uses: actions/upload-artifact@v4
        with:
          name: chaos-report
          path: |
            chaos.xml
            chaos.html
          overwrite: true
