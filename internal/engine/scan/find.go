// Package scan finds what an object owns, and writes an experiment for each.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Plan is a scan's tests, in the order to run them.
type Plan struct {
	Tests []Test
	Notes []string
}

// member is an object under one or more of the scanned owners.
type member struct {
	object *unstructured.Unstructured
	depth  int
	owners []*unstructured.Unstructured
	// faulted says that the object is as a backup holds it, because another fault has deleted or changed it.
	faulted bool
}

type finder struct {
	Query
	client  *cluster.Client
	views   []*cluster.View
	members []*member
	byUID   map[types.UID]*member
	known   []knownObject
	notes   []string
}

// Find reads the cluster and writes nothing.
func Find(ctx context.Context, client *cluster.Client, query Query) (Plan, error) {
	f := &finder{Query: query, client: client, byUID: map[types.UID]*member{}}
	if err := query.validate(); err != nil {
		return Plan{}, err
	}
	wanted, err := newFilter(ctx, client, query)
	if err != nil {
		return Plan{}, err
	}
	var owners []*unstructured.Unstructured
	if query.Kind != "" {
		if owners, err = f.owners(ctx); err == nil {
			err = f.findMembers(ctx, owners)
		}
	}
	if err == nil {
		err = f.findKnown(ctx)
	}
	if err != nil {
		return Plan{}, err
	}
	return f.plan(owners, wanted)
}

func (f *finder) findMembers(ctx context.Context, owners []*unstructured.Unstructured) error {
	scopes := []string{f.Namespace}
	if owners[0].GetNamespace() == "" {
		scopes = append(scopes, "")
		f.notes = append(f.notes, fmt.Sprintf("%s is cluster-scoped, and of the namespaces only %s was scanned", owners[0].GetKind(), f.Namespace))
	}
	for _, scope := range scopes {
		view := f.client.OpenView(scope)
		defer view.Close()
		gaps, err := view.Index(ctx)
		if err != nil {
			return err
		}
		f.views, f.notes = append(f.views, view), append(f.notes, gaps.Notes()...)
	}
	for _, owner := range owners {
		if err := f.descend(ctx, owner.GetUID(), 1, owner); err != nil {
			return err
		}
	}
	if err := f.addLabelled(ctx, owners); err != nil {
		return err
	}
	if err := f.addHidden(ctx, owners); err != nil {
		return err
	}
	return f.noteUntested(ctx)
}

// objects returns all that has been found.
func (f *finder) objects() (objects []*unstructured.Unstructured) {
	for _, m := range f.members {
		objects = append(objects, m.object)
	}
	for _, known := range f.known {
		objects = append(objects, known.Unstructured)
	}
	return objects
}

