package safety_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/safety"
)

// object takes "Kind.group namespace/name", and further fields as YAML.
func object(ref string, fields ...string) change.Item {
	made := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+strings.Join(fields, ", ")+"}"), &made.Object); err != nil {
		panic(err)
	}
	kind, place, _ := strings.Cut(ref, " ")
	kind, group, _ := strings.Cut(kind, ".")
	namespace, name, _ := strings.Cut(place, "/")
	made.SetAPIVersion(strings.TrimPrefix(group+"/v1", "/"))
	made.SetKind(kind)
	made.SetNamespace(namespace)
	made.SetName(name)
	return change.Item{Object: made, Fate: change.Restore}
}

func fated(fate change.Fate, item change.Item) change.Item {
	item.Fate = fate
	return item
}

func deletion(target change.Item, cascade ...change.Item) change.Change {
	return change.Change{Action: injectors.Delete, Target: target, Cascade: cascade}
}

func creation(target change.Item) change.Change {
	return change.Change{Action: injectors.Create, Target: target}
}

func patch(target change.Item, path, value string) change.Change {
	edit := change.Edit{Path: fieldpath.Keys(strings.Split(path, ".")...), Injected: json.RawMessage(value)}
	return change.Change{Action: injectors.Patch, Target: target, Edits: []change.Edit{edit}}
}

func labelling(target change.Item) change.Change { return patch(target, "metadata.labels.a", `"b"`) }

func policy(adjust ...func(*safety.Policy)) safety.Policy {
	p := safety.Policy{Type: experiments.FaultType{Name: "Fault"}, BlastRadius: experiments.BlastRadius{AllowDangerous: true}}
	for _, apply := range adjust {
		apply(&p)
	}
	return p
}

func wide(p *safety.Policy)     { p.Type.ClusterScoped = true }
func cautious(p *safety.Policy) { p.BlastRadius.AllowDangerous = false }

// judge demands a refusal with the reason, or with none, no refusal.
func judge(t *testing.T, p safety.Policy, reason string, changes ...change.Change) {
	t.Helper()
	refusals := strings.Join(p.Refusals(changes), "; ")
	if reason == "" {
		assert.Check(t, is.Equal(refusals, ""))
	} else {
		assert.Check(t, is.Contains(refusals, reason), "%v", changes)
	}
}

// everyReach is each way for a fault to get at an object.
func everyReach(item change.Item) []change.Change {
	return []change.Change{deletion(item), labelling(item), creation(item), deletion(object("ConfigMap shop/owner"), item)}
}

const rbac = ".rbac.authorization.k8s.io"

func TestDangerousTypeNeedsTheOptIn(t *testing.T) {
	dangerous := func(p *safety.Policy) { p.Type.Dangerous = true }
	judge(t, policy(dangerous, cautious), "Fault is a high-danger fault and needs blastRadius.allowDangerous")
	judge(t, policy(dangerous), "")
	judge(t, policy(cautious), "", labelling(object("ConfigMap shop/a")))

	byAgent := creation(object("NodeFault.chaos.operatorchaos.io shop/a"))
	judge(t, policy(cautious), "high-danger fault of the node agent", byAgent)
	judge(t, policy(), "", byAgent)
}

func TestProtectedNamespaces(t *testing.T) {
	for _, namespace := range []string{"kube-system", "kube-public", "kube-node-lease", "openshift", "openshift-dns", "operator-chaos-system"} {
		lifted := func(p *safety.Policy) { p.Lifted = []string{namespace} }
		byFile := func(p *safety.Policy) { p.BlastRadius.AllowedNamespaces = []string{namespace, "shop"} }
		inside, itself := object("Pod "+namespace+"/a"), object("Namespace /"+namespace)
		for _, c := range append(everyReach(inside), change.Change{Action: injectors.Exec, Target: inside}, deletion(itself), labelling(itself)) {
			judge(t, policy(wide, byFile), "is in a protected namespace", c)
			if namespace == "kube-system" {
				judge(t, policy(wide, lifted), "is in a protected namespace", c)
			} else {
				judge(t, policy(wide, lifted), "", c)
			}
		}
	}
	for _, namespace := range []string{"default", "kube-systems", "openshifty", "my-openshift-app"} {
		judge(t, policy(), "", deletion(object("Pod "+namespace+"/a")))
	}
	judge(t, policy(func(p *safety.Policy) { p.Lifted = []string{"openshift-*", "openshift"} }), "protected", deletion(object("Pod openshift-dns/a")))
}

