package runner_test

import (
	"fmt"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/reports"
)

// No kubelet runs here, so these tests write what it would.
func (l *lab) setPodStatus(name, status string) {
	l.Helper()
	_, err := l.client.Typed.CoreV1().Pods(l.namespace).Patch(l.Context(), name, types.MergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")
	assert.NilError(l, err)
}

func (l *lab) podsOf(app string) []corev1.Pod {
	l.Helper()
	pods, err := l.client.Typed.CoreV1().Pods(l.namespace).List(l.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	assert.NilError(l, err)
	return pods.Items
}

func containerIs(state string, restarts int) string {
	states := map[string]string{
		"running":     `{"running":{}}`,
		"terminated":  `{"terminated":{"exitCode":1}}`,
		"backing off": `{"waiting":{"reason":"CrashLoopBackOff"}}`,
	}
	return fmt.Sprintf(`{"phase":"Running","containerStatuses":[{"name":"main","restartCount":%d,"state":%s}]}`, restarts, states[state])
}

func TestOperatorsCrashes(t *testing.T) {
	t.Parallel()
	// The operator's pod has restarted five times before, which is no business of the fault's.
	crashing := func(l *lab, before string, after ...string) reports.Result {
		l.deploy("web", refoperator.Spec{})
		l.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator}, spec: {selector: {matchLabels: {app: operator}},
			template: {metadata: {labels: {app: operator}}, spec: {containers: [{name: main, image: operator}]}}}}`)
		l.await("the operator's pod", func() bool { return len(l.podsOf("operator")) == 1 })
		pod := l.podsOf("operator")[0].Name
		l.setPodStatus(pod, containerIs(before, 5))
		e := deletion("Service", "web", ample)
		e.Spec.Target.Resource = "Deployment/operator"
		return l.runner(atFault(func() {
			for _, status := range after {
				l.setPodStatus(pod, status)
			}
		})).Run(l.Context(), e)
	}
	together(t, map[string]func(*lab){
		"back-off": func(l *lab) {
			assertVerdict(l, crashing(l, "running", containerIs("backing off", 5)), reports.Failed, reports.OperatorCrashLoop)
		},
		"twice, never shown as back-off": func(l *lab) {
			assertVerdict(l, crashing(l, "running", containerIs("running", 6), containerIs("terminated", 6)), reports.Failed, reports.OperatorCrashLoop)
		},
		"once": func(l *lab) {
			assertVerdict(l, crashing(l, "running", containerIs("terminated", 5), containerIs("running", 6)), reports.Degraded, reports.CollateralDamage)
		},
		"never": func(l *lab) { assertVerdict(l, crashing(l, "running"), reports.Resilient) },
		"beforehand": func(l *lab) {
			result := crashing(l, "backing off")
			assertVerdict(l, result, reports.Inconclusive)
			assert.Check(l, is.Contains(result.Reason, "is crash-looping"))
		},
	})
}

func TestReadyEndpoints(t *testing.T) {
	t.Parallel()
	ready := func(status string) string {
		return `{"phase":"Running","podIP":"10.9.0.1","podIPs":[{"ip":"10.9.0.1"}],"conditions":[{"type":"Ready","status":"` + status + `"}]}`
	}
	// The Service comes back only once the pod's status is written, so that its first endpoints hold that.
	served := func(l *lab, timeout time.Duration, after string) reports.Result {
		const service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}"
		l.apply(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %[1]s}, spec: {unschedulable: true}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {nodeName: %[1]s, containers: [{name: main, image: webapp}]}}
---
%s`, l.namespace, service))
		endpointSlices := func() []discoveryv1.EndpointSlice {
			list, err := l.client.Typed.DiscoveryV1().EndpointSlices(l.namespace).List(l.Context(), metav1.ListOptions{})
			assert.NilError(l, err)
			return list.Items
		}
		awaitEndpoint := func(status string) {
			l.await("an endpoint", func() bool {
				found := endpointSlices()
				return len(found) == 1 && len(found[0].Endpoints) == 1 && *found[0].Endpoints[0].Conditions.Ready == (status == "True")
			})
		}
		l.setPodStatus("web", ready("True"))
		awaitEndpoint("True")
		return l.runner(atFault(func() {
			// Kubernetes can miss a Service that is recreated at once.
			l.await("no EndpointSlice", func() bool { return len(endpointSlices()) == 0 })
			l.setPodStatus("web", ready(after))
			l.apply(service)
			awaitEndpoint(after)
		})).Run(l.Context(), deletion("Service", "web", timeout))
	}
	together(t, map[string]func(*lab){
		"back": func(l *lab) { assertVerdict(l, served(l, ample, "True"), reports.Resilient) },
		"not back": func(l *lab) {
			result := served(l, brief, "False")
			assertVerdict(l, result, reports.Failed, reports.DependentsNotRecovered)
			assert.Check(l, is.Contains(result.Violations[0].Message, "0 of its 1 ready endpoints"))
		},
	})
}

