// Package onnode tests every type of fault against the reference operator as a pod, on a real node.
package onnode

import (
	"os"
	"slices"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors/internal/labtest"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/nodetest"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestMain(m *testing.M) { os.Exit(nodetest.Main(m)) }

const ample, operator = labtest.Ample, nodetest.OperatorName

func newLab(t *testing.T) *labtest.Lab {
	t.Helper()
	t.Parallel()
	nodetest.Require(t)
	return labtest.New(t, nodetest.Namespace(t))
}

// operate runs the reference operator as a pod, and the WebApp "web" with one ready pod.
func operate(l *labtest.Lab, leaseDuration time.Duration, bugs ...refoperator.Bug) {
	l.Helper()
	nodetest.OperatorWith(l, l.Namespace, nodetest.OperatorOptions{LeaseDuration: leaseDuration})
	assert.NilError(l, refoperator.Deploy(l.Context(), l.Config, l.Namespace, "web", refoperator.Spec{Replicas: new(int32(1)), Bugs: bugs}))
	nodetest.Available(l, l.Namespace, "web")
	awaitAnswer(l)
}

// steadyLease outlasts any stall of a busy machine.
const steadyLease = 30 * time.Second

// fault watches the operator for crashes, and expects the WebApp to be ready.
func fault(faultType string, timeout time.Duration, parameters ...string) experiments.Experiment {
	e := labtest.Fault(faultType, timeout, parameters...)
	e.Spec.Target.Resource = "Deployment/" + operator
	e.Spec.SteadyState.Timeout.Duration = ample
	e.Spec.SteadyState.Checks = []experiments.Check{{Type: experiments.ConditionTrue, Kind: "WebApp", Name: "web", ConditionType: "Ready"}}
	return e
}

// waitOut runs an experiment that lasts for its whole timeout, and in which a pod has to start before that timeout.
// A timeout that suits the busiest machine would waste minutes on all others. So the first one is short, and it doubles
// for as long as tooSlow says that the pod has not started. tooSlow verifies each result that it rejects.
func waitOut(l *labtest.Lab, e experiments.Experiment, tooSlow func(reports.Result) bool) reports.Result {
	l.Helper()
	for timeout := 20 * time.Second; ; timeout *= 2 {
		e.Spec.Hypothesis.RecoveryTimeout.Duration = timeout
		result := l.Runner().Run(l.Context(), e)
		if timeout >= ample || !tooSlow(result) {
			return result
		}
		l.Logf("%s was too short for this machine: %s %+v", timeout, result.Reason, result.Violations)
		nodetest.Available(l, l.Namespace, "web")
	}
}

// inconclusiveFor returns a tooSlow for a run that is Inconclusive until its pod has started.
func inconclusiveFor(l *labtest.Lab, isTooSlow func(reason string) bool) func(reports.Result) bool {
	return func(result reports.Result) bool {
		if result.Verdict != reports.Inconclusive || !isTooSlow(result.Reason) {
			return false
		}
		l.Verify(result, reports.Inconclusive)
		return true
	}
}

// awaitAnswer waits until the Service leads to a pod.
func awaitAnswer(l *labtest.Lab) {
	l.Helper()
	sandboxtest.Eventually(l, func() error {
		_, err := l.Client.Typed.CoreV1().Services(l.Namespace).ProxyGet("http", "web", "http", "/", nil).DoRaw(l.Context())
		return err
	})
}

// pods leaves out those that are terminating.
func pods(l *labtest.Lab, selector string) []corev1.Pod {
	l.Helper()
	list, err := l.Client.Typed.CoreV1().Pods(l.Namespace).List(l.Context(), metav1.ListOptions{LabelSelector: selector})
	assert.NilError(l, err)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// assertReadyNow does not wait: a Resilient verdict has done that.
func assertReadyNow(l *labtest.Lab, selector string) corev1.Pod {
	l.Helper()
	found := pods(l, selector)
	i := slices.IndexFunc(found, func(pod corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
	})
	assert.Assert(l, i >= 0, "no pod of %s is ready", selector)
	return found[i]
}
