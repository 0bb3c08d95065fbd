//go:build unix

package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

// Nothing repairs this ConfigMap, so the run waits until it is stopped.
const endless = `{apiVersion: chaos.operatorchaos.io/v1alpha1, kind: ChaosExperiment, metadata: {name: endless}, spec: {
  injection: {type: ResourceDeletion, parameters: {kind: ConfigMap, name: settings}},
  hypothesis: {recoveryTimeout: 10m}, blastRadius: {allowDangerous: true}}}`

// stage is a namespace with a ConfigMap, and a user's environment that leads to it.
type stage struct {
	*testing.T
	namespace string
	env       []string
	// kubeconfig is the entry of env that sets KUBECONFIG.
	kubeconfig string
}

func newStage(t *testing.T) stage {
	t.Parallel()
	s := stage{T: t, namespace: sandboxtest.Namespace(t)}
	sandboxtest.Apply(t, s.namespace, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {colour: blue}}")
	s.kubeconfig = "KUBECONFIG=" + sandboxtest.Kubeconfig(t, sandboxtest.Shared(t).Config(), s.namespace)
	s.env = append(os.Environ(), "XDG_STATE_HOME="+t.TempDir(), s.kubeconfig)
	leaveNoTimer(t, s.kubeconfig)
	return s
}

func (s stage) isBack() error {
	configMap, err := sandboxtest.Client(s, sandboxtest.Shared(s).Config()).CoreV1().ConfigMaps(s.namespace).Get(s.Context(), "settings", metav1.GetOptions{})
	if err == nil && configMap.Data["colour"] != "blue" {
		return fmt.Errorf("it holds %v", configMap.Data)
	}
	return err
}

// process writes both its streams to a log, until a test gives it others.
type process struct {
	*exec.Cmd
	t   *testing.T
	log string
}

func (s stage) command(name string, args ...string) process {
	p := process{exec.CommandContext(s.Context(), name, args...), s.T, filepath.Join(s.TempDir(), "log")}
	log, err := os.Create(p.log)
	assert.NilError(s, err)
	s.Cleanup(func() { log.Close() })
	p.Env, p.Stdin, p.Stdout, p.Stderr = s.env, strings.NewReader(endless), log, log
	return p
}

func (p process) start() process {
	assert.NilError(p.t, p.Start())
	return p
}

func (p process) output() string {
	content, err := os.ReadFile(p.log)
	assert.NilError(p.t, err)
	return string(content)
}

func (p process) await(text string) {
	p.t.Helper()
	sandboxtest.Eventually(p.t, func() error {
		if output := p.output(); !strings.Contains(output, text) {
			return fmt.Errorf("no %q in:\n%s", text, output)
		}
		return nil
	})
}

func (p process) exits(code int) {
	p.t.Helper()
	defer time.AfterFunc(2*time.Minute, func() { _ = p.Process.Kill() }).Stop()
	err := p.Wait()
	assert.Equal(p.t, p.ProcessState.ExitCode(), code, "%v:\n%s", err, p.output())
}

func TestASignalRevertsTheFault(t *testing.T) {
	t.Parallel()
	for interrupt, name := range signalNames {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			// The test may itself be under nohup, which a child inherits unless the signal is caught here.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
			run := s.command("operator-chaos", "run", "-").start()
			run.await("to come back")
			assert.ErrorContains(t, s.isBack(), "not found")
			assert.NilError(t, run.Process.Signal(interrupt))
			run.exits(3)
			assert.NilError(t, s.isBack())
			assert.Assert(t, is.Contains(run.output(), "interrupted: received "+name))

			clean := s.command("operator-chaos", "clean", "-n", s.namespace).start()
			clean.exits(0)
			assert.Assert(t, is.Contains(clean.output(), "Nothing to clean"))
		})
	}
}

