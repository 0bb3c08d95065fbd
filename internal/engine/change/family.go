package change

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Family returns what the operator may delete or rewrite in answer to the fault, with owners before their dependents.
func (p Plan) Family() []Item { return p.Primary().Family }

// WithFamily returns a copy of the plan that has this family.
func (p Plan) WithFamily(family []Item) Plan {
	p = slices.Clone(p)
	p[0].Family = family
	return p
}

// StillAsks reports whether an Owner, as it is now, asks its operator for the same as before.
func (i Item) StillAsks(current *unstructured.Unstructured) bool {
	if current == nil || current.GetDeletionTimestamp() != nil {
		return false
	}
	// A comparison passes over autoscaled replicas, but an operator has to follow those of its resource.
	replicas := fieldpath.Keys("spec", "replicas")
	rescaled := kinds.IsCustom(current) && !fieldpath.Equal(replicas.Value(i.Object.Object), replicas.Value(current.Object))
	return current.GetResourceVersion() == i.Object.GetResourceVersion() || !rescaled && len(compare.Objects(i.Object, current).Content) == 0
}

// Members returns the family without its owners.
func (p Plan) Members() []Item {
	return slices.DeleteFunc(slices.Clone(p.Family()), func(item Item) bool { return item.Fate == Owner })
}

// MembersIn returns what is under the top owners of the plan's targets now, without the pods and the like.
func (p Plan) MembersIn(ownership *cluster.Ownership) (members []cluster.Owned) {
	target := p.Primary().Target.Object
	for _, top := range ownership.Tops(referenceTo(target), target.GetOwnerReferences()) {
		members = append(members, lasting(ownership, top.UID)...)
	}
	return members
}

// FamilyQuery says what ReadFamily cannot learn from the plan.
type FamilyQuery struct {
	// Named is the owner that the experiment names, for an operator that sets no owner reference. It may be nil.
	Named *cluster.Ref
	// Managed lists more objects that the operator keeps.
	Managed []cluster.Ref
	// Locked reports whether another fault answers for an object. Its backup here could hold that fault's value.
	Locked func(cluster.Ref) bool
	// MayWriteIn reports whether the experiment may change objects in a namespace.
	MayWriteIn func(namespace string) bool
	// Confined leaves out all that is outside the target's namespace, whose tenants can read the journal.
	Confined bool
	// Cleanup says that the operator is to remove all that it made for the target, and also the objects in Absent.
	Cleanup bool
	Absent  []cluster.Ref
}

// familyReader collects a family.
type familyReader struct {
	FamilyQuery
	client *cluster.Client
	// earlier holds the members of the last read, which are not read again unless they have changed.
	earlier map[types.UID]*unstructured.Unstructured
	// seen holds what is in the family or the plan already.
	seen  map[types.UID]bool
	items []Item
}

// ReadFamily finds the top owners of the plan's targets and everything under them, the Secrets and claims that
// seem to be theirs, and all that a finalizer of a deleted object could find. The plan must come from Read.
func ReadFamily(ctx context.Context, client *cluster.Client, plan Plan, query FamilyQuery) ([]Item, error) {
	f := &familyReader{FamilyQuery: query, client: client, earlier: map[types.UID]*unstructured.Unstructured{}, seen: map[types.UID]bool{}}
	for _, item := range plan.Family() {
		f.earlier[item.Object.GetUID()] = item.Object
	}
	for _, c := range plan {
		for _, item := range c.Reached() {
			f.seen[item.Object.GetUID()] = true
		}
	}
	for _, c := range plan.Targets() {
		for _, top := range f.topOwners(c) {
			if err := f.addRelatives(ctx, c, top); err != nil {
				return nil, err
			}
		}
		if err := f.addNearby(ctx, c); err != nil {
			return nil, err
		}
	}
	if err := f.addManaged(ctx, plan); err != nil {
		return nil, err
	}
	if query.Cleanup {
		if err := f.markMade(ctx, plan); err != nil {
			return nil, err
		}
	}
	f.excuseOthers(plan)
	if len(f.items) == 1 && f.items[0].Object == plan.Primary().Target.Object {
		return nil, nil
	}
	return f.items, nil
}

