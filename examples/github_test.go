package examples

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/icmd"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/programs"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

type workflow struct {
	Env  map[string]string
	Jobs map[string]struct {
		Env   map[string]string
		Steps []struct {
			Name, Run, If string
			Env           map[string]string
		}
	}
}

// jobRun is one job on a new machine. The test does the part of the actions that move files.
type jobRun struct {
	workspace string
	// failed names the steps that did.
	failed       []string
	summary, log string
}

// runJob runs the job's scripts as GitHub does. Settings replace the values of its variables, and "rights" chooses the account's.
func runJob(t *testing.T, file, name, workspace string, settings map[string]string) jobRun {
	t.Helper()
	return runJobWith(t, file, name, workspace, settings, func(_ string, step icmd.Cmd) *icmd.Result { return icmd.RunCmd(step) })
}

// errCancelled is the error of a step during which the job was cancelled.
var errCancelled = errors.New("cancelled")

// runJobWith is runJob for a test that runs the steps' processes itself.
func runJobWith(t *testing.T, file, name, workspace string, settings map[string]string, runStep func(name string, step icmd.Cmd) *icmd.Result) jobRun {
	t.Helper()
	cancelled := false
	bin := filepath.Dir(programs.OperatorChaos(t))
	var flow workflow
	assert.NilError(t, yaml.Unmarshal([]byte(read(t, "github", file)), &flow))
	job, temp, run := flow.Jobs[name], t.TempDir(), jobRun{workspace: workspace}
	for _, file := range []string{"env", "summary"} {
		assert.NilError(t, os.WriteFile(filepath.Join(temp, file), nil, 0o600))
	}
	for _, step := range job.Steps {
		if step.Run == "" || step.Name == "Install" || len(run.failed) > 0 && step.If == "" || cancelled && !strings.Contains(step.If, "always()") {
			continue
		}
		env := append(strings.Fields(read(t, temp, "env")), "HOME="+temp, "RUNNER_TEMP="+temp, "PATH="+bin+":"+os.Getenv("PATH"),
			"GITHUB_ENV="+filepath.Join(temp, "env"), "GITHUB_STEP_SUMMARY="+filepath.Join(temp, "summary"))
		for _, variables := range []map[string]string{flow.Env, job.Env, step.Env} {
			for key, value := range variables {
				if value == "${{ secrets.CHAOS_KUBECONFIG }}" {
					value = read(t, kubeconfigFor(t, settings["NAMESPACE"], settings["rights"]))
				} else if setting, ok := settings[key]; ok {
					value = setting
				}
				env = append(env, key+"="+value)
			}
		}
		// GitHub runs a file. With -c, bash would replace itself with the last command, and so pass signals on.
		script := filepath.Join(temp, "step.sh")
		assert.NilError(t, os.WriteFile(script, []byte(step.Run), 0o600))
		result := runStep(step.Name, icmd.Cmd{Command: []string{"bash", "-e", script}, Dir: workspace, Env: env})
		cancelled = cancelled || errors.Is(result.Error, errCancelled)
		run.log += fmt.Sprintf("== %s\n%s", step.Name, result.Combined())
		if result.Error != nil {
			run.failed = append(run.failed, step.Name)
		}
	}
	run.summary = read(t, temp, "summary")
	return run
}

func (r jobRun) assertFailed(t *testing.T, steps ...string) {
	t.Helper()
	assert.Assert(t, cmp.DeepEqual(r.failed, steps), r.log)
}

// nextNight returns a new workspace, where the cache has put the history, now a day older.
func (r jobRun) nextNight(t *testing.T) string {
	t.Helper()
	workspace := t.TempDir()
	files, err := os.ReadDir(filepath.Join(r.workspace, "history"))
	assert.NilError(t, err)
	for _, file := range files {
		var report reports.Report
		assert.NilError(t, json.Unmarshal([]byte(read(t, r.workspace, "history", file.Name())), &report))
		for i := range report.Results {
			report.Results[i].StartedAt = report.Results[i].StartedAt.Add(-24 * time.Hour)
		}
		_, err := report.Save(filepath.Join(workspace, "history"))
		assert.NilError(t, err)
	}
	return workspace
}

