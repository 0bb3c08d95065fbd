//go:build unix

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

const repaired = `{apiVersion: chaos.operatorchaos.io/v1alpha1, kind: ChaosExperiment, metadata: {name: repaired}, spec: {
  injection: {type: ResourceDeletion, parameters: {kind: Service, name: web}}, blastRadius: {allowDangerous: true}}}`

const checkThenEndless = `{apiVersion: chaos.operatorchaos.io/v1alpha1, kind: Workflow, metadata: {name: flow}, spec: {steps: [
  {name: check, statusCheck: {checks: [{type: resourceExists, apiVersion: v1, kind: ConfigMap, name: settings}]}},
  {name: endless, experiment: {injection: {type: ResourceDeletion, parameters: {kind: ConfigMap, name: settings}},
    hypothesis: {recoveryTimeout: 10m}, blastRadius: {allowDangerous: true}}}]}}`

func (s stage) awaitMissing(path string) {
	s.Helper()
	core := sandboxtest.Client(s, sandboxtest.Shared(s).Config()).CoreV1().RESTClient()
	sandboxtest.Await(s, path+" to be deleted", func() bool {
		return core.Get().AbsPath("/api/v1/namespaces", s.namespace, path).Do(s.Context()).Error() != nil
	})
}

func TestAKilledCommandKeepsItsFinishedResultsAndIsNotGreen(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ command, input, lastTarget, finished string }{
		"suite":    {"suite -", repaired + "\n---\n" + endless, "configmaps/settings", "repaired"},
		"workflow": {"run -", checkThenEndless, "configmaps/settings", "flow.check"},
		"scan":     {"scan webapp/web --allow-dangerous --include configmap,service --recovery-timeout 10m", "", "services/web", "delete-configmap-web-config"},
	} {
		t.Run(name, func(t *testing.T) {
			s, folder := newStage(t), t.TempDir()
			var bugs []refoperator.Bug
			if name == "scan" {
				bugs = append(bugs, refoperator.MissingWatch)
			}
			deployWebApp(t, s.namespace, "web", bugs...)
			run := s.command("operator-chaos", append(strings.Fields(test.command), "--settle", "100ms", "--report-dir", folder)...)
			run.Stdin = strings.NewReader(test.input)
			run.start()
			s.awaitMissing(test.lastTarget)
			assert.NilError(t, run.Process.Kill())
			run.exits(-1)

			report := s.command("operator-chaos", "report", folder, "--fail-on", "failed").start()
			report.exits(reports.ExitInconclusive)
			assert.Check(t, is.Regexp("Resilient .* "+test.finished+" ", report.output()))
			assert.Check(t, is.Contains(report.output(), "was killed"))
		})
	}
}

func TestACommandThatEndsLeavesOneFileOrNone(t *testing.T) {
	s, folder := newStage(t), t.TempDir()
	s.command("operator-chaos", "scan", "webapp/absent", "--allow-dangerous", "--report-dir", folder).start().exits(reports.ExitInconclusive)
	files, err := os.ReadDir(folder)
	assert.NilError(t, err)
	assert.Assert(t, is.Len(files, 0))

	deployWebApp(t, s.namespace, "web")
	run := s.command("operator-chaos", "run", "-", "--repeat", "2", "--settle", "100ms", "--report-dir", folder)
	run.Stdin = strings.NewReader(repaired)
	run.start().exits(0)
	files, err = os.ReadDir(folder)
	assert.NilError(t, err)
	assert.Assert(t, is.Len(files, 1))
	assert.Check(t, is.Regexp(`^\d{8}T\d{6}Z-\w{16}\.json$`, files[0].Name()))
	collection, err := stored.Reader{}.Read(folder)
	assert.NilError(t, err)
	assert.Check(t, is.Len(collection.Results, 2))
}

// runWithoutSpace runs a command that can create files but can write no byte to them, as on a full disk.
func (s stage) runWithoutSpace(args ...string) (output string, code int) {
	run := s.command("sh", append([]string{"-c", `ulimit -f 0 && exec operator-chaos "$@"`, "sh"}, args...)...)
	var piped strings.Builder
	run.Stdout, run.Stderr = &piped, &piped
	_ = run.Run()
	return piped.String(), run.ProcessState.ExitCode()
}

func TestAFullFolderIsFoundBeforeTheFirstFault(t *testing.T) {
	t.Parallel()
	for flag, what := range map[string]string{"--report-dir": "results", "--trace": "traces"} {
		t.Run(what, func(t *testing.T) {
			s, folder := newStage(t), t.TempDir()
			configMaps := sandboxtest.Client(t, sandboxtest.Shared(t).Config()).CoreV1().ConfigMaps(s.namespace)
			before, err := configMaps.Get(t.Context(), "settings", metav1.GetOptions{})
			assert.NilError(t, err)
			output, code := s.runWithoutSpace("run", "-", "--set", "hypothesis.recoveryTimeout=100ms", flag, folder)
			assert.Check(t, is.Equal(code, reports.ExitRefused))
			assert.Check(t, is.Contains(output, fmt.Sprintf("cannot store %s in %s: file too large; nothing was changed", what, folder)))
			after, err := configMaps.Get(t.Context(), "settings", metav1.GetOptions{})
			assert.NilError(t, err)
			assert.Equal(t, after.UID, before.UID)
		})
	}
}

func TestAFullHistoryIsFoundBeforeTheFirstFault(t *testing.T) {
	s := newStage(t)
	// The history exists, so opening it succeeds.
	s.command("operator-chaos", "status", "--local").start().exits(0)
	// This scan ends before it has a fault or a result to record.
	output, _ := s.runWithoutSpace("scan", "webapp/absent", "--allow-dangerous")
	assert.Check(t, is.Contains(output, "warning: cannot use the history"))
}

func TestAFolderThatFailsLaterStopsTheSuite(t *testing.T) {
	s, folder := newStage(t), filepath.Join(t.TempDir(), "results")
	run := s.command("operator-chaos", "run", "-", "--repeat", "2", "--report-dir", folder).start()
	run.await("to come back")
	assert.NilError(t, os.RemoveAll(folder))
	assert.NilError(t, os.WriteFile(folder, nil, 0o600))
	sandboxtest.Apply(t, s.namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}")
	run.exits(reports.ExitInconclusive)
	assert.Check(t, is.Regexp("never started: .*cannot store results in "+folder, run.output()))
	assert.NilError(t, s.isBack())
}
