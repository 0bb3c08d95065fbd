package backup_test

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Tests pick addresses and ports from the bands that the server hands out last, so that no other test gets them.
const balancer = `{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: web},
  clusterIP: 10.96.0.%d, healthCheckNodePort: %d, ports: [{name: a, port: 80, nodePort: %d}, {name: b, port: 81, nodePort: %d}]}}`

func TestServiceKeepsItsAddressAndPorts(t *testing.T) {
	t.Parallel()
	s := newSite(t, fmt.Sprintf(balancer, "web", 21, 30001, 30002, 30003), `{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None, selector: {app: web}}}`)

	for _, name := range []string{"web", "headless"} {
		before, after := s.roundTrip("svc", name)
		assert.DeepEqual(t, after.Object["spec"], before.Object["spec"])
	}
}

func TestServiceGivesUpOnlyWhatIsTaken(t *testing.T) {
	t.Parallel()
	s := newSite(t, fmt.Sprintf(balancer, "web", 22, 30011, 30012, 30013))
	uid := s.hold(deleting("svc", "web"))
	s.create(balancer, "squatter", 22, 30011, 30014, 30013)

	finding := s.destroy(uid, backup.Incomplete)

	for _, what := range []string{"cluster IP", "node port", "health check node port"} {
		assert.Check(t, is.Contains(notes(finding), "with a new "+what+","))
	}
	assert.Equal(t, field(s.get("svc", "web"), "spec", "ports").([]any)[0].(map[string]any)["nodePort"], int64(30012))
}

func TestPatchedServiceGetsBackWhatTheServerDropped(t *testing.T) {
	t.Parallel()
	s := newSite(t, fmt.Sprintf(balancer, "web", 23, 30021, 30022, 30023))
	before := s.get("svc", "web")

	s.destroy(s.hold(s.setting("svc", "web", "ClusterIP", "spec", "type")), backup.Restored)
	assert.DeepEqual(t, s.get("svc", "web").Object["spec"], before.Object["spec"])
	s.assertNoLitter()

	uid := s.hold(s.setting("svc", "web", "ClusterIP", "spec", "type"))
	s.create(balancer, "squatter", 24, 30024, 30025, 30023)
	assert.Check(t, is.Contains(notes(s.destroy(uid, backup.Incomplete)), "with a new node port"))
	assert.Equal(t, field(s.get("svc", "web"), "spec", "type"), "LoadBalancer")
}

func TestPodComesBackWithoutEphemeralContainers(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{apiVersion: v1, kind: Pod, metadata: {name: lone}, spec: `+podSpec+`}`)
	s.patch("pod", "lone", `{"spec":{"ephemeralContainers":[{"name":"debug","image":"example.invalid/debug"}]}}`, "ephemeralcontainers")

	before, after := s.roundTrip("pod", "lone")

	assert.Assert(t, field(before, "spec", "ephemeralContainers") != nil)
	delete(before.Object["spec"].(map[string]any), "ephemeralContainers")
	assert.DeepEqual(t, after.Object["spec"], before.Object["spec"])
}

func TestRestoreFollowsWhatBecameOfTheOwner(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: child, %s}}`, ownedBy(s.get("cm", "settings")))

	uid := s.hold(deleting("cm", "child"))
	s.deleteSettings()
	successor := s.create(settings)
	s.destroy(uid, backup.Restored)
	assert.Equal(t, s.get("cm", "child").GetOwnerReferences()[0].UID, successor.GetUID())

	uid = s.hold(deleting("cm", "child"))
	s.deleteSettings()
	assert.Check(t, is.Contains(notes(s.destroy(uid, backup.Restored)), "without its owner ConfigMap settings"))
	assert.Check(t, is.Len(s.get("cm", "child").GetOwnerReferences(), 0))
}

