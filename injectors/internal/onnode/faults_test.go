package onnode

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/lab/sandbox"
	"github.com/operator-chaos/operator-chaos/internal/testing/nodetest"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestOperatorRepairs(t *testing.T) {
	l := newLab(t)
	operate(l, steadyLease)
	for _, e := range []experiments.Experiment{
		fault("ResourceDeletion", ample, "kind", "Service", "name", "web"),
		fault("SecretDeletion", ample, "name", "web-credentials"),
		fault("ConfigDrift", ample, "name", "web-config", "key", "greeting"),
		fault("CRDMutation", ample, "kind", "Service", "name", "web", "field", "selector.app"),
		fault("LabelStomping", ample, "kind", "Deployment", "name", "web", "labelKey", "app.kubernetes.io/name"),
		fault("OwnerRefOrphan", ample, "kind", "Deployment", "name", "web"),
		fault("DeploymentScaleZero", ample, "name", "web"),
		fault("CrashLoopInject", ample, "name", "web"),
		fault("ImageCorrupt", ample, "name", "web"),
	} {
		t.Log(e.Spec.Injection.Type)
		assert.Equal(t, l.Expect(e, reports.Resilient).Revert, reports.NotNeeded)
		nodetest.Available(t, l.Namespace, "web")
		awaitAnswer(l)
	}
}

func TestWorkloadAndLeaderComeBack(t *testing.T) {
	l := newLab(t)
	operate(l, steadyLease)
	for _, selector := range []string{"app=web", nodetest.OperatorSelector} {
		killed := assertReadyNow(l, selector)
		l.Expect(fault("PodKill", ample, "labelSelector", selector), reports.Resilient)
		assert.Assert(t, assertReadyNow(l, selector).UID != killed.UID)
	}

	nodetest.Leader(t, l.Namespace)
	deleted := l.Find("Lease", operator)
	l.Expect(fault("LeaderElectionDisrupt", ample, "name", operator), reports.Resilient)
	spec := l.Find("Lease", operator).Object["spec"].(map[string]any)
	assert.Assert(t, l.Find("Lease", operator).GetUID() != deleted.GetUID() && spec["renewTime"] != spec["acquireTime"], "%v", spec)
}

func TestBrokenOperatorRecovers(t *testing.T) {
	l := newLab(t)
	operate(l, steadyLease)
	before := l.Find("Deployment", operator).Object["spec"]
	someContainer := func(is func(corev1.ContainerStatus) bool) func() {
		return func() {
			assert.Check(t, slices.ContainsFunc(pods(l, nodetest.OperatorSelector), func(pod corev1.Pod) bool { return slices.ContainsFunc(pod.Status.ContainerStatuses, is) }))
		}
	}
	for _, c := range []struct {
		faultType string
		during    func()
	}{
		{"CrashLoopInject", func() {
			sandboxtest.Eventually(t, func() error {
				if !slices.ContainsFunc(pods(l, nodetest.OperatorSelector), func(pod corev1.Pod) bool {
					return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].RestartCount > 0
				}) {
					return errors.New("no container has been restarted")
				}
				return nil
			})
		}},
		{"ImageCorrupt", someContainer(func(s corev1.ContainerStatus) bool {
			return s.State.Waiting != nil && strings.Contains(s.State.Waiting.Reason, "ImagePull")
		})},
		{"DeploymentScaleZero", func() {
			sandboxtest.Eventually(t, func() error {
				if len(pods(l, nodetest.OperatorSelector)) > 0 {
					return errors.New("the operator still has a pod")
				}
				return nil
			})
		}},
	} {
		t.Log(c.faultType)
		l.During(c.during)

		assert.Equal(t, l.Expect(fault(c.faultType, ample, "name", operator), reports.Resilient).Revert, reports.Restored)

		assert.DeepEqual(t, l.Find("Deployment", operator).Object["spec"], before)
		assertReadyNow(l, nodetest.OperatorSelector)
		nodetest.Available(t, l.Namespace, operator)
	}
}