func TestAClosedStdoutRevertsTheFault(t *testing.T) {
	t.Parallel()
	for name, withStderr := range map[string]bool{"alone": false, "with stderr": true} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			reader, writer, err := os.Pipe()
			assert.NilError(t, err)
			run := s.command("operator-chaos", "run", "-")
			if run.Stdout = writer; withStderr {
				run.Stderr = writer
			}
			run.start()
			assert.NilError(t, writer.Close())
			sandboxtest.Eventually(t, func() error {
				if s.isBack() == nil {
					return errors.New("the fault has not been made")
				}
				return nil
			})
			assert.NilError(t, reader.Close())
			run.exits(3)
			assert.NilError(t, s.isBack())
		})
	}
}

func TestASecondInterruptExitsAndSaysHowToFinish(t *testing.T) {
	s := newStage(t)
	var down atomic.Bool
	proxy := startProxy(t, func(*http.Request) bool { return !down.Load() })
	run := s.command("operator-chaos", "run", "-", "--kubectl-proxy", proxy, "-n", s.namespace).start()
	run.await("to come back")
	down.Store(true)
	assert.NilError(t, run.Process.Signal(os.Interrupt))
	run.await("a second interrupt exits at once")
	const lead = "THE CLUSTER MAY NOT BE BACK AS IT WAS; to finish the job: "
	sandboxtest.Eventually(t, func() error {
		// One that comes too soon is taken for an echo of the first.
		if _ = run.Process.Signal(os.Interrupt); !strings.Contains(run.output(), lead) {
			return errors.New("it is still running")
		}
		return nil
	})
	run.exits(4)
	assert.ErrorContains(t, s.isBack(), "not found")

	down.Store(false)
	_, rest, _ := strings.Cut(run.output(), lead)
	finish, _, _ := strings.Cut(rest, "\n")
	assert.Assert(t, is.Contains(finish, proxy))
	s.command("sh", "-c", finish).start().exits(0)
	assert.NilError(t, s.isBack())
}

func TestAnInterruptEndsAWaitForInput(t *testing.T) {
	for name, filler := range map[string]string{"validate": "# more to come\n", "judge": "              \n"} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			reader, writer, err := os.Pipe()
			assert.NilError(t, err)
			defer reader.Close()
			defer writer.Close()
			waiting := s.command("operator-chaos", name, "-")
			waiting.Stdin = reader
			waiting.start()
			// More than a pipe holds, so the write returns only once the process is reading.
			_, err = writer.WriteString(strings.Repeat(filler, 20_000))
			assert.NilError(t, err)
			assert.NilError(t, waiting.Process.Signal(os.Interrupt))
			waiting.exits(3)
			assert.Assert(t, is.Contains(waiting.output(), "received SIGINT"))
		})
	}
}

func TestCleanWatchEndsAFaultAtItsTTLThroughAnOutage(t *testing.T) {
	s := newStage(t)
	var down atomic.Bool
	proxy := startProxy(t, func(*http.Request) bool { return !down.Load() })
	watch := s.command("operator-chaos", "clean", "--watch", "--interval", "200ms", "--kubectl-proxy", proxy, "-n", s.namespace).start()
	watch.await("cleaning every 200ms")
	down.Store(true)
	watch.await("still trying")
	s.command("operator-chaos", "create", "ResourceDeletion", "--kind", "cm", "--name", "settings", "--ttl", "1s", "--no-timer", "--allow-dangerous").start().exits(0)
	assert.ErrorContains(t, s.isBack(), "not found")
	down.Store(false)
	watch.await("Expired  Restored")
	assert.NilError(t, s.isBack())
	assert.NilError(t, watch.Process.Signal(syscall.SIGTERM))
	watch.exits(0)
}

func TestTheSandboxRunsUntilInterrupted(t *testing.T) {
	s := newStage(t)
	dir := t.TempDir()
	box := s.command("operator-chaos", "sandbox", "--dir", dir).start()
	box.await("ready until interrupted")
	kubeconfig := filepath.Join(dir, "kubeconfig")
	assert.Assert(t, is.Contains(box.output(), "\n"+kubeconfig+"\n"))
	s.command("operator-chaos", "clean", "--kubeconfig", kubeconfig).start().exits(0)
	assert.NilError(t, box.Process.Signal(os.Interrupt))
	box.exits(0)
	_, err := os.Stat(kubeconfig)
	assert.ErrorIs(t, err, os.ErrNotExist)
}
