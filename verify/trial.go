package verify

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// patience multiplies the time for which a copy must be left alone, if it looks as if there is more to come.
const patience = 3

// copyHistory is all that has happened to a copy of a custom resource. Its times count from the start of the run.
type copyHistory struct {
	start     endstate.State
	reference endstate.Reference
	objects   map[types.UID]*unstructured.Unstructured
	// gone has the namespace of each object that was deleted.
	gone map[types.UID]string
	// rewritten lists the objects whose pod spec or data has been changed, even if it was changed back.
	rewritten []endstate.Differing
	writes    map[cluster.Ref]int

	// actedAt is the trial's first action, and awaitedAt when it became the operator's turn.
	actedAt, awaitedAt, lastChange, end time.Duration
	await                               scenario.Step
	over                                bool
	events                              []reports.Event
	// found holds the violations, if nothing has changed since they were worked out.
	found *[]reports.Violation
}

func newCopyHistory(start endstate.State) *copyHistory {
	h := &copyHistory{start: start, objects: map[types.UID]*unstructured.Unstructured{}, gone: map[types.UID]string{}, writes: map[cluster.Ref]int{}}
	for _, object := range start.Objects {
		h.objects[object.GetUID()] = object
	}
	return h
}

var actionWords = map[scenario.Action]string{
	scenario.Create: "created it", scenario.Update: "applied its next version", scenario.Delete: "deleted it",
	scenario.DeleteNamespace: "deleted its namespace", scenario.Touch: "touched it",
}

func (h *copyHistory) add(e trace.Event) {
	h.found = nil
	switch {
	case e.Step != nil && e.Step.Do == scenario.AwaitGoal:
		h.await, h.awaitedAt = *e.Step, e.At
		if h.await.Goal == scenario.Unchanged {
			h.reference = endstate.Learn(endstate.Run{Before: h.start, After: h.start})
		}
	case e.Step != nil && actionWords[e.Step.Do] != "":
		h.tell(e.At, reports.FaultEvent, actionWords[e.Step.Do])
	case e.Mark == trace.OperatorBack:
		h.tell(e.At, reports.HarnessEvent, "the operator is running again")
	case e.Expected != nil:
		h.reference = *e.Expected
	case e.Member != nil && !h.over:
		h.update(*e.Member, e.At)
	case e.Mark == trace.Awaited:
		h.over, h.end = true, e.At
	}
}

func (h *copyHistory) tell(at time.Duration, kind reports.EventKind, text string) {
	if len(h.events) == 0 {
		h.actedAt = at
	}
	if len(h.events) < mostEvents {
		h.events = append(h.events, reports.Event{Seconds: phrase.InSeconds(max(0, at-h.actedAt)), Kind: kind, Event: text})
	}
}

func (h *copyHistory) update(member trace.Member, at time.Duration) {
	after, ref := member.Object, cluster.RefOf(member.Object)
	before := h.objects[after.GetUID()]
	h.objects[after.GetUID()], h.lastChange = after, at
	h.writes[ref]++
	switch {
	case member.Gone:
		delete(h.objects, after.GetUID())
		h.gone[after.GetUID()] = after.GetNamespace()
		h.tell(at, reports.HarnessEvent, ref.String()+" is gone")
	case before == nil:
		h.tell(at, reports.HarnessEvent, ref.String()+" is created")
	case !slices.ContainsFunc(h.rewritten, func(d endstate.Differing) bool { return d.Key == ref }):
		if diff := rewriteOf(before, after); len(diff) > 0 {
			h.rewritten = append(h.rewritten, endstate.Differing{Key: ref, Diff: diff})
		}
	}
}

var podSpec = fieldpath.Keys("spec", "template", "spec")

// rewriteOf minds the order of lists in a pod's spec, as Kubernetes does when it decides on a rollout.
func rewriteOf(before, after *unstructured.Unstructured) []reports.Difference {
	switch traits := kinds.Of(after); {
	case traits.RunsPods && !reflect.DeepEqual(podSpec.Value(before.Object), podSpec.Value(after.Object)):
		return compare.InOrder(podSpec, before, after)
	case traits.HoldsData:
		return compare.Objects(before, after).Content
	}
	return nil
}

func (h *copyHistory) now() endstate.State {
	return h.start.With(slices.Collect(maps.Values(h.objects)))
}

// withoutGarbage leaves out what Kubernetes is about to collect, since its time is not the operator's.
func (h *copyHistory) withoutGarbage() endstate.State {
	gone, left := maps.Clone(h.gone), slices.Collect(maps.Values(h.objects))
	for count := -1; count != len(left); {
		count = len(left)
		left = slices.DeleteFunc(left, func(object *unstructured.Unstructured) bool {
			owners := object.GetOwnerReferences()
			isHeld := kinds.RunsOperatorCode(object) || len(owners) == 0 || slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool {
				namespace, isGone := gone[owner.UID]
				// The garbage collector cannot follow a reference from a cluster-scoped object into a namespace.
				return !isGone || namespace != "" && object.GetNamespace() == ""
			})
			if !isHeld {
				gone[object.GetUID()] = object.GetNamespace()
			}
			return !isHeld
		})
	}
	return h.start.With(left)
}

func (h *copyHistory) violations() []reports.Violation {
	if h.found == nil {
		h.found = new(h.missed())
	}
	return *h.found
}

func (h *copyHistory) isRight() bool {
	return !slices.ContainsFunc(h.violations(), func(v reports.Violation) bool {
		return v.Code != reports.NeedlessRollout && v.Code != reports.Destroyed
	})
}

// stays is longer for a new resource that does not say when it is ready, or if something that was made for it is not.
func (h *copyHistory) stays() time.Duration {
	if h.await.Goal != scenario.Healthy {
		return h.await.Stays
	}
	now := h.now()
	resource := now.Find(now.Resource)
	saysReady := resource != nil && slices.ContainsFunc(change.HealthConditions, func(condition string) bool { return compare.Condition(resource, condition) != "" })
	if !saysReady || slices.ContainsFunc(now.Lasting(), func(object *unstructured.Unstructured) bool { return compare.Unready(object) != "" }) {
		return patience * h.await.Stays
	}
	return h.await.Stays
}

func (h *copyHistory) endsAt() time.Duration {
	limit := h.awaitedAt + h.await.For
	if !h.isRight() {
		return limit
	}
	return min(max(h.lastChange, h.awaitedAt), limit) + h.stays()
}

func (h *copyHistory) awaited() string {
	if h.isRight() {
		return "checking that it stays as it is"
	}
	return "waiting for the operator"
}

func (h *copyHistory) judge(result *reports.Result) {
	violations := slices.Clone(h.violations())
	if busiest, count := h.busiest(); count > h.await.For.Seconds()/h.await.Stays.Seconds() && h.end-h.lastChange < h.await.Stays {
		violations = append(violations, reports.Violation{
			Code: reports.ExcessiveReconciles, Cause: "the operator never stops writing a " + busiest.Kind,
			Message: fmt.Sprintf("%s was written %.0f times, and the writes did not stop", busiest, count), Hint: endlessWritesHint,
		})
	}
	score(result, violations)
	if len(violations) == 0 {
		result.Recovery, result.RecoverySeconds = reports.Repaired, new(phrase.InSeconds(max(0, h.lastChange-h.awaitedAt)))
	}
}

func (h *copyHistory) busiest() (busiest cluster.Ref, count float64) {
	for ref, writes := range h.writes {
		if n := float64(writes); n > count || n == count && ref.String() < busiest.String() {
			busiest, count = ref, n
		}
	}
	return busiest, count
}