func TestCustomStatusComesBackWithOrWithoutASubresource(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{apiVersion: a.example.com/v1, kind: Widget, metadata: {name: w}, status: {serial: 7}}`, `{apiVersion: demo.operatorchaos.io/v1, kind: WebApp, metadata: {name: w}, spec: {}}`)
	s.patch("webapp", "w", `{"status":{"conditions":[]}}`, "status")

	_, after := s.roundTrip(widget, "w")
	assert.Equal(t, field(after, "status", "serial"), int64(7))

	before, after := s.roundTrip("webapp", "w")
	assert.Assert(t, before.Object["status"] != nil)
	assert.DeepEqual(t, after.Object["status"], before.Object["status"])
}

func TestOperatorsNextApplyDoesNotConflict(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	apply := func(mode string) {
		t.Helper()
		wanted := corev1ac.ConfigMap("settings", s.namespace).WithData(map[string]string{"mode": mode})
		_, err := s.admin.Typed.CoreV1().ConfigMaps(s.namespace).Apply(t.Context(), wanted, metav1.ApplyOptions{FieldManager: "operator"})
		assert.NilError(t, err)
	}
	apply("first")

	s.roundTrip("cm", "settings")
	apply("after a deletion")

	s.destroy(s.hold(s.setting("cm", "settings", "injected", "data", "mode")), backup.Restored)
	apply("after a patch")
}

func TestSuccessorUnderAGeneratedNameIsNotDuplicated(t *testing.T) {
	t.Parallel()
	const generated = `{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {generateName: web-, labels: {app: web}, %s}, addressType: IPv4, endpoints: []}`
	s := newSite(t, settings)
	owner := ownedBy(s.get("cm", "settings"))
	target, _ := s.create(generated, owner), s.create(generated, owner)

	// The sibling was there before, so it is no successor.
	s.roundTrip("endpointslice", target.GetName())
	assert.Check(t, is.Len(s.list("endpointslices"), 2))

	uid := s.hold(deleting("endpointslice", target.GetName()))
	s.create(generated, owner)
	s.destroy(uid, backup.Removed)
	assert.Check(t, is.Len(s.list("endpointslices"), 2))
}

func TestPodsAndReplicaSetsAreLeftToTheirControllers(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: example.invalid/app}]}}}}`)
	hasPods := func(count int) { s.until("the pods are right", func() bool { return len(s.list("pods")) == count }) }
	hasPods(2)
	s.destroy(s.hold(deleting("pod", s.list("pods")[0].GetName())), backup.Removed)
	hasPods(2)

	uid := s.hold(deleting("deploy", "web"))
	hasPods(0)
	finding := s.destroy(uid, backup.Restored)

	assert.DeepEqual(t, finding.Restored, []reports.Object{{APIVersion: "apps/v1", Kind: "Deployment", Namespace: s.namespace, Name: "web"}})
	hasPods(2)
}

func TestBackupIsAtThePreferredVersion(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{apiVersion: a.example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 1, colour: red}}`)
	e := deleting("Widget", "w")
	e.Spec.Injection.Parameters["apiVersion"] = "a.example.com/v1alpha1"

	s.destroy(s.hold(e), backup.Restored)

	assert.Equal(t, field(s.get(widget, "w"), "spec", "colour"), "red")
}

func TestIntegersPast2To53StayExact(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{apiVersion: a.example.com/v1, kind: Widget, metadata: {name: w}}`)
	s.patch(widget, "w", `{"spec":{"id":9007199254740993,"ids":[-9223372036854775807,1]}}`)
	want := map[string]any{"id": int64(1<<53 + 1), "ids": []any{int64(-1<<63 + 1), int64(1)}}

	_, after := s.roundTrip(widget, "w")
	assert.DeepEqual(t, after.Object["spec"], want)

	// As a float64, this id is the same as the other.
	injected := map[string]any{"id": int64(1 << 53), "ids": []any{int64(-1<<63 + 1), int64(2)}}
	uid := s.hold(s.setting(widget, "w", injected, "spec"))
	assert.DeepEqual(t, s.get(widget, "w").Object["spec"], injected)
	s.destroy(uid, backup.Restored)
	assert.DeepEqual(t, s.get(widget, "w").Object["spec"], want)
}

