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
)

// familySteps plans for the objects that the fault did not write to, but that the operator may have.
func (p *planner) familySteps(yield func(step) bool) {
	for _, item := range p.record.Changes.Family() {
		if _, planned := p.earlier[item.Object.GetUID()]; planned || item.Fate == change.Owner || p.untouched[item.Ref()] {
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
	sameName, successor, err := p.locate(s.item)
	if err != nil {
		return ignoreForbidden(err)
	}
	current := successor
	if isAlive(sameName) {
		current = sameName
	}
	s.replaced = current == nil || current.GetUID() != stored.GetUID()
	switch {
	case current == nil:
	case s.replaced && hasRestoreManager(current), p.overwrite:
		return p.accept(s, current)
	case !s.replaced && s.item.Fate == change.Nearby, !compare.Loss(stored, current).LosesData():
		return p.adopt(s, stored, current)
	}
	if excused, err := p.isExcused(s); excused || err != nil {
		return err
	}
	switch {
	case current != nil:
		s.differs = cluster.RefOf(current).String()
		// A new value that is derived from the target's is no further loss.
		if loss := compare.Loss(stored, current, p.record.ignored()...); loss.Wrong() && (s.replaced || !p.targetDiffers()) {
			s.lost = fmt.Sprintf("%s has other data in %s", s.differs, compare.Paths(slices.Concat(loss.Content, loss.Regenerated)))
		}
		return nil
	case kinds.ExternalData(stored) != "" && !p.overwrite:
		s.lost = fmt.Sprintf("%s was deleted during the fault, and it %s", s.item.Ref(), kinds.ExternalData(stored))
		return nil
	case sameName != nil:
		return p.awaitDeletion(s, sameName)
	}
	return p.recreate(s)
}

func (p *planner) targetDiffers() bool {
	return p.earlier[p.record.Changes.Primary().Target.Object.GetUID()].differs != ""
}

// isExcused reports whether something other than the fault explains a change to the family: another fault, or a change to an owner.
func (p *planner) isExcused(s *step) (bool, error) {
	if p.overwrite {
		return false, nil
	}
	if locked, err := p.live.locked(s.item.Ref()); locked || err != nil {
		return true, err
	}
	for _, owner := range p.record.Changes.Family() {
		if owner.Fate != change.Owner {
			continue
		}
		current, err := p.live.find(owner.Ref())
		if apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return false, err
		}
		if !owner.StillAsks(current) {
			s.keep = fmt.Sprintf("%s is not as it was, and its owner %s has been changed or deleted too", s.item.Ref(), owner.Ref())
			return true, nil
		}
	}
	return false, nil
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
		if current, err := p.live.find(item.Ref()); err != nil || !isAlive(current) {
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
	if err != nil || current != nil && !isAlive(current) {
		return ignoreForbidden(err)
	}
	if current == nil {
		if locked, err := p.live.locked(s.item.Ref()); locked || err != nil {
			return err
		}
		object, _, err := p.withCurrentOwners(s, s.item.Object)
		s.write = write{action: recreate, object: object}
		return cmp.Or(err, p.giveUpAfter(s, "it was restored %d times, and something keeps deleting it"))
	}
	// Garbage collection has not got to it yet.
	object, gone, err := p.withCurrentOwners(s, current)
	if gone != "" {
		s.write = write{action: adopt, object: object, current: current}
	}
	return err
}

func isAlive(object *unstructured.Unstructured) bool {
	return object != nil && object.GetDeletionTimestamp() == nil
}