func TestAllowedNamespaces(t *testing.T) {
	p := policy(wide, func(p *safety.Policy) { p.BlastRadius.AllowedNamespaces = []string{"shop"} })
	for _, c := range append(everyReach(object("Pod bank/a")), deletion(object("Namespace /bank"))) {
		judge(t, p, "is outside blastRadius.allowedNamespaces (shop)", c)
	}
	judge(t, p, "", everyReach(object("Pod shop/a"))...)
	judge(t, p, "", labelling(object("ClusterRole"+rbac+" /reader")))
}

func TestForbiddenResources(t *testing.T) {
	p := policy(func(p *safety.Policy) {
		p.Forbidden = []cluster.Pattern{{Namesakes: []schema.GroupKind{{Kind: "Pod"}}, Name: "web"}, {Namesakes: []schema.GroupKind{{Group: "a.example.com", Kind: "Widget"}}, Name: "w*"}}
	})
	const reason = "is in blastRadius.forbiddenResources"
	pod := object("Pod shop/web")
	scaling := patch(object("Deployment.apps shop/web"), "spec.replicas", "0")
	scaling.Disturbed = append(scaling.Disturbed, pod.Object)
	for _, c := range append(everyReach(pod), scaling, deletion(object("Secret shop/a"), fated(change.Survives, pod)), deletion(object("Widget.a.example.com bank/web"))) {
		judge(t, p, reason, c)
	}
	judge(t, p, "", deletion(object("Pod shop/web-1")), deletion(object("Service shop/web")), deletion(object("Widget.b.example.com shop/web")))
	assert.Equal(t, p.RefusesTouch(pod.Ref()), reason)
	assert.Equal(t, p.RefusesTouch(object("ServiceAccount shop/default").Ref()), "")
}

func TestMaxPodsAffected(t *testing.T) {
	p := policy(func(p *safety.Policy) { p.BlastRadius.MaxPodsAffected = new(1) })
	owner, a, b := object("Job.batch shop/work"), object("Pod shop/a"), object("Pod shop/b")
	disturbing := labelling(owner)
	disturbing.Disturbed = append(disturbing.Disturbed, a.Object, b.Object)

	const reason = "it would affect 2 pods, and blastRadius.maxPodsAffected is 1"
	judge(t, p, reason, deletion(a), deletion(b))
	judge(t, p, reason, deletion(owner, fated(change.Rebuilt, a), fated(change.Rebuilt, b)))
	judge(t, p, reason, disturbing)
	judge(t, p, "", deletion(a), deletion(owner, a))
	judge(t, p, "", deletion(owner, a, fated(change.Survives, b), fated(change.History, object("Pod shop/c", "status: {phase: Succeeded}"))))
	judge(t, policy(), "", deletion(a), deletion(b))
}

func TestDenyList(t *testing.T) {
	for kind, names := range map[string]string{
		"Service":                   "kubernetes openshift-apiserver dns-default kube-dns",
		"ServiceAccount":            "default deployer builder pipeline",
		"Secret":                    "pull-secret bootstrap-token-abc etcd-peer kubeadm-certs sh.helm.release.v1.web.v2 chaos-backup-resource-a chaos-backup-part-a",
		"Lease.coordination.k8s.io": "chaos-run-4f1c09be72a35d10",
	} {
		for name := range strings.FieldsSeq(names) {
			for _, c := range everyReach(object(kind + " shop/" + name)) {
				judge(t, policy(), "deny-list", c)
			}
			judge(t, policy(), "", deletion(object(kind+" shop/my-"+name)), deletion(object("ConfigMap shop/"+name)))
		}
	}
	judge(t, policy(), "", deletion(object("Service.serving.knative.dev shop/kubernetes")))
}

func TestTokenSecretsGoByType(t *testing.T) {
	for _, tokenType := range []string{"kubernetes.io/service-account-token", "bootstrap.kubernetes.io/token"} {
		for _, c := range everyReach(object("Secret shop/harmless", "type: "+tokenType)) {
			judge(t, policy(), "is a token Secret", c)
		}
	}
	judge(t, policy(), "", deletion(object("Secret shop/api-token", "type: Opaque")))
}

func TestOnlyANamespaceTakesItsStandardObjectsAlong(t *testing.T) {
	account := object("ServiceAccount shop/default")
	judge(t, policy(wide), "", deletion(object("Namespace /shop"), account))
	judge(t, policy(wide), "deny-list", deletion(object("Namespace /shop"), object("Secret shop/chaos-backup-resource-a")))
	judge(t, policy(wide), "deny-list", deletion(object("Namespace.example.com shop/custom"), account))
}