func TestRestoreThatLosesARaceOverwritesNothing(t *testing.T) {
	t.Parallel()
	// The server answers the harness's create with 422 for the first, and 403 for the second.
	for resource, document := range map[string]string{
		"services": `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: 10.96.0.25, selector: {app: web}, ports: [{port: 80}]}}`,
		"secrets":  `{apiVersion: v1, kind: Secret, metadata: {name: web}}`,
	} {
		t.Run(resource, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, document)
			s.limitSecrets("1")
			uid := s.hold(deleting(resource, "web"))
			s.until("the quota has room", func() bool { return field(s.get("quota", "limit"), "status", "used", "secrets") == "0" })
			theirs := make(chan types.UID, 1)
			s.justBefore("POST", s.namespace+"/"+resource, func() { theirs <- s.create("%s", document).GetUID() })

			s.destroy(uid, backup.Removed)

			assert.Equal(t, s.get(resource, "web").GetUID(), <-theirs)
			s.assertNoLitter()
		})
	}
}

func TestBackupThatWasRemovedIsRestoredFromMemory(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	_, interrupt, ended := s.start(patient(deleting("cm", "settings")))
	assert.NilError(t, s.admin.Typed.CoreV1().Secrets(backup.SystemNamespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, s.ours()))

	interrupt()

	assert.Equal(t, (<-ended).Revert, reports.Restored)
	assert.Equal(t, s.mode(), "fast")
	s.assertNoLitter()
}

func TestBackupThatWasRemovedIsWrittenAgainIfTheRevertFails(t *testing.T) {
	t.Parallel()
	s := newSite(t, finalized)
	s.justBefore("DELETE", "/settings", func() {
		assert.Check(t, s.admin.Typed.CoreV1().Secrets(backup.SystemNamespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, s.ours()))
	})

	assert.Equal(t, s.harness().Run(t.Context(), deleting("cm", "settings")).Revert, reports.Incomplete)

	s.patch("cm", "settings", `{"metadata":{"finalizers":null}}`)
	s.clean("Orphan Restored")
}

func TestOddNamesEachGetTheirOwnJournal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	long := strings.Repeat("n", 252)
	names := []string{"App:Reader", "app-reader", "app:reader", ":::", "läser✓?#", long + "a", long + "b"}
	var uids []string
	for _, name := range names {
		s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %q}, rules: [{apiGroups: [""], resources: [pods], resourceNames: [%[1]q], verbs: [get]}]}`, name)
		uids = append(uids, s.hold(deleting("Role", name)))
	}
	assert.Check(t, is.Len(s.list("roles"), 0))

	for i, uid := range uids {
		s.destroy(uid, backup.Restored)
		assert.DeepEqual(t, field(s.get("role", names[i]), "rules").([]any)[0].(map[string]any)["resourceNames"], []any{names[i]})
	}
	s.assertNoLitter()
}

func TestTwoGroupsShareAKindsName(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{apiVersion: a.example.com/v1, kind: Widget, metadata: {name: w}, spec: {of: a}}`, `{apiVersion: b.example.com/v1, kind: Widget, metadata: {name: w}, spec: {of: b}}`)
	s.assertRefused(deleting("Widget", "w"), "give the apiVersion")

	first := s.hold(deleting("widgets.a.example.com", "w"))
	assert.Assert(t, s.exists("widgets.b.example.com", "w"))
	second := s.hold(deleting("widgets.b.example.com", "w"))
	s.destroy(first, backup.Restored)
	s.destroy(second, backup.Restored)

	assert.Equal(t, field(s.get("widgets.a.example.com", "w"), "spec", "of"), "a")
	assert.Equal(t, field(s.get("widgets.b.example.com", "w"), "spec", "of"), "b")
}
