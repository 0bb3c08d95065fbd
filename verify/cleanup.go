package verify

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
)

// cleanupSample completes a sample for hypothesis.expect Cleanup, under which the target is correct once it is gone.
func (s *sampler) cleanupSample(now sample) sample {
	var mustGo []cluster.Ref
	remains := func(ref cluster.Ref, object *unstructured.Unstructured) {
		if mustGo = append(mustGo, ref); object == nil {
			return
		}
		detail := "is still there"
		if !compare.Alive(object) && len(object.GetFinalizers()) > 0 {
			detail = "is still held by the finalizer " + strings.Join(object.GetFinalizers(), ", ")
		}
		now.problems = append(now.problems, problem{kind: notRemoved, ref: ref, detail: detail})
	}
	for i, f := range s.targets {
		if state := f.removalState(); i == 0 || state.progress() < now.target.progress() {
			now.target = state
		}
		doomed := f.Doomed()
		for _, item := range doomed[min(1, len(doomed)):] {
			remains(item.Ref(), f.original(item))
		}
	}
	for _, item := range s.Changes.Family() {
		// A check that must hold throughout says that the operator keeps it on purpose.
		isKept := slices.ContainsFunc(s.seen.checks, func(c trace.Check) bool { return !c.Absent && c.Throughout && c.Ref.Same(item.Ref()) })
		if current, _ := s.member(item); item.Made && !isKept {
			remains(item.Ref(), current)
			now.heldBy = cmp.Or(now.heldBy, s.targets[0].heldByOthers(current))
		}
	}
	for i := range s.seen.checks {
		check := s.seen.check(i, nil)
		if check.Afterwards && check.fails() {
			now.problems = append(now.problems, problem{kind: notRemoved, ref: check.Ref, detail: "is still there"})
		}
		if check.Afterwards || !check.Throughout && (slices.Contains(s.Related, i) || slices.ContainsFunc(mustGo, check.Ref.Same)) {
			check.failure = nil
		}
		now.checks = append(now.checks, check)
	}
	if !now.target.removed {
		// All of that depends on the target going first.
		now.problems = nil
	}
	return now
}

// removalState is targetState under Cleanup. A successor has a uid.
func (f *faultedObject) removalState() targetState {
	state := targetState{ref: f.Target.Ref()}
	switch original := f.original(f.Target); {
	case compare.Alive(original):
		state.presence = untouched
	case original != nil:
		state.presence, state.finalizers = terminating, original.GetFinalizers()
	default:
		state.presence, state.removed = back, true
		if successor := compare.Successor(f.Target.Object, f.seen.objects(trace.Successors, state.ref), f.Target.Siblings); successor != nil {
			state.uid = successor.GetUID()
		}
	}
	return state
}