func TestNightlyProducesThePageAndFailsOnlyOnWhatIsNew(t *testing.T) {
	t.Parallel()
	namespace := sandboxtest.Namespace(t)
	deploy(t, namespace, map[string]refoperator.Spec{"web": {Bugs: []refoperator.Bug{refoperator.MissingWatch}}})
	settings := map[string]string{"NAMESPACE": namespace, "RECOVERY_TIMEOUT": "5s", "rights": wholeCluster}

	first := runJob(t, "nightly.yml", "scan", t.TempDir(), settings)
	first.assertFailed(t)
	page := read(t, first.workspace, "chaos.html")
	for _, text := range []string{"delete-service-web", "NotRecreated", "does not watch it", "<svg"} {
		assert.Check(t, strings.Contains(page, text), "the page lacks %q", text)
	}
	assert.Check(t, !strings.Contains(page, `id="trends"`))

	knownGap := runJob(t, "nightly.yml", "scan", first.nextNight(t), settings)
	knownGap.assertFailed(t)
	assert.Check(t, cmp.Contains(knownGap.summary, "NotRecreated"))

	apps := dynamic.NewForConfigOrDie(sandboxtest.Shared(t).Config()).Resource(schema.GroupVersionResource{Group: "demo.operatorchaos.io", Version: "v1", Resource: "webapps"})
	app, err := apps.Namespace(namespace).Patch(t.Context(), "web", types.MergePatchType, []byte(`{"spec":{"bugs":null}}`), metav1.PatchOptions{})
	assert.NilError(t, err)
	// The operator will not bring this back.
	sandboxtest.Apply(t, namespace, fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: gap, %s}}`, sandboxtest.OwnedBy(app)))
	changed := runJob(t, "nightly.yml", "scan", knownGap.nextNight(t), settings)
	changed.assertFailed(t, "Compare")
	assert.Check(t, cmp.Contains(changed.summary, "0 regressed, 1 fixed, 1 new"))
	assert.Check(t, strings.Contains(read(t, changed.workspace, "chaos.html"), "Trends <small>3 nights"))
}

func TestNightlyGoesByItsAcceptFile(t *testing.T) {
	t.Parallel()
	namespace, workspace := sandboxtest.Namespace(t), t.TempDir()
	deploy(t, namespace, map[string]refoperator.Spec{"web": {Bugs: []refoperator.Bug{refoperator.CreateOnce}}})
	assert.NilError(t, os.WriteFile(filepath.Join(workspace, "accepted.yaml"), []byte(`{apiVersion: chaos.operatorchaos.io/v1alpha1, kind: AcceptedFindings,
  findings: [{object: Service/web, fault: delete, violation: NotRecreated, reason: known}]}`), 0o600))

	run := runJob(t, "nightly.yml", "scan", workspace, map[string]string{"NAMESPACE": namespace, "RECOVERY_TIMEOUT": "5s", "ACCEPT_FILE": "accepted.yaml", "rights": oneNamespace})

	run.assertFailed(t)
	assert.Check(t, cmp.Contains(run.summary, "2 Resilient, 1 Accepted"))
}

func TestNightlyFailsWhenNothingWasScanned(t *testing.T) {
	t.Parallel()
	run := runJob(t, "nightly.yml", "scan", t.TempDir(), map[string]string{"NAMESPACE": sandboxtest.Namespace(t)})
	assert.Assert(t, cmp.Contains(run.failed, "Scan"), run.log)
	assert.Check(t, cmp.Contains(run.log, "does not exist"))
}

func TestMatrixMergesItsComponents(t *testing.T) {
	t.Parallel()
	namespace, checkout, merged := sandboxtest.Namespace(t), t.TempDir(), t.TempDir()
	deploy(t, namespace, map[string]refoperator.Spec{"frontend": {}, "backend": {Bugs: []refoperator.Bug{refoperator.MissingWatch}}})
	failures := map[string][]string{"frontend": nil, "backend": {"Run"}}
	rights := map[string]string{"frontend": wholeCluster, "backend": oneNamespace}
	for component := range failures {
		folder := filepath.Join(checkout, "chaos", component)
		assert.NilError(t, os.MkdirAll(folder, 0o700))
		assert.NilError(t, os.WriteFile(filepath.Join(folder, "service.yaml"), fmt.Appendf(nil, `
apiVersion: chaos.operatorchaos.io/v1alpha1
kind: ChaosExperiment
metadata: {name: %[1]s-service}
spec:
  target: {component: %[1]s}
  injection: {type: ResourceDeletion, parameters: {kind: Service, name: %[1]s}}
  hypothesis: {recoveryTimeout: 5s}
  blastRadius: {allowDangerous: true}
`, component), 0o600))
	}
	for component, failed := range failures {
		workspace := t.TempDir()
		assert.NilError(t, os.CopyFS(workspace, os.DirFS(checkout)))
		runJob(t, "components.yml", "test", workspace, map[string]string{"COMPONENT": component, "NAMESPACE": namespace, "rights": rights[component]}).assertFailed(t, failed...)
		assert.NilError(t, os.CopyFS(filepath.Join(merged, "results", "results-"+component), os.DirFS(filepath.Join(workspace, "results"))))
	}

	report := runJob(t, "components.yml", "report", merged, nil)
	report.assertFailed(t)
	assert.Check(t, cmp.Contains(report.summary, "NotRecreated"))
	assert.Check(t, cmp.Regexp(`<testsuites[^>]* tests="2"[^>]* failures="1"`, read(t, merged, "chaos.xml")))
	assert.Check(t, !strings.Contains(read(t, merged, "chaos.xml"), "<skipped"), "each job skips what the other runs")
	assert.Check(t, strings.Contains(read(t, merged, "chaos.html"), "frontend-service"))
}

func TestWorkflowsPassActionlint(t *testing.T) {
	icmd.RunCommand(programs.Installed(t, "actionlint"), "github/nightly.yml", "github/components.yml", "../.github/workflows/ci.yml").Assert(t, icmd.Success)
}
