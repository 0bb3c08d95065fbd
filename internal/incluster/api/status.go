package api

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/reports"
)

// Phase says how far a run or a step has got. It is empty until a controller has seen the run.
type Phase string

// The phases.
const (
	// Pending means that the run is waiting to start, and has changed nothing.
	Pending Phase = "Pending"
	Running Phase = "Running"
	// Reverting means that the run is over, but one of its faults may still be active.
	Reverting Phase = "Reverting"
	Finished  Phase = "Finished"
)

// The types of condition.
const (
	// FinishedCondition is true once a run has its verdict.
	FinishedCondition = "Finished"
	// PassedCondition is true when `operator-chaos run` would exit with 0.
	PassedCondition = "Passed"
	// RevertedCondition is true when none of a run's faults can still be active, and every revert was complete.
	RevertedCondition = "Reverted"
	// ReadyCondition is true for a Schedule that is valid, and for a RemoteCluster that answers.
	ReadyCondition = "Ready"
)

// RunStatus is the progress and the outcome of a run.
type RunStatus struct {
	// ObservedGeneration is the generation of the resource that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// UID identifies the run in `operator-chaos status` and `operator-chaos destroy`.
	UID string `json:"uid,omitempty"`
	// Phase is Pending, Running, Reverting or Finished. Reverting means that the run is over, but a fault may still be active.
	Phase Phase `json:"phase,omitempty"`
	// Message says what the run is doing, or why it ended as it did.
	Message string `json:"message,omitempty"`
	// Verdict is Resilient, Degraded, Failed, Inconclusive, Refused or Skipped. It is set once, when the run is over.
	Verdict reports.Verdict `json:"verdict,omitempty"`
	// Score is the lowest score of the run's results, from 0 to 100.
	Score *int `json:"score,omitempty"`
	// Violations lists what the operator did wrong. The results have the details, such as diffs.
	Violations []Violation `json:"violations,omitempty"`
	StartedAt  metav1.Time `json:"startedAt,omitzero"`
	FinishedAt metav1.Time `json:"finishedAt,omitzero"`
	// Faults lists the faults that may still be active. The run keeps its finalizer until there are none.
	Faults []Fault `json:"faults,omitempty"`
	// Steps lists a workflow's steps. A serial or parallel step comes before the steps inside it.
	Steps []StepStatus `json:"steps,omitempty"`
	// Results lists the run's results, in the same format as in a ChaosReport.
	Results []reports.Result `json:"results,omitempty"`
	// Notes are remarks about the run as a whole.
	Notes []string `json:"notes,omitempty"`
	// Conditions has the types Finished, Passed and Reverted.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Report returns the results as the report that `operator-chaos run` would print.
func (s RunStatus) Report() reports.Report {
	report := reports.New(s.Results...)
	report.Notes = s.Notes
	return report
}

// Violation is one thing that the operator did wrong.
type Violation struct {
	// Experiment is the name of the experiment that found the violation.
	Experiment string `json:"experiment,omitempty"`
	// Code is the kind of violation, such as NotRecreated.
	Code    reports.Code `json:"code"`
	Message string       `json:"message"`
	// Hint suggests a likely cause.
	Hint string `json:"hint,omitempty"`
}

// Fault is a fault that has a backup in a journal, and is not yet known to be reverted.
type Fault struct {
	// UID identifies the fault's journal and its result.
	UID        string         `json:"uid"`
	Experiment string         `json:"experiment,omitempty"`
	Type       string         `json:"type,omitempty"`
	Target     reports.Object `json:"target,omitzero"`
	Placement  `json:",inline"`
	// Server is the address of the remote cluster that holds the journal. It is empty for the controller's own cluster.
	Server string `json:"server,omitempty"`
	// BackupNamespace is the namespace that holds the journal on a remote cluster.
	BackupNamespace string `json:"backupNamespace,omitempty"`
	// InjectedAt is when the fault was injected. It is not set while only the backup has been made.
	InjectedAt metav1.Time `json:"injectedAt,omitzero"`
	// Timeline lists the most recent events since the injection. The result has all of them.
	Timeline []reports.Event `json:"timeline,omitempty"`
}

// StepStatus is the progress and the outcome of one step.
type StepStatus struct {
	Name string `json:"name"`
	// Parent is the name of the serial or parallel step that contains this one. It is empty at the top level.
	Parent string `json:"parent,omitempty"`
	// Type is experiment, scan, statusCheck, pause, serial or parallel.
	Type       string          `json:"type"`
	Phase      Phase           `json:"phase"`
	Verdict    reports.Verdict `json:"verdict,omitempty"`
	Score      *int            `json:"score,omitempty"`
	Message    string          `json:"message,omitempty"`
	StartedAt  metav1.Time     `json:"startedAt,omitzero"`
	FinishedAt metav1.Time     `json:"finishedAt,omitzero"`
	// Results lists the UIDs of the step's own results.
	Results []string `json:"results,omitempty"`
}

// ScheduleStatus says which runs a Schedule has started, and when the next one is due.
type ScheduleStatus struct {
	// ObservedGeneration is the generation of the resource that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// LastScheduleTime is the time at which the most recently started run was due.
	LastScheduleTime metav1.Time `json:"lastScheduleTime,omitzero"`
	// NextScheduleTime is when the next run is due. It is not set while the Schedule is suspended.
	NextScheduleTime metav1.Time `json:"nextScheduleTime,omitzero"`
	// Active lists the runs that are not Finished, as Kind/name.
	Active []string `json:"active,omitempty"`
	// LastRun is the newest run that has a verdict, as Kind/name.
	LastRun string `json:"lastRun,omitempty"`
	// LastVerdict is the verdict of lastRun.
	LastVerdict reports.Verdict `json:"lastVerdict,omitempty"`
	// Conditions has the type Ready, which is true if the Schedule is valid.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RemoteClusterStatus says what the controller found when it last probed the cluster.
type RemoteClusterStatus struct {
	// ObservedGeneration is the generation of the resource that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Server is the API server's address.
	Server string `json:"server,omitempty"`
	// Version is the cluster's Kubernetes version.
	Version string `json:"version,omitempty"`
	// Conditions has the type Ready, which is true if the cluster answers.
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Problem says why the cluster is not back as it was. It is empty while the run is still going.
func (s RunStatus) Problem() string {
	if reverted := meta.FindStatusCondition(s.Conditions, RevertedCondition); reverted != nil && (s.Phase == Reverting || s.Phase == Finished) {
		return reverted.Message
	}
	return ""
}

// Problem says why the Schedule is not Ready. It is empty otherwise.
func (s ScheduleStatus) Problem() string {
	if meta.IsStatusConditionFalse(s.Conditions, ReadyCondition) {
		return meta.FindStatusCondition(s.Conditions, ReadyCondition).Message
	}
	return ""
}