// addManaged expects the objects that the experiment lists to stay, whatever else links them to the target.
func (f *familyReader) addManaged(ctx context.Context, plan Plan) error {
	var objects []*unstructured.Unstructured
	for _, ref := range f.Managed {
		known := slices.IndexFunc(f.items, func(item Item) bool { return item.Ref().Same(ref) })
		switch {
		case known >= 0 && f.items[known].Fate == Nearby:
			f.items[known].Fate = Sibling
		case known < 0 && mayBeNearby(ref) && (!f.Confined || ref.Namespace == plan.Namespace()):
			object, err := f.client.Find(ctx, ref)
			if err != nil && !apierrors.IsForbidden(err) {
				return err
			}
			objects = append(objects, object)
		}
	}
	return f.include(ctx, objects, Sibling)
}

// excuseOthers marks the siblings that another controller keeps.
func (f *familyReader) excuseOthers(plan Plan) {
	lineage := Lineage{operator: plan.WithFamily(f.items).Operator(), objects: []*unstructured.Unstructured{plan.Primary().Target.Object}}
	for _, item := range f.items {
		lineage.objects = append(lineage.objects, item.Object)
	}
	for i, item := range f.items {
		f.items[i].Excused = item.Fate == Sibling && lineage.isMadeByOthers(item.Object)
	}
}

func (f *familyReader) addRelatives(ctx context.Context, c Change, top metav1.OwnerReference) error {
	if slices.ContainsFunc(f.items, func(item Item) bool { return item.Fate == Owner && item.Object.GetUID() == top.UID }) {
		return nil
	}
	owner, err := f.readOwner(ctx, c, top)
	if err != nil {
		return err
	}
	if owner == nil {
		return f.add(ctx, lasting(c.ownership, top.UID), Sibling)
	}
	f.items = append(f.items, Item{Object: owner, Fate: Owner})
	members := lasting(c.ownership, owner.GetUID())
	if owner.GetNamespace() == "" && kinds.IsCustom(owner) && !c.readsWholeCluster() && !f.Confined {
		everywhere, _, err := f.client.OwnershipEverywhere(ctx)
		if err != nil {
			return err
		}
		members = append(members, lasting(everywhere, owner.GetUID())...)
	}
	byFate := map[Fate][]cluster.Owned{Sibling: members}
	for _, unowned := range c.ownership.Unowned(func(meta cluster.Meta) bool { return kinship(meta, owner) != "" }) {
		if fate := kinship(unowned.Meta, owner); !kinds.IsProtected(unowned.Ref().GroupKind(), unowned.Name) {
			byFate[fate] = append(byFate[fate], unowned)
		}
	}
	return f.addByFate(ctx, byFate)
}

// topOwners returns the owners of the target that have no owner themselves, which may be the target.
func (f *familyReader) topOwners(c Change) []metav1.OwnerReference {
	start := []*unstructured.Unstructured{c.Target.Object}
	if !c.NeedsTarget() {
		start = c.Disturbed
	}
	var tops []metav1.OwnerReference
	for _, object := range start {
		tops = append(tops, c.ownership.Tops(referenceTo(object), object.GetOwnerReferences())...)
	}
	if f.Named != nil {
		tops = append(tops, referenceTo(f.Named.Stub()))
	}
	return tops
}

func referenceTo(object *unstructured.Unstructured) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Name: object.GetName(), UID: object.GetUID()}
}

// readOwner returns nil for an owner that is gone, or that the caller cannot read.
func (f *familyReader) readOwner(ctx context.Context, c Change, top metav1.OwnerReference) (*unstructured.Unstructured, error) {
	if top.UID != "" && top.UID == c.Target.Object.GetUID() {
		return c.Target.Object, nil
	}
	owner, err := FindOwner(ctx, f.client, top, c.Namespace())
	if cluster.IsTransient(err) || ctx.Err() != nil {
		return nil, err
	}
	return owner, nil
}

// lasting returns the descendants of the uid, but not the pods and the like, nor what those own.
func lasting(ownership *cluster.Ownership, uid types.UID) (found []cluster.Owned) {
	reached := map[types.UID]bool{uid: true}
	for _, owned := range ownership.Descendants(uid, 0) {
		if !kinds.For(owned.Ref().GroupKind()).ComesAndGoes && slices.ContainsFunc(owned.Owners, func(owner metav1.OwnerReference) bool { return reached[owner.UID] }) {
			reached[owned.UID], found = true, append(found, owned)
		}
	}
	return found
}