func resolve(ctx context.Context, client *cluster.Client, kind string) (cluster.Resource, error) {
	resource, err := client.ResolvePreferred(ctx, "", kind)
	if errors.As(err, new(*cluster.KindError)) {
		err = fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return resource, err
}

func (f *finder) owners(ctx context.Context) ([]*unstructured.Unstructured, error) {
	resource, err := resolve(ctx, f.client, f.Kind)
	if err != nil {
		return nil, err
	}
	owners, err := f.client.List(ctx, cluster.Selection{Resource: resource, Namespace: f.Namespace, Name: f.Name})
	for _, stored := range f.Faulted {
		ref := cluster.RefOf(stored)
		if ref.Same(resource.Ref(f.Namespace, cmp.Or(f.Name, ref.Name))) && !slices.ContainsFunc(owners, isNamed(ref)) {
			owners = append(owners, stored)
		}
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read what to scan: %w", err)
	case len(owners) > 0:
		return owners, nil
	case f.Name != "":
		return nil, fmt.Errorf("%s does not exist", resource.Ref(f.Namespace, f.Name))
	}
	return nil, fmt.Errorf("there is no %s in the namespace %s", resource.Kind, f.Namespace)
}

// descend goes level by level, so that an object with several owners gets its smallest depth.
func (f *finder) descend(ctx context.Context, top types.UID, depth int, owner *unstructured.Unstructured) error {
	for parents := []types.UID{top}; len(parents) > 0 && depth <= f.Depth; depth++ {
		children := f.children(parents)
		parents = nil
		for _, child := range children {
			known := f.byUID[child.UID]
			if child.UID == owner.GetUID() || known != nil && slices.Contains(known.owners, owner) {
				continue
			}
			object, err := f.client.Find(ctx, child.Ref())
			if cluster.IsOutage(err) || ctx.Err() != nil {
				return cmp.Or(context.Cause(ctx), err)
			} else if err != nil {
				f.notes = append(f.notes, fmt.Sprintf("%s was left out: %v", child.Ref(), err))
			}
			if object != nil {
				f.add(object, depth, owner)
				parents = append(parents, child.UID)
			}
		}
	}
	return nil
}

func (f *finder) children(parents []types.UID) (children []cluster.Owned) {
	for _, parent := range parents {
		for _, view := range f.views {
			children = append(children, view.Dependents(parent)...)
		}
	}
	return children
}

func (f *finder) add(object *unstructured.Unstructured, depth int, owner *unstructured.Unstructured) {
	m := f.byUID[object.GetUID()]
	if m == nil {
		m = &member{object: object, depth: depth}
		f.byUID[object.GetUID()], f.members = m, append(f.members, m)
	}
	m.owners = append(m.owners, owner)
}

// addLabelled treats the selector's matches as direct dependents, except those that only inherit their labels.
func (f *finder) addLabelled(ctx context.Context, owners []*unstructured.Unstructured) error {
	if f.Selector == "" {
		return nil
	}
	matches, err := f.views[0].Select(ctx, cluster.Selection{Labels: f.Selector})
	if err != nil {
		return err
	}
	if len(matches) == 0 {
		f.notes = append(f.notes, fmt.Sprintf("nothing matches the selector %q", f.Selector))
	}
	// Deleting an owner, or what owns it, would leave nothing to repair the rest.
	above := map[types.UID]bool{}
	for _, owner := range owners {
		above[owner.GetUID()] = true
		for _, ancestor := range f.views[0].Ancestors(owner.GetOwnerReferences()) {
			above[ancestor.UID] = true
		}
	}
	matches = slices.DeleteFunc(matches, func(object *unstructured.Unstructured) bool { return above[object.GetUID()] })
	parents, isAttached := map[types.UID]bool{}, kinds.AttachedToAny(slices.Concat(matches, owners))
	for _, object := range slices.Concat(matches, owners) {
		parents[object.GetUID()] = true
	}
	for _, object := range matches {
		inherits := isAttached(object) ||
			slices.ContainsFunc(f.views[0].Ancestors(object.GetOwnerReferences()), func(owner metav1.OwnerReference) bool { return parents[owner.UID] })
		if inherits {
			continue
		}
		for _, owner := range owners {
			f.add(object, 1, owner)
			if err := f.descend(ctx, object.GetUID(), 2, owner); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *finder) plan(owners []*unstructured.Unstructured, wanted filter) (Plan, error) {
	// The deepest objects come first, since deleting an owner replaces its dependents, some under new names.
	slices.SortStableFunc(f.members, func(a, b *member) int {
		return cmp.Or(cmp.Compare(a.owners[0].GetName(), b.owners[0].GetName()), cmp.Compare(b.depth, a.depth))
	})
	objects := f.objects()
	if err := wanted.checkExclusions(objects); err != nil {
		return Plan{}, err
	}
	writer := newWriter(f)
	plan := Plan{Notes: slices.Compact(f.notes)}
	for _, m := range f.members {
		if wanted.takes(m.object) {
			plan.Tests = append(plan.Tests, writer.withDrifts(m.object, writer.test(m))...)
		}
	}
	for _, known := range f.known {
		if wanted.takes(known.Unstructured) {
			plan.Tests = append(plan.Tests, writer.knownTests(known)...)
		}
	}
	if len(plan.Tests) > 0 {
		return plan, nil
	}
	return plan, f.whyNoTest(owners, objects, wanted)
}

func (f *finder) whyNoTest(owners, objects []*unstructured.Unstructured, wanted filter) error {
	what := "the knowledge files"
	if len(owners) == 1 {
		what = cluster.RefOf(owners[0]).String()
	} else if len(owners) > 1 {
		what = fmt.Sprintf("the %d objects of the kind %s", len(owners), owners[0].GetKind())
	}
	switch {
	case slices.ContainsFunc(objects, wanted.takes):
		return fmt.Errorf("%w %s: the faults %s fit none of its objects", ErrInvalid, what, strings.Join(f.Faults, ", "))
	case len(objects) > 0:
		return fmt.Errorf("%w %s: --include and --exclude leave none of the %d objects found", ErrInvalid, what, len(objects))
	case len(owners) == 0:
		return fmt.Errorf("%w %s: they have no managedResources", ErrInvalid, what)
	case f.Selector == "":
		what += ": if its operator only labels what it makes, give --selector"
	}
	return errors.New(strings.Join(append([]string{"found nothing under " + what}, slices.Compact(f.notes)...), "; "))
}
