package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"

	"github.com/operator-chaos/operator-chaos/internal/testing/programs"
	"github.com/operator-chaos/operator-chaos/reports"
)

func skipUnlessAsked(t *testing.T) {
	t.Helper()
	if os.Getenv("OPERATOR_CHAOS_E2E") != "1" {
		t.Skip("builds real operators, which takes minutes: set OPERATOR_CHAOS_E2E=1")
	}
}

func audit(t *testing.T, dir string, args ...string) *icmd.Result {
	t.Helper()
	return icmd.RunCmd(icmd.Cmd{Command: append([]string{programs.OperatorChaos(t), "audit", "-o", "json"}, args...), Dir: dir, Env: append(os.Environ(), "XDG_STATE_HOME="+t.TempDir())})
}

// failures maps each trial that fails the audit to its cause, or to why it was not judged.
func failures(t *testing.T, dir string, args ...string) map[string]string {
	t.Helper()
	began := time.Now()
	ran := audit(t, dir, args...)
	var report reports.Report
	assert.NilError(t, json.Unmarshal([]byte(ran.Stdout()), &report), ran.Stderr())
	var text strings.Builder
	assert.NilError(t, report.WriteText(&text, reports.TextOptions{Table: true}))
	t.Logf("%s\nin %.0f s", &text, time.Since(began).Seconds())
	failed := map[string]string{}
	for _, result := range report.Results {
		_, name, _ := strings.Cut(result.Experiment, ".")
		if result.CountsAs().Fails() {
			failed[name] = result.Violations[0].Cause
		} else if reports.New(result).ExitCode(reports.Degraded) != reports.ExitOK {
			failed[name] = result.Reason
		}
	}
	return failed
}

func TestAuditFindsTheKnownGaps(t *testing.T) {
	skipUnlessAsked(t)
	unwatched := func(kind string) string { return "the operator does not watch the " + kind + " kind" }
	gapsOfKubeRay := map[string]string{
		"delete-role-demo": unwatched("Role"), "delete-rolebinding-demo": unwatched("RoleBinding"), "delete-serviceaccount-demo": unwatched("ServiceAccount"),
		"selector-service-demo-head-svc": "the operator does not compare and update a Service on every reconcile",
	}
	for _, c := range []struct {
		operator operator
		// install is a path in the operator's module.
		install string
		want    map[string]string
	}{
		{operators[0], "bundle.yaml", map[string]string{"delete-service-prometheus-operated": unwatched("Service"), "selector-service-prometheus-operated": unwatched("Service")}},
		{operators[1], "config/default-with-webhooks", gapsOfKubeRay},
	} {
		t.Run(c.operator.name, func(t *testing.T) {
			module := icmd.RunCommand("go", "-C", operatorsModule, "list", "-m", "-f", "{{.Dir}}", c.operator.module).Assert(t, icmd.Success).Stdout()
			found := failures(t, operatorsModule, "--install", filepath.Join(strings.TrimSpace(module), c.install), "--resource", c.operator.resource, "--", c.operator.build(t))
			assert.DeepEqual(t, found, c.want)
		})
	}
}
