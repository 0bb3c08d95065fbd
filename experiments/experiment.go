// Package experiments defines the experiment document, and loads and validates it.
// It needs no cluster.
package experiments

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types in this file are the source of the CRDs and of the JSON Schema, so users read their
// comments in `kubectl explain` and in editors. Run `make generate` after changing them.

// APIVersion and Kind identify an experiment document. APIVersion is also the version of the format.
const (
	APIVersion = "chaos.operatorchaos.io/v1alpha1"
	Kind       = "ChaosExperiment"
)

// Experiment describes one fault, and what the operator is expected to do about it.
type Experiment struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
	// Source is the "file:line" that the experiment was loaded from, if it was loaded.
	Source string `json:"-"`
}

// Metadata holds an experiment's name, namespace, labels and annotations.
type Metadata struct {
	// Name identifies the experiment in results and reports.
	Name string `json:"name"`
	// Namespace is where the experiment runs, unless --namespace, blastRadius.allowedNamespaces or a check names another.
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Spec says which fault to inject, what must hold before and after it, and what it may touch.
type Spec struct {
	// Tier ranks the experiment from 1 to 6, so that --max-tier can leave out the higher tiers.
	Tier        int         `json:"tier,omitempty" minimum:"1" maximum:"6"`
	Target      Target      `json:"target,omitzero"`
	SteadyState SteadyState `json:"steadyState,omitzero"`
	Injection   Injection   `json:"injection"`
	Hypothesis  Hypothesis  `json:"hypothesis,omitzero" default:"{}"`
	BlastRadius BlastRadius `json:"blastRadius,omitzero"`
}

// Target describes the operator under test.
type Target struct {
	// Operator is the operator's name in reports.
	Operator string `json:"operator,omitempty"`
	// Component is the name, in reports, of the part of the operator that is tested.
	Component string `json:"component,omitempty"`
	// Resource is an object, written as Kind/name. If it is a workload, its pods are watched for crashes.
	// Any other text, such as a bare kind, only describes the target.
	Resource string   `json:"resource,omitempty"`
	Metrics  *Metrics `json:"metrics,omitempty"`
	// ManagedResources lists more objects of the operator's. A run backs them up and watches them together with the target's family.
	ManagedResources []ManagedResource `json:"managedResources,omitempty"`
}

// ManagedResource names an object that an operator keeps.
type ManagedResource struct {
	// APIVersion is the object's API version. It can be left out if the kind is unambiguous.
	APIVersion string `json:"apiVersion,omitempty" yaml:"apiVersion"`
	// Kind is the object's kind, in any spelling that kubectl accepts.
	Kind string `json:"kind"`
	// Name is the object's name.
	Name string `json:"name"`
	// Namespace is the object's namespace. The default is the experiment's namespace.
	Namespace string `json:"namespace,omitempty"`
}

// Metrics says where to read the operator's reconcile counter. Give exactly one of url, pod and service.
type Metrics struct {
	// URL is an http or https URL that is read directly.
	URL string `json:"url,omitempty"`
	// Pod is the name of a pod that is read through the API server's proxy.
	Pod string `json:"pod,omitempty"`
	// Service is the name of a Service that is read through the API server's proxy.
	Service string `json:"service,omitempty"`
	// Namespace is the namespace of the pod or Service. The default is the experiment's namespace.
	Namespace string `json:"namespace,omitempty"`
	// Scheme is http or https, for a pod or Service. The default is http.
	Scheme string `json:"scheme,omitempty"`
	// Port is the number or the name of a port of the pod or Service.
	Port string `json:"port,omitempty"`
	// Path is where the pod or Service serves its metrics. The default is /metrics.
	Path string `json:"path,omitempty"`
	// Name is the counter's name. The default is controller_runtime_reconcile_total.
	Name string `json:"name,omitempty"`
	// Labels selects the counter's series. The series that have all of these labels are summed.
	Labels map[string]string `json:"labels,omitempty"`
}

// SteadyState describes what must hold before the fault, and again after it.
type SteadyState struct {
	// Timeout is how long to wait for the checks to pass before the fault. By default there is no wait.
	Timeout metav1.Duration `json:"timeout,omitzero"`
	// Checks must all pass before the fault, and again after it.
	Checks []Check `json:"checks,omitempty"`
}

// CheckType says what a Check tests.
type CheckType string

// The types of check.
const (
	ConditionTrue  CheckType = "conditionTrue"
	ResourceExists CheckType = "resourceExists"
	ResourceAbsent CheckType = "resourceAbsent"
	FieldEquals    CheckType = "fieldEquals"
	Ready          CheckType = "ready"
	CEL            CheckType = "cel"
	HTTP           CheckType = "http"
)

// Check tests one object, or one HTTP endpoint.
type Check struct {
	// Type is resourceExists, resourceAbsent, ready, conditionTrue, fieldEquals, cel or http.
	Type CheckType `json:"type"`
	// APIVersion is the object's API version. It can be left out if the kind is unambiguous.
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is the object's kind, in any spelling that kubectl accepts.
	Kind string `json:"kind,omitempty"`
	// Name is the object's name.
	Name string `json:"name,omitempty"`
	// Namespace is the namespace of the object, pod or Service. The default is the experiment's namespace.
	Namespace string `json:"namespace,omitempty"`
	// ConditionType is the status condition that must be True, for a conditionTrue check.
	ConditionType string `json:"conditionType,omitempty"`
	// FieldPath is the field that a fieldEquals check reads, such as spec.ports[name=http].port.
	FieldPath string `json:"fieldPath,omitempty"`
	// ExpectedValue is the value that the field must have, for a fieldEquals check.
	ExpectedValue string `json:"expectedValue,omitempty"`
	// Expression is the CEL expression that must be true for a cel check, such as object.status.readyReplicas >= 2.
	Expression string `json:"expression,omitempty"`
	// URL is what an http check requests directly. Give exactly one of url, pod and service.
	URL string `json:"url,omitempty"`
	// Pod is the name of a pod that an http check reaches through the API server's proxy.
	Pod string `json:"pod,omitempty"`
	// Service is the name of a Service that an http check reaches through the API server's proxy.
	Service string `json:"service,omitempty"`
	// Scheme is http or https, for a pod or Service. The default is http.
	Scheme string `json:"scheme,omitempty"`
	// Port is the number or the name of a port of the pod or Service.
	Port string `json:"port,omitempty"`
	// Path is the path to request from the pod or Service. The default is /.
	Path string `json:"path,omitempty"`
	// ExpectedStatus is the status code that an http check expects. By default any 2xx code passes.
	ExpectedStatus int `json:"expectedStatus,omitempty"`
	// BodyContains is text that an http check must find in the first MiB of the response.
	BodyContains string `json:"bodyContains,omitempty"`
	// Throughout requires the check to pass during the fault too.
	Throughout bool `json:"throughout,omitempty"`
	// Abort requires the check to pass during the fault too, and reverts the fault as soon as the check fails.
	Abort bool `json:"abort,omitempty"`
}

// Injection describes the fault.
type Injection struct {
	// Type is the fault type. `operator-chaos types` lists them.
	Type string `json:"type"`
	// Parameters configure the fault. `operator-chaos types NAME` lists the parameters of a type.
	Parameters map[string]string `json:"parameters,omitempty"`
	// Count means the same as the count parameter, for the fault types that have one.
	Count int `json:"count,omitempty" minimum:"1"`
	// TTL is the longest that the fault may last. The default is 300s, or more if the recovery timeout and the fault's duration need it.
	TTL metav1.Duration `json:"ttl,omitzero"`
	// DangerLevel is only a note for readers, such as low, medium or high. The fault type decides whether an experiment counts as dangerous.
	DangerLevel string `json:"dangerLevel,omitempty"`
}

// Expectation says what must follow a fault.
type Expectation string

const (
	// Repair expects the operator to undo the fault.
	Repair Expectation = "Repair"
	// Recover expects the steady state to return after operator-chaos has reverted the fault.
	Recover Expectation = "Recover"
	// Cleanup expects a deleted object to go, together with all that its operator made for it.
	Cleanup Expectation = "Cleanup"
)

// Hypothesis describes what the operator must achieve.
type Hypothesis struct {
	// Description is free text for readers.
	Description string `json:"description,omitempty"`
	// Expect is Repair if the operator must undo the fault, Recover if the steady state must return after the fault
	// is reverted, or Cleanup if a deletion must remove all that the operator made for the object. The default depends on the fault type.
	Expect Expectation `json:"expect,omitempty" enum:"Repair,Recover,Cleanup"`
	// RecoveryTimeout is the time allowed for the recovery. It can be at most 1h.
	RecoveryTimeout metav1.Duration `json:"recoveryTimeout,omitzero" default:"1m0s"`
	// ExpectedRecovery is how long the recovery should take. A slower recovery gets the verdict Degraded.
	ExpectedRecovery metav1.Duration `json:"expectedRecovery,omitzero" default:"1m0s"`
	// MaxReconcileCycles is how many reconciles the recovery should take. A recovery that takes more gets the verdict Degraded.
	MaxReconcileCycles int `json:"maxReconcileCycles,omitempty" minimum:"1" default:"10"`
	// Ignore lists the paths of fields that may differ after the recovery.
	Ignore []string `json:"ignore,omitempty"`
}

// BlastRadius limits what an experiment may touch.
type BlastRadius struct {
	// MaxPodsAffected is the most pods that the fault may affect. By default there is no limit.
	MaxPodsAffected *int `json:"maxPodsAffected,omitempty" minimum:"0"`
	// AllowedNamespaces lists the only namespaces that may be changed. The default is any namespace that is not protected.
	AllowedNamespaces []string `json:"allowedNamespaces,omitempty"`
	// ForbiddenResources lists the objects that must not be changed, each written as Kind or Kind/name, where the name may hold *.
	ForbiddenResources []string `json:"forbiddenResources,omitempty"`
	// AllowRisks lists the risks of loss that the experiment accepts. A fault that has any other is refused.
	AllowRisks []Risk `json:"allowRisks,omitempty"`
	// AllowDangerous permits a dangerous fault type. Without it, such an experiment is refused.
	AllowDangerous bool `json:"allowDangerous,omitempty"`
	// DryRun only plans the experiment, and changes nothing.
	DryRun bool `json:"dryRun,omitempty"`
}
