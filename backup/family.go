package backup

import (
	"cmp"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// familySteps plans for the objects that the fault did not write to, but that the operator may have.
func (p *planner) familySteps(yield func(step) bool) {
	for _, item := range p.record.Changes.Members() {
		if _, planned := p.earlier[item.Object.GetUID()]; planned || p.untouched[item.Ref()] {
			continue
		}
		s := step{change: change.Change{Action: injectors.Delete, Target: p.record.Changes.Primary().Target}, item: item, inFamily: true}
		s.blocked = p.protect(&s)
		if p.earlier[item.Object.GetUID()] = s; !yield(s) {
			return
		}
	}
}

// protect puts a member of the family back if it is missing. One that has lost data is left as it is, since the
// operator may have rolled the new values out, and then the revert is not complete.
func (p *planner) protect(s *step) error {
	stored := s.item.Object
	sameName, current, err := p.locate(s.item)
	if err != nil {
		return ignoreForbidden(err)
	}
	if compare.Alive(sameName) {
		current = sameName
	}
	s.replaced = current == nil || current.GetUID() != stored.GetUID()
	if current != nil && (s.replaced && managers.Restored(current) || p.overwrite) {
		return p.accept(s, current)
	}
	if current != nil {
		if p.compareMember(s, current); s.differs == "" {
			return p.adopt(s, stored, current)
		}
	}
	if locked, err := p.live.locked(s.item.Ref()); locked && !p.overwrite || err != nil {
		s.differs, s.lost = "", ""
		return err
	}
	if changed, gone, err := p.changedOwner(stored); err != nil {
		return err
	} else if changed != nil {
		s.keep, s.lost = fmt.Sprintf("%s is not as it was, and its owner %s has been changed or deleted too", s.item.Ref(), changed), ""
		// The operator builds anything else again if the owner is changed back.
		if !gone && current == nil && (kinds.Of(stored).Irreplaceable || kinds.ExternalData(stored) != "") {
			s.lost = s.keep
		}
		return nil
	}
	if current != nil {
		return nil
	}
	return p.bringBack(s, sameName)
}

// compareMember notes in the step what a member that exists has lost.
func (p *planner) compareMember(s *step, current *unstructured.Unstructured) {
	stored, name := s.item.Object, cluster.RefOf(current).String()
	if data := kinds.ExternalData(stored); s.replaced && data != "" {
		s.differs, s.lost = name, fmt.Sprintf("%s was replaced during the fault, and it %s", s.item.Ref(), data)
		return
	}
	repeated := repeatedSteps(stored, current)
	if !compare.Loss(stored, current).LosesData() && len(repeated) == 0 {
		return
	}
	s.differs = name
	// A new value that is derived from the target's is no further loss, and a bystander stays in use for other ends.
	derived := !s.replaced && (p.targetDiffers() || s.item.Fate == change.Bystander)
	if loss := compare.Loss(stored, current, p.record.ignored()...); loss.Wrong() && !derived {
		s.lost = fmt.Sprintf("%s has other data in %s", name, compare.Paths(slices.Concat(loss.Content, loss.Regenerated)))
	} else if len(repeated) > 0 && current.GetName() == stored.GetName() {
		s.lost = fmt.Sprintf("%s has other data in %s", name, phrase.Abridge(repeated))
	}
}

func (p *planner) targetDiffers() bool {
	return p.earlier[p.record.Changes.Primary().Target.Object.GetUID()].differs != ""
}

// bringBack plans for a member that is gone, or that is terminating.
func (p *planner) bringBack(s *step, terminating *unstructured.Unstructured) error {
	ref, data := s.item.Ref(), kinds.ExternalData(s.item.Object)
	switch {
	case data != "" && !p.overwrite:
		s.lost = fmt.Sprintf("%s was deleted during the fault, and it %s", ref, data)
	case s.item.Fate == change.Bystander && !p.overwrite, p.namespaceIsGone(ref):
		s.lost = ref.String() + " was deleted during the fault, perhaps by the operator"
	case terminating != nil:
		return p.awaitDeletion(s, terminating)
	default:
		return p.recreate(s)
	}
	return nil
}

// namespaceIsGone answers no when in doubt, and the attempt to recreate the object then shows the truth.
func (p *planner) namespaceIsGone(ref cluster.Ref) bool {
	if ref.Namespace == "" || ref.Namespace == p.record.Changes.Namespace() {
		return false
	}
	namespace, err := p.live.find(cluster.RefTo(kinds.Namespace, "", ref.Namespace))
	return err == nil && !compare.Alive(namespace)
}

// changedOwner names a top owner that someone has changed or deleted, which explains a change to the object. It may be nil.
func (p *planner) changedOwner(object *unstructured.Unstructured) (_ *cluster.Ref, gone bool, _ error) {
	for _, owner := range p.record.Changes.Family() {
		if owner.Fate != change.Owner || p.overwrite || owner.Object.GetUID() == object.GetUID() {
			continue
		}
		current, err := p.live.find(owner.Ref())
		if apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return nil, false, err
		}
		if !owner.StillAsks(current) {
			return new(owner.Ref()), !compare.Alive(current), nil
		}
	}
	return nil, false, nil
}

