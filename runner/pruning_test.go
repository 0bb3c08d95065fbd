package runner_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// These tests are about operators that delete an object once it has lost their label.

const issuer = `{apiVersion: v1, kind: ConfigMap, metadata: {name: issuer, labels: {app: web}}, data: {a: b}}`

func stomping(kind, name string, timeout time.Duration) experiments.Experiment {
	return fault("LabelStomping", map[string]string{"apiVersion": "v1", "kind": kind, "name": name, "labelKey": "app"}, timeout)
}

func stompIssuer(timeout time.Duration) experiments.Experiment {
	return stomping("ConfigMap", "issuer", timeout)
}

func (l *lab) issueKey(owner *unstructured.Unstructured, value string) *unstructured.Unstructured {
	return l.apply(`{apiVersion: v1, kind: Secret, metadata: {name: key, ` + controlledBy(owner) + `}, stringData: {key: ` + value + `}}`)[0]
}

// pruning deletes the issuer at the fault, and acts once the key has gone with it.
func (l *lab) pruning(then func()) runner.Options {
	return atFault(func() {
		assert.Check(l, l.client.Typed.CoreV1().ConfigMaps(l.namespace).Delete(l.Context(), "issuer", metav1.DeleteOptions{}))
		l.await("the key to go", func() bool { return l.find("Secret", "key") == nil })
		then()
	})
}

func (l *lab) assertKeyIs(before *unstructured.Unstructured) {
	l.Helper()
	key := l.find("Secret", "key")
	assert.Assert(l, key != nil, "the key is lost")
	assert.DeepEqual(l, key.Object["data"], before.Object["data"])
	assert.Equal(l, key.GetOwnerReferences()[0].UID, l.find("ConfigMap", "issuer").GetUID())
}

func TestWhatAPrunedObjectOwnedIsNotLost(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*lab){
		"nothing comes back, under preflight's Role": func(l *lab) {
			key := l.issueKey(l.apply(issuer)[0], "hunter2")
			l.config = sandboxtest.Confined(l, l.namespace, l.preflight(stompIssuer(lenient)).Roles[0].Rules...)

			result := l.runner(l.pruning(func() {})).Run(l.Context(), stompIssuer(lenient))

			assertVerdict(l, result, reports.Failed, reports.NotRecreated)
			assert.Equal(l, result.Revert, reports.Restored)
			l.assertKeyIs(key)
			l.assertNoJournal()
		},
		"only the owner comes back": func(l *lab) {
			key := l.issueKey(l.apply(issuer)[0], "hunter2")

			result := l.runner(l.pruning(func() { l.apply(issuer) })).Run(l.Context(), stompIssuer(lenient))

			assertVerdict(l, result, reports.Failed, reports.DependentsNotRecovered)
			l.assertKeyIs(key)
		},
		"all comes back": func(l *lab) {
			l.issueKey(l.apply(issuer)[0], "hunter2")

			result := l.runner(l.pruning(func() { l.issueKey(l.apply(issuer)[0], "hunter2") })).Run(l.Context(), stompIssuer(ample))

			assertVerdict(l, result, reports.Resilient)
			assert.Equal(l, result.Revert, reports.NotNeeded)
			assert.Check(l, is.Len(result.Plan, 1))
			l.assertNoJournal()
		},
		"the key comes back with another value": func(l *lab) {
			key := l.issueKey(l.apply(issuer)[0], "hunter2")
			r := l.runner(l.pruning(func() { l.issueKey(l.apply(issuer)[0], "other") }))

			result := r.Run(l.Context(), stompIssuer(lenient))

			assertVerdict(l, result, reports.Degraded, reports.DataRegenerated)
			_, err := r.Restore(l.Context(), result.UID)
			assert.NilError(l, err)
			l.assertKeyIs(key)
		},
	})
}

