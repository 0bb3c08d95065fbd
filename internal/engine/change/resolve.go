package change

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Name resolves a planned change's kind and scope. It reads no object, so the
// safety check can refuse a target before anything is known about it.
func Name(ctx context.Context, client *cluster.Client, planned injectors.Change) (Change, error) {
	ref := cluster.Ref{APIVersion: experiments.APIVersion, Kind: External, Namespace: planned.Namespace, Name: planned.Name}
	if planned.Kind != "" || planned.Action != injectors.Exec {
		resolve := client.ResolvePreferred
		if planned.Action == injectors.Patch || planned.Action == injectors.Create {
			// The fields of a patch or a new object belong to the version that it names.
			resolve = client.Resolve
		}
		resource, err := resolve(ctx, planned.APIVersion, planned.Kind)
		if err != nil {
			return Change{}, err
		}
		ref = resource.Ref(planned.Namespace, planned.Name)
	}
	object, err := asDecoded(planned.Content)
	object.SetAPIVersion(ref.APIVersion)
	object.SetKind(ref.Kind)
	object.SetNamespace(ref.Namespace)
	object.SetName(ref.Name)
	return Change{Action: planned.Action, Target: Item{Object: object, Fate: Restore}, planned: planned}, err
}

// Read returns the change with its objects as they are now, and the family that it had.
func Read(ctx context.Context, client *cluster.Client, named Change) (Change, error) {
	read := Change{Action: named.Action, Target: named.Target, Family: named.Family, Parameters: named.Parameters, planned: named.planned}
	ref := named.Target.Ref()
	if named.NeedsTarget() {
		target, err := client.Find(ctx, ref)
		read.Target = Item{Object: cmp.Or(target, ref.Stub()), Fate: Restore}
		if err != nil {
			return read, fmt.Errorf("cannot read %s: %w", ref, err)
		} else if target == nil {
			return read, nil
		}
	}
	if named.Action == injectors.Patch {
		if err := read.readPatch(ctx, client); err != nil {
			return read, err
		}
	}
	view := client.OpenView(read.Namespace())
	defer view.Close()
	if err := read.readReach(ctx, client, view); err != nil {
		return read, fmt.Errorf("cannot tell what a fault in %s would reach: %w", ref, err)
	}
	return read, nil
}

func (c *Change) readReach(ctx context.Context, client *cluster.Client, view *cluster.View) (err error) {
	if err := c.readOwnership(ctx, client, view); err != nil || !c.NeedsTarget() {
		return err
	}
	target := c.Target.Object
	if c.Action == injectors.Exec || c.Action == injectors.Patch && (c.replacesPods() || kinds.Pod.Is(target)) {
		if c.Disturbed, err = podsUnder(ctx, client, c.ownership, target); err != nil {
			return err
		}
	}
	if c.replacesPods() {
		if err := c.readPodClaims(ctx, client); err != nil {
			return err
		}
	}
	if c.Action == injectors.Delete {
		c.Target.Fate = targetFate(target)
	} else if !c.InvitesPruning() {
		return c.Target.findSiblings(ctx, client)
	}
	if err := c.readCascade(ctx, client); err != nil {
		return err
	}
	return c.readTokenHolders(ctx, client)
}

func (c Change) replacesPods() bool {
	return c.Touches("spec", "template") || c.Touches("spec", "replicas") || c.Touches("spec", "parallelism") || c.Touches("spec", "suspend")
}

// readsWholeCluster reports whether the change's target is cluster-scoped, and could lose dependents, which may be anywhere.
func (c Change) readsWholeCluster() bool {
	return c.NeedsTarget() && c.Target.Ref().Namespace == "" && (c.Action == injectors.Delete || c.InvitesPruning() || kinds.IsCustom(c.Target.Object))
}

func (c *Change) readOwnership(ctx context.Context, client *cluster.Client, view *cluster.View) (err error) {
	switch {
	case c.readsWholeCluster():
		c.ownership, c.Gaps, err = client.OwnershipEverywhere(ctx)
	case c.Namespace() != "":
		c.Gaps, err = view.Index(ctx)
		c.ownership = &view.Ownership
	default:
		c.ownership = cluster.NewOwnership(nil)
	}
	return err
}

// Lookup is one sort of request that Read makes. With no name in its Ref, it is for any object of the kind.
type Lookup struct {
	Ref   cluster.Ref
	Verbs []string
}

