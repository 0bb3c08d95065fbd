// Package compare compares an object with an earlier version of it. It finds the object that
// replaced it, how their content differs, and whether it is as ready as before. It needs no cluster.
package compare

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Drift describes how an object differs from an earlier version. It never contains the values of a Secret.
type Drift struct {
	// Content lists the differences outside metadata and status.
	Content []reports.Difference
	// Regenerated lists the keys of a Secret that have new values. Keys that belong to a certificate are in Renewed instead.
	Regenerated, Renewed []reports.Difference
	// Lost lists the owner references, labels and annotations that are gone, and the labels that changed.
	Lost []reports.Difference
	// Annotated names the annotations with new values. That is not wrong, because operators keep hashes there.
	Annotated []string
	// Others lists what differs in fields that the operator did not set. Only ByOperator fills it.
	Others []reports.Difference
}

// Wrong reports whether the operator failed to bring the object back as it was.
func (d Drift) Wrong() bool { return len(d.Content)+len(d.Regenerated)+len(d.Lost) > 0 }

// LosesData reports whether some of the earlier content now exists only in the backup.
func (d Drift) LosesData() bool { return d.Wrong() || len(d.Renewed) > 0 }

// Objects compares after with before, leaving out the ignored paths and the
// fields that differ even when an object is recreated correctly.
func Objects(before, after *unstructured.Unstructured, ignore ...fieldpath.Path) Drift {
	ignore = withAutoscaled(before, after, ignore)
	before, after = normalized(before, ignore), normalized(after, ignore)
	anonymize(before, after)
	var drift Drift
	secret := kinds.Secret.Is(before)
	drift.metadata(before, after, secret)
	if secret {
		drift.secretData(before, after)
	}
	for _, object := range []*unstructured.Unstructured{before, after} {
		for _, field := range []string{"apiVersion", "kind", "metadata", "status"} {
			delete(object.Object, field)
		}
		if secret {
			delete(object.Object, "data")
		}
	}
	drift.Content = append(drift.Content, diff(before.Object, after.Object)...)
	return drift
}

// Autoscaled reports whether anyone but the creator has chosen the replicas of either version.
func Autoscaled(before, after *unstructured.Unstructured) bool {
	hasReplicas := fieldpath.Keys("spec", "replicas").Value(before.Object) != nil || kinds.IsCustom(before)
	return hasReplicas && len(managers.Autoscaler(before))+len(managers.Autoscaler(after)) > 0
}

func withAutoscaled(before, after *unstructured.Unstructured, ignore []fieldpath.Path) []fieldpath.Path {
	if Autoscaled(before, after) {
		return append(slices.Clip(ignore), fieldpath.Keys("spec", "replicas"))
	}
	return ignore
}

// ByOperator is Objects without the fields that only other controllers, or people, have set.
func ByOperator(before, after *unstructured.Unstructured, operator managers.Names, ignore ...fieldpath.Path) Drift {
	drift := Objects(before, after, ignore...)
	if !drift.LosesData() {
		return drift
	}
	if others := managers.OthersFields(before, after, operator); len(others) > 0 {
		all := drift
		drift = Objects(before, after, slices.Concat(ignore, others)...)
		own := slices.Concat(drift.Content, drift.Regenerated, drift.Lost)
		drift.Others = slices.DeleteFunc(slices.Concat(all.Content, all.Regenerated, all.Lost), func(d reports.Difference) bool {
			return string(d.Before) == "null" || slices.ContainsFunc(own, func(other reports.Difference) bool { return other.Path == d.Path })
		})
	}
	return drift
}

// Changes returns every difference in content, labels and annotations, whether something was added, changed or removed.
func Changes(before, after *unstructured.Unstructured, ignore ...fieldpath.Path) []reports.Difference {
	metadata := func(object *unstructured.Unstructured) map[string]any {
		fields, _ := normalized(object, ignore).Object["metadata"].(map[string]any)
		return map[string]any{"metadata": map[string]any{"labels": fields["labels"], "annotations": fields["annotations"]}}
	}
	found := diff(metadata(before), metadata(after))
	if kinds.Secret.Is(before) {
		// Deployment tools copy a Secret's data into its annotations.
		for i, d := range found {
			found[i] = difference(d.Path, hidden, changed)
		}
	}
	return append(Objects(before, after, ignore...).Content, found...)
}

func (d *Drift) metadata(before, after *unstructured.Unstructured, secret bool) {
	for _, owner := range before.GetOwnerReferences() {
		if !OwnedBy(after, cluster.OwnerRef(owner, after.GetNamespace())) {
			d.Lost = append(d.Lost, difference("metadata.ownerReferences[name="+owner.Name+"]", owner.Kind+"/"+owner.Name, nil))
		}
	}
	was, is := before.GetLabels(), after.GetLabels()
	for _, key := range slices.Sorted(maps.Keys(was)) {
		if value, found := is[key]; !found {
			d.Lost = append(d.Lost, difference(fieldpath.Key("metadata.labels", key), was[key], nil))
		} else if value != was[key] {
			d.Lost = append(d.Lost, difference(fieldpath.Key("metadata.labels", key), was[key], value))
		}
	}
	was, is = before.GetAnnotations(), after.GetAnnotations()
	for _, key := range slices.Sorted(maps.Keys(was)) {
		reported := was[key]
		if secret {
			// Deployment tools copy a Secret's data into its annotations.
			reported = hidden
		}
		if value, found := is[key]; !found {
			d.Lost = append(d.Lost, difference(fieldpath.Key("metadata.annotations", key), reported, nil))
		} else if value != was[key] {
			d.Annotated = append(d.Annotated, key)
		}
	}
}

// Written reports whether an update changed more than the status and the fields that the cluster maintains.
func Written(before, after *unstructured.Unstructured, ignore ...fieldpath.Path) bool {
	ignore = withAutoscaled(before, after, ignore)
	before, after = normalized(before, ignore), normalized(after, ignore)
	for _, object := range []*unstructured.Unstructured{before, after} {
		drop(object.Object, "status")
		drop(object.Object["metadata"], "resourceVersion", "generation", "managedFields")
	}
	return len(diff(before.Object, after.Object)) > 0
}

// Stamped reports whether an update wrote a new time to an annotation.
func Stamped(before, after *unstructured.Unstructured, ignore ...fieldpath.Path) bool {
	was := before.GetAnnotations()
	for key, value := range without(after, ignore).GetAnnotations() {
		if IsTime(value) && value != was[key] && !slices.Contains(volatileAnnotations, key) {
			return true
		}
	}
	return false
}

// Paths returns the differences' paths as a short list for use in a message.
func Paths(differences []reports.Difference) string {
	var paths []string
	for _, d := range differences {
		paths = append(paths, strings.TrimPrefix(d.Path, "metadata."))
	}
	return phrase.Abridge(paths)
}
