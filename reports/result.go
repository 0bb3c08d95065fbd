// Package reports defines the results of runs, and writes them as text or JSON.
package reports

import (
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// APIVersion and Kind identify a stored Report. APIVersion is the version of the format.
const (
	APIVersion = "chaos.operatorchaos.io/v1alpha1"
	Kind       = "ChaosReport"
)

// Report is the document that `-o json` prints and `--report-dir` stores.
type Report struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Results    []Result `json:"results"`
	// Notes are about the suite or scan as a whole.
	Notes []string `json:"notes,omitempty"`
	// Repeats summarizes each repeated experiment. WriteJSON computes it from Results.
	Repeats []Repeat `json:"repeats,omitempty"`
}

// New returns a Report of the results.
func New(results ...Result) Report {
	return Report{APIVersion: APIVersion, Kind: Kind, Results: append([]Result{}, results...)}
}

// Result is the outcome of one run of one experiment.
type Result struct {
	UID        string `json:"uid"`
	Experiment string `json:"experiment"`
	Operator   string `json:"operator"`
	Component  string `json:"component"`
	Type       string `json:"type"`
	Target     Object `json:"target"`
	// GeneratedName says that the API server made up the end of the target's name.
	GeneratedName bool `json:"generatedName,omitempty"`
	// Build is what was tested, as far as that is known.
	Build Build `json:"build,omitzero"`
	// Job is the same in all results of one command.
	Job string `json:"job,omitempty"`
	// Cluster is the address of the API server that the run used. It is empty if the run never got as far as a cluster.
	// In the status of a resource, it is also empty for the cluster that holds the resource.
	Cluster string `json:"cluster,omitempty"`
	// Source is the experiment's "file:line".
	Source string `json:"source,omitempty"`
	// Step names the step of a workflow that gave the result.
	Step string `json:"step,omitempty"`
	// Scanned marks an experiment that a scan or an audit generated. If it is refused, the scan still passes.
	Scanned bool `json:"scanned,omitempty"`
	// ScanFault is the one of ScanFaults that a scan made, or the one of AuditFaults that an audit made.
	ScanFault string `json:"scanFault,omitempty"`
	// Trial is set in the results of an audit.
	Trial *Trial `json:"trial,omitempty"`
	// Repetition counts from 1 under --repeat.
	Repetition int `json:"repetition,omitempty"`

	Verdict Verdict `json:"verdict"`
	// Reason says why the verdict is Inconclusive, Refused or Skipped.
	Reason string `json:"reason,omitempty"`
	// Interrupted marks a run that was stopped, or never started, because of a signal or the suite's timeout.
	Interrupted bool `json:"interrupted,omitempty"`
	// SecondTry marks a run that was made to confirm a failure.
	SecondTry bool `json:"secondTry,omitempty"`
	// Recovery is set if the verdict is Resilient.
	Recovery Recovery `json:"recovery,omitempty"`
	// Score is nil unless the operator was judged.
	Score           *int     `json:"score"`
	RecoverySeconds *float64 `json:"recoverySeconds"`
	ReconcileCycles *int     `json:"reconcileCycles"`
	// CyclesFrom is "metrics" or "writes".
	CyclesFrom string      `json:"cyclesFrom,omitempty"`
	Violations []Violation `json:"violations"`
	Notes      []string    `json:"notes,omitempty"`

	// DryRun marks a run that stopped after the safety checks. Plan lists what it would have changed.
	DryRun bool   `json:"dryRun,omitempty"`
	Plan   []Step `json:"plan,omitempty"`

	Revert Revert `json:"revert"`
	// Backup is set if a backup remains in the cluster after the run.
	Backup *Backup `json:"backup,omitempty"`

	StartedAt       time.Time `json:"startedAt"`
	DurationSeconds float64   `json:"durationSeconds"`
	Timeline        []Event   `json:"timeline"`
}

// Object identifies a Kubernetes object.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
}