func TestClusterScoped(t *testing.T) {
	webhook, namespace := object("ValidatingWebhookConfiguration.admissionregistration.k8s.io /checks"), object("Namespace /shop")
	for _, c := range []change.Change{deletion(webhook), deletion(namespace), creation(webhook), deletion(object("PersistentVolume /disk"))} {
		judge(t, policy(), "is cluster-scoped, and Fault keeps to namespaced objects", c)
	}
	judge(t, policy(wide), "is cluster-scoped", deletion(webhook))
	judge(t, policy(), "", labelling(webhook))
	for _, c := range []change.Change{labelling(webhook), creation(webhook), deletion(namespace), labelling(object("ClusterRoleBinding"+rbac+" /operator", "roleRef: {name: operator}"))} {
		judge(t, policy(wide), "", c)
		judge(t, policy(wide, cautious), "is cluster-scoped, which needs blastRadius.allowDangerous", c)
	}
	for _, own := range []change.Item{
		object("Node /worker"), object("CustomResourceDefinition.apiextensions.k8s.io /widgets.example.com"),
		object("ClusterRoleBinding" + rbac + " /system:node"), object("ClusterRoleBinding" + rbac + " /cluster-admin"),
		object("ClusterRoleBinding"+rbac+" /admins", "roleRef: {name: cluster-admin}"),
		object("ClusterRole" + rbac + " /system:node"), object("ClusterRole" + rbac + " /cluster-admin"),
	} {
		judge(t, policy(wide), "is one of the cluster's own", labelling(own))
		judge(t, policy(wide), "is one of the cluster's own", creation(own))
		judge(t, policy(wide), "cluster", deletion(own))
	}
}

func TestWhatCouldNotBePutBack(t *testing.T) {
	owner, objected := object("ConfigMap shop/owner"), object("ConfigMap shop/a")
	objected.Objection = "could not be put back: no"
	for reason, item := range map[string]change.Item{
		"is bound to the volume disk": object("PersistentVolumeClaim shop/a", "spec: {volumeName: disk}"),
		"whose data no backup holds":  object("PersistentVolumeClaim shop/a", "status: {phase: Bound}"),
		"is already terminating":      object("ConfigMap shop/a", `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`),
		"would run again":             object("Job.batch shop/a", `status: {conditions: [{type: Complete, status: "True"}]}`),
		objected.Objection:            objected,
	} {
		judge(t, policy(), reason, deletion(item))
		judge(t, policy(), fmt.Sprintf("the fault in ConfigMap shop/owner reaches %s, which ", item.Ref()), deletion(owner, item))
	}
	judge(t, policy(), "is bound", deletion(owner, fated(change.History, object("PersistentVolumeClaim shop/a", "spec: {volumeName: disk}"))))
	judge(t, policy(), "", deletion(object("PersistentVolumeClaim shop/a", "status: {phase: Pending}")))
	judge(t, policy(), "leaves only its other owners to keep", deletion(owner, fated(change.Survives, object("PersistentVolumeClaim shop/a", "spec: {volumeName: disk}"))))
	judge(t, policy(), "", deletion(owner, fated(change.History, object("Pod shop/a", "status: {phase: Failed}"))))
}

func TestWhatCouldNotBeUndone(t *testing.T) {
	configMap, pod := object("ConfigMap shop/a"), object("Pod shop/a")
	for _, c := range []struct {
		reason string
		change change.Change
	}{
		{"is terminating", labelling(object("ConfigMap shop/a", `metadata: {deletionTimestamp: "2026-01-01T00:00:00Z"}`))},
		{"immutable", patch(configMap, "immutable", "true")},
		{"a volume's data", patch(object("PersistentVolume /a"), "spec.persistentVolumeReclaimPolicy", `"Delete"`)},
		{"a volume's data", patch(object("PersistentVolumeClaim shop/a"), "spec.resources.requests.storage", `"9Ti"`)},
		{"a volume's data", patch(object("StatefulSet.apps shop/a", "spec: {persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}"), "spec.replicas", "0")},
		{"a volume's data", patch(object("StatefulSet.apps shop/a"), "spec.persistentVolumeClaimRetentionPolicy.whenScaled", `"Delete"`)},
		{"", patch(object("StatefulSet.apps shop/a"), "spec.replicas", "0")},
		{"could not be changed back", patch(pod, "spec.activeDeadlineSeconds", "1")},
		{"", patch(pod, "spec.containers", "[{}]")},
		{"could not be changed back", patch(object("Job.batch shop/a"), "spec.ttlSecondsAfterFinished", "0")},
		{"could not be changed back", patch(object("Job.batch shop/a"), "spec.activeDeadlineSeconds", "1")},
		{"garbage collected", patch(configMap, "metadata.ownerReferences", `[{"uid":"other"}]`)},
		{"", patch(configMap, "metadata.ownerReferences", "null")},
	} {
		judge(t, policy(), c.reason, c.change)
	}
}
