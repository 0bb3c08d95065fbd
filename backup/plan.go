package backup

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// maxRestores is how often one revert restores an object before it gives up on whatever undoes that.
const maxRestores = 3

// liveObjects is all that the planner sees of a cluster. An object that does not exist is nil.
type liveObjects struct {
	find func(cluster.Ref) (*unstructured.Unstructured, error)
	// candidates returns the object itself, and all that could have taken its place.
	candidates func(change.Item) ([]*unstructured.Unstructured, error)
	owner      func(owner metav1.OwnerReference, namespace string) (*unstructured.Unstructured, error)
	// locked reports whether another fault answers for the object.
	locked func(cluster.Ref) (bool, error)
}

// attempt is one sort of write to one object.
type attempt struct {
	ref    cluster.Ref
	action action
}

// revertInput is everything that the plan of a revert depends on.
type revertInput struct {
	record record
	live   liveObjects
	now    time.Time
	// forceCommand is what to suggest when a finalizer blocks the revert. stuck is RevertOptions.Stuck.
	forceCommand string
	stuck        bool
	// unchangedSinceLift is true while a Revert has found nothing to do after its Lift.
	unchangedSinceLift bool
	// lifting leaves the family to the operator, whose recovery is yet to be watched. untouched lists members that need no look.
	lifting   bool
	untouched map[cluster.Ref]bool
	// attempts counts this revert's writes, and undone marks the patches that it undid completely.
	attempts map[attempt]int
	undone   map[cluster.Ref]bool
	// exact marks the objects that admission changed as they were restored, so that any difference in them counts.
	exact map[cluster.Ref]bool
}

// step is the plan for one object of the journal. Its write has no action if there is nothing to do.
type step struct {
	write
	change change.Change
	item   change.Item
	// blocked says why the object cannot be put back now.
	blocked error
	// awaits is set if the write needs an object that an earlier step recreates, and that does not exist yet.
	awaits error
	// intact is true if the target was never deleted, so that its dependents were not either. replaced is true if the object's uid is gone.
	intact, replaced bool
	// vanished is true for a patched object that is left deleted, and exact as in revertInput.
	vanished, inFamily, exact bool
	// restored is true if the object counts as restored even if the write fails.
	restored bool
	// differs names an object that has other data than its backup. unequal says how, unless the experiment allows that.
	differs, unequal string
	// lost says why the cluster is not as it was, whether or not the revert had anything to do.
	lost string
	// keep is any other reason to keep the backup. note is for the user once the write is made.
	keep, note string
}

// A planFunc lists the steps of a revert, with the last change first and owners before their
// dependents. It writes nothing and reads no clock, so a dry run only has to collect the steps.
//
// It looks an object up only when its step is asked for. If a long list were planned in advance, its
// writes would conflict with every busy object, and duplicate what a controller recreated meanwhile.
type planFunc func(revertInput) iter.Seq[step]

// planRevert plans to undo a fault. It leaves alone whatever came back with other data.
func planRevert(in revertInput) iter.Seq[step] { return planner{revertInput: in}.steps }

// planRestore plans to apply a kept backup, which overwrites what came back with other data.
func planRestore(in revertInput) iter.Seq[step] {
	return planner{revertInput: in, overwrite: true}.steps
}

// planForcedRevert is planRevert, but releases the finalizers that block it.
func planForcedRevert(in revertInput) iter.Seq[step] {
	return func(yield func(step) bool) {
		planRevert(in)(func(s step) bool {
			if s.action == releaseFinalizers {
				s.blocked = nil
			}
			return yield(s)
		})
	}
}

type planner struct {
	revertInput
	overwrite bool
	// earlier holds the steps so far, by the uid that their object had.
	earlier map[types.UID]step
	// claimed holds the objects that already count as the successor of a stored one.
	claimed []types.UID
}

func (p planner) steps(yield func(step) bool) {
	p.earlier = map[types.UID]step{}
	if p.changeSteps(yield) && !p.lifting {
		p.familySteps(yield)
	}
}

