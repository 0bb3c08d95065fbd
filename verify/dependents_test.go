package verify

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// A revert can be faster than garbage collection, which no test on a real cluster can arrange.
func TestDependentsOfAnAdoptedDependentAreNotMissing(t *testing.T) {
	object := func(name string, uid types.UID, owner *unstructured.Unstructured) *unstructured.Unstructured {
		o := cluster.Ref{APIVersion: "v1", Kind: "ConfigMap", Name: name}.Stub()
		o.SetUID(uid)
		if owner != nil {
			o.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: owner.GetName(), UID: owner.GetUID()}})
		}
		return o
	}
	root, newRoot := object("root", "1", nil), object("root", "2", nil)
	child := object("child", "3", root)
	grandchild := object("grandchild", "4", child)
	deletion := change.Change{Action: injectors.Delete, Target: change.Item{Object: root}, Cascade: []change.Item{{Object: child, Fate: change.Restore}, {Object: grandchild, Fate: change.Restore}}}
	seen := newSeenObjects(trace.Watching{})
	see := func(o *unstructured.Unstructured) {
		seen.update(trace.Observation{Objects: []trace.Version{{Watch: trace.Watch{Role: trace.Successors, Of: cluster.RefOf(o)}, Name: o.GetName(), Object: o}}})
	}
	see(child)
	see(grandchild)
	f := newFaultedObject(&seen, deletion, trace.Baseline{Changes: change.Plan{deletion}})

	problems, _ := f.dependentState(newRoot)
	assert.Check(t, is.Len(problems, 2))
	see(object("child", "3", newRoot))
	problems, _ = f.dependentState(newRoot)
	assert.Check(t, is.Len(problems, 0))
}
