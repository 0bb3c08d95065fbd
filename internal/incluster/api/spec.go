package api

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/experiments"
)

// The types in this file and in status.go are the source of the CRDs, so users read their
// comments in `kubectl explain`. Run `make generate` after changing them.

// These defaults apply to a file, and to a step. The CRDs fill in the same values from the fields' tags.
const (
	DefaultAccount       = "default"
	DefaultDeadline      = time.Hour
	DefaultInterval      = 5 * time.Second
	DefaultHistoryLimit  = 10
	DefaultKubeconfigKey = "kubeconfig"
)

// The limits of a workflow.
const (
	MaxSteps = 100
	MaxDepth = 8
)

// Placement says which ServiceAccount the controller acts as, and on which cluster.
type Placement struct {
	// ServiceAccountName names a ServiceAccount in the resource's own namespace. The controller acts as that account.
	ServiceAccountName string `json:"serviceAccountName,omitempty" default:"default"`
	// RemoteCluster names the RemoteCluster to run on, in the same namespace. The
	// ServiceAccount must be allowed to read that cluster's kubeconfig Secret.
	RemoteCluster string `json:"remoteCluster,omitempty"`
}

// Within returns p, with each empty field taken from the placement of the enclosing workflow.
func (p Placement) Within(outer Placement) Placement {
	return Placement{cmp.Or(p.ServiceAccountName, outer.ServiceAccountName), cmp.Or(p.RemoteCluster, outer.RemoteCluster)}
}

// ExperimentSpec has the same fields as the spec in an experiment file.
type ExperimentSpec struct {
	Placement        `json:",inline"`
	experiments.Spec `json:",inline"`
}

// ScanSpec says what a scan tests. Its fields match the flags of `operator-chaos scan`.
type ScanSpec struct {
	Placement `json:",inline"`
	// Kind is the kind of the owner whose dependents are tested, in any spelling that kubectl accepts.
	Kind string `json:"kind"`
	// Name is the owner's name. If it is left out, every object of the kind is scanned.
	Name string `json:"name,omitempty"`
	// Namespace is the owner's namespace. The default is the namespace of this resource.
	Namespace string `json:"namespace,omitempty"`
	// Depth is how many levels of owner references to follow. The default is 1.
	Depth int `json:"depth,omitempty" minimum:"1"`
	// Selector is a label selector that adds objects to the scan. It is for operators that set no owner references.
	Selector string `json:"selector,omitempty"`
	// Include limits the scan to these objects. Write each as KIND or KIND/NAME, where NAME may have wildcards.
	Include []string `json:"include,omitempty"`
	// Exclude leaves these objects out of the scan. Write each as KIND or KIND/NAME, where NAME may have wildcards.
	Exclude []string `json:"exclude,omitempty"`
	// RecoveryTimeout is the time allowed for each recovery. The default is 60s.
	RecoveryTimeout metav1.Duration `json:"recoveryTimeout,omitzero"`
	// Faults makes the scan try every fault that applies to an object. By default it only deletes each object.
	Faults bool `json:"faults,omitempty"`
	// Only chooses the faults, in place of faults. They are delete, data, selector, replicas, label and owner.
	Only []string `json:"only,omitempty"`
	// Skip leaves these faults out.
	Skip []string `json:"skip,omitempty"`
	// AllowDangerous permits the scan to inject its faults. Without it, the scan only lists what it would do.
	AllowDangerous bool `json:"allowDangerous,omitempty"`
	// AllowRisks lists the risks of loss that the scan accepts. A test that has any other is refused.
	AllowRisks []experiments.Risk `json:"allowRisks,omitempty"`
}

// CheckMode says when a StatusCheck ends.
type CheckMode string

// The modes of a StatusCheck.
const (
	Once       CheckMode = "Once"
	Continuous CheckMode = "Continuous"
)

// StatusCheckSpec says which checks to probe, how often, and when to stop.
type StatusCheckSpec struct {
	Placement `json:",inline"`
	// Checks are written as in an experiment's steadyState. A probe passes when all of them pass.
	Checks []experiments.Check `json:"checks" minItems:"1"`
	// Mode is Once or Continuous. A Once check ends when it reaches either threshold. A
	// Continuous check goes on until it fails or its duration is over.
	Mode CheckMode `json:"mode,omitempty" enum:"Once,Continuous" default:"Once"`
	// Interval is the time between probes. It must be at least 100ms.
	Interval metav1.Duration `json:"interval,omitzero" default:"5s"`
	// Duration is how long a Continuous check lasts. If it is left out, the check lasts until it is
	// aborted or, in a workflow, until the steps after or beside it have ended.
	Duration metav1.Duration `json:"duration,omitzero"`
	// FailureThreshold is how many probes must fail for the check to fail.
	FailureThreshold int `json:"failureThreshold,omitempty" minimum:"1" default:"1"`
	// SuccessThreshold is how many probes in a row must pass for a Once check to pass. In a
	// Continuous check, that many reset the count of failures.
	SuccessThreshold int `json:"successThreshold,omitempty" minimum:"1" default:"1"`
	// AbortWorkflow names a Workflow in the same namespace, which is aborted if the check does not pass. The
	// ServiceAccount must be allowed to patch it. In a workflow's step, use abortOnFailure instead.
	AbortWorkflow string `json:"abortWorkflow,omitempty"`
}

