package change

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// IsHistory reports whether the object is a record of the past, which no controller would create again.
func IsHistory(object *unstructured.Unstructured) bool {
	return kinds.IsOldRevision(object) || compare.Finished(object) || kinds.IsIssuedToOwner(object)
}

// fateOf says what becomes of an object that is deleted along with its parent.
func fateOf(object *unstructured.Unstructured, parent Item) Fate {
	rebuilt := kinds.IsRebuilt(kinds.Dependent{Object: object, Parent: parent.Object, GeneratedName: compare.Generated(object)})
	switch {
	case IsHistory(object), object.GetDeletionTimestamp() != nil, rebuilt && parent.Fate == Tied:
		return History
	case rebuilt:
		return Rebuilt
	case parent.Fate == Tied, parent.Fate == History, kinds.Pod.Is(parent.Object), kinds.CronJob.Is(parent.Object) && kinds.Job.Is(object):
		return Tied
	}
	return Restore
}

// excuseUnexpected marks the dependents that the operator is not expected to bring back. They are restored all the same.
func excuseUnexpected(items []Item) {
	var objects []*unstructured.Unstructured
	for _, item := range items {
		objects = append(objects, item.Object)
	}
	lineage, excused := LineageOf(objects[0], objects), map[types.UID]bool{}
	for i, item := range items[1:] {
		underExcused := slices.ContainsFunc(item.Object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return excused[owner.UID] })
		if item.Fate == Restore && len(item.Object.GetOwnerReferences()) > 0 && (underExcused || lineage.WhyNotExpected(item.Object) != "") {
			items[i+1].Excused, excused[item.Object.GetUID()] = true, true
		}
	}
}

// targetFate leaves a deleted Pod to its controller only if that is one of Kubernetes' own. An operator may fail to replace it.
func targetFate(target *unstructured.Unstructured) Fate {
	owner := metav1.GetControllerOf(target)
	if kinds.Pod.Is(target) && owner != nil && kinds.For(cluster.OwnerRef(*owner, "").GroupKind()).ReplacesPods {
		return Rebuilt
	}
	return Restore
}
