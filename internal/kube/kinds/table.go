package kinds

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Traits is one row of the table. The unexported fields are rules that only some kinds have, and
// each is reached through the function of the same name.
type Traits struct {
	// RunsPods marks a Pod, and the workloads whose spec.selector finds their pods.
	RunsPods bool
	// ReplacesPods marks the workloads for which Kubernetes itself replaces a deleted pod.
	ReplacesPods bool
	// ListsEndpoints marks the objects that list a Service's endpoints.
	ListsEndpoints bool
	// HoldsData marks the kinds whose data may still be of use after their owner is gone.
	HoldsData bool
	// Irreplaceable marks the kinds that an operator cannot build again from a spec, and so often leaves with no owner.
	Irreplaceable bool
	// ComesAndGoes marks the kinds whose objects Kubernetes creates and deletes in its ordinary work.
	ComesAndGoes bool
	// GrantsRights marks roles and their bindings.
	GrantsRights bool
	// ReplacedOnDrift marks the kinds whose controller answers a changed object by creating another.
	ReplacedOnDrift bool
	// FinishedPhases and FinishedConditions are the statuses of an object that has run to its end.
	FinishedPhases, FinishedConditions []string

	// Untouchable marks the kinds that no fault may touch.
	Untouchable bool
	// ProtectedNames holds patterns for the names that the cluster or operator-chaos depends on.
	ProtectedNames []string
	// DefaultName is the object that Kubernetes creates, empty, in every namespace.
	DefaultName string
	// RestorePriority orders the contents of a Namespace. What other objects refer to has a higher priority, and is restored first.
	RestorePriority int

	normalize         func(object map[string]any)
	isOldRevision     func(*unstructured.Unstructured) bool
	isRebuilt         func(Dependent) bool
	attached          func(*unstructured.Unstructured) *Attachment
	prepareRestore    func(*unstructured.Unstructured)
	allocations       func(object map[string]any) []allocation
	restoreNeeds      func(*unstructured.Unstructured) (needs []Need, note string)
	externalData      func(*unstructured.Unstructured) string
	irreversiblePatch func(*unstructured.Unstructured, Touches) string
}

var table = map[schema.GroupKind]Traits{
	Pod.GroupKind(): {
		RunsPods: true, ComesAndGoes: true, ReplacedOnDrift: true, FinishedPhases: []string{"Succeeded", "Failed"},
		normalize: normalizePod, isRebuilt: podIsRebuilt, prepareRestore: preparePod, irreversiblePatch: irreversiblePodPatch,
	},
	Deployment.GroupKind():            {RunsPods: true},
	DaemonSet.GroupKind():             {RunsPods: true, ReplacesPods: true},
	StatefulSet.GroupKind():           {RunsPods: true, ReplacesPods: true, irreversiblePatch: irreversibleStatefulSetPatch},
	ReplicaSet.GroupKind():            {RunsPods: true, ReplacesPods: true, ComesAndGoes: true, ReplacedOnDrift: true, isOldRevision: isScaledToZero, isRebuilt: replicaSetIsRebuilt},
	ReplicationController.GroupKind(): {ReplacesPods: true},
	ControllerRevision.GroupKind():    {ComesAndGoes: true, isOldRevision: func(*unstructured.Unstructured) bool { return true }},
	Job.GroupKind(): {
		ComesAndGoes: true, ReplacedOnDrift: true, FinishedConditions: []string{"Complete", "Failed"},
		prepareRestore: prepareJob, irreversiblePatch: irreversibleJobPatch,
	},

	Service.GroupKind(): {
		ProtectedNames: []string{"kubernetes", "openshift-apiserver", "dns-default", "kube-dns"},
		normalize:      normalizeService, attached: serviceEndpoints, allocations: serviceAllocations,
	},
	Endpoints.GroupKind():     {ListsEndpoints: true, ComesAndGoes: true, normalize: unordered("subsets"), isRebuilt: endpointsAreRebuilt},
	EndpointSlice.GroupKind(): {ListsEndpoints: true, ComesAndGoes: true, normalize: unordered("endpoints"), isRebuilt: endpointSliceIsRebuilt},

	ConfigMap.GroupKind(): {HoldsData: true, RestorePriority: 2},
	Secret.GroupKind(): {
		HoldsData: true, Irreplaceable: true, RestorePriority: 3,
		ProtectedNames: []string{"pull-secret", "bootstrap-token-*", "etcd-*", "kubeadm-*", "sh.helm.release.*", "chaos-backup-*"},
	},
	PersistentVolume.GroupKind():      {irreversiblePatch: irreversibleVolumePatch, externalData: always("stands for a volume")},
	PersistentVolumeClaim.GroupKind(): {Irreplaceable: true, irreversiblePatch: irreversibleVolumePatch, externalData: boundVolume},

	ServiceAccount.GroupKind(): {
		RestorePriority: 4, DefaultName: "default", ProtectedNames: []string{"default", "deployer", "builder", "pipeline"},
		normalize: normalizeServiceAccount, attached: accountTokens,
	},
	Role.GroupKind():               {GrantsRights: true, normalize: unordered("rules"), restoreNeeds: roleNeeds, RestorePriority: 1},
	RoleBinding.GroupKind():        {GrantsRights: true, normalize: unordered("subjects"), restoreNeeds: roleBindingNeeds},
	ClusterRole.GroupKind():        {GrantsRights: true, normalize: unordered("rules"), restoreNeeds: clusterRoleNeeds},
	ClusterRoleBinding.GroupKind(): {GrantsRights: true, normalize: unordered("subjects"), restoreNeeds: roleBindingNeeds},

	Lease.GroupKind():                    {ComesAndGoes: true, ProtectedNames: []string{"chaos-run-*"}, normalize: normalizeLease},
	Node.GroupKind():                     {Untouchable: true},
	CustomResourceDefinition.GroupKind(): {Untouchable: true},
}
