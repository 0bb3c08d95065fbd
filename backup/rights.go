package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// PlanRights returns the rights that it takes to read, apply and revert a plan, and to annotate the
// owner in probe if that is set. The notes say what the rights do not cover.
//
// The result includes otherRights. If the plan may delete a Namespace, all rights in it are made
// cluster-wide, since a Role there would be deleted too.
func PlanRights(ctx context.Context, client *cluster.Client, plan change.Plan, probe *cluster.Ref, otherRights ...cluster.Right) ([]cluster.Right, []string) {
	list := rightsList{client: client, rights: slices.Clone(otherRights)}
	if probe != nil {
		list.add(ctx, *probe, "get", "patch")
	}
	for _, c := range plan {
		for _, lookup := range c.Lookups() {
			list.add(ctx, lookup.Ref, lookup.Verbs...)
		}
		switch ref := c.Target.Ref(); c.Action {
		case injectors.Delete:
			list.add(ctx, c.Target.LastingRef(), "delete")
			// A caller with only these rights cannot list every kind.
			c.Orphans = c.CanOrphan()
			for _, item := range c.DeletedOneByOne() {
				list.add(ctx, item.LastingRef(), "delete")
			}
		case injectors.Patch:
			list.add(ctx, ref, "get", "patch")
			list.addForRestore(ctx, c.Target.Object)
		case injectors.Create:
			// The name may hold the UID of the run.
			ref.Name = ""
			list.add(ctx, ref, "get", "create", "delete")
		}
	}
	// The owners of the family are left out, since no revert puts a family back whose owner is gone.
	for s := range planRevert(revertInput{record: record{Changes: plan.WithFamily(plan.Members())}, live: onlyOwnersLeft}) {
		if s.action == recreate {
			// The patch returns the fields to their managers, and the update undoes what admission changed.
			list.add(ctx, s.item.LastingRef(), "create", "patch", "update")
			list.addForRestore(ctx, s.item.Object)
		}
	}
	for _, c := range plan {
		if c.NeedsEveryKind() {
			list.addEveryKind(ctx, c)
		}
	}
	for i, right := range list.rights {
		if slices.ContainsFunc(plan, func(c change.Change) bool { return c.RisksNamespace(right.Namespace) }) {
			list.rights[i].Namespace = ""
		}
	}
	return list.rights, list.notes
}

// onlyOwnersLeft is the cluster in which a revert has the most to do.
var onlyOwnersLeft = liveObjects{
	find:       func(cluster.Ref) (*unstructured.Unstructured, error) { return nil, nil },
	candidates: func(change.Item) ([]*unstructured.Unstructured, error) { return nil, nil },
	owner: func(owner metav1.OwnerReference, namespace string) (*unstructured.Unstructured, error) {
		return cluster.OwnerRef(owner, namespace).Stub(), nil
	},
	locked: func(cluster.Ref) (bool, error) { return false, nil },
}

type rightsList struct {
	client *cluster.Client
	rights []cluster.Right
	notes  []string
}

func (l *rightsList) add(ctx context.Context, ref cluster.Ref, verbs ...string) {
	rights, err := rightsOn(ctx, l.client, ref, verbs...)
	if errors.As(err, new(*cluster.KindError)) {
		l.notes = appendNew(l.notes, fmt.Sprintf("the Role lacks %s: %v", ref.Kind, err))
	}
	l.rights = append(l.rights, rights...)
}

// addForRestore adds the rights on other objects that it takes to write this one back.
func (l *rightsList) addForRestore(ctx context.Context, object *unstructured.Unstructured) {
	for _, owner := range object.GetOwnerReferences() {
		if ref, err := l.client.ResolveOwner(ctx, owner, object.GetNamespace()); err == nil {
			l.add(ctx, ref, "get")
			if ptr.Deref(owner.BlockOwnerDeletion, false) {
				// OwnerReferencesPermissionEnforcement asks for these of whoever sets such a reference.
				l.rights = append(l.rights, subresourceRights(ctx, l.client, ref, "finalizers", "update")...)
			}
		}
		l.add(ctx, change.Item{Object: object}.LastingRef(), "delete")
	}
	if len(kinds.RestoredStatus(object, 1)) > 0 {
		l.rights = append(l.rights, statusRights(ctx, l.client, change.Item{Object: object}.LastingRef())...)
	}
	needs, note := kinds.RestoreNeeds(object)
	for _, need := range needs {
		added := len(l.rights)
		l.add(ctx, cluster.Ref{APIVersion: need.Kind.APIVersion, Kind: need.Kind.Name, Namespace: object.GetNamespace(), Name: need.Name}, need.Verb)
		// The right to bind a ClusterRole is checked where the binding is, so a Role can grant it.
		for i := added; i < len(l.rights); i++ {
			l.rights[i].Namespace = object.GetNamespace()
		}
	}
	l.notes = appendNew(l.notes, note)
}

// addEveryKind adds the rights to find all that the change's target could own or hold.
func (l *rightsList) addEveryKind(ctx context.Context, c change.Change) {
	resources, err := l.client.Collectable(ctx)
	if err != nil {
		l.notes = appendNew(l.notes, fmt.Sprintf("the Role lacks the kinds that %s may own: %v", c.Target.Ref(), err))
	}
	namespace := c.Target.Ref().Namespace
	for _, resource := range resources {
		if resource.Namespaced || namespace == "" {
			l.rights = append(l.rights, cluster.Rights(namespace, resource.GroupResource(), "list", "watch")...)
		}
	}
}

// statusRights is empty for a kind with no status subresource.
func statusRights(ctx context.Context, client *cluster.Client, ref cluster.Ref) []cluster.Right {
	if resource, _ := client.Resolve(ctx, ref.APIVersion, ref.Kind); !resource.HasStatus {
		return nil
	}
	return subresourceRights(ctx, client, ref, "status", "patch")
}

func subresourceRights(ctx context.Context, client *cluster.Client, ref cluster.Ref, subresource, verb string) []cluster.Right {
	// The caller has resolved this kind before.
	rights, _ := rightsOn(ctx, client, ref, verb)
	for i := range rights {
		rights[i].Subresource = subresource
	}
	return rights
}

// rightsOn limits each right to the object's name, except for the verbs that RBAC cannot limit so.
func rightsOn(ctx context.Context, client *cluster.Client, ref cluster.Ref, verbs ...string) ([]cluster.Right, error) {
	resource, err := client.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return nil, err
	}
	rights := cluster.Rights(resource.Ref(ref.Namespace, "").Namespace, resource.GroupResource(), verbs...)
	for i, right := range rights {
		if !slices.Contains([]string{"list", "watch", "create"}, right.Verb) {
			rights[i].Name = ref.Name
		}
	}
	return rights, nil
}
