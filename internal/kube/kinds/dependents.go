package kinds

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// IsOldRevision reports whether the object only records an earlier revision of a workload.
func IsOldRevision(object *unstructured.Unstructured) bool {
	rule := Of(object).isOldRevision
	return rule != nil && rule(object)
}

func isScaledToZero(replicaSet *unstructured.Unstructured) bool {
	replicas, found, _ := unstructured.NestedInt64(replicaSet.Object, "spec", "replicas")
	return found && replicas == 0
}

// Dependent is an object that is deleted along with its parent.
type Dependent struct {
	Object, Parent *unstructured.Unstructured
	// GeneratedName is true if the API server made up the object's name.
	GeneratedName bool
}

// IsRebuilt reports whether a controller creates the dependent again once its parent is back.
func IsRebuilt(dependent Dependent) bool {
	rule := Of(dependent.Object).isRebuilt
	return rule != nil && rule(dependent)
}

func podIsRebuilt(d Dependent) bool {
	return metav1.IsControlledBy(d.Object, d.Parent) && (d.GeneratedName || StatefulSet.Is(d.Parent))
}

// A paused Deployment creates no ReplicaSet.
func replicaSetIsRebuilt(d Dependent) bool {
	paused, _, _ := unstructured.NestedBool(d.Parent.Object, "spec", "paused")
	return Deployment.Is(d.Parent) && !paused
}

func endpointsAreRebuilt(d Dependent) bool { return Service.Is(d.Parent) && hasSelector(d.Parent) }

func endpointSliceIsRebuilt(d Dependent) bool {
	return strings.HasSuffix(d.Object.GetLabels()[discoveryv1.LabelManagedBy], "-controller.k8s.io")
}

func hasSelector(service *unstructured.Unstructured) bool {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	return len(selector) > 0
}

// Attachment selects the objects that Kubernetes deletes along with another in the same
// namespace, although no owner reference says so.
type Attachment struct {
	Kind Kind
	// Name selects one object. If it is empty, the field selector Fields and then Keep select from a list.
	Name, Fields string
	Keep         func(*unstructured.Unstructured) bool
	// Rebuilt is true if a controller creates the objects again, so that nothing is lost without their backup.
	Rebuilt bool
}

// Attached returns what is attached to the object, or nil for most kinds.
func Attached(object *unstructured.Unstructured) *Attachment {
	if rule := Of(object).attached; rule != nil {
		return rule(object)
	}
	return nil
}

func serviceEndpoints(service *unstructured.Unstructured) *Attachment {
	return &Attachment{Kind: Endpoints, Name: service.GetName(), Rebuilt: hasSelector(service)}
}

func accountTokens(account *unstructured.Unstructured) *Attachment {
	return &Attachment{
		Kind: Secret, Fields: "type=" + string(corev1.SecretTypeServiceAccountToken),
		Keep: func(secret *unstructured.Unstructured) bool {
			return secret.GetAnnotations()[corev1.ServiceAccountNameKey] == account.GetName()
		},
	}
}

// AttachedToAny returns a test for whether an object is attached by its name to one of the
// parents, as Endpoints are to their Service.
func AttachedToAny(parents []*unstructured.Unstructured) func(*unstructured.Unstructured) bool {
	attached := map[string][]Kind{}
	for _, parent := range parents {
		if attachment := Attached(parent); attachment != nil {
			attached[attachment.Name] = append(attached[attachment.Name], attachment.Kind)
		}
	}
	return func(object *unstructured.Unstructured) bool {
		return slices.ContainsFunc(attached[object.GetName()], func(kind Kind) bool { return kind.Is(object) })
	}
}

// RunsOperatorCode reports whether the object has a finalizer that is not Kubernetes' own. Such a finalizer may delete anything.
func RunsOperatorCode(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetFinalizers(), func(finalizer string) bool {
		return !IsKubernetesFinalizer(finalizer) && !strings.HasPrefix(finalizer, "chaos.operatorchaos.io/")
	})
}

// IsKubernetesFinalizer reports whether Kubernetes or a cloud's controller manager removes the finalizer.
func IsKubernetesFinalizer(finalizer string) bool {
	domain, _, _ := strings.Cut("."+finalizer, "/")
	return finalizer == metav1.FinalizerOrphanDependents || finalizer == metav1.FinalizerDeleteDependents ||
		strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io")
}

// IsIssuedToOwner reports whether the object is made for one incarnation of its owner, and is of no use to the next:
// a report that is named after the owner's uid, or the pull secret that OpenShift makes for a ServiceAccount.
func IsIssuedToOwner(object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.UID != "" && strings.Contains(object.GetName(), string(owner.UID)) && !Of(object).HoldsData && ExternalData(object) == "" ||
			owner.Kind == ServiceAccount.Name && Secret.Is(object) && strings.HasPrefix(object.GetName(), owner.Name+"-dockercfg-")
	})
}

// SeldomOwned reports whether a resource is one of Kubernetes' own that the `admin` role cannot list, and that operators do not create.
func SeldomOwned(resource string) bool {
	return slices.Contains([]string{"podtemplates", "csistoragecapacities.storage.k8s.io", "leasecandidates.coordination.k8s.io"}, resource) ||
		strings.HasSuffix(resource, ".resource.k8s.io")
}

// HasStarted reports whether a pod is on a node, which gives it its volumes.
func HasStarted(pod *unstructured.Unstructured) bool {
	return child(pod.Object, "spec")["nodeName"] != nil || child(pod.Object, "status")["phase"] == string(corev1.PodRunning)
}

// AccountOf returns the name of a pod's ServiceAccount.
func AccountOf(pod *unstructured.Unstructured) string {
	name, _ := child(pod.Object, "spec")["serviceAccountName"].(string)
	return name
}

// MountsToken reports whether a pod has its ServiceAccount's token in a volume.
func MountsToken(pod *unstructured.Unstructured) bool {
	return slices.ContainsFunc(entries(pod.Object["spec"], "volumes"), func(volume any) bool {
		return slices.ContainsFunc(entries(child(volume, "projected"), "sources"), func(source any) bool { return child(source, "serviceAccountToken") != nil })
	})
}

// IsSecretOfType reports whether the object is a Secret of one of the types.
func IsSecretOfType(object *unstructured.Unstructured, types ...corev1.SecretType) bool {
	secretType, _ := object.Object["type"].(string)
	return Secret.Is(object) && slices.Contains(types, corev1.SecretType(secretType))
}