func (f *familyReader) addByFate(ctx context.Context, members map[Fate][]cluster.Owned) error {
	for _, fate := range []Fate{Sibling, Nearby, Bystander} {
		if err := f.add(ctx, members[fate], fate); err != nil {
			return err
		}
	}
	return nil
}

// add reads the objects that are new to the family. It leaves out those that the caller may not read.
func (f *familyReader) add(ctx context.Context, members []cluster.Owned, fate Fate) error {
	objects := make([]*unstructured.Unstructured, len(members))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, member := range members {
		if known := f.earlier[member.UID]; known != nil && known.GetResourceVersion() == member.Version {
			objects[i] = known
		} else if !f.seen[member.UID] {
			group.Go(func() (err error) {
				if objects[i], err = f.client.Find(reading, member.Ref()); apierrors.IsForbidden(err) {
					return nil
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return f.include(ctx, objects, fate)
}

func (f *familyReader) include(ctx context.Context, objects []*unstructured.Unstructured, fate Fate) error {
	for _, object := range objects {
		if object == nil || f.seen[object.GetUID()] || object.GetDeletionTimestamp() != nil || f.Locked(cluster.RefOf(object)) || isToken(object) || kinds.IsIssuedToOwner(object) {
			continue
		}
		f.seen[object.GetUID()] = true
		item := Item{Object: object, Fate: fate}
		if compare.Generated(object) {
			// Such objects come and go too, so only their data is worth putting back, and nobody expects them to stay.
			if traits := kinds.Of(object); !traits.HoldsData && !traits.Irreplaceable {
				continue
			}
			if fate == Sibling {
				item.Fate = Nearby
			}
		}
		if namespace := NamespaceOf(item.Ref()); namespace != "" && !f.MayWriteIn(namespace) {
			item.Fate = Bystander
		}
		if err := item.findSiblings(ctx, f.client); err != nil {
			return err
		}
		f.items = append(f.items, item)
	}
	return nil
}

// finalized returns the objects that the change may delete, and whose deletion runs an operator's finalizer.
func (c Change) finalized() (objects []*unstructured.Unstructured) {
	for _, item := range c.mayDelete() {
		if kinds.RunsOperatorCode(item.Object) {
			objects = append(objects, item.Object)
		}
	}
	return objects
}

// addNearby adds what a finalizer could find by label or by name: in the namespace, whatever has no owner and has labels or
// is named after the object, and elsewhere what names the object. What those objects own would go with them.
func (f *familyReader) addNearby(ctx context.Context, c Change) error {
	finalized := c.finalized()
	if f.Cleanup {
		finalized = append(finalized, c.Target.Object)
	}
	if len(finalized) == 0 {
		return nil
	}
	view := f.client.OpenView(c.Namespace())
	defer view.Close()
	objects, err := view.Select(ctx, cluster.Selection{Keep: func(object *unstructured.Unstructured) bool {
		return len(object.GetOwnerReferences()) == 0 && mayBeNearby(cluster.RefOf(object)) && (len(object.GetLabels()) > 0 || isRelated(object, finalized))
	}})
	if err != nil {
		return err
	}
	members := map[Fate][]cluster.Owned{}
	for _, object := range objects {
		fate := Bystander
		if slices.ContainsFunc(finalized, func(other *unstructured.Unstructured) bool { return isLinked(object, other) }) {
			fate = Nearby
		}
		if err := f.include(ctx, []*unstructured.Unstructured{object}, fate); err != nil {
			return err
		}
		members[fate] = append(members[fate], lasting(c.ownership, object.GetUID())...)
	}
	if f.Confined {
		return f.addByFate(ctx, members)
	}
	distant, _, err := f.client.ListEverywhere(ctx, func(meta cluster.Meta) bool {
		return meta.Namespace != c.Namespace() && len(meta.Owners) == 0 && distantKinship(meta, finalized) != ""
	})
	if err != nil {
		return err
	}
	for _, m := range distant {
		if fate := distantKinship(m.Meta, finalized); mayBeNearby(m.Ref()) && NamespaceOf(m.Ref()) != c.Namespace() {
			members[fate] = append(members[fate], m)
		}
	}
	return f.addByFate(ctx, members)
}

func mayBeNearby(ref cluster.Ref) bool {
	traits := kinds.For(ref.GroupKind())
	return !traits.ComesAndGoes && !traits.Untouchable && !kinds.IsProtected(ref.GroupKind(), ref.Name)
}
