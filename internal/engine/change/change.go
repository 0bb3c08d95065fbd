// Package change resolves what an injector planned into the objects that it
// would touch, as the API server holds them. The safety check judges these values,
// the journal stores them, and the observer expects them back.
package change

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Change is one write, together with the objects that it affects. Its JSON is part of the journal's format.
type Change struct {
	Action injectors.Action `json:"action"`
	Target Item             `json:"target"`
	// Cascade is what is deleted along with the target, with owners before their dependents. A Patch has one if it invites pruning.
	Cascade []Item `json:"cascade,omitempty"`
	// Family is what the operator may delete or rewrite in answer to the fault. Only a plan's primary change has one.
	Family []Item `json:"family,omitempty"`
	// Edits is set for a Patch, and Parameters for an Exec.
	Edits      []Edit            `json:"edits,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	// Disturbed holds the pods that the change affects without writing to them.
	Disturbed []*unstructured.Unstructured `json:"-"`

	// Gaps lists the kinds among which no dependents could be looked for.
	Gaps cluster.Gaps `json:"-"`
	// Orphans says that each object of a Delete is deleted by itself, so that garbage collection takes nothing that is in no backup.
	Orphans bool `json:"-"`

	planned injectors.Change
	// Read sets the rest.
	ownership *cluster.Ownership
	podClaims []*unstructured.Unstructured
	hazards   []Hazard
}

// External is the kind of an Exec's target that is no object of the cluster.
const External = "External"

// Namespace returns the namespace of the change's target, or the target's own name if it is a Namespace.
func (c Change) Namespace() string { return NamespaceOf(c.Target.Ref()) }

// NamespaceOf returns an object's namespace, which for a Namespace is itself.
func NamespaceOf(ref cluster.Ref) string {
	if kinds.Namespace.Matches(ref.GroupKind()) {
		return ref.Name
	}
	return ref.Namespace
}

// Scaffolding returns the readiness check of a change that only prepares the fault, and nil for any other.
func (c Change) Scaffolding() injectors.Evidence { return c.planned.Ready }

// NeedsTarget reports whether the change is made to an object that exists.
func (c Change) NeedsTarget() bool { return c.Action != injectors.Create && !c.IsExternal() }

// InvitesPruning reports whether an operator may answer the change by deleting its target:
// operators prune what has lost their label or their ownership, although its owner still exists.
func (c Change) InvitesPruning() bool {
	return c.Touches("metadata", "labels") || c.Touches("metadata", "ownerReferences")
}

// OutlastsDeletion reports whether the revert puts a patched target back if it is deleted, since its operator may have
// done that in answer to the patch. Pods and objects with generated names come and go anyway.
func (c Change) OutlastsDeletion() bool {
	target := c.Target.Object
	managed := c.InvitesPruning() || len(target.GetOwnerReferences()) > 0 && !kinds.Of(target).ComesAndGoes && kinds.ExternalData(target) == ""
	return managed && !kinds.Pod.Is(target) && !compare.Generated(target) && target.GetDeletionTimestamp() == nil
}

// RisksNamespace reports whether the change deletes the Namespace with this name, or may get it pruned.
func (c Change) RisksNamespace(name string) bool {
	return slices.ContainsFunc(c.mayDelete(), func(item Item) bool { return kinds.Namespace.Is(item.Object) && item.Object.GetName() == name })
}

// Pruned returns the deletion that the change amounts to once its target has been pruned.
func (c Change) Pruned() Change {
	return Change{Action: injectors.Delete, Target: c.Target, Cascade: c.Cascade}
}

// IsExternal reports whether the change's target lies outside the cluster.
func (c Change) IsExternal() bool {
	return c.Action == injectors.Exec && c.Target.Object.GetKind() == External
}

// Item is one object as it was before the change.
type Item struct {
	Object *unstructured.Unstructured `json:"object"`
	Fate   Fate                       `json:"fate"`
	// Siblings are the objects with the same generated name that were already there.
	Siblings []types.UID `json:"siblings,omitempty"`
	// Excused marks an object that is not the operator's to bring back or to keep.
	Excused bool `json:"excused,omitempty"`
	// Made marks a member of the family that the operator made for the target, and has to remove with it.
	Made bool `json:"made,omitempty"`
	// Objection says why the object could not be put back, once a rehearsal has found that.
	Objection string `json:"-"`
}

// Fate says what becomes of an Item.
type Fate string

const (
	// Restore is expected back, and is put back otherwise.
	Restore Fate = "restore"
	// Rebuilt is left to its controller, which is expected to create as many objects as there were.
	Rebuilt Fate = "rebuilt"
	// History is a record of the past, and is neither expected back nor put back.
	History Fate = "history"
	// Tied belongs to one Pod, to history or to one run of a CronJob. It is not expected back, and is put back only if its owners are.
	Tied Fate = "tied"
	// Survives has another owner, and loses only its reference to this one.
	Survives Fate = "survives"

	// Owner is the top of a family. If it is gone or has other content, someone meant the family to change.
	Owner Fate = "owner"
	// Sibling is expected to stay, and is put back if it does not.
	Sibling Fate = "sibling"
	// Nearby is put back if it vanishes, but nothing is expected of it.
	Nearby Fate = "nearby"
	// Bystander may or may not have to do with the fault, so no revert writes to it. If it vanishes, the revert is incomplete.
	Bystander Fate = "bystander"
)

// IsJudged reports whether a verdict looks at this member of a family.
func (i Item) IsJudged() bool { return i.Fate == Owner || i.Fate == Sibling && !i.Excused || i.Made }

// MayBeSuperseded reports whether another version, under another name, may take the object's place.
func (i Item) MayBeSuperseded() bool {
	return (i.Fate == Sibling || i.Excused) && compare.Versioned(i.Object)
}

// Ref names the Item's object.
func (i Item) Ref() cluster.Ref { return cluster.RefOf(i.Object) }

// LastingRef is Ref, but with no name if the object is likely to have another name on the next run.
func (i Item) LastingRef() cluster.Ref {
	ref := i.Ref()
	if i.Object.GetGenerateName() != "" || i.Fate == History || i.Fate == Rebuilt {
		ref.Name = ""
	}
	return ref
}

// Exists reports whether the object was found. If not, Object holds only its name.
func (i Item) Exists() bool { return i.Object.GetUID() != "" }

// Items returns the target and its cascade.
func (c Change) Items() []Item { return append([]Item{c.Target}, c.Cascade...) }

// Reached returns the Items that the write itself is sure to reach.
func (c Change) Reached() []Item {
	if c.Action == injectors.Patch {
		return []Item{c.Target}
	}
	return c.Items()
}

// Doomed returns the Items that the change deletes.
func (c Change) Doomed() []Item {
	if c.Action != injectors.Delete {
		return nil
	}
	return slices.DeleteFunc(c.Items(), func(item Item) bool { return item.Fate == Survives })
}

// CanOrphan reports whether Orphans makes sense for the change. A Namespace takes all that it holds along in any case.
func (c Change) CanOrphan() bool {
	return c.Action == injectors.Delete && !kinds.Pod.Is(c.Target.Object) && !kinds.Namespace.Is(c.Target.Object)
}

// DeletedOneByOne returns the dependents that the fault deletes itself. Kubernetes deals with the endpoints and the
// old revisions that are left with no owner, and what a pod owns goes with it.
func (c Change) DeletedOneByOne() []Item {
	if !c.Orphans {
		return nil
	}
	return slices.DeleteFunc(c.Doomed()[1:], func(item Item) bool {
		return kinds.Of(item.Object).ListsEndpoints && item.Fate == Rebuilt || item.Fate == History && !compare.Finished(item.Object) ||
			slices.ContainsFunc(item.Object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == kinds.Pod.Name })
	})
}

// Covers reports whether a backup of old would still put back all that current changes.
func Covers(old, current Plan) bool {
	return sameBackup(old.Family(), current.Family(), false) && slices.EqualFunc(old, current, func(old, current Change) bool {
		if old.Action == injectors.Patch {
			_, unchanged := old.Inject(current.Target.Object)
			return unchanged && reflect.DeepEqual(old.Edits, current.Edits) && sameBackup(old.Cascade, current.Cascade, false)
		}
		return old.Action != injectors.Delete || sameBackup(old.Items(), current.Items(), true)
	})
}

// sameBackup ignores new values of annotations unless exact is set. The dependents of a patched
// object stay in use, and their controllers may keep writing heartbeats to them.
func sameBackup(old, current []Item, exact bool) bool {
	return slices.EqualFunc(restorable(old), restorable(current), func(was, is Item) bool {
		if was.Object.GetUID() != is.Object.GetUID() || !slices.Equal(was.Siblings, is.Siblings) {
			return false
		}
		if was.Object == is.Object {
			return true
		}
		// What was added meanwhile shows only in the reverse comparison.
		forward, backward := compare.Objects(was.Object, is.Object), compare.Objects(is.Object, was.Object)
		return !forward.LosesData() && !backward.LosesData() && (!exact || len(forward.Annotated) == 0)
	})
}

func restorable(items []Item) []Item {
	return slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return item.Fate == Rebuilt || item.Fate == History })
}
