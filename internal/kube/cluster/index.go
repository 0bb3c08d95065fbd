package cluster

import (
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Owned is an object that has an owner, or that may belong to one although no owner reference says so.
type Owned struct {
	Meta
	resource *Resource
}

// Ref names the object.
func (o Owned) Ref() Ref { return o.resource.Ref(o.Namespace, o.Name) }

// newNode returns nil for an object that an index need not know.
func newNode(resource *Resource, meta Meta) *Owned {
	meta.Annotations = nil
	if len(meta.Owners) > 0 {
		meta.Labels = nil
	} else if !kinds.For(resource.Ref("", "").GroupKind()).Irreplaceable {
		return nil
	}
	return &Owned{meta, resource}
}

// index records the owner references in a namespace, and when each object or one of its dependents was last
// written. Of the objects that have no owner, it keeps only those of irreplaceable kinds, as dependents of "".
type index struct {
	owned      map[types.UID]*Owned
	dependents map[types.UID]map[*Owned]bool
	lastWrite  map[types.UID]time.Time
	prunedAt   time.Time
}

func newIndex() index {
	return index{owned: map[types.UID]*Owned{}, dependents: map[types.UID]map[*Owned]bool{}, lastWrite: map[types.UID]time.Time{}}
}

func (x *index) replace(resource *Resource, nodes []*Owned) {
	for uid, node := range x.owned {
		if node.resource == resource {
			x.remove(uid)
		}
	}
	for _, node := range nodes {
		x.put(node)
	}
}

func (x *index) record(resource *Resource, e event) {
	o := e.object
	meta := Meta{Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(), Version: o.GetResourceVersion(), Owners: o.GetOwnerReferences(), Labels: o.GetLabels()}
	x.remove(meta.UID)
	if node := newNode(resource, meta); node != nil && !e.deleted {
		x.put(node)
	}
	// A Lease is renewed all the time and triggers no reconcile, so its renewals do not count as activity.
	if kinds.Lease.Is(e.object) && !e.deleted {
		return
	}
	x.lastWrite[meta.UID] = e.at
	for _, owner := range x.ancestors(meta.Owners) {
		x.lastWrite[owner.UID] = e.at
	}
	if e.at.Sub(x.prunedAt) > time.Minute {
		x.prunedAt = e.at
		maps.DeleteFunc(x.lastWrite, func(_ types.UID, at time.Time) bool { return e.at.Sub(at) > time.Minute })
	}
}

func (o *Owned) ownersOrNone() []metav1.OwnerReference {
	if len(o.Owners) == 0 {
		return []metav1.OwnerReference{{}}
	}
	return o.Owners
}

func (x *index) put(node *Owned) {
	x.remove(node.UID)
	x.owned[node.UID] = node
	for _, owner := range node.ownersOrNone() {
		if x.dependents[owner.UID] == nil {
			x.dependents[owner.UID] = map[*Owned]bool{}
		}
		x.dependents[owner.UID][node] = true
	}
}

func (x *index) remove(uid types.UID) {
	node := x.owned[uid]
	if node == nil {
		return
	}
	delete(x.owned, uid)
	for _, owner := range node.ownersOrNone() {
		delete(x.dependents[owner.UID], node)
		if len(x.dependents[owner.UID]) == 0 {
			delete(x.dependents, owner.UID)
		}
	}
}

// ancestors returns the owners, then their owners, and so on. Each appears once.
func (x *index) ancestors(owners []metav1.OwnerReference) []metav1.OwnerReference {
	var all []metav1.OwnerReference
	seen := map[types.UID]bool{}
	for queue := owners[:len(owners):len(owners)]; len(queue) > 0; queue = queue[1:] {
		owner := queue[0]
		if seen[owner.UID] {
			continue
		}
		seen[owner.UID] = true
		all = append(all, owner)
		if node := x.owned[owner.UID]; node != nil {
			queue = append(queue, node.Owners...)
		}
	}
	return all
}
