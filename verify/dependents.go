package verify

import (
	"maps"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// faultedObject follows the object of one change, and all that was deleted with it.
type faultedObject struct {
	change.Change
	seen   *seenObjects
	ignore []fieldpath.Path
	// operator is who the field managers say that the operator is.
	operator managers.Names
	siblings []change.Item
	doomed   map[types.UID]bool
	// endpoints holds each Service's ready endpoints before the fault.
	endpoints map[cluster.Ref]int
	// lifted says that operator-chaos, not the operator, is to undo the change.
	lifted bool
	// patchedVersion is a patched object's resourceVersion, as the patch left it.
	patchedVersion string
	// appeared says that a created object has been seen.
	appeared bool
	// repairedBy is who wrote the first version in which the fault was undone. It is nil until then.
	repairedBy *managers.Names
	// wasRenewed says that the target is a Lease that was being renewed. newLease is its successor, as it was first seen.
	wasRenewed bool
	newLease   *unstructured.Unstructured
}

func newFaultedObject(seen *seenObjects, c change.Change, baseline trace.Baseline) *faultedObject {
	f := &faultedObject{Change: c, seen: seen, endpoints: map[cluster.Ref]int{}, lifted: baseline.Hypothesis.Expect == experiments.Recover}
	f.operator, f.siblings = baseline.Changes.Operator(), baseline.Changes.Members()
	if baseline.Hypothesis.Expect == experiments.Cleanup {
		// Cleaning up is the work of the target's own controller, whoever made the target.
		f.operator = f.operator.With(managers.Controllers(c.Target.Object))
	}
	f.ignore = fieldpath.ParseValid(baseline.Hypothesis.Ignore)
	for _, item := range c.Items() {
		f.endpoints[item.Ref()] = f.readyEndpoints(item.Ref())
	}
	// This comes after the count, since the slices of a doomed Service would not count.
	f.doomed = doomedBy(c)
	f.wasRenewed = c.Action == injectors.Delete && isHeld(c.Target.Object, baseline.ServerTime)
	return f
}

// amend takes the newer versions that the revert backed up, and so restores, as what is expected back.
func (f *faultedObject) amend(newer change.Change) {
	f.Target, f.Cascade = newer.Target, newer.Cascade[:min(len(f.Cascade), len(newer.Cascade))]
	maps.Copy(f.doomed, doomedBy(f.Change))
}

func doomedBy(c change.Change) map[types.UID]bool {
	doomed := map[types.UID]bool{}
	for _, item := range c.Doomed() {
		doomed[item.Object.GetUID()] = true
	}
	return doomed
}

// doomPruned works out what goes with a pruned target. The operator may have orphaned its dependents, and adopted them again.
func (f *faultedObject) doomPruned() {
	f.doomed = map[types.UID]bool{f.Target.Object.GetUID(): true}
	for _, item := range f.Cascade {
		if item.Fate == change.Restore {
			original := f.original(item)
			f.doomed[item.Object.GetUID()] = original == nil || f.awaitsCollection(original)
		}
	}
}

// awaitsCollection reports whether garbage collection is about to delete the object.
func (f *faultedObject) awaitsCollection(object *unstructured.Unstructured) bool {
	return object.GetDeletionTimestamp() != nil || ownedByAny(object, f.doomed)
}

func ownedByAny(object *unstructured.Unstructured, owners map[types.UID]bool) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owners[owner.UID] })
}

func (f *faultedObject) endpointSlices(service cluster.Ref) []*unstructured.Unstructured {
	return slices.DeleteFunc(f.seen.objects(trace.EndpointSlices, service), f.awaitsCollection)
}

func (f *faultedObject) readyEndpoints(service cluster.Ref) int {
	// An endpoint can be in two slices while it moves between them.
	ready := map[string]bool{}
	for _, object := range f.endpointSlices(service) {
		var slice discoveryv1.EndpointSlice
		// The API server has validated it as this type.
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &slice)
		for _, endpoint := range slice.Endpoints {
			if len(endpoint.Addresses) > 0 && (endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready) {
				ready[endpoint.Addresses[0]] = true
			}
		}
	}
	return len(ready)
}

// original returns the item's own object, if that still exists.
func (f *faultedObject) original(item change.Item) *unstructured.Unstructured {
	object := f.seen.versions[trace.Watch{Role: trace.Successors, Of: item.Ref()}][item.Object.GetName()].Object
	if object == nil || object.GetUID() != item.Object.GetUID() {
		return nil
	}
	return object
}

