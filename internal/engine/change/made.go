package change

import (
	"context"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// markMade finds the objects with no owner that the operator made for the plan's targets. Garbage collection removes the rest.
func (f *familyReader) markMade(ctx context.Context, plan Plan) error {
	for _, c := range plan.Targets() {
		operator, target := operatorOf(c), c.Target.Object
		hasNamesake, err := f.hasNamesake(ctx, c.Target.Ref())
		if err != nil {
			return err
		}
		peers, err := f.peersOf(ctx, c.Target.Ref())
		if err != nil {
			return err
		}
		for i, item := range f.items {
			meta := metaOf(item.Object)
			mayBeAnothers := hasNamesake && meta.Namespace != target.GetNamespace() && !namesExactly(meta, target) || namesPeer(meta, target, peers)
			f.items[i].Made = item.Made || item.Fate != Owner && !mayBeAnothers && isMadeFor(item.Object, target, operator)
		}
	}
	// A check says for itself whether its object is gone, so the object only has to be backed up.
	for _, ref := range f.Absent {
		object, err := f.client.Find(ctx, ref)
		if err != nil {
			return err
		}
		if i := slices.IndexFunc(f.items, func(item Item) bool { return item.Ref().Same(ref) }); i >= 0 {
			f.items, f.seen[f.items[i].Object.GetUID()] = slices.Delete(f.items, i, i+1), false
		}
		if err := f.include(ctx, []*unstructured.Unstructured{object}, Nearby); err != nil {
			return err
		}
	}
	return nil
}

// hasNamesake reports whether another namespace has, or for all the caller can tell may have, an object of this kind and name.
func (f *familyReader) hasNamesake(ctx context.Context, ref cluster.Ref) (bool, error) {
	resource, err := f.client.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return false, err
	}
	all, _, err := f.client.ListMeta(ctx, cluster.Selection{Resource: resource, Fields: "metadata.name=" + ref.Name}, func(cluster.Meta) bool { return true })
	if apierrors.IsForbidden(err) {
		return true, nil
	}
	return len(all) > 1, err
}

// peersOf returns the names of the other objects of this kind in its namespace.
func (f *familyReader) peersOf(ctx context.Context, ref cluster.Ref) (names []string, _ error) {
	resource, err := f.client.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return nil, err
	}
	peers, _, err := f.client.ListMeta(ctx, cluster.Selection{Resource: resource, Namespace: ref.Namespace}, func(meta cluster.Meta) bool { return meta.Name != ref.Name })
	for _, peer := range peers {
		names = append(names, peer.Name)
	}
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return names, err
}

// namesPeer reports whether an object seems to be the target's only because a peer's name holds the target's, as db-replica holds db.
func namesPeer(meta cluster.Meta, target *unstructured.Unstructured, peers []string) bool {
	return !hasAnywhere(meta, string(target.GetUID())) && slices.ContainsFunc(peers, func(peer string) bool {
		return HasWord(peer, target.GetName()) && hasAnywhere(meta, peer)
	})
}

// operatorOf returns the field managers that act on the change's target, or have made its direct dependents.
func operatorOf(c Change) managers.Names {
	operator := managers.Controllers(c.Target.Object)
	for _, item := range c.Cascade {
		if creators := managers.Creators(item.Object); !item.Excused && compare.OwnedBy(item.Object, c.Target.Ref()) && !creators.AreKubernetes() {
			operator = operator.With(creators)
		}
	}
	return operator
}

// isMadeFor leaves out what operators keep on purpose: data that no backup holds, and what the user named in the spec.
func isMadeFor(object, target *unstructured.Unstructured, operator managers.Names) bool {
	creators := managers.Creators(object)
	byController := creators.Excludes(managers.Creators(target)) && !creators.AreTools() && !creators.AreKubernetes()
	// An operator may write under more than one name.
	byOperator := creators.Meets(operator) || byController && (len(operator) == 0 || hasLabelOfGroup(object, target.GroupVersionKind().Group))
	if !byOperator || len(object.GetOwnerReferences()) > 0 || kinds.ExternalData(object) != "" || mentions(target.Object["spec"], object.GetName()) {
		return false
	}
	if object.GetNamespace() != target.GetNamespace() {
		return distantKinship(metaOf(object), []*unstructured.Unstructured{target}) == Nearby
	}
	// An object whose labels do not name the target may serve all of the operator's resources.
	return kinship(metaOf(object), target) == Sibling || strings.HasPrefix(object.GetName()+"-", target.GetName()+"-") && object.GetKind() != target.GetKind() && len(object.GetLabels()) == 0
}

func hasLabelOfGroup(object *unstructured.Unstructured, group string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(object.GetLabels())), func(key string) bool { return strings.HasPrefix(key, group+"/") })
}
