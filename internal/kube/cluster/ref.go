package cluster

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// Ref names an object.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

// RefOf returns an object's Ref.
func RefOf(object *unstructured.Unstructured) Ref {
	return Ref{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()}
}

// RefTo returns the Ref of an object of a well-known kind.
func RefTo(kind kinds.Kind, namespace, name string) Ref {
	return Ref{kind.APIVersion, kind.Name, namespace, name}
}

// OwnerRef returns the Ref of an owner of an object in the namespace.
func OwnerRef(owner metav1.OwnerReference, namespace string) Ref {
	return Ref{owner.APIVersion, owner.Kind, namespace, owner.Name}
}

// GroupKind returns the kind with its group, since two groups can share a kind's name.
func (r Ref) GroupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind).GroupKind()
}

// Same reports whether both name the same object, even at different API versions.
func (r Ref) Same(other Ref) bool {
	return r.Name == other.Name && r.Namespace == other.Namespace && r.GroupKind() == other.GroupKind()
}

// Stub returns an object that has only its apiVersion, kind, namespace and name.
func (r Ref) Stub() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(r.APIVersion)
	object.SetKind(r.Kind)
	object.SetNamespace(r.Namespace)
	object.SetName(r.Name)
	return object
}

// String returns "Kind namespace/name".
func (r Ref) String() string { return phrase.Object(r.Kind, r.Namespace, r.Name) }

// KindOf returns an object's kind as kubectl writes it: "Service", "Job.batch".
func KindOf(object *unstructured.Unstructured) string {
	return object.GroupVersionKind().GroupKind().String()
}