// dependentState says what is not yet back under the target's successor.
func (f *faultedObject) dependentState(successor *unstructured.Unstructured) (problems []problem, drifts []namedDrift) {
	items := f.Reached()
	if f.InvitesPruning() && successor.GetUID() != f.Target.Object.GetUID() {
		f.doomPruned()
		items = f.Items()
	}
	successors := map[types.UID]bool{successor.GetUID(): true}
	for _, item := range items[1:] {
		if item.Fate != change.Restore || item.Excused {
			continue
		}
		// A dependent that was adopted before it could be collected is its own successor.
		current := f.original(item)
		if current == nil {
			current = compare.Successor(item.Object, f.seen.objects(trace.Successors, item.Ref()), slices.AppendSeq(slices.Clone(item.Siblings), maps.Keys(successors)))
		}
		if current == nil || f.awaitsCollection(current) {
			problems = append(problems, problem{kind: dependentMissing, ref: item.Ref()})
			continue
		}
		successors[current.GetUID()] = true
		// What an adopted dependent owns is safe too.
		delete(f.doomed, current.GetUID())
		drift := compare.ByOperator(item.Object, current, f.operator, f.ignore...)
		if len(drift.Content) > 0 {
			problems = append(problems, problem{kind: dependentDiffers, ref: item.Ref(), diff: drift.Content})
		} else if why := compare.LessReady(item.Object, current); why != "" {
			problems = append(problems, problem{kind: dependentUnready, ref: item.Ref(), detail: why})
		}
		if drift.LosesData() || len(drift.Others) > 0 {
			drifts = append(drifts, namedDrift{item.Ref(), drift})
		}
	}
	problems = append(problems, f.missingReplacements(successors)...)
	for _, item := range items {
		if have, want := f.readyEndpoints(item.Ref()), f.expected(f.endpoints[item.Ref()]); have < want {
			lack := problem{kind: tooFewEndpoints, ref: item.Ref(), have: have, want: want}
			if selector, _, _ := unstructured.NestedMap(item.Object.Object, "spec", "selector"); len(selector) > 0 && len(f.endpointSlices(item.Ref())) == 0 {
				lack.kind = noEndpointSlice
			}
			problems = append(problems, lack)
		}
	}
	return problems, drifts
}

// expected returns how many of so many pods or endpoints have to come back. With an autoscaler, their number is not the operator's choice.
func (f *faultedObject) expected(count int) int {
	isAutoscaled := func(item change.Item) bool {
		return slices.ContainsFunc(append(f.seen.objects(trace.Successors, item.Ref()), item.Object), func(version *unstructured.Unstructured) bool {
			return compare.Autoscaled(item.Object, version)
		})
	}
	if count > 1 && slices.ContainsFunc(slices.Concat(f.Doomed(), f.siblings), isAutoscaled) {
		return 1
	}
	return count
}

// missingReplacements compares what Kubernetes has rebuilt under the successors with what was there.
func (f *faultedObject) missingReplacements(successors map[types.UID]bool) (problems []problem) {
	have, want, watched := map[string]int{}, map[string]int{}, map[cluster.Ref]bool{}
	for _, item := range f.Cascade {
		if watch, counted := trace.ReplacementsOf(f.Change, item); counted {
			watched[watch.Of] = true
			tally(want, item.Object)
		}
	}
	for grew := true; grew; {
		grew = false
		for kind := range watched {
			for _, object := range f.seen.objects(trace.Replacements, kind) {
				if ownedByAny(object, successors) && !successors[object.GetUID()] && object.GetDeletionTimestamp() == nil {
					successors[object.GetUID()], grew = true, true
					tally(have, object)
				}
			}
		}
	}
	for _, group := range slices.Sorted(maps.Keys(want)) {
		// A Deployment in a rollout had two ReplicaSets, and a new one needs only one.
		if have[group] < f.expected(want[group]) && (group != kinds.ReplicaSet.Name || have[group] == 0) {
			problems = append(problems, problem{kind: tooFewReplacements, detail: group, have: have[group], want: want[group]})
		}
	}
	return problems
}

func tally(counts map[string]int, object *unstructured.Unstructured) {
	counts[object.GetKind()]++
	if kinds.Pod.Is(object) && (compare.Condition(object, "Ready") == "True" || compare.Finished(object)) {
		counts["ready Pod"]++
	}
}