func TestOperatorOutlastsHeldFaults(t *testing.T) {
	l := newLab(t)
	operate(l, steadyLease)
	l.Apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: ` + l.Namespace + `},
		webhooks: [{name: w.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/"}}]}`)
	for _, e := range []experiments.Experiment{
		fault("RBACRevoke", ample, "bindingName", operator),
		fault("QuotaExhaustion", ample, "pods", "2"),
		fault("PDBBlock", ample, "labelSelector", nodetest.OperatorSelector),
		fault("WebhookDisrupt", ample, "webhookName", l.Namespace, "value", "Ignore"),
		fault("WebhookLatency", ample, "resources", "configmaps,webapps", "delay", "1s", "listen", sandbox.NodeIP+":0"),
		fault("FinalizerBlock", ample, "kind", "ConfigMap", "name", "web-config"),
		fault("FinalizerBlock", ample, "kind", "Service", "name", "web", "delete", "true"),
	} {
		t.Log(e.Spec.Injection.Type)
		l.During(func() {})
		l.Expect(e, reports.Resilient)
	}
	awaitAnswer(l)
	l.Expect(fault("ConfigDrift", ample, "name", "web-config", "key", "greeting"), reports.Resilient)
}

func TestCrashLoopThatNobodyRepairsIsFailedAndReverted(t *testing.T) {
	l := newLab(t)
	operate(l, steadyLease, refoperator.NoRepair)
	before := l.Find("Deployment", "web").Object["spec"]

	result := waitOut(l, fault("CrashLoopInject", 0, "name", "web"), inconclusiveFor(l, func(reason string) bool {
		return strings.Contains(reason, "no container has crashed") || strings.Contains(reason, "has made no pod")
	}))

	l.Verify(result, reports.Failed, reports.NotRepaired)
	assert.DeepEqual(t, l.Find("Deployment", "web").Object["spec"], before)
	nodetest.Available(t, l.Namespace, "web")
}

func TestOperatorThatCrashesEarnsACrashLoop(t *testing.T) {
	l := newLab(t)
	operate(l, steadyLease, refoperator.Crash)

	// It takes a second crash to make a loop, and so a restart by the kubelet.
	result := waitOut(l, fault("ResourceDeletion", 0, "kind", "Service", "name", "web"), func(r reports.Result) bool {
		switch {
		case len(r.Violations) == 1:
			l.Verify(r, reports.Failed, reports.NotRecreated)
		case slices.ContainsFunc(r.Violations, func(v reports.Violation) bool { return v.Code == reports.CollateralDamage }):
			l.Verify(r, reports.Failed, reports.NotRecreated, reports.CollateralDamage)
		default:
			return false
		}
		return true
	})

	l.Verify(result, reports.Failed, reports.NotRecreated, reports.OperatorCrashLoop)
	awaitAnswer(l)
}

func TestNamespaceComesBackAndRuns(t *testing.T) {
	l := newLab(t)
	operate(l, steadyLease)
	before := l.Find("Secret", "web-credentials")
	e := fault("NamespaceDeletion", ample, "namespace", l.Namespace)
	e.Spec.Hypothesis.Expect = experiments.Recover
	// The operator derives its Secret from the WebApp's uid, which cannot be restored.
	e.Spec.Hypothesis.Ignore = []string{"data.password"}
	l.During(func() {
		sandboxtest.Eventually(t, func() error {
			if l.Find("Namespace", l.Namespace) != nil {
				return errors.New("the namespace is still there")
			}
			return nil
		})
	})

	l.Expect(e, reports.Resilient)

	assert.Assert(t, l.Find("Secret", "web-credentials").GetUID() != before.GetUID())
	assertReadyNow(l, nodetest.OperatorSelector)
	awaitAnswer(l)
}