func (p *planner) changeSteps(yield func(step) bool) bool {
	for _, c := range slices.Backward(p.record.Changes) {
		for _, item := range c.Items() {
			s := step{change: c, item: item}
			switch c.Action {
			case injectors.Delete:
				s.blocked = p.undoDelete(&s)
			case injectors.Patch:
				s.blocked = p.undoPatchOrPruning(&s)
			case injectors.Create:
				s.blocked = p.undoCreate(&s)
			case injectors.Exec:
				s.write = write{action: endExec, object: item.Object}
			}
			if s.action == recreate && s.blocked == nil && s.awaits == nil && kinds.IsCustom(item.Object) && !p.dataFirst(&s, yield) {
				return false
			}
			// Of two changes to one object, the later one says what became of it.
			if _, planned := p.earlier[item.Object.GetUID()]; !planned || s.action == recreate {
				p.earlier[item.Object.GetUID()] = s
			}
			if !yield(s) {
				return false
			}
			// A patch has become a deletion if its target was pruned.
			c = s.change
			if c.Action != injectors.Delete || s.intact {
				break
			}
		}
	}
	return true
}

func (p *planner) undoCreate(s *step) error {
	current, err := p.live.find(s.item.Ref())
	if !p.record.created(current) {
		return err
	}
	s.write, s.restored = write{action: remove, object: current}, true
	if current.GetDeletionTimestamp() != nil {
		return p.awaitDeletion(s, current)
	}
	return nil
}

func (p *planner) undoDelete(s *step) error {
	stored, fate := s.item.Object, s.item.Fate
	// The Lift has dealt with a tied object, which may have ended since, as a CronJob's Job does.
	if fate == change.Rebuilt || fate == change.History || fate == change.Tied && p.unchangedSinceLift {
		return nil
	}
	sameName, successor, err := p.locate(s.item)
	if err != nil {
		return err
	}
	terminating := sameName != nil && sameName.GetDeletionTimestamp() != nil
	stillThere := sameName != nil && sameName.GetUID() == stored.GetUID() && !terminating
	s.replaced = !stillThere
	switch {
	case stillThere && stored != s.change.Target.Object:
		return p.adopt(s, stored, sameName)
	case stillThere && p.overwrite:
		// An object that a restore overwrote was changed in place, so it has the uid that its backup has.
		return p.accept(s, sameName)
	case stillThere:
		s.intact = true
		return nil
	case terminating && (successor == nil || len(sameName.GetFinalizers()) > 0):
		return p.awaitDeletion(s, sameName)
	case successor == nil:
		return p.recreate(s)
	}
	return p.accept(s, successor)
}

// locate returns the object that now has the item's name, and the new one that has taken its place. Either may be nil.
func (p *planner) locate(item change.Item) (sameName, successor *unstructured.Unstructured, err error) {
	stored := item.Object
	candidates, err := p.live.candidates(item)
	// With generated names, the restored copy of one object would pass for the successor of another.
	candidates = slices.DeleteFunc(candidates, func(o *unstructured.Unstructured) bool {
		return o.GetName() != stored.GetName() && p.record.holds(cluster.RefOf(o))
	})
	if i := slices.IndexFunc(candidates, func(o *unstructured.Unstructured) bool { return o.GetName() == stored.GetName() }); i >= 0 {
		sameName = candidates[i]
	}
	successor = compare.Successor(stored, candidates, slices.Concat(item.Siblings, p.claimed))
	if item.MayBeSuperseded() {
		successor = cmp.Or(successor, p.record.Changes.NextVersion(item, candidates))
	}
	// An object with the same name is not claimed, since it may belong to another change too.
	if successor != nil && !compare.Alive(sameName) {
		p.claimed = append(p.claimed, successor.GetUID())
	}
	return sameName, successor, err
}

const keepsBeingDeleted = "it was restored %d times, and something keeps deleting it"

