package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

const deleteSettings = "operator-chaos create ResourceDeletion --kind cm --name settings --allow-dangerous "

func (s stage) shell(script string) process { return s.command("bash", "-ec", script).start() }

func (s stage) timer() int {
	s.Helper()
	pids := timersWith(s.kubeconfig)
	assert.Assert(s, is.Len(pids, 1))
	return pids[0]
}

func (s stage) awaitNoTimer() {
	s.Helper()
	sandboxtest.Await(s, "the timer to exit", func() bool { return len(timersWith(s.kubeconfig)) == 0 })
}

func TestAHeldFaultEndsAtItsTTL(t *testing.T) {
	s := newStage(t)
	// The timer cannot read this kubeconfig a second time.
	create := s.shell(deleteSettings + `--ttl 2s --kubeconfig <(cat "$KUBECONFIG")`)
	create.exits(0)
	s.awaitNoTimer()
	assert.NilError(t, s.isBack())
	assert.Check(t, is.Regexp(`A background process \(pid \d+\) ends it`, create.output()))
	status := s.shell("operator-chaos status --local")
	status.exits(0)
	assert.Check(t, is.Contains(status.output(), "Destroyed"))
}

func TestTheTimerHoldsNoPipeShowsNoTokenAndExitsWithTheFault(t *testing.T) {
	s, config := newStage(t), sandboxtest.Shared(t).Config()
	uidFile := filepath.Join(t.TempDir(), "uid")
	s.shell(fmt.Sprintf(`uid=$(%s --ttl 1h --kubeconfig /dev/null -n %s --server %s --token %s --insecure-skip-tls-verify 3>&1 2>&1); echo "$uid" | tail -1 >%s`,
		deleteSettings, s.namespace, config.Host, config.BearerToken, uidFile)).exits(0)
	for _, file := range []string{"cmdline", "environ"} {
		content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.timer(), file))
		assert.NilError(t, err)
		assert.Check(t, !strings.Contains(string(content), config.BearerToken), file)
	}
	group, err := syscall.Getpgid(s.timer())
	assert.NilError(t, err)
	assert.Check(t, group != syscall.Getpgrp(), "Ctrl-C in the terminal would reach it")
	assert.ErrorContains(t, s.isBack(), "not found")
	// The next fault on the same target must not keep the timer waiting.
	assert.NilError(t, syscall.Kill(s.timer(), syscall.SIGSTOP))
	s.shell("operator-chaos destroy $(cat " + uidFile + "); " + deleteSettings + "--no-timer").exits(0)
	assert.NilError(t, syscall.Kill(s.timer(), syscall.SIGCONT))
	s.awaitNoTimer()
	assert.ErrorContains(t, s.isBack(), "not found")
}

func TestATimerThatIsToldToStopEndsItsFaultFirst(t *testing.T) {
	s := newStage(t)
	s.shell(deleteSettings + "--ttl 1h").exits(0)
	assert.NilError(t, syscall.Kill(s.timer(), syscall.SIGTERM))
	s.awaitNoTimer()
	assert.NilError(t, s.isBack())
}

func TestTheTimerOutlastsAnOutage(t *testing.T) {
	s := newStage(t)
	var down atomic.Bool
	var refused atomic.Int32
	proxy := startProxy(t, func(*http.Request) bool { return !down.Load() || refused.Add(1) < 0 })
	s.shell(deleteSettings + "--ttl 3s --kubectl-proxy " + proxy + " -n " + s.namespace).exits(0)
	down.Store(true)
	// That is more than the retries of a few requests.
	sandboxtest.Await(t, "the timer to keep trying", func() bool { return refused.Load() > 30 || len(timersWith(s.kubeconfig)) == 0 })
	down.Store(false)
	s.awaitNoTimer()
	assert.NilError(t, s.isBack())
}

