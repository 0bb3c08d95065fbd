package verify

import (
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/utils/ptr"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// targetState returns the state of the change's object and, once that is back, the object. Claimed lists the successors of other targets.
func (f *faultedObject) targetState(claimed []types.UID, execEnded bool) (targetState, *unstructured.Unstructured) {
	state := targetState{ref: f.Target.Ref(), presence: faulted}
	candidates := f.seen.objects(trace.Successors, state.ref)
	switch f.Action {
	case injectors.Exec:
		if execEnded {
			state.presence = back
		}
		return state, nil
	case injectors.Create:
		switch {
		case len(candidates) > 0:
			f.appeared = true
		case f.appeared:
			state.presence = back
		default:
			state.presence = untouched
		}
		return state, nil
	}
	original := f.original(f.Target)
	current := compare.Successor(f.Target.Object, candidates, slices.Concat(f.Target.Siblings, claimed))
	switch alive := compare.Alive(original); {
	case alive && !f.isPatched(original):
		state.presence = untouched
		return state, nil
	case alive:
		if undone, injected := f.Undo(original); injected {
			drift := compare.Objects(undone, original)
			state.injected = slices.Concat(drift.Content, drift.Regenerated, drift.Renewed, drift.Lost)
			return state, nil
		}
		current = original
	// A Pod's grace period holds nothing up once another has taken its place.
	case original != nil && (current == nil || len(original.GetFinalizers()) > 0):
		state.presence, state.finalizers = terminating, original.GetFinalizers()
		return state, nil
	case current == nil:
		state.presence = missing
		return state, nil
	}
	was := f.Target.Object
	if f.Action == injectors.Patch && f.lifted {
		// The revert keeps what others have changed meanwhile, which is no fault of the operator's.
		was = f.Reset(current)
	}
	state.presence, state.name, state.uid = back, current.GetName(), current.GetUID()
	state.drift, state.unready = compare.ByOperator(was, current, f.operator, f.ignore...), compare.LessReady(f.Target.Object, current)
	if f.repairedBy == nil {
		f.repairedBy = new(f.authorsOf(current))
	}
	if f.wasRenewed {
		state.unready = f.unrenewed(current)
	}
	return state, current
}

// authorsOf returns who created a successor, or who wrote the patched fields.
func (f *faultedObject) authorsOf(current *unstructured.Unstructured) (names managers.Names) {
	if current.GetUID() != f.Target.Object.GetUID() {
		return managers.Creators(current)
	}
	for _, edit := range f.Edits {
		// Field managers know the entries of a list by other keys than an edit does.
		keys := edit.Path[:slices.IndexFunc(append(slices.Clip(edit.Path), fieldpath.Step{}), func(step fieldpath.Step) bool { return step.Kind != fieldpath.Quoted })]
		names = names.With(managers.Of(current, keys))
	}
	return names
}

// othersFinalizers says which finalizers of other controllers hold a deleted object, so that the operator cannot replace it yet.
func (f *faultedObject) othersFinalizers() string {
	for _, item := range f.Doomed() {
		if held := f.heldByOthers(f.original(item)); held != "" {
			return held
		}
	}
	return ""
}

// heldByOthers is othersFinalizers for one object, which may be nil.
func (f *faultedObject) heldByOthers(object *unstructured.Unstructured) string {
	if object == nil || object.GetDeletionTimestamp() == nil {
		return ""
	}
	if finalizers := managers.OthersFinalizers(object, f.operator); len(finalizers) > 0 {
		return fmt.Sprintf("the finalizer %s of %s", strings.Join(finalizers, ", "), cluster.RefOf(object))
	}
	return ""
}

// isPatched reports whether the watch has caught up with the patch.
func (f *faultedObject) isPatched(object *unstructured.Unstructured) bool {
	if f.patchedVersion == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(object.GetResourceVersion(), f.patchedVersion)
	return err == nil && order >= 0 || err != nil && object.GetResourceVersion() != f.Target.Object.GetResourceVersion()
}

func leaseSpec(object *unstructured.Unstructured) coordinationv1.LeaseSpec {
	var lease coordinationv1.Lease
	if kinds.Lease.Is(object) {
		// The API server has validated it as this type.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &lease)
	}
	return lease.Spec
}

func isHeld(object *unstructured.Unstructured, now time.Time) bool {
	spec := leaseSpec(object)
	return ptr.Deref(spec.HolderIdentity, "") != "" && spec.RenewTime != nil &&
		now.Before(spec.RenewTime.Add(time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0))*time.Second))
}

// unrenewed says why a Lease that is back does not yet show a leader.
func (f *faultedObject) unrenewed(current *unstructured.Unstructured) string {
	if f.newLease == nil || f.newLease.GetUID() != current.GetUID() {
		f.newLease = current
	}
	switch spec := leaseSpec(current); {
	case ptr.Deref(spec.HolderIdentity, "") == "":
		return "nobody holds it"
	case spec.RenewTime.Equal(leaseSpec(f.newLease).RenewTime):
		return "it has not been renewed"
	}
	return ""
}

// isWrite reports whether a new version is the operator's creation or rewrite of the target or its successor.
// A new time in an annotation counts only if withStamps is set.
func (f *faultedObject) isWrite(version trace.Version, withStamps bool) bool {
	before, after := f.seen.versions[version.Watch][version.Name].Object, version.Object
	switch {
	case after == nil, version.Watch != trace.Watch{Role: trace.Successors, Of: f.Target.Ref()}, f.Action == injectors.Create:
		return false
	case after.GetUID() == f.Target.Object.GetUID():
		if !f.isPatched(after) || after.GetResourceVersion() == f.patchedVersion {
			return false
		}
	case slices.Contains(f.Target.Siblings, after.GetUID()):
		return false
	}
	if before == nil || before.GetUID() != after.GetUID() {
		return true
	}
	ignore := slices.Concat(f.ignore, managers.OthersFields(before, after, f.operator))
	return compare.Written(before, after, ignore...) || withStamps && compare.Stamped(before, after, ignore...)
}
