package kinds

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ExternalData says which data outside the API server could be deleted along with the object, as
// the end of a sentence about it. It returns "" if there is none.
func ExternalData(object *unstructured.Unstructured) string {
	rule := Of(object).externalData
	if rule == nil && IsCustom(object) {
		rule = wellKnownExternalData
	}
	if rule == nil {
		return ""
	}
	if reason := rule(object); reason != "" {
		return reason + ", whose data no backup holds"
	}
	return ""
}

func always(reason string) func(*unstructured.Unstructured) string {
	return func(*unstructured.Unstructured) string { return reason }
}

func boundVolume(claim *unstructured.Unstructured) string {
	volume, _, _ := unstructured.NestedString(claim.Object, "spec", "volumeName")
	phase, _, _ := unstructured.NestedString(claim.Object, "status", "phase")
	if volume == "" && phase != string(corev1.ClaimBound) {
		return ""
	}
	return "is bound to the volume " + cmp.Or(volume, "that it claimed")
}

// externalKinds lists well-known custom kinds that stand for something outside the API server. A group covers its
// subgroups, and no kinds means all of them. A policy that retains the data makes no difference, as it makes none for a
// claim: the restored object would not be bound to that data again.
var externalKinds = []struct {
	group     string
	kinds     []string
	standsFor string
}{
	{"snapshot.storage.k8s.io", []string{"VolumeSnapshot", "VolumeSnapshotContent"}, "a snapshot"},
	{"groupsnapshot.storage.k8s.io", []string{"VolumeGroupSnapshot", "VolumeGroupSnapshotContent"}, "a group of snapshots"},
	{"objectbucket.io", nil, "a bucket"},
	{"objectstorage.k8s.io", []string{"BucketClaim", "Bucket"}, "a bucket"},
	{"cluster.x-k8s.io", []string{"*Cluster", "*ControlPlane", "*Machine", "MachineSet", "MachineDeployment", "*MachinePool"}, "a cluster or its machines"},
	{"machine.openshift.io", []string{"Machine", "*MachineSet"}, "machines"},
	{"karpenter.sh", nil, "machines"},
	{"services.k8s.aws", nil, "a cloud resource"},
	{"cnrm.cloud.google.com", nil, "a cloud resource"},
	{"azure.com", nil, "a cloud resource"},
	{"longhorn.io", []string{"Volume", "Snapshot", "Backup", "BackupVolume", "Replica"}, "a volume or its copies"},
	{"ceph.rook.io", []string{"CephCluster", "CephBlockPool", "CephFilesystem", "CephObjectStore"}, "a storage pool"},
	{"kafka.strimzi.io", []string{"KafkaTopic"}, "a topic"},
	{"kustomize.toolkit.fluxcd.io", nil, "everything that it has deployed"},
	{"helm.toolkit.fluxcd.io", nil, "everything that it has deployed"},
}

func wellKnownExternalData(object *unstructured.Unstructured) string {
	group := "." + object.GroupVersionKind().Group
	for _, known := range externalKinds {
		if strings.HasSuffix(group, "."+known.group) && (known.kinds == nil || MatchesAny(known.kinds, object.GetKind())) {
			return "stands for " + known.standsFor
		}
	}
	// Crossplane's kinds are in groups of any name, and are known by their fields.
	spec := child(object.Object, "spec")
	switch {
	case spec["forProvider"] != nil:
		return "stands for a resource that Crossplane manages"
	case spec["compositionRef"] != nil, child(spec, "crossplane") != nil:
		return "stands for the resources that Crossplane has composed"
	case slices.ContainsFunc(object.GetFinalizers(), func(name string) bool { return strings.HasPrefix(name, "resources-finalizer.argocd.argoproj.io") }):
		return "stands for everything that it has deployed"
	}
	return ""
}