// Endless reports whether the check is Continuous and has no duration, so that it never ends by passing.
func (s StatusCheckSpec) Endless() bool { return s.Mode == Continuous && s.Duration.Duration == 0 }

// WorkflowSpec holds a workflow's steps. They inherit its serviceAccountName and remoteCluster.
type WorkflowSpec struct {
	Placement `json:",inline"`
	// Deadline is the time allowed for the whole workflow. When it passes, all active faults are reverted.
	Deadline metav1.Duration `json:"deadline,omitzero" default:"1h0m0s"`
	// Steps run one after another.
	Steps []Step `json:"steps" minItems:"1" maxItems:"100"`
}

// Step is one step of a workflow. It has exactly one of experiment, scan, statusCheck, pause, serial and parallel.
type Step struct {
	// Name identifies the step, and must be unique in the workflow.
	Name string `json:"name"`
	// When is a CEL condition on earlier steps, such as steps.first.verdict == "Resilient". If it is false, the step is Skipped.
	When string `json:"when,omitempty"`
	// Deadline is the time allowed for the step. When it passes, the step's faults are reverted and the step is Inconclusive.
	Deadline metav1.Duration `json:"deadline,omitzero"`
	// AbortOnFailure aborts the workflow unless the step's verdict is Resilient or Skipped.
	AbortOnFailure bool `json:"abortOnFailure,omitempty"`

	// Experiment runs an experiment. It has the fields of a ChaosExperiment's spec.
	Experiment *ExperimentSpec `json:"experiment,omitempty" exactlyOne:"true"`
	// Scan runs a scan. It has the fields of a Scan's spec.
	Scan *ScanSpec `json:"scan,omitempty" exactlyOne:"true"`
	// StatusCheck runs a status check. It has the fields of a StatusCheck's spec.
	StatusCheck *StatusCheckSpec `json:"statusCheck,omitempty" exactlyOne:"true"`
	// Pause waits for this long.
	Pause metav1.Duration `json:"pause,omitzero" exactlyOne:"true"`
	// Serial lists steps that run one after another.
	Serial []Step `json:"serial,omitempty" exactlyOne:"true"`
	// Parallel lists steps that run at the same time.
	Parallel []Step `json:"parallel,omitempty" exactlyOne:"true"`
}

// ConcurrencyPolicy says what a Schedule does when a run is due and the previous run has not finished.
type ConcurrencyPolicy string

// The policies, as in a CronJob.
const (
	Forbid  ConcurrencyPolicy = "Forbid"
	Allow   ConcurrencyPolicy = "Allow"
	Replace ConcurrencyPolicy = "Replace"
)

// ScheduleSpec says when to start a run, and what to run. It has exactly one of experiment, workflow and scan.
type ScheduleSpec struct {
	// Schedule is a cron expression with five fields, a word such as @daily, or an interval such as @every 90m.
	Schedule string `json:"schedule"`
	// TimeZone is the time zone of the cron expression, such as Europe/Paris. The default is UTC.
	TimeZone string `json:"timeZone,omitempty"`
	// ConcurrencyPolicy says what to do when a run is due and the previous run has not finished. Forbid waits
	// for the previous run, Replace aborts it first, and Allow runs both at once.
	ConcurrencyPolicy ConcurrencyPolicy `json:"concurrencyPolicy,omitempty" enum:"Forbid,Allow,Replace" default:"Forbid"`
	// StartingDeadlineSeconds is how late a run may start. A run that would start later is skipped.
	StartingDeadlineSeconds *int `json:"startingDeadlineSeconds,omitempty" minimum:"1"`
	// HistoryLimit is how many finished runs are kept.
	HistoryLimit *int `json:"historyLimit,omitempty" minimum:"0" default:"10"`
	// Suspend stops the Schedule from starting runs. Runs that were due while it was suspended are not started later.
	Suspend bool `json:"suspend,omitempty" default:"false"`

	// Experiment is the spec of the ChaosExperiment to create each time.
	Experiment *ExperimentSpec `json:"experiment,omitempty" exactlyOne:"true"`
	// Workflow is the spec of the Workflow to create each time.
	Workflow *WorkflowSpec `json:"workflow,omitempty" exactlyOne:"true"`
	// Scan is the spec of the Scan to create each time.
	Scan *ScanSpec `json:"scan,omitempty" exactlyOne:"true"`
}

// RemoteClusterSpec says how to reach another cluster.
type RemoteClusterSpec struct {
	// KubeconfigSecret names the Secret, in the same namespace, that holds the cluster's kubeconfig.
	// The kubeconfig must not refer to a file, an exec plugin or a proxy.
	KubeconfigSecret SecretKey `json:"kubeconfigSecret"`
	// Context is the kubeconfig context to use. The default is the kubeconfig's current context.
	Context string `json:"context,omitempty"`
	// ServiceAccountName names the ServiceAccount that reads the Secret when the controller probes the cluster or
	// restores its abandoned backups. A run reads the Secret as its own ServiceAccount.
	ServiceAccountName string `json:"serviceAccountName,omitempty" default:"default"`
}

// SecretKey selects one key of a Secret.
type SecretKey struct {
	// Name is the Secret's name.
	Name string `json:"name"`
	// Key is the key of the Secret that holds the kubeconfig.
	Key string `json:"key,omitempty" default:"kubeconfig"`
}