func TestSuccessors(t *testing.T) {
	t.Parallel()
	killing := func(l *lab, pods []corev1.Pod, timeout time.Duration) reports.Result {
		var plan injectors.Plan
		for _, pod := range pods {
			plan.Changes = append(plan.Changes, injectors.Change{Action: injectors.Delete, Object: injectors.Object{Kind: "Pod", Namespace: l.namespace, Name: pod.Name}})
		}
		return l.inject(planned(experiments.Repair, plan), timeout)
	}
	together(t, map[string]func(*lab){
		"a ReplicaSet, with its pods": func(l *lab) {
			l.deployWithPods(2)
			result := l.run(checking(deletion("ReplicaSet", l.podsOf("web")[0].OwnerReferences[0].Name, ample), existence("WebApp", "web")))
			assertVerdict(l, result, reports.Resilient)
			assert.Equal(l, result.Revert, reports.NotNeeded)
		},
		"a Pod, whose check passes to another name": func(l *lab) {
			l.deployWithPods(2)
			name := l.podsOf("web")[0].Name
			result := l.run(checking(deletion("Pod", name, ample), existence("Pod", name)))
			assertVerdict(l, result, reports.Resilient)
			assert.Check(l, is.Contains(fmt.Sprint(result.Timeline), "it came back as web-"))
			assert.Check(l, is.Len(l.podsOf("web"), 2))
		},
		"a Pod that is less ready": func(l *lab) {
			l.deployWithPods(1)
			name := l.podsOf("web")[0].Name
			l.setPodStatus(name, `{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}`)
			assertVerdict(l, l.run(deletion("Pod", name, lenient)), reports.Failed, reports.NotRecovered)
		},
		"several pods": func(l *lab) {
			l.deployWithPods(3)
			assertVerdict(l, killing(l, l.podsOf("web")[:2], ample), reports.Resilient)
			assert.Check(l, is.Len(l.podsOf("web"), 3))
		},
		"one pod for two, beside a sibling": func(l *lab) {
			const pod = "{apiVersion: v1, kind: Pod, metadata: {generateName: web-, labels: {app: web}}, spec: {containers: [{name: main, image: webapp}]}}\n---\n"
			var plan injectors.Plan
			for _, doomed := range l.apply(pod + pod + pod)[:2] {
				plan.Changes = append(plan.Changes, injectors.Change{Action: injectors.Delete, Object: injectors.Object{Kind: "Pod", Namespace: l.namespace, Name: doomed.GetName()}})
			}
			options := atFault(func() { l.apply(pod) })
			options.Injectors = []injectors.Injector{planned(experiments.Repair, plan)}
			assertVerdict(l, l.runner(options).Run(l.Context(), fault("Custom", nil, brief)), reports.Failed, reports.NotRecreated)
			assert.Check(l, is.Len(l.podsOf("web"), 3))
		},
	})
}

func TestDeletedLease(t *testing.T) {
	t.Parallel()
	lease := func(holder string) string {
		return fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}, spec: {holderIdentity: %s, leaseDurationSeconds: 3600, renewTime: %q}}`,
			holder, time.Now().UTC().Format(metav1.RFC3339Micro))
	}
	elected := func(l *lab, renewals int, timeout time.Duration) reports.Result {
		l.apply(lease("first"))
		return l.runner(atFault(func() {
			l.apply(lease("second"))
			for range renewals {
				renewal := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
				_, err := l.client.Typed.CoordinationV1().Leases(l.namespace).Patch(l.Context(), "leader", types.MergePatchType, renewal, metav1.PatchOptions{})
				assert.NilError(l, err)
			}
		})).Run(l.Context(), deletion("Lease", "leader", timeout))
	}
	together(t, map[string]func(*lab){
		"held and renewed by another": func(l *lab) {
			result := elected(l, 12, ample)
			assertVerdict(l, result, reports.Resilient)
			assert.Check(l, *result.ReconcileCycles <= 1)
		},
		"never renewed": func(l *lab) { assertVerdict(l, elected(l, 0, brief), reports.Failed, reports.NotRecovered) },
	})
}
