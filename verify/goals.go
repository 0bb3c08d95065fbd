package verify

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	eventsCause = "the operator acts on events, and not on the state that it finds"
	eventsHint  = "on every reconcile, compare all that exists with all that the spec asks for; what has to be removed needs an owner reference or a finalizer"
	restartHint = "build the same object on every reconcile: sort what comes from a map, keep times out of it, and read what was generated once instead of generating it again"
)

// missed returns the ways in which the copy is not at its goal.
func (h *copyHistory) missed() []reports.Violation {
	switch h.await.Goal {
	case scenario.Healthy:
		return h.unhealthy()
	case scenario.Removed:
		isCollected := len(h.withoutGarbage().Objects) == len(h.objects)
		return append(h.stuck(), h.finding(!isCollected, reports.NotCleanedUp, "Kubernetes has not collected all that it owned", "", "")...)
	case scenario.CleanedUp:
		if stuck := h.stuck(); len(stuck) > 0 {
			return stuck
		}
		return h.leftovers()
	case scenario.Prepared:
		mismatch := h.reference.Compare(h.now())
		mismatch.Differing = nil
		return h.mismatched(mismatch, "", "")
	case scenario.Unchanged:
		return h.changed()
	default:
		if resource := h.now().Find(h.start.Resource); resource != nil && !compare.Alive(resource) {
			return h.stuck()
		}
		return append(destructions(h.reference.Destroyed(h.start, h.now())), h.mismatched(h.reference.Compare(h.withoutGarbage()), eventsCause, eventsHint)...)
	}
}

func (h *copyHistory) finding(isSo bool, code reports.Code, what, cause, hint string) []reports.Violation {
	if !isSo {
		return nil
	}
	return []reports.Violation{{Code: code, Message: fmt.Sprintf("after %s, %s", phrase.Duration(h.await.For), what), Cause: cause, Hint: hint}}
}

func (h *copyHistory) unhealthy() []reports.Violation {
	resource := h.now().Find(h.start.Resource)
	if resource == nil {
		return h.finding(true, reports.NotRecovered, "it does not exist", "", "")
	}
	why := compare.Unready(resource)
	for _, condition := range change.HealthConditions {
		if status := compare.Condition(resource, condition); status != "" && status != "True" && why == "" {
			why = "its " + condition + " condition is " + status
		}
	}
	return h.finding(why != "", reports.NotRecovered, "it is not ready ("+why+")", "the operator trips over what an earlier "+resource.GetKind()+" of this name has left",
		"remove that with its resource, or adopt it")
}

func (h *copyHistory) stuck() []reports.Violation {
	resource := h.now().Find(h.start.Resource)
	if resource == nil {
		return nil
	}
	return h.finding(true, reports.StuckTerminating, "the finalizer "+strings.Join(resource.GetFinalizers(), ", ")+" still holds it",
		"the operator does not finish its clean-up of a "+resource.GetKind(),
		"remove the finalizer also when what the clean-up needs is already gone, and create nothing for it: a namespace that is being deleted takes no new object")
}

// leftovers passes over claims, which operators keep on purpose.
func (h *copyHistory) leftovers() (found []reports.Violation) {
	var leaked, kept []cluster.Ref
	for _, object := range h.withoutGarbage().Lasting() {
		switch ref := cluster.RefOf(object); {
		case kinds.ExternalData(object) != "" || kinds.PersistentVolumeClaim.Is(object):
		case compare.Alive(object) && (kinds.Secret.Is(object) || !h.namesResource(object)):
			kept = append(kept, ref)
		default:
			leaked = append(leaked, ref)
		}
	}
	if len(leaked) > 0 {
		return h.finding(true, reports.NotCleanedUp, abridge(leaked)+" is still there", "nothing removes the "+leaked[0].Kind+" that the operator makes", cleanupHint)
	}
	found = h.finding(len(kept) > 0, reports.NotCleanedUp, abridge(kept)+" is still there", "", cleanupHint)
	for i := range found {
		found[i].Advisory = "operators often keep a Secret for the data that they leave, and an object that all their resources share"
	}
	return found
}

