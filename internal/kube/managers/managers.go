// Package managers reads an object's managedFields, to tell an operator's work from that of other controllers.
package managers

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

const (
	// Fault is the field manager of the writes that make a fault.
	Fault = "operator-chaos"
	// Restore marks a restored object whose fields have not yet been returned to their own managers.
	Restore = "operator-chaos-restore"
)

// Names is a set of field managers. An empty one says that nothing is known.
type Names []string

// With returns the union of the sets.
func (n Names) With(others Names) Names {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(n, others))))
}

// Meets reports whether the sets have a manager in common.
func (n Names) Meets(others Names) bool {
	return slices.ContainsFunc(n, func(name string) bool { return slices.Contains(others, name) })
}

// Excludes reports whether both sets are known, and have no manager in common.
func (n Names) Excludes(others Names) bool { return len(n) > 0 && len(others) > 0 && !n.Meets(others) }

// AreKubernetes reports whether all of them are parts of Kubernetes itself.
func (n Names) AreKubernetes() bool {
	return n.areAmong("kube-controller-manager", "kube-apiserver", "kube-scheduler", "kubelet", "k3s", "openshift-controller-manager")
}

// AreTools reports whether all of them are tools with which people deploy things.
func (n Names) AreTools() bool {
	return n.areAmong("kubectl", "oc", "helm", "argocd-controller", "kustomize-controller", "helm-controller", "Terraform")
}

func (n Names) areAmong(known ...string) bool {
	return len(n) > 0 && !slices.ContainsFunc(n, func(name string) bool { return !slices.Contains(known, name) })
}

func (n Names) String() string { return strings.Join(n, " and ") }

// nameOf gives all of kubectl's commands one name.
func nameOf(entry metav1.ManagedFieldsEntry) string {
	if strings.HasPrefix(entry.Manager, "kubectl") {
		return "kubectl"
	}
	return entry.Manager
}

// Creators returns who made the object. The API server does not record that, so it is the
// manager of the most fields, and the one of the owner references.
func Creators(object *unstructured.Unstructured) (names Names) {
	var largest Names
	var size int
	isOwned := len(object.GetOwnerReferences()) > 0
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource != "" || entry.FieldsV1 == nil || entry.Manager == Restore {
			continue
		}
		fields := string(entry.FieldsV1.GetRawBytes())
		if strings.Contains(fields, `"f:ownerReferences"`) {
			names = append(names, nameOf(entry))
		}
		if count := strings.Count(fields, `"f:`); count > size && (!isOwned || !onlyDecorates(entry)) {
			largest, size = Names{nameOf(entry)}, count
		}
	}
	return names.With(largest)
}

// onlyDecorates reports whether the entry has only what platforms add to others' objects. That can be most of a ServiceAccount.
func onlyDecorates(entry metav1.ManagedFieldsEntry) bool {
	var set map[string]json.RawMessage
	if json.Unmarshal(entry.FieldsV1.GetRawBytes(), &set) != nil {
		return false
	}
	for key := range set {
		if !slices.Contains([]string{"f:metadata", "f:secrets", "f:imagePullSecrets"}, key) {
			return false
		}
	}
	return true
}

// Controllers returns who acts on a custom resource, as far as its status and its finalizers show.
func Controllers(object *unstructured.Unstructured) (names Names) {
	if !kinds.IsCustom(object) {
		return nil
	}
	creators := Creators(object)
	for _, entry := range object.GetManagedFields() {
		name := nameOf(entry)
		addedFinalizer := !slices.Contains(creators, name) && manages(entry, fieldpath.Keys("metadata", "finalizers"))
		if (entry.Subresource == "status" || addedFinalizer) && name != Fault && name != Restore {
			names = append(names, name)
		}
	}
	return names.With(nil)
}

// Restored reports whether a revert has written to the object, and has not yet finished with it.
func Restored(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == Restore })
}

// Of returns the managers of a field, or of any part of it.
func Of(object *unstructured.Unstructured, field fieldpath.Path) (names Names) {
	for _, entry := range object.GetManagedFields() {
		if manages(entry, field) {
			names = append(names, nameOf(entry))
		}
	}
	return names.With(nil)
}

// Autoscaler returns who set the object's replicas through /scale, if that was not its creator.
func Autoscaler(object *unstructured.Unstructured) (names Names) {
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource == "scale" && !slices.Contains(Creators(object), nameOf(entry)) {
			names = append(names, nameOf(entry))
		}
	}
	return names
}

// OthersFinalizers returns the object's finalizers if none of them is the operator's to remove, and otherwise nil.
// The finalizer of a custom resource with no owner is the operator's, whoever created the resource.
func OthersFinalizers(object *unstructured.Unstructured, operator Names) []string {
	operator = operator.With(Creators(object)).With(Names{Fault, Restore})
	isTop := kinds.IsCustom(object) && len(object.GetOwnerReferences()) == 0
	isOperators := func(finalizer string) bool {
		domain, _, _ := strings.Cut(finalizer, "/")
		ofAnOwner := slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return strings.HasPrefix(owner.APIVersion, domain+"/")
		})
		entry := append(fieldpath.Keys("metadata", "finalizers"), fieldpath.Step{Kind: fieldpath.Named, Value: finalizer})
		return !kinds.IsKubernetesFinalizer(finalizer) && (isTop || ofAnOwner || !Of(object, entry).Excludes(operator))
	}
	if slices.ContainsFunc(object.GetFinalizers(), isOperators) {
		return nil
	}
	return object.GetFinalizers()
}
