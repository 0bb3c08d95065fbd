package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// This file is about what a walk down the owner references does not find.

func isNamed(ref cluster.Ref) func(*unstructured.Unstructured) bool {
	return func(object *unstructured.Unstructured) bool { return cluster.RefOf(object).Same(ref) }
}

// addHidden adds what another fault hides, and what has come back from an earlier one without its owner or its labels.
// If those were left out, a scan would pass because its worst object is missing.
func (f *finder) addHidden(ctx context.Context, owners []*unstructured.Unstructured) error {
	for _, stored := range f.Faulted {
		f.addAs(stored, &member{object: stored, faulted: true}, owners)
	}
	for _, standard := range f.Standards {
		objects, err := standard.Mistake.Target.ListCandidates(ctx, f.client)
		if cluster.IsTransient(err) {
			return err
		}
		for _, object := range objects {
			if right, wrong := standard.Correct(object); wrong {
				f.addAs(right, &member{object: object}, owners)
			}
		}
	}
	return nil
}

// addAs adds a member if the scan would have found it in its earlier form.
func (f *finder) addAs(earlier *unstructured.Unstructured, hidden *member, owners []*unstructured.Unstructured) {
	ref := cluster.RefOf(earlier)
	if ref.Namespace != f.Namespace || slices.ContainsFunc(owners, isNamed(ref)) ||
		slices.ContainsFunc(f.members, func(m *member) bool { return isNamed(ref)(m.object) }) {
		return
	}
	// The query has been validated.
	selector, _ := labels.Parse(f.Selector)
	labelled := f.Selector != "" && len(earlier.GetOwnerReferences()) == 0 && selector.Matches(labels.Set(earlier.GetLabels()))
	hidden.depth, hidden.owners = 1, slices.DeleteFunc(slices.Clone(owners), func(owner *unstructured.Unstructured) bool {
		return !labelled && !compare.OwnedBy(earlier, cluster.RefOf(owner))
	})
	if i := slices.IndexFunc(f.members, func(m *member) bool { return compare.OwnedBy(earlier, cluster.RefOf(m.object)) }); i >= 0 && len(hidden.owners) == 0 {
		hidden.owners, hidden.depth = f.members[i].owners, f.members[i].depth+1
	}
	if len(hidden.owners) > 0 && hidden.depth <= f.Depth {
		f.members = append(f.members, hidden)
	}
}

// noteUntested names the objects that the scan seems to cover, and does not.
func (f *finder) noteUntested(ctx context.Context) error {
	var deeper []string
	for _, m := range f.members {
		for _, child := range f.children([]types.UID{m.object.GetUID()}) {
			if f.byUID[child.UID] == nil && !kinds.For(child.Ref().GroupKind()).ComesAndGoes {
				deeper = append(deeper, child.Ref().String())
			}
		}
	}
	if len(deeper) > 0 {
		f.notes = append(f.notes, fmt.Sprintf("not tested, because --depth is %d: %s", f.Depth, listing(deeper)))
	}
	if f.Selector == "" {
		return nil
	}
	selector, _ := labels.Parse(f.Selector)
	matches, _, err := f.client.ListEverywhere(ctx, func(meta cluster.Meta) bool {
		return meta.Namespace != f.Namespace && selector.Matches(labels.Set(meta.Labels))
	})
	var clusterScoped, elsewhere []string
	for _, match := range matches {
		switch ref := match.Ref(); {
		case f.byUID[match.UID] != nil, kinds.For(ref.GroupKind()).ComesAndGoes:
		case ref.Namespace == "":
			clusterScoped = append(clusterScoped, ref.String())
		default:
			elsewhere = append(elsewhere, ref.String())
		}
	}
	if len(clusterScoped) > 0 {
		f.notes = append(f.notes, "not tested, because a scan deletes nothing that is cluster-scoped: "+listing(clusterScoped))
	}
	if len(elsewhere) > 0 {
		f.notes = append(f.notes, "not tested, because a scan keeps to one namespace: "+listing(elsewhere))
	}
	return err
}

// listing names more than most messages do, since no result names these objects.
func listing(names []string) string {
	const most = 20
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > most {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
