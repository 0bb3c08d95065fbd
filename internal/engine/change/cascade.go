package change

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// cascade works out what garbage collection and the API server delete along with items[0].
type cascade struct {
	client    *cluster.Client
	ownership *cluster.Ownership
	items     []Item
	// tokens holds the token Secrets of ServiceAccounts. They are no Items, since no restore makes them valid again.
	tokens []*unstructured.Unstructured
	// shared holds the dependents that have another owner, which the walk has not found to be deleted.
	shared []*unstructured.Unstructured
}

func (c *cascade) run(ctx context.Context) error {
	deleted := map[types.UID]bool{c.items[0].Object.GetUID(): true}
	namespaces := map[string]bool{}
	for next := 0; next < len(c.items); next++ {
		parent := c.items[next]
		if kinds.Namespace.Is(parent.Object) {
			namespaces[parent.Object.GetName()] = true
		}
		dependents, err := c.dependents(ctx, parent.Object)
		if err != nil {
			return err
		}
		for _, object := range dependents {
			uid := object.GetUID()
			if deleted[uid] {
				continue
			}
			if isToken(object) {
				deleted[uid], c.tokens = true, append(c.tokens, object)
				continue
			}
			c.shared = slices.DeleteFunc(c.shared, func(other *unstructured.Unstructured) bool { return other.GetUID() == uid })
			if !namespaces[object.GetNamespace()] && compare.OwnedBy(object, parent.Ref()) && c.hasLivingOwner(ctx, object, deleted) {
				c.shared = append(c.shared, object)
				continue
			}
			deleted[uid] = true
			c.items = append(c.items, Item{Object: object, Fate: fateOf(object, parent)})
		}
	}
	for i := range c.items {
		if item := &c.items[i]; i == 0 || item.Fate != Rebuilt && item.Fate != History {
			if err := item.findSiblings(ctx, c.client); err != nil {
				return err
			}
		}
	}
	excuseUnexpected(c.items)
	for _, object := range c.shared {
		c.items = append(c.items, Item{Object: object, Fate: Survives})
	}
	return nil
}

func isToken(object *unstructured.Unstructured) bool {
	return kinds.IsSecretOfType(object, corev1.SecretTypeServiceAccountToken)
}

func (c *cascade) dependents(ctx context.Context, parent *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	found, err := c.attached(ctx, parent)
	if err != nil {
		return nil, err
	}
	for _, child := range c.ownership.Dependents(parent.GetUID()) {
		object, err := c.client.Find(ctx, child.Ref())
		if err != nil {
			return nil, err
		}
		if object != nil && object.GetUID() == child.UID {
			found = append(found, object)
		}
	}
	return found, nil
}

// attached returns what is deleted along with an object although no owner reference says so.
func (c *cascade) attached(ctx context.Context, parent *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	if kinds.Namespace.Is(parent) {
		return c.contents(ctx, parent.GetName())
	}
	attached := kinds.Attached(parent)
	if attached == nil {
		return nil, nil
	}
	resource, err := c.client.Resolve(ctx, attached.Kind.APIVersion, attached.Kind.Name)
	if err != nil {
		return nil, err
	}
	found, err := c.client.List(ctx, cluster.Selection{Resource: resource, Namespace: parent.GetNamespace(), Name: attached.Name, Fields: attached.Fields, Keep: attached.Keep})
	if attached.Rebuilt && !cluster.IsTransient(err) {
		// A controller rebuilds them, so a caller who may not read them loses nothing.
		return found, nil
	}
	return found, err
}

// hasLivingOwner answers no when in doubt, which at worst backs up and checks more than is needed.
func (c *cascade) hasLivingOwner(ctx context.Context, object *unstructured.Unstructured, deleted map[types.UID]bool) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		if deleted[owner.UID] {
			return false
		}
		found, _ := FindOwner(ctx, c.client, owner, object.GetNamespace())
		return compare.Alive(found) && found.GetUID() == owner.UID
	})
}

// contents returns the objects in a Namespace that have no owner there. The rest are found as their dependents.
func (c *cascade) contents(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	view := c.client.OpenView(namespace)
	defer view.Close()
	if _, err := view.Index(ctx); err != nil {
		return nil, err
	}
	all, err := view.Select(ctx, cluster.Selection{})
	inside, isAttached := map[types.UID]bool{}, kinds.AttachedToAny(all)
	for _, object := range all {
		inside[object.GetUID()] = true
	}
	all = slices.DeleteFunc(all, func(object *unstructured.Unstructured) bool {
		return isAttached(object) || slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return inside[owner.UID] })
	})
	slices.SortStableFunc(all, func(a, b *unstructured.Unstructured) int {
		return cmp.Compare(kinds.Of(b).RestorePriority, kinds.Of(a).RestorePriority)
	})
	return all, err
}