// dataFirst plans the steps that come before the recreation of a custom resource. Its operator acts within milliseconds,
// and makes a new password if the old one is not there, so data is put back first and gets its owner afterwards.
func (p *planner) dataFirst(owner *step, yield func(step) bool) bool {
	for _, item := range p.dataOf(*owner) {
		s := step{change: change.Change{Action: injectors.Delete, Target: owner.item}, item: item}
		if s.blocked = p.keepAhead(&s); s.blocked == nil && s.action == "" {
			continue
		}
		if !yield(s) {
			return false
		}
		if current, err := p.live.find(item.Ref()); err != nil || !compare.Alive(current) {
			owner.awaits = cluster.Transient(fmt.Errorf("%s has to be back first", item.Ref()))
		}
	}
	return true
}

// dataOf returns the Secrets and ConfigMaps that descend from the step's object, and those of the family that have no owner.
func (p *planner) dataOf(owner step) (data []change.Item) {
	under := map[types.UID]bool{owner.item.Object.GetUID(): true}
	for _, item := range slices.Concat(owner.change.Cascade, p.record.Changes.Family()) {
		object := item.Object
		descends := slices.ContainsFunc(object.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return under[o.UID] })
		if !slices.Contains([]change.Fate{change.Restore, change.Sibling, change.Nearby}, item.Fate) || under[object.GetUID()] {
			continue
		}
		under[object.GetUID()] = descends
		hasData := kinds.Of(object).HoldsData && (object.Object["data"] != nil || object.Object["binaryData"] != nil)
		if hasData && !compare.Generated(object) && (descends || item.Fate != change.Restore && len(object.GetOwnerReferences()) == 0) {
			data = append(data, item)
		}
	}
	return data
}

// keepAhead plans for the object to exist, with no reference to an owner that is gone.
func (p *planner) keepAhead(s *step) error {
	current, err := p.live.find(s.item.Ref())
	if err != nil || current != nil && !compare.Alive(current) {
		return ignoreForbidden(err)
	}
	if current == nil {
		if locked, err := p.live.locked(s.item.Ref()); locked || err != nil {
			return err
		}
		object, _, err := p.withCurrentOwners(s, s.item.Object)
		s.write = write{action: recreate, object: object}
		return cmp.Or(err, p.giveUpAfter(s, keepsBeingDeleted))
	}
	// Garbage collection has not got to it yet.
	object, gone, err := p.withCurrentOwners(s, current)
	if gone != "" {
		s.write = write{action: adopt, object: object, current: current}
	}
	return err
}
