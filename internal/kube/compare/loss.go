package compare

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Loss is Objects for an object that stays in use, so that its operator may add to it and update it. It keeps only
// a Secret's changed values, the removed keys of an object that holds data, and what a replacement lacks.
func Loss(before, after *unstructured.Unstructured, ignore ...fieldpath.Path) Drift {
	replaced := before.GetUID() != after.GetUID()
	// A new version under a new name is meant to have new content.
	turnover := before.GetName() != after.GetName() && !kinds.Of(before).Irreplaceable
	if turnover || !replaced && (before.GetResourceVersion() == after.GetResourceVersion() || !kinds.Of(before).HoldsData) {
		return Drift{}
	}
	drift := Objects(before, after, ignore...)
	content := slices.DeleteFunc(drift.Content, func(d reports.Difference) bool {
		return string(d.Before) == "null" || !replaced && string(d.After) != "null" && !kinds.Secret.Is(before)
	})
	return Drift{Content: content, Regenerated: drift.Regenerated, Renewed: drift.Renewed}
}

// Unequal returns the paths in which a restored object is not its backup. If exact is set, it also counts what was added,
// new values of annotations, finalizers, and the addresses and ports that the server assigned.
func Unequal(stored, restored *unstructured.Unstructured, exact bool, ignore ...fieldpath.Path) (paths []string) {
	forward := Objects(stored, restored, ignore...)
	differences := slices.Concat(forward.Content, forward.Regenerated, forward.Renewed, forward.Lost)
	if exact {
		differences = append(differences, Objects(restored, stored, ignore...).Lost...)
		for _, key := range forward.Annotated {
			paths = append(paths, fieldpath.Key("annotations", key))
		}
		if slices.ContainsFunc(stored.GetFinalizers(), func(name string) bool { return !slices.Contains(restored.GetFinalizers(), name) }) {
			paths = append(paths, "finalizers")
		}
		was, is := kinds.Allocated(without(stored, ignore)), kinds.Allocated(restored)
		paths = append(paths, slices.DeleteFunc(slices.Collect(maps.Keys(was)), func(path string) bool { return was[path] == is[path] })...)
	}
	for _, d := range differences {
		paths = append(paths, strings.TrimPrefix(d.Path, "metadata."))
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}
