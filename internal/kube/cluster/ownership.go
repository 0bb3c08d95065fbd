package cluster

import (
	"cmp"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Ownership knows who owns what. It is safe for concurrent use.
type Ownership struct {
	mu    sync.Mutex
	index index
}

// NewOwnership returns the Ownership of a list that no watch keeps up to date.
func NewOwnership(objects []Owned) *Ownership {
	o := &Ownership{index: newIndex()}
	for i := range objects {
		o.index.put(&objects[i])
	}
	return o
}

// Dependents returns the direct dependents of the uid, sorted by kind and name.
func (o *Ownership) Dependents(uid types.UID) []Owned {
	if uid == "" {
		return nil
	}
	return o.under(uid, func(Meta) bool { return true })
}

// HasVersion reports whether this is the latest version of the object. It is false for an object that is not indexed.
func (o *Ownership) HasVersion(object metav1.Object) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	node := o.index.owned[object.GetUID()]
	return node != nil && node.Version == object.GetResourceVersion()
}

// Unowned returns the Secrets and claims that have no owner, and that keep accepts.
func (o *Ownership) Unowned(keep func(Meta) bool) []Owned { return o.under("", keep) }

func (o *Ownership) under(uid types.UID, keep func(Meta) bool) []Owned {
	o.mu.Lock()
	defer o.mu.Unlock()
	var children []Owned
	for node := range o.index.dependents[uid] {
		if keep(node.Meta) {
			children = append(children, *node)
		}
	}
	slices.SortFunc(children, func(a, b Owned) int {
		return cmp.Or(cmp.Compare(a.resource.Kind, b.resource.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	return children
}

// Descendants returns the dependents, then their dependents, down to depth
// levels. Each appears once. A depth of zero means no limit.
func (o *Ownership) Descendants(uid types.UID, depth int) []Owned {
	var all []Owned
	seen := map[types.UID]bool{uid: true}
	for level, parents := 1, []types.UID{uid}; len(parents) > 0 && (depth == 0 || level <= depth); level++ {
		var next []types.UID
		for _, parent := range parents {
			for _, child := range o.Dependents(parent) {
				if !seen[child.UID] {
					seen[child.UID] = true
					all, next = append(all, child), append(next, child.UID)
				}
			}
		}
		parents = next
	}
	return all
}

// Tops returns those of an object's ancestors that have no owner, or else the object itself.
func (o *Ownership) Tops(object metav1.OwnerReference, owners []metav1.OwnerReference) []metav1.OwnerReference {
	o.mu.Lock()
	defer o.mu.Unlock()
	tops := slices.DeleteFunc(o.index.ancestors(owners), func(owner metav1.OwnerReference) bool {
		node := o.index.owned[owner.UID]
		return node != nil && len(node.Owners) > 0
	})
	if len(tops) == 0 {
		return []metav1.OwnerReference{object}
	}
	return tops
}

// Ancestors returns the owners, then their owners, and so on.
func (o *Ownership) Ancestors(owners []metav1.OwnerReference) []metav1.OwnerReference {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.index.ancestors(owners)
}