// Lookups returns the requests with which Read finds the objects of this change. It finds dependents by listing and watching their kinds.
func (c Change) Lookups() (all []Lookup) {
	add := func(kind kinds.Kind, namespace, name string, verbs ...string) {
		all = append(all, Lookup{cluster.RefTo(kind, namespace, name), verbs})
	}
	if len(c.Disturbed) > 0 {
		add(kinds.Pod, c.Disturbed[0].GetNamespace(), "", "get", "list", "watch")
		add(kinds.ReplicaSet, c.Disturbed[0].GetNamespace(), "", "list", "watch")
	}
	for _, item := range c.Family {
		all = append(all, Lookup{item.LastingRef(), []string{"get", "list", "watch"}})
	}
	if c.replacesPods() {
		add(kinds.PersistentVolumeClaim, c.Namespace(), "", "get", "list", "watch")
	}
	if !c.NeedsTarget() {
		return all
	}
	if c.Action == injectors.Exec {
		return append(all, Lookup{c.Target.Ref(), []string{"get"}})
	}
	for _, item := range c.Items() {
		// Rebuilt Endpoints are read through their Service, below.
		if item.Fate != Rebuilt || !kinds.Endpoints.Is(item.Object) {
			all = append(all, Lookup{item.LastingRef(), []string{"get", "list", "watch"}})
		}
		if kinds.ServiceAccount.Is(item.Object) {
			add(kinds.Pod, item.Ref().Namespace, "", "list")
		}
		switch attached := kinds.Attached(item.Object); {
		case attached == nil, item.Fate == Survives, c.Action != injectors.Delete && !c.InvitesPruning():
		case attached.Name == "":
			add(attached.Kind, item.Ref().Namespace, "", "list")
		default:
			add(attached.Kind, item.Ref().Namespace, attached.Name, "get")
		}
	}
	return all
}

func (c *Change) readCascade(ctx context.Context, client *cluster.Client) error {
	walk := cascade{client: client, ownership: c.ownership, items: []Item{c.Target}}
	err := walk.run(ctx)
	c.Target, c.Cascade = walk.items[0], walk.items[1:]
	for _, token := range walk.tokens {
		if c.Action == injectors.Delete {
			// The safety check refuses it.
			c.Cascade = append(c.Cascade, Item{Object: token, Fate: Restore})
		} else {
			c.hazards = append(c.hazards, Hazard{experiments.StaleTokens, "could get it pruned, which would end the token in " + cluster.RefOf(token).String()})
		}
	}
	return err
}

// podsUnder returns the object if it is a Pod, and otherwise the Pods that descend from it.
func podsUnder(ctx context.Context, client *cluster.Client, ownership *cluster.Ownership, object *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	if kinds.Pod.Is(object) {
		return []*unstructured.Unstructured{object}, nil
	}
	var all []*unstructured.Unstructured
	for _, owned := range ownership.Descendants(object.GetUID(), 0) {
		if !kinds.Pod.Matches(owned.Ref().GroupKind()) {
			continue
		}
		found, err := client.Find(ctx, owned.Ref())
		if err != nil {
			return nil, err
		}
		if compare.Alive(found) {
			all = append(all, found)
		}
	}
	return all, nil
}

func (i *Item) findSiblings(ctx context.Context, client *cluster.Client) error {
	if !compare.Generated(i.Object) {
		return nil
	}
	siblings, err := i.ListCandidates(ctx, client)
	for _, sibling := range siblings {
		i.Siblings = append(i.Siblings, sibling.GetUID())
	}
	return err
}

// Candidates selects an object, and all that could take its place.
func (i Item) Candidates(ctx context.Context, client *cluster.Client) (cluster.Selection, error) {
	original := i.Object
	resource, err := client.Resolve(ctx, original.GetAPIVersion(), original.GetKind())
	selection := cluster.Selection{Resource: resource, Namespace: original.GetNamespace()}
	if compare.Generated(original) || i.MayBeSuperseded() {
		selection.Keep = func(candidate *unstructured.Unstructured) bool {
			return compare.CanReplace(original, candidate) || i.MayBeSuperseded() && compare.Supersedes(candidate, original)
		}
	} else {
		selection.Name = original.GetName()
	}
	return selection, err
}

// ListCandidates reads the objects that Candidates selects.
func (i Item) ListCandidates(ctx context.Context, client *cluster.Client) ([]*unstructured.Unstructured, error) {
	selection, err := i.Candidates(ctx, client)
	if err != nil {
		return nil, err
	}
	return client.List(ctx, selection)
}

// FindOwner reads the object that now has an owner's name. It returns nil if there is none.
func FindOwner(ctx context.Context, client *cluster.Client, owner metav1.OwnerReference, namespace string) (*unstructured.Unstructured, error) {
	ref, err := client.ResolveOwner(ctx, owner, namespace)
	if err != nil {
		return nil, err
	}
	return client.Find(ctx, ref)
}
