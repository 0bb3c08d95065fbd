package change

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// The functions in this file find the links between objects that no owner reference states.

// namesOf returns the values by which an operator's labels would say that they belong to the object.
func namesOf(object *unstructured.Unstructured) []string {
	labels := object.GetLabels()
	return slices.DeleteFunc([]string{object.GetName(), string(object.GetUID()), labels["app.kubernetes.io/instance"], labels["app"]}, func(name string) bool { return name == "" })
}

func isLabelledWith(labels map[string]string, names []string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(labels)), func(value string) bool { return slices.Contains(names, value) })
}

// isRelated reports whether an object is labelled with one of the others, named after it, or named in its spec.
func isRelated(object *unstructured.Unstructured, others []*unstructured.Unstructured) bool {
	return slices.ContainsFunc(others, func(other *unstructured.Unstructured) bool {
		return isLabelledWith(object.GetLabels(), namesOf(other)) || hasWord(object.GetName(), other.GetName()) || mentions(other.Object["spec"], object.GetName())
	})
}

// pointsAt reports whether an object outside the namespace names this one. One in another namespace
// must name the namespace too, or it could belong to a namesake there.
func pointsAt(meta cluster.Meta, object *unstructured.Unstructured) bool {
	texts := slices.Concat([]string{meta.Name}, slices.Collect(maps.Values(meta.Labels)), slices.Collect(maps.Values(meta.Annotations)))
	has := func(word string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return hasWord(text, word) })
	}
	return has(string(object.GetUID())) || has(object.GetName()) && (meta.Namespace == "" || has(object.GetNamespace()))
}

var separators = strings.NewReplacer("/", "-", ".", "-", ":", "-", "_", "-")

func hasWord(text, word string) bool {
	return strings.Contains("-"+separators.Replace(text)+"-", "-"+separators.Replace(word)+"-")
}

func mentions(value any, name string) bool {
	switch value := value.(type) {
	case map[string]any:
		return mentions(slices.Collect(maps.Values(value)), name)
	case []any:
		return slices.ContainsFunc(value, func(entry any) bool { return mentions(entry, name) })
	}
	return value == name
}
