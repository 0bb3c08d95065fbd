package change

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// Standard remembers how an object was before an operator got it wrong. Without it, the next run would take the wrong
// object for the right one. Its JSON is part of the journal's format.
type Standard struct {
	// Mistake is the operator's work, as if it were a patch: its target is the right object, and its edits hold the wrong values.
	Mistake Change `json:"mistake"`
	// Occasion is the fault that brought the mistake out, and Owner the top owner at that time.
	Occasion string    `json:"occasion"`
	Owner    types.UID `json:"owner,omitempty"`
}

// occasion is the same for all deletions, and for all patches of the same fields.
func (p Plan) occasion() string {
	words := []string{string(p.Primary().Action)}
	for _, edit := range p.Primary().Edits {
		words = append(words, edit.Path.String())
	}
	return strings.Join(words, " ")
}

func (p Plan) topOwner() types.UID {
	for _, item := range p.Family() {
		if item.Fate == Owner && item.Object.GetUID() != p.Primary().Target.Object.GetUID() {
			return item.Object.GetUID()
		}
	}
	return ""
}

// StandardFor returns the Standard for an object that came back from the plan's fault. It reports false if the operator got nothing wrong.
func (p Plan) StandardFor(right, back *unstructured.Unstructured, ignore []fieldpath.Path) (Standard, bool) {
	// The values of an unstructured object can always be encoded.
	edits, _ := editsOf(right, back, back)
	ignore = slices.Concat(ignore, managers.OthersFields(right, back, p.Operator()))
	edits = slices.DeleteFunc(edits, func(edit Edit) bool {
		if edit.Under("status") || edit.Under("metadata", "managedFields") || edit.Under("metadata", "name") {
			return true
		}
		drift := compare.Objects(right, Change{Target: Item{Object: right}, Edits: []Edit{edit}}.withEdits(right), ignore...)
		return len(drift.Content)+len(drift.Lost) == 0
	})
	mistake := Change{Action: injectors.Patch, Target: Item{Object: right, Fate: Restore}, Edits: edits}
	return Standard{mistake, p.occasion(), p.topOwner()}, len(edits) > 0
}

// HealthConditions are the status conditions by which a scan tells that an object is healthy.
var HealthConditions = []string{"Ready", "Available"}

// HealthStandard returns the Standard for an object that was healthy before a fault. It reports false if it still is.
// It has no occasion, since it changes what a scan checks, and not what any fault has to bring back.
func HealthStandard(before, now *unstructured.Unstructured) (Standard, bool) {
	healthy := now.DeepCopy()
	field, _, _ := unstructured.NestedFieldNoCopy(healthy.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, entry := range conditions {
		condition, _ := entry.(map[string]any)
		if name, _ := condition["type"].(string); slices.Contains(HealthConditions, name) && compare.Condition(before, name) == "True" {
			condition["status"] = "True"
		}
	}
	edits, _ := editsOf(healthy, now, now)
	return Standard{Mistake: Change{Action: injectors.Patch, Target: Item{Object: healthy, Fate: Restore}, Edits: edits}, Owner: now.GetUID()}, len(edits) > 0
}

// Correct returns the object with the right value in each field that still has the wrong one, and whether there is such a field.
func (s Standard) Correct(object *unstructured.Unstructured) (*unstructured.Unstructured, bool) {
	ref, right := cluster.RefOf(object), s.Mistake.Target
	if ref.GroupKind() != right.Ref().GroupKind() || ref.Namespace != right.Ref().Namespace || !compare.CanReplace(right.Object, object) {
		return object, false
	}
	return s.Mistake.Undo(object)
}

// HeldTo returns the plan with what the standard says of its objects, and the objects that this corrects. Another fault
// in the same object, or a new owner, has nothing to do with the earlier mistake.
func (p Plan) HeldTo(s Standard) (_ Plan, corrected []cluster.Ref) {
	if s.Occasion != p.occasion() || s.Owner != p.topOwner() {
		return p, nil
	}
	correct := func(item *Item) {
		if right, wrong := s.Correct(item.Object); wrong {
			item.Object, corrected = right, append(corrected, item.Ref())
		}
	}
	p = slices.Clone(p)
	for i := range p {
		correct(&p[i].Target)
		p[i].Cascade = slices.Clone(p[i].Cascade)
		for n := range p[i].Cascade {
			correct(&p[i].Cascade[n])
		}
	}
	return p, corrected
}
