package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/icmd"

	"github.com/operator-chaos/operator-chaos/internal/testing/programs"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

// checkGate takes a scan with every fault from red to green with its accept file, and back to red with one new gap.
func checkGate(t *testing.T, f family) {
	folder, namespace := t.TempDir(), f.owner.GetNamespace()
	tool := func(code int, args ...string) string {
		t.Helper()
		result := icmd.RunCmd(icmd.Command(programs.OperatorChaos(t), args...), icmd.Dir(folder), icmd.WithEnv("HOME="+folder, "KUBECONFIG="+sandboxtest.Shared(t).Kubeconfig()))
		result.Assert(t, icmd.Expected{ExitCode: code})
		return result.Stdout()
	}
	scan := []string{"scan", f.owner.GetKind() + "/" + f.owner.GetName(), "-n", namespace, "--allow-dangerous", "--recovery-timeout", "5s"}
	f.atRest()

	t.Log(tool(reports.ExitFailed, append(scan, "--faults", "--report-dir", "first")...))
	tool(reports.ExitOK, "report", "first", "--format", "accept", "--output", "accepted.yaml")
	accepted, err := os.ReadFile(filepath.Join(folder, "accepted.yaml"))
	assert.NilError(t, err)
	t.Log(string(accepted))
	scan = append(scan, "--accept", "accepted.yaml")
	green := tool(reports.ExitOK, append(scan, "--faults")...)
	assert.Check(t, !regexp.MustCompile("no longer matches|no test that was judged").MatchString(green), green)

	// This stands for an object that a new release makes, and does not bring back.
	made := f.members()[1].ManagedFields[0].Manager
	sandboxtest.ApplyAs(t, made, namespace, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gap, %s}}`, sandboxtest.OwnedBy(f.owner)))
	var report reports.Report
	assert.NilError(t, json.Unmarshal([]byte(tool(reports.ExitFailed, append(scan, "-o", "json")...)), &report))
	var failing []string
	for _, result := range report.Results {
		if result.CountsAs().Fails() {
			failing = append(failing, result.Experiment)
		}
	}
	assert.Check(t, cmp.DeepEqual(failing, []string{"delete-configmap-gap"}))
}
