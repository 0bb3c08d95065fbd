package sweep

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

// killed is the exit code of a process that a signal ended.
const killed = -1

// fixture is a namespace that holds a scenario's objects. If a crash leaves it as it was, the next crash reuses it.
type fixture struct {
	scenario
	binary, namespace string
	client            kubernetes.Interface
	caller            *rest.Config
	before            snapshot
}

func newFixture(t testing.TB, binary string, s scenario) *fixture {
	f := &fixture{scenario: s, binary: binary, namespace: sandboxtest.Namespace(t), client: sandboxtest.Client(t, sandboxtest.Shared(t).Config())}
	f.caller = sandboxtest.Shared(t).Config()
	if s.confined {
		f.caller = sandboxtest.Confined(t, f.namespace, rbacv1.PolicyRule{APIGroups: []string{"", "coordination.k8s.io"}, Resources: []string{"secrets", "configmaps", "leases"}, Verbs: []string{"*"}})
	}
	s.setUp(t, f.namespace)
	f.before = f.snapshot(t)
	return f
}

func (f *fixture) snapshot(t testing.TB) snapshot {
	return takeSnapshot(t, f.client, f.namespace, f.resources)
}

// outcome says how a process ended, and which requests it had made.
type outcome struct {
	code   int
	output string
	points []faultproxy.Point
}

var varying = regexp.MustCompile(`test-[a-z0-9]{5}\b|[0-9a-f]{8,}`)

// execute starts a command again if it timed out before its first write, as it does on a machine that is far too busy.
func (f *fixture) execute(t testing.TB, command string, decide func(faultproxy.Point) faultproxy.Fault) (end outcome) {
	t.Helper()
	for range 10 {
		end = f.executeOnce(t, command, decide)
		if end.code != 3 || !strings.Contains(end.output, "it gave no answer within") || slices.ContainsFunc(end.points, faultproxy.Point.Writes) {
			break
		}
		t.Log("the machine was too busy for " + command)
	}
	return end
}

// executeOnce runs a command through a proxy. Each has a new state folder, as if it were on another machine.
func (f *fixture) executeOnce(t testing.TB, command string, decide func(faultproxy.Point) faultproxy.Fault) outcome {
	t.Helper()
	cmd, started, dead := exec.Command(f.binary, command), make(chan struct{}), make(chan struct{})
	proxy := faultproxy.Start(t, f.caller, faultproxy.Options{
		Decide: func(p faultproxy.Point) faultproxy.Fault {
			if f.others != nil && command == "run" && f.isFault(p) && p.Occurrence == 1 {
				f.others(t, f)
			}
			return decide(p)
		},
		Generalize: func(path string) string { return varying.ReplaceAllString(path, "*") },
		Kill: func() {
			<-started
			assert.Check(t, cmd.Process.Kill())
			<-dead
		},
	})
	defer proxy.Close()
	cmd.Args = append(cmd.Args, "--kubeconfig", sandboxtest.Kubeconfig(t, proxy.Config(), f.namespace), "--namespace", f.namespace)
	if command == "run" {
		cmd.Args = append(cmd.Args, "--settle", "100ms", "-")
		cmd.Stdin = strings.NewReader(`{apiVersion: chaos.operatorchaos.io/v1alpha1, kind: ChaosExperiment, metadata: {name: sweep},
  spec: {injection: ` + f.injection + `, hypothesis: {recoveryTimeout: 1s}, blastRadius: {allowDangerous: true}}}`)
	}
	var output strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.Env = &output, &output, append(os.Environ(), "XDG_STATE_HOME="+t.TempDir())
	assert.NilError(t, cmd.Start())
	close(started)
	_ = cmd.Wait() // The caller judges the exit code.
	close(dead)
	return outcome{cmd.ProcessState.ExitCode(), output.String(), proxy.Points()}
}

func noFault(faultproxy.Point) faultproxy.Fault { return faultproxy.None }

func (s scenario) isFault(p faultproxy.Point) bool {
	return p.Method == s.method && strings.HasSuffix(p.Path, s.path)
}

// abandonRun kills a run as soon as its fault is in force, which leaves an abandoned backup.
func (f *fixture) abandonRun(t testing.TB) {
	t.Helper()
	end := f.execute(t, "run", func(p faultproxy.Point) faultproxy.Fault {
		if f.isFault(p) {
			return faultproxy.KillAfter
		}
		return faultproxy.None
	})
	assert.Equal(t, end.code, killed, end.output)
	assert.Assert(t, !is.DeepEqual(f.snapshot(t), f.before)().Success(), "the fault changed nothing that the snapshot sees")
}

func (f *fixture) selector() string { return "chaos.operatorchaos.io/target-namespace=" + f.namespace }

// crash is one thing going wrong with one request of a command.
type crash struct {
	scenario scenario
	command  string
	point    faultproxy.Point
	fault    faultproxy.Fault
}

func (c crash) String() string {
	return fmt.Sprintf("%s/%s/%s/%s", c.scenario.name, c.command, c.fault, strings.ReplaceAll(c.point.String(), "/", "."))
}

// tryCrash causes the crash, and checks that `clean` then leaves no trace of it. It reports whether the request was made at all.
func (f *fixture) tryCrash(t testing.TB, c crash) (outcome, bool) {
	t.Helper()
	if c.command == "clean" {
		f.abandonRun(t)
		// A `clean` that has to wait for the Lease makes different requests each time.
		assert.Equal(t, sandboxtest.ExpireLeases(t, f.namespace), 1)
	}
	var reached atomic.Bool
	end := f.execute(t, c.command, func(p faultproxy.Point) faultproxy.Fault {
		if p != c.point {
			return faultproxy.None
		}
		reached.Store(true)
		return c.fault
	})
	if end.code != killed {
		// A process that survives must put everything back by itself, even though one request failed.
		assert.Check(t, is.DeepEqual(f.snapshot(t), f.before), "before clean:\n%s", end.output)
		assert.Check(t, is.Contains(f.exits(c.command), end.code), end.output)
		if len(leftovers(t, f.client, f.selector())) == 0 {
			// That leaves `clean` nothing to find.
			return end, reached.Load()
		}
	}
	if end.code == killed && !exhaustive() {
		sandboxtest.ExpireLeases(t, f.namespace)
	}
	cleaned := f.execute(t, "clean", noFault)
	story := fmt.Sprintf("%s:\n%s\nclean:\n%s", c.command, end.output, cleaned.output)
	assert.Check(t, is.Equal(cleaned.code, 0), story)
	assert.Check(t, is.DeepEqual(f.snapshot(t), f.before), story)
	assert.Check(t, is.Len(leftovers(t, f.client, f.selector()), 0), story)
	return end, reached.Load()
}

// exits returns the exit codes that a command may have. A run may also be Inconclusive.
func (s scenario) exits(command string) []int {
	switch {
	case command == "clean":
		return []int{0}
	case s.recovers:
		return []int{0, 3}
	}
	return []int{1, 3}
}
