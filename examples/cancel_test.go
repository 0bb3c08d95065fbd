//go:build unix

package examples

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/icmd"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

const slowExperiment = `{apiVersion: chaos.operatorchaos.io/v1alpha1, kind: ChaosExperiment, metadata: {name: web}, spec: {
  target: {component: web}, injection: {type: ResourceDeletion, parameters: {kind: Service, name: web}},
  hypothesis: {recoveryTimeout: 10m}, blastRadius: {allowDangerous: true}}}`

// cancelStep signals only the step's own process once faultInForce holds, as GitHub's runner does. It returns what
// the step printed. The runner goes on to SIGTERM and SIGKILL within 10 s, which a busy test machine may not keep to.
func cancelStep(t *testing.T, step icmd.Cmd, signal syscall.Signal, faultInForce func() bool) string {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	assert.NilError(t, err)
	defer log.Close()
	process := exec.Command(step.Command[0], step.Command[1:]...)
	process.Dir, process.Env, process.Stdout, process.Stderr = step.Dir, step.Env, log, log
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	assert.NilError(t, process.Start())
	// The group holds whatever the shell leaves behind.
	t.Cleanup(func() { _ = syscall.Kill(-process.Process.Pid, syscall.SIGKILL) })
	sandboxtest.Await(t, "the fault", faultInForce)
	assert.NilError(t, process.Process.Signal(signal))
	defer time.AfterFunc(time.Minute, func() { _ = process.Process.Kill() }).Stop()
	_ = process.Wait()
	return read(t, log.Name())
}

func TestCancellingAJobEndsItsFault(t *testing.T) {
	t.Parallel()
	for _, recipe := range []struct{ file, job, step string }{{"nightly.yml", "scan", "Scan"}, {"components.yml", "test", "Run"}} {
		// The step itself reverts after SIGINT. If it is too slow and is killed, "Clean" does.
		for signal, cleanSays := range map[syscall.Signal]string{syscall.SIGINT: "Nothing to clean", syscall.SIGKILL: "Orphan  Restored"} {
			t.Run(fmt.Sprint(recipe.file, " ", signal), func(t *testing.T) {
				t.Parallel()
				namespace, workspace := sandboxtest.Namespace(t), t.TempDir()
				deploy(t, namespace, map[string]refoperator.Spec{"web": {Bugs: []refoperator.Bug{refoperator.MissingWatch}}})
				assert.NilError(t, os.Mkdir(filepath.Join(workspace, "chaos"), 0o700))
				assert.NilError(t, os.WriteFile(filepath.Join(workspace, "chaos", "web.yaml"), []byte(slowExperiment), 0o600))
				services := sandboxtest.Client(t, sandboxtest.Shared(t).Config()).CoreV1().Services(namespace)
				isMissing := func() bool {
					_, err := services.Get(t.Context(), "web", metav1.GetOptions{})
					return err != nil
				}

				var stepLog string
				settings := map[string]string{"NAMESPACE": namespace, "COMPONENT": "web", "RECOVERY_TIMEOUT": "10m"}
				run := runJobWith(t, recipe.file, recipe.job, workspace, settings, func(name string, step icmd.Cmd) *icmd.Result {
					if name != recipe.step {
						return icmd.RunCmd(step)
					}
					stepLog = cancelStep(t, step, signal, isMissing)
					cancelled := icmd.RunCommand("true")
					cancelled.Error = errCancelled
					return cancelled
				})
				run.assertFailed(t, recipe.step)
				assert.Check(t, cmp.Contains(run.log, cleanSays), stepLog)
				assert.Check(t, !isMissing(), "the fault is still in force")
			})
		}
	}
}