// String returns "Kind namespace/name".
func (o Object) String() string { return phrase.Object(o.Kind, o.Namespace, o.Name) }

// Verdict is the overall outcome of a run.
type Verdict string

// The verdicts. Only the first three judge the operator.
const (
	Resilient    Verdict = "Resilient"
	Degraded     Verdict = "Degraded"
	Failed       Verdict = "Failed"
	Inconclusive Verdict = "Inconclusive"
	Refused      Verdict = "Refused"
	Skipped      Verdict = "Skipped"
)

// Recovery says what a Resilient verdict shows.
type Recovery string

const (
	// Repaired means that the operator undid the fault, or cleaned up.
	Repaired Recovery = "Repaired"
	// Tolerated means that Kubernetes or operator-chaos undid the fault, and that the steady state held or returned.
	// That can be so with no operator running.
	Tolerated Recovery = "Tolerated"
)

// ScanFaults returns the words for what a scan can do to an object.
func ScanFaults() []string {
	return []string{"delete", "data", "selector", "replicas", "label", "owner"}
}

// AuditFaults returns the words for an audit's trials.
func AuditFaults() []string { return append(ScanFaults(), "restart", "offline", "teardown") }

// Trial says what an audit did to one copy of a custom resource.
type Trial struct {
	Did      string `json:"did"`
	Expected string `json:"expected"`
	// Variant tells apart the trials that make the same fault in the same object.
	Variant string `json:"variant,omitempty"`
	// Replay is the command that runs this trial alone.
	Replay string `json:"replay,omitempty"`
}

// Step is one object that a plan touches.
type Step struct {
	// Action is "Delete", "Patch", "Create" or "Exec".
	Action string `json:"action"`
	Object Object `json:"object"`
	// Cascade marks a dependent that garbage collection deletes along with its owner.
	Cascade bool `json:"cascade,omitempty"`
}

// Revert says whether operator-chaos itself had to restore anything, and whether it succeeded.
type Revert string

// The outcomes of a revert.
const (
	NotNeeded  Revert = "NotNeeded"
	Restored   Revert = "Restored"
	Incomplete Revert = "Incomplete"
)

// Backup is a backup that is still in the cluster, either because the revert is Incomplete or because the object
// came back with different data.
type Backup struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Reason    string `json:"reason"`
	// Command finishes the revert, or applies the kept backup.
	Command string `json:"command"`
}

// RestoreCommand begins the Command of a backup that is kept after its fault has ended.
const RestoreCommand = "operator-chaos restore "

// AwaitsRestore reports whether the fault has ended, but something is not as it was. To revert
// again would change nothing: only a person can decide to overwrite the newer data.
func (r *Result) AwaitsRestore() bool {
	return r.Revert == Incomplete && r.Backup != nil && strings.HasPrefix(r.Backup.Command, RestoreCommand)
}

// Event is one entry in a run's timeline.
type Event struct {
	// Seconds is the time since the fault was injected.
	Seconds float64   `json:"seconds"`
	Event   string    `json:"event"`
	Kind    EventKind `json:"kind,omitempty"`
}

// EventKind classifies an event, and decides how a timeline draws it.
type EventKind string

// The kinds of event.
const (
	// FaultEvent is the injection of the fault.
	FaultEvent EventKind = "fault"
	// WrongEvent means that something is missing, has drifted or is not ready.
	WrongEvent EventKind = "wrong"
	// RightEvent means that something is correct again.
	RightEvent EventKind = "right"
	// HarnessEvent is an action of operator-chaos itself, such as a diagnosis or a restore.
	HarnessEvent EventKind = "harness"
)

// Progress is what a run is doing now.
type Progress struct {
	UID        string
	Experiment string
	Message    string
	// Deadline is set while the run waits for something.
	Deadline time.Time
	// Timeline holds the events since the injection. It is set while the run observes the operator.
	Timeline []Event
	// Result is set on a run's last Progress.
	Result *Result
}