func TestDependentsThatOutliveAPrunedOwnerAreNotMissed(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	configMaps := l.client.Typed.CoreV1().ConfigMaps(l.namespace)
	order := l.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: order, ` + controlledBy(l.apply(issuer)[0]) + `}}`)[0]
	l.issueKey(order, "hunter2")

	result := l.runner(atFault(func() {
		assert.Check(t, configMaps.Delete(t.Context(), "issuer", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
		l.await("the issuer to go", func() bool { return l.find("ConfigMap", "issuer") == nil })
		adoption, err := yaml.YAMLToJSON([]byte(`{metadata: {` + controlledBy(l.apply(issuer)[0]) + `}}`))
		assert.Check(t, err)
		_, err = configMaps.Patch(t.Context(), "order", types.MergePatchType, adoption, metav1.PatchOptions{})
		assert.Check(t, err)
	})).Run(t.Context(), stompIssuer(ample))

	assertVerdict(t, result, reports.Resilient)
}

func TestPrunedObjectOfTwoPatchesIsRestoredOnce(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	key := l.issueKey(l.apply(issuer)[0], "hunter2")
	options := l.pruning(func() {})
	options.Injectors = []injectors.Injector{planned(experiments.Repair, only(
		l.setField("ConfigMap", "issuer", "stomped", "metadata", "labels", "app"), l.setField("ConfigMap", "issuer", "stomped", "metadata", "labels", "tier")))}

	result := l.runner(options).Run(t.Context(), fault("Custom", nil, brief))

	assert.Equal(t, result.Revert, reports.Restored, "%+v", result.Backup)
	l.assertKeyIs(key)
}

func TestDependentOfAnObjectThatIsNotPrunedMustStay(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	key := l.issueKey(l.apply(issuer)[0], "hunter2")

	result := l.runner(atFault(func() {
		assert.Check(t, l.client.Typed.CoreV1().Secrets(l.namespace).Delete(t.Context(), "key", metav1.DeleteOptions{}))
		_, err := l.client.Typed.CoreV1().ConfigMaps(l.namespace).Patch(t.Context(), "issuer", types.MergePatchType, []byte(`{"metadata":{"labels":{"app":"web"}}}`), metav1.PatchOptions{})
		assert.Check(t, err)
	})).Run(t.Context(), stompIssuer(brief))

	assertVerdict(t, result, reports.Failed, reports.DependentsNotRecovered)
	l.assertKeyIs(key)
}

// namedLab moves the lab to a namespace whose name is not generated, as an operator's would be.
func namedLab(l *lab) *lab {
	l.namespace += "-named"
	l.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + l.namespace + `, labels: {app: web}}}`)
	l.await("the namespace to be set up", func() bool {
		return l.find("ServiceAccount", "default") != nil && l.find("ConfigMap", "kube-root-ca.crt") != nil
	})
	return l
}

func TestWhatAPrunedNamespaceHeldIsNotLost(t *testing.T) {
	t.Parallel()
	l := namedLab(newLab(t))
	key := l.issueKey(l.apply(issuer)[0], "hunter2")
	stomp := stomping("Namespace", l.namespace, brief)

	inside := l.runner(runner.Options{BackupNamespace: l.namespace}).Run(t.Context(), stomp)
	assertVerdict(t, inside, reports.Refused)
	assert.Check(t, is.Contains(inside.Reason, "would be deleted with it"))

	l.actWith(l.preflight(stomp))
	result := l.runner(atFault(func() {
		assert.Check(t, l.client.Typed.CoreV1().Namespaces().Delete(t.Context(), l.namespace, metav1.DeleteOptions{}))
		l.await("the key to go", func() bool { return l.find("Secret", "key") == nil })
	})).Run(t.Context(), stomp)

	assert.Equal(t, result.Verdict, reports.Failed, "%+v", result)
	assert.Equal(t, result.Revert, reports.Restored, "%+v", result.Backup)
	assert.Equal(t, l.find("Namespace", l.namespace).GetLabels()["app"], "web")
	l.assertKeyIs(key)
}

func TestWhatAPatchedNamespaceHoldsIsNoPartOfTheFault(t *testing.T) {
	t.Parallel()
	l := namedLab(newLab(t))
	l.apply(plainConfigMap)
	core := l.client.Typed.CoreV1()
	write := func(patch string) {
		_, err := core.ConfigMaps(l.namespace).Patch(t.Context(), "plain", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		assert.Check(t, err)
	}
	options := atFault(func() {
		write(`{"data":{"a":"broken"}}`)
		write(`{"data":{"a":"1"}}`)
		_, err := core.Namespaces().Patch(t.Context(), l.namespace, types.MergePatchType, []byte(`{"metadata":{"labels":{"app":"web"}}}`), metav1.PatchOptions{})
		assert.Check(t, err)
	})
	check := experiments.Check{Type: experiments.CEL, Kind: "ConfigMap", Name: "plain", Expression: `object.data.a == "1"`}

	result := l.runner(options).Run(t.Context(), checking(stomping("Namespace", l.namespace, ample), check))

	assertVerdict(t, result, reports.Degraded, reports.CollateralDamage)
}

func TestTokensAreNotRestoredWithAPrunedAccount(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"ServiceAccount", "Namespace"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			l := namedLab(newLab(t))
			robot := l.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, labels: {app: web}}}`)[0]
			l.apply(`{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: token, ` + controlledBy(robot) + `,
  annotations: {kubernetes.io/service-account.name: robot}}}`)
			l.await("the token to be issued", func() bool { return l.find("Secret", "token").Object["data"] != nil })
			core := l.client.Typed.CoreV1()
			name, prune := "robot", core.ServiceAccounts(l.namespace).Delete
			if kind == "Namespace" {
				name, prune = l.namespace, core.Namespaces().Delete
			}

			e := stomping(kind, name, brief)
			assertVerdict(t, l.run(e), reports.Refused)
			e.Spec.BlastRadius.AllowRisks = []experiments.Risk{experiments.StaleTokens}

			result := l.runner(atFault(func() {
				assert.Check(t, prune(t.Context(), name, metav1.DeleteOptions{}))
				l.await("the token to go", func() bool { return l.find("Secret", "token") == nil })
			})).Run(t.Context(), e)

			assert.Equal(t, result.Revert, reports.Restored, "%+v", result)
			assert.Assert(t, l.find("ServiceAccount", "robot") != nil && l.find("Secret", "token") == nil)
			assert.Assert(t, !strings.Contains(fmt.Sprintf("%+v", result), "/token"), "%+v", result)
		})
	}
}

func TestPatchThatCouldGetABoundClaimPrunedIsRefused(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	owner := l.apply(plainConfigMap)[0]
	l.apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, ` + controlledBy(owner) + `},
  spec: {volumeName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)

	for kind, name := range map[string]string{"ConfigMap": "plain", "PersistentVolumeClaim": "data", "Namespace": l.namespace} {
		result := l.inject(planned(experiments.Repair, only(l.setField(kind, name, "stomped", "metadata", "labels", "app"))), brief)
		assertVerdict(t, result, reports.Refused)
		assert.Check(t, is.Contains(result.Reason, "could be pruned"))
	}
	assertVerdict(t, l.inject(planned(experiments.Recover, only(l.setField("ConfigMap", "plain", "3", "data", "a"))), ample), reports.Resilient)
}