func TestTheTimerExitsWhenItsLocalClusterIsRemoved(t *testing.T) {
	s := newStage(t)
	local := httptest.NewServer(faultproxy.Forwarder(t, sandboxtest.Shared(t).Config()))
	kubeconfig := sandboxtest.Kubeconfig(t, &rest.Config{Host: local.URL}, s.namespace)
	s.shell(deleteSettings + "--ttl 1h --kubeconfig " + kubeconfig).exits(0)
	s.timer()
	local.Close()
	assert.NilError(t, os.Remove(kubeconfig))
	s.awaitNoTimer()
}

func TestTheTimerGivesUpLongAfterTheTTLAndSaysSo(t *testing.T) {
	t.Parallel()
	address := startProxy(t, func(*http.Request) bool { return false })
	a := newApp(t.Context())
	a.rootCommand()
	timer, err := a.newTimer(timerOrder{UID: "0123456789abcdef", Connection: handover{Flags: []string{"--kubectl-proxy=" + address}}})
	assert.NilError(t, err)
	timer.patience = 0
	assert.ErrorContains(t, timer.run(t.Context()), "its timer gave up")
}

func TestCreateMakesNoFaultIfItsTimerCannotStart(t *testing.T) {
	s := newStage(t)
	// The program is gone by the time that it would start itself again.
	original, err := exec.LookPath("operator-chaos")
	assert.NilError(t, err)
	program := filepath.Join(t.TempDir(), "operator-chaos")
	s.shell("cp " + original + " " + program).exits(0)
	proxy := startProxy(t, func(*http.Request) bool {
		_ = os.Remove(program)
		return true
	})
	create := s.shell(filepath.Dir(program) + "/" + deleteSettings + "--kubectl-proxy " + proxy + " -n " + s.namespace)
	create.exits(reports.ExitInconclusive)
	assert.Check(t, is.Contains(create.output(), "cannot start the process that ends the fault"))
	assert.NilError(t, s.isBack())
	clean := s.shell("operator-chaos clean -n " + s.namespace)
	clean.exits(0)
	assert.Check(t, is.Contains(clean.output(), "Nothing to clean"))
}

func TestCreateRevertsIfItsTimerDiesFirst(t *testing.T) {
	s := newStage(t)
	proxy := startProxy(t, func(r *http.Request) bool {
		if r.Method == http.MethodDelete && strings.HasSuffix(r.URL.Path, "/settings") {
			for _, pid := range timersWith(s.kubeconfig) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
				sandboxtest.Await(t, "create to notice", func() bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) })
			}
		}
		return true
	})
	create := s.shell(deleteSettings + "--kubectl-proxy " + proxy + " -n " + s.namespace)
	create.exits(reports.ExitInconclusive)
	assert.NilError(t, s.isBack())
}

func TestTheTimerEndsTheFaultOfACreateThatWasKilled(t *testing.T) {
	s := newStage(t)
	killed := make(chan struct{})
	// The request that releases the Lease is create's last, and never arrives.
	proxy := startProxy(t, func(r *http.Request) bool {
		select {
		case <-killed:
			return true
		default:
			return r.Method != http.MethodDelete || !strings.Contains(r.URL.Path, "/leases/")
		}
	})
	create := s.shell("exec " + deleteSettings + "--ttl 2s --kubectl-proxy " + proxy + " -n " + s.namespace)
	s.awaitMissing("configmaps/settings")
	assert.NilError(t, create.Process.Kill())
	create.exits(-1)
	close(killed)
	s.awaitNoTimer()
	assert.NilError(t, s.isBack())
}

func TestCreateRefusesAsTheMainProcessOfAContainer(t *testing.T) {
	s := newStage(t)
	create := s.command("operator-chaos", strings.Fields(deleteSettings)[1:]...)
	create.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	if err := create.Start(); err != nil {
		t.Skip("this machine gives no PID namespace:", err)
	}
	create.exits(reports.ExitRefused)
	assert.Check(t, is.Contains(create.output(), "--no-timer"))
	assert.NilError(t, s.isBack())
}
