// Package kinds is the one table of what is special about a kind of Kubernetes object: which
// fields the server sets, what a restore needs, what is deleted along with it, and whether a
// fault may touch it. Other packages look a kind up here instead of comparing its name.
package kinds

import (
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Kind identifies a kind. APIVersion is the version to request it at, and plays no part in comparisons.
type Kind struct{ APIVersion, Name string }

const rbac = "rbac.authorization.k8s.io/v1"

// The kinds that some code treats specially.
var (
	ClusterRole              = Kind{rbac, "ClusterRole"}
	ClusterRoleBinding       = Kind{rbac, "ClusterRoleBinding"}
	ConfigMap                = Kind{"v1", "ConfigMap"}
	ControllerRevision       = Kind{"apps/v1", "ControllerRevision"}
	CronJob                  = Kind{"batch/v1", "CronJob"}
	CustomResourceDefinition = Kind{"apiextensions.k8s.io/v1", "CustomResourceDefinition"}
	DaemonSet                = Kind{"apps/v1", "DaemonSet"}
	Deployment               = Kind{"apps/v1", "Deployment"}
	Endpoints                = Kind{"v1", "Endpoints"}
	EndpointSlice            = Kind{"discovery.k8s.io/v1", "EndpointSlice"}
	Job                      = Kind{"batch/v1", "Job"}
	Lease                    = Kind{"coordination.k8s.io/v1", "Lease"}
	Namespace                = Kind{"v1", "Namespace"}
	Node                     = Kind{"v1", "Node"}
	NodeFault                = Kind{"chaos.operatorchaos.io/v1alpha1", "NodeFault"}
	PersistentVolume         = Kind{"v1", "PersistentVolume"}
	PersistentVolumeClaim    = Kind{"v1", "PersistentVolumeClaim"}
	Pod                      = Kind{"v1", "Pod"}
	ReplicaSet               = Kind{"apps/v1", "ReplicaSet"}
	ReplicationController    = Kind{"v1", "ReplicationController"}
	Role                     = Kind{rbac, "Role"}
	RoleBinding              = Kind{rbac, "RoleBinding"}
	Secret                   = Kind{"v1", "Secret"}
	Service                  = Kind{"v1", "Service"}
	ServiceAccount           = Kind{"v1", "ServiceAccount"}
	StatefulSet              = Kind{"apps/v1", "StatefulSet"}
)

// GroupKind returns the kind with its API group, since two groups can share a kind's name.
func (k Kind) GroupKind() schema.GroupKind {
	return schema.FromAPIVersionAndKind(k.APIVersion, k.Name).GroupKind()
}

// Is reports whether the object is of this kind, at any version.
func (k Kind) Is(object *unstructured.Unstructured) bool {
	return object.GetKind() == k.Name && k.Matches(object.GroupVersionKind().GroupKind())
}

// Matches is Is for a reference to an object.
func (k Kind) Matches(kind schema.GroupKind) bool { return kind == k.GroupKind() }

// IsCustom reports whether the object's kind is not one of Kubernetes' own, so that some operator acts on it.
func IsCustom(object *unstructured.Unstructured) bool {
	group := object.GroupVersionKind().Group
	return !scheme.Scheme.IsGroupRegistered(group) && group != "apiextensions.k8s.io" && group != "apiregistration.k8s.io"
}

// IsProtected reports whether the cluster or operator-chaos depends on the object with this name.
func IsProtected(kind schema.GroupKind, name string) bool {
	return MatchesAny(For(kind).ProtectedNames, name)
}

// MatchesAny reports whether the name matches one of the patterns, which may have wildcards.
func MatchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name)
		return matched
	})
}

// Of returns the traits of the object's kind. An ordinary kind has none.
func Of(object *unstructured.Unstructured) Traits { return For(object.GroupVersionKind().GroupKind()) }

// For is Of for a reference to an object.
func For(kind schema.GroupKind) Traits { return table[kind] }
