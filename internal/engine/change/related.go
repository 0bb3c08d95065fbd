package change

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// The functions in this file find the links between objects that no owner reference states.

// kinship says how surely an object with no owner reference belongs to an owner in its namespace. It is empty if nothing links them.
func kinship(meta cluster.Meta, owner *unstructured.Unstructured) Fate {
	sharesLabel := func(key string) bool { return meta.Labels[key] != "" && meta.Labels[key] == owner.GetLabels()[key] }
	switch values := slices.Collect(maps.Values(meta.Labels)); {
	case slices.Contains(values, owner.GetName()), slices.Contains(values, string(owner.GetUID())):
		return Sibling
	case HasWord(meta.Name, owner.GetName()), mentions(owner.Object["spec"], meta.Name):
		return Nearby
	case sharesLabel("app.kubernetes.io/instance"), sharesLabel("app"):
		return Bystander
	}
	return ""
}

func metaOf(object *unstructured.Unstructured) cluster.Meta {
	return cluster.Meta{Namespace: object.GetNamespace(), Name: object.GetName(), Labels: object.GetLabels(), Annotations: object.GetAnnotations()}
}

// isRelated reports whether anything links an object to one of the others.
func isRelated(object *unstructured.Unstructured, others []*unstructured.Unstructured) bool {
	return slices.ContainsFunc(others, func(other *unstructured.Unstructured) bool { return kinship(metaOf(object), other) != "" })
}

// isLinked is isRelated for the links that are good enough to bring an object back. Someone may have
// meant to revoke what grants rights, so a similar name is not enough for that.
func isLinked(object, other *unstructured.Unstructured) bool {
	fate := kinship(metaOf(object), other)
	return fate == Sibling || fate == Nearby && !kinds.Of(object).GrantsRights
}

// distantKinship is kinship for an object outside the owners' namespace, which could belong to a namesake elsewhere.
func distantKinship(meta cluster.Meta, owners []*unstructured.Unstructured) (fate Fate) {
	for _, owner := range owners {
		switch name := owner.GetName(); {
		case namesExactly(meta, owner), meta.Namespace == "" && slices.Contains(valuesOf(meta), name):
			return Nearby
		case hasAnywhere(meta, name) && (meta.Namespace == "" || owner.GetNamespace() == ""):
			fate = Bystander
		}
	}
	return fate
}

// namesExactly reports whether an object has the owner's uid, or both its name and its namespace.
func namesExactly(meta cluster.Meta, owner *unstructured.Unstructured) bool {
	return hasAnywhere(meta, string(owner.GetUID())) || hasAnywhere(meta, owner.GetName()) && hasAnywhere(meta, owner.GetNamespace())
}

func valuesOf(meta cluster.Meta) []string {
	return slices.AppendSeq(slices.Collect(maps.Values(meta.Labels)), maps.Values(meta.Annotations))
}

func hasAnywhere(meta cluster.Meta, word string) bool {
	return word != "" && slices.ContainsFunc(append(valuesOf(meta), meta.Name), func(text string) bool { return HasWord(text, word) })
}

var separators = strings.NewReplacer("/", "-", ".", "-", ":", "-", "_", "-")

// HasWord reports whether the word is in the text, between separators.
func HasWord(text, word string) bool {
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
