# Scans an operator every night, and keeps the earlier results for trends. It fails on each finding that is not in
# the accept file or, if there is no such file, on each finding that is new.
name: chaos-nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
# Two runs on one cluster would trigger reconciles that hide each other's bugs.
concurrency: operator-chaos
env:
  OWNER: WebApp/web
  NAMESPACE: shop
  RECOVERY_TIMEOUT: 60s
  ACCEPT_FILE: .github/chaos-accepted.yaml
jobs:
  scan:
    runs-on: ubuntu-latest
    timeout-minutes: 90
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
      - uses: actions/cache/restore@v4
        with:
          path: history
          key: chaos-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: chaos-history-
      - name: Scan
        # Cancelling a job signals only the step's own process. With exec that is the scan, which then reverts its fault.
        # The "Compare" step judges the verdicts. Any other problem fails the job here.
        run: |
          accept=()
          if [ -f "$ACCEPT_FILE" ]; then accept=(--accept "$ACCEPT_FILE"); fi
          exec operator-chaos scan "$OWNER" -n "$NAMESPACE" --allow-dangerous --recovery-timeout "$RECOVERY_TIMEOUT" \
            --suite-timeout 75m --report-dir tonight --fail-on never "${accept[@]}"
      - name: Clean
        if: always() && steps.connect.outcome == 'success'
        run: operator-chaos clean -n "$NAMESPACE"
      - uses: actions/upload-artifact@v4
        if: cancelled()
        with:
          name: results-until-cancelled
          path: tonight
          overwrite: true
      - name: Compare
        if: ${{ !cancelled() }}
        run: |
          mkdir -p history
          report=(operator-chaos report tonight) status=0
          if [ -n "$(ls history)" ]; then report+=(--baseline history --fail-on new); fi
          if [ -f "$ACCEPT_FILE" ]; then report+=(--accept "$ACCEPT_FILE" --fail-on degraded); fi
          "${report[@]}" --format html --output chaos.html || status=$?
          "${report[@]}" --format markdown >> "$GITHUB_STEP_SUMMARY" || status=$?
          exit "$status"
      - name: Keep 90 nights
        id: keep
        if: ${{ !cancelled() }}
        run: |
          cp tonight/*.json history/
          find history -name '*.json' -mtime +90 -delete
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && steps.keep.outcome == 'success' }}
        with:
          path: history
          key: chaos-history-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: chaos-report
          path: |
            chaos.html
            history
          overwrite: true