// giveUpAfter blocks a write that this revert has made too often already.
func (p *planner) giveUpAfter(s *step, format string) error {
	if p.attempts[attempt{s.item.Ref(), s.action}] >= maxRestores {
		return patientError{error: fmt.Errorf(format, maxRestores)}
	}
	return nil
}

func (p *planner) recreate(s *step) error {
	stored := s.item.Object
	object, gone, err := p.withCurrentOwners(s, stored)
	if err != nil {
		return err
	}
	if gone != "" && (s.item.Fate == change.Tied || s.inFamily && len(object.GetOwnerReferences()) == 0) {
		// A pod's Secret or ConfigMap is only a lock or scratch space.
		ownedByPod := slices.ContainsFunc(stored.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.Kind == kinds.Pod.Name })
		if ownedByPod || !kinds.Of(stored).HoldsData {
			return nil
		}
		// With no owner it would never be garbage collected, so only `restore` puts it back.
		if !p.overwrite {
			s.keep = fmt.Sprintf("%s went with its owner %s, which is not restored", s.item.Ref(), gone)
			return nil
		}
	}
	s.write = write{action: recreate, object: object}
	if gone != "" {
		s.note = fmt.Sprintf("restored %s without its owner %s, which is gone", s.item.Ref(), gone)
	}
	return p.giveUpAfter(s, keepsBeingDeleted)
}

// accept plans for a deleted object that is back, and notes whether the backup holds more than it does.
func (p *planner) accept(s *step, successor *unstructured.Unstructured) error {
	stored, ref := s.item.Object, s.item.Ref()
	if managers.Restored(successor) && successor.GetUID() != stored.GetUID() {
		return p.finishRestore(s, successor)
	}
	if err := p.compareData(s, stored, successor); err != nil || s.action == overwrite {
		return err
	}
	if s.differs != "" && ref.Name == kinds.Of(stored).DefaultName && isOnlyOurs(successor) && p.attempts[attempt{ref, mend}] == 0 {
		// Kubernetes has made it, and nobody has written to it since.
		s.write = write{action: mend, object: stored, current: successor}
	} else if stored != s.change.Target.Object {
		// An operator with a stale cache may have created it for an owner that is gone.
		return p.adopt(s, successor, successor)
	}
	return nil
}

// compareData marks the step if current lacks some of the wanted data. A restore then overwrites it, but only once.
func (p *planner) compareData(s *step, wanted, current *unstructured.Unstructured) (err error) {
	if p.compareContent(s, wanted, current); s.differs == "" {
		return nil
	}
	// A reference to an owner that is gone cannot be written back.
	if wanted, _, err = p.withCurrentOwners(s, wanted); err != nil {
		return err
	}
	s.differs, s.unequal = "", ""
	if p.compareContent(s, wanted, current); s.differs != "" && p.overwrite && p.attempts[attempt{s.item.Ref(), overwrite}] == 0 {
		s.write = write{action: overwrite, object: wanted, current: current}
	}
	return nil
}

// undoPatchOrPruning turns the step into that of a deletion if the operator may have deleted the object because of the patch.
func (p *planner) undoPatchOrPruning(s *step) error {
	c, stored := s.change, s.item.Object
	current, err := p.live.find(s.item.Ref())
	if err != nil {
		return err
	}
	if current != nil && current.GetUID() == stored.GetUID() {
		// This comes first for a terminating object too, since the holder of its finalizer may find it only by its label.
		if wanted, injected := c.Undo(current); injected {
			return p.undoPatch(s, current, wanted)
		}
		if current.GetDeletionTimestamp() == nil {
			return p.acceptPatched(s, current)
		}
	}
	if later, planned := p.earlier[stored.GetUID()]; planned && later.change.Action == injectors.Delete {
		// The fault deleted it too, and that change puts it back.
		return nil
	}
	replaced := compare.Alive(current)
	_, gone, err := p.withCurrentOwners(s, stored)
	if err != nil {
		return err
	}
	changed, _, err := p.changedOwner(stored)
	switch {
	case err != nil:
		return err
	case changed != nil && gone == "" && !replaced:
		s.keep = fmt.Sprintf("%s was deleted during the fault, and its owner %s has been changed too", s.item.Ref(), changed)
	case p.overwrite, gone == "" && (c.OutlastsDeletion() || replaced && !kinds.Of(stored).ComesAndGoes):
		s.change = c.Pruned()
		return p.undoDelete(s)
	case gone != "":
		s.keep = fmt.Sprintf("%s was deleted during the fault, and its owner %s is gone", s.item.Ref(), gone)
	case replaced:
		return p.acceptPatched(s, current)
	case kinds.Of(stored).ComesAndGoes || compare.Generated(stored):
		s.keep = s.item.Ref().String() + " was deleted during the fault, though not by it"
	default:
		// Whoever deleted it may have meant to, so the revert only keeps the backup.
		s.lost = s.item.Ref().String() + " was deleted during the fault, though not by it"
	}
	s.vanished = true
	return nil
}

