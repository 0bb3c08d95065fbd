package project

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// Object is a manifest, and the place that it was read from.
type Object struct {
	*unstructured.Unstructured
	// Source is a file and a line, or a kustomization's folder.
	Source string
}

// Title returns "Kind namespace/name".
func (o Object) Title() string {
	return phrase.Object(o.GetKind(), o.GetNamespace(), cmp.Or(o.GetName(), o.GetGenerateName()))
}

func (o Object) String() string { return o.Source + ": " + o.Title() }

// Copy returns an Object that can be changed without changing this one.
func (o Object) Copy() Object { return Object{o.DeepCopy(), o.Source} }

// IsSameAs reports whether both have the same kind, namespace and name.
func (o Object) IsSameAs(other Object) bool {
	return o.GetName() != "" && o.GetName() == other.GetName() &&
		o.GroupVersionKind().GroupKind() == other.GroupVersionKind().GroupKind() &&
		cmp.Or(o.GetNamespace(), metav1.NamespaceDefault) == cmp.Or(other.GetNamespace(), metav1.NamespaceDefault)
}