// namesResource reports whether an object seems to be for this resource alone.
func (h *copyHistory) namesResource(object *unstructured.Unstructured) bool {
	texts := []string{object.GetName()}
	for _, value := range object.GetLabels() {
		texts = append(texts, value)
	}
	return len(object.GetOwnerReferences()) > 0 || slices.ContainsFunc(texts, func(text string) bool { return change.HasWord(text, h.start.Resource.Name) })
}

func (h *copyHistory) mismatched(m endstate.Mismatch, cause, hint string) []reports.Violation {
	found := slices.Concat(
		h.finding(len(m.Missing) > 0, reports.NotRecreated, abridge(m.Missing)+" is missing", cause, hint),
		h.finding(len(m.Surplus) > 0, reports.Duplicated, "there are too many of "+abridge(m.Surplus), cause, hint),
		h.finding(len(m.Unexpected) > 0, reports.LeftBehind, abridge(m.Unexpected)+" is there, and should not be", cause, hint),
	)
	for _, d := range m.Differing {
		found = append(found, reports.Violation{Code: reports.SpecDrift, Message: fmt.Sprintf("%s differs in %s", d.Key, compare.Paths(d.Diff)), Diff: d.Diff, Cause: cause, Hint: hint})
	}
	// Whatever else is wrong explains why something is not ready.
	return append(found, h.finding(len(found) == 0 && len(m.Unready) > 0, reports.NotRecovered, phrase.Abridge(m.Unready), cause, hint)...)
}

func destructions(destroyed []*unstructured.Unstructured) (found []reports.Violation) {
	for _, object := range destroyed {
		what := " was deleted"
		if kinds.Secret.Is(object) {
			what = " lost its values"
		}
		found = append(found, reports.Violation{
			Code: reports.Destroyed, Message: cluster.RefOf(object).String() + what + ", which does not happen without the fault",
			Cause: "the operator does not recognize the " + object.GetKind() + " that it made before it was restarted",
			Hint:  "keep nothing only in memory: read what exists before you create, generate or replace it",
		})
	}
	return found
}

// changed reports each object once. Those that are new are no finding, since the operator may have been slow to make them.
func (h *copyHistory) changed() []reports.Violation {
	now := h.now()
	destroyed := h.reference.Destroyed(h.start, now)
	found, mismatch := destructions(destroyed), h.reference.Compare(now)
	reported := map[cluster.Ref]bool{}
	for _, object := range destroyed {
		reported[h.reference.KeyOf(h.start, object)] = true
	}
	for _, d := range slices.Concat(h.rewritten, h.restamped()) {
		key := h.reference.KeyOf(h.start, d.Key.Stub())
		if reported[key] {
			continue
		}
		reported[key] = true
		v := reports.Violation{Code: reports.SpecDrift, Message: d.Key.String() + " was changed in " + compare.Paths(d.Diff), Diff: d.Diff, Hint: restartHint}
		if kinds.For(key.GroupKind()).RunsPods {
			v.Code, v.Message = reports.NeedlessRollout, "the pod template of "+v.Message+", which replaces all its pods"
		}
		v.Cause = "the operator builds a different " + key.Kind + " from the same spec"
		found = append(found, v)
	}
	mismatch.Unexpected = nil
	mismatch.Differing = slices.DeleteFunc(mismatch.Differing, func(d endstate.Differing) bool { return reported[d.Key] })
	return append(found, h.mismatched(mismatch, "the operator builds something else from the same spec", restartHint)...)
}

var podAnnotations = fieldpath.Keys("spec", "template", "metadata", "annotations")

// restamped goes by the end, because an operator may pass the resource's own annotations on to its pods, or a hash of them.
func (h *copyHistory) restamped() (found []endstate.Differing) {
	for _, before := range h.start.Objects {
		after := h.objects[before.GetUID()]
		if after == nil || !kinds.Of(before).RunsPods || reflect.DeepEqual(podAnnotations.Value(before.Object), podAnnotations.Value(after.Object)) {
			continue
		}
		diff := slices.DeleteFunc(compare.InOrder(podAnnotations, before, after), func(d reports.Difference) bool { return strings.Contains(d.Path, compare.ProbeAnnotation) })
		if len(diff) > 0 {
			found = append(found, endstate.Differing{Key: cluster.RefOf(before), Diff: diff})
		}
	}
	return found
}