// undoPatch plans to write the old values to the fields that still hold the injected ones.
func (p *planner) undoPatch(s *step, current, wanted *unstructured.Unstructured) (err error) {
	if s.change.Touches("metadata", "ownerReferences") {
		var gone string
		if wanted, gone, err = p.withCurrentOwners(s, wanted); err != nil {
			return err
		}
		if gone != "" && len(wanted.GetOwnerReferences()) == len(current.GetOwnerReferences()) {
			s.note = fmt.Sprintf("%s is left without its owner %s, which is gone", s.item.Ref(), gone)
			return nil
		}
	}
	s.write = write{action: undoPatch, object: wanted, current: current}
	return p.giveUpAfter(s, "it was undone %d times, and something keeps writing the injected value")
}

// acceptPatched plans for an object that no longer holds the injected values.
func (p *planner) acceptPatched(s *step, current *unstructured.Unstructured) error {
	stored, ref := s.item.Object, s.item.Ref()
	if !p.undone[ref] {
		if err := p.compareData(s, s.change.Reset(current), current); err != nil || s.action == overwrite {
			return err
		}
	}
	if managers.Restored(current) && (current.GetUID() == stored.GetUID() || p.attempts[attempt{ref, recreate}] > 0) {
		s.write, s.restored = fieldsReturned(stored, current), true
	}
	return nil
}

// awaitDeletion blocks the step until a terminating object is gone.
func (p *planner) awaitDeletion(s *step, current *unstructured.Unstructured) error {
	finalizers := strings.Join(current.GetFinalizers(), ", ")
	if finalizers == "" {
		return patientError{errors.New("it is still terminating"), terminationPatience(current, p.stuck)}
	}
	s.write = write{action: releaseFinalizers, object: current.DeepCopy(), current: current}
	s.object.SetFinalizers(nil)
	s.note = fmt.Sprintf("released the finalizer %s of %s", finalizers, cluster.RefOf(current))
	err := patientError{error: fmt.Errorf("the finalizer %s holds it in Terminating (`%s` releases that)", finalizers, p.forceCommand)}
	if !p.stuck && managers.OthersFinalizers(current, p.record.Changes.Operator()) != nil && p.now.Before(current.GetDeletionTimestamp().Add(gracePatience)) {
		// A cloud takes minutes to release a load balancer.
		err.patience = gracePatience
	} else if !p.stuck && p.now.Before(current.GetDeletionTimestamp().Add(lagPatience)) {
		err.patience = lagPatience
	}
	return err
}

// terminationPatience allows for a Pod's grace period, and for those of a Namespace's pods.
func terminationPatience(object *unstructured.Unstructured, stuck bool) time.Duration {
	if kinds.Namespace.Is(object) && !stuck {
		return gracePatience
	}
	grace := min(ptr.Deref(object.GetDeletionGracePeriodSeconds(), 0), int64(gracePatience.Seconds()))
	return min(outagePatience+time.Duration(grace)*time.Second, gracePatience)
}
