// Package scenario says what a run does, as a list of plain values. The executor carries the steps out in order.
package scenario

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/experiments"
)

// Step is one thing that a run does. Its JSON is part of the trace's format.
type Step struct {
	Do Action `json:"do"`
	// For is how long the step may take, unless its Action says otherwise.
	For time.Duration `json:"for,omitempty"`
	// Quietly makes Inspect and Apply wait until the operator has finished with any write that may have woken it.
	Quietly bool `json:"quietly,omitempty"`
	// Probing belongs to a Probe.
	Probing Probing `json:"probing,omitzero"`
	// Goal is what AwaitGoal waits for, and Stays how long the copy must then be left alone.
	Goal  Goal          `json:"goal,omitempty"`
	Stays time.Duration `json:"stays,omitempty"`
	// Stage is an index into the Lifecycle.
	Stage int `json:"stage,omitempty"`
}

// Action is what a Step does.
type Action string

// The actions, in the order in which runs use them.
const (
	// StartMeter takes the first reading of the operator's reconcile counter.
	StartMeter Action = "startMeter"
	// Inspect reads all that the fault would reach, and puts it through the safety check.
	Inspect Action = "inspect"
	// FindImage looks up the operator's image.
	FindImage Action = "findImage"
	// EndDryRun ends a run that was only to say whether its fault is allowed.
	EndDryRun Action = "endDryRun"
	// AwaitSteady starts the watches, and waits until the checks hold.
	AwaitSteady Action = "awaitSteady"
	// BackUp writes the journal.
	BackUp Action = "backUp"
	// Prepare creates the fault's scaffolding, and waits until that is ready.
	Prepare Action = "prepare"
	// Apply injects the fault. For is how long a check with `abort` may then end it.
	Apply Action = "apply"
	// AwaitEffect waits for evidence that the fault works.
	AwaitEffect Action = "awaitEffect"
	// Hold keeps the fault in force, unless the operator undoes it first.
	Hold Action = "hold"
	// Lift ends the fault and keeps the journal, so that the recovery can be watched.
	Lift Action = "lift"
	// AwaitRecovery watches until everything has stayed correct for a while, or the operator's time is up.
	AwaitRecovery Action = "awaitRecovery"
	// Confirm makes sure that no `destroy` or `clean` did the operator's work.
	Confirm Action = "confirm"
	// CountReconciles takes the last readings of the reconcile counter.
	CountReconciles Action = "countReconciles"
	// FindSelectors finds out whether anything selects on a label that the operator did not put back.
	FindSelectors Action = "findSelectors"
	// Diagnose annotates the owner of an object that the operator did not repair, and waits for the repair.
	Diagnose Action = "diagnose"
	// Revert puts back whatever is not back, and removes the journal. It also follows any step that fails.
	Revert Action = "revert"
	// LeaveActive leaves the fault and its journal for a later `destroy` or `clean`.
	LeaveActive Action = "leaveActive"
	// Probe makes the checks again and again, with no fault. If For is zero, it has no time limit.
	Probe Action = "probe"
)

// Probing says how often a status check probes, and when it has its answer.
type Probing struct {
	Interval         time.Duration `json:"interval"`
	SuccessThreshold int           `json:"successThreshold"`
	FailureThreshold int           `json:"failureThreshold"`
	// Continuous goes on after it has passed.
	Continuous bool `json:"continuous,omitempty"`
}

const (
	// defaultHold is for a fault that has no duration parameter.
	defaultHold = 10 * time.Second
	// longestDiagnosis is ample for an operator that has just been woken.
	longestDiagnosis = 5 * time.Second
)

// Inspection comes before Repair, Recover or Cleanup, since the target's owners decide which is the default.
func Inspection() []Step {
	return []Step{{Do: StartMeter}, {Do: Inspect, Quietly: true}, {Do: FindImage}}
}

// DryRun says whether the fault would be allowed, and changes nothing.
func DryRun() []Step { return []Step{{Do: Inspect}, {Do: EndDryRun}} }

// Repair expects the operator to undo the fault.
func Repair(spec experiments.Spec, settle time.Duration) []Step {
	return append(injection(spec, Step{Do: Apply, For: timeLimit(spec), Quietly: true}),
		Step{Do: AwaitRecovery, For: timeLimit(spec)}, Step{Do: Confirm}, Step{Do: CountReconciles},
		Step{Do: Diagnose, For: min(longestDiagnosis, max(spec.Hypothesis.RecoveryTimeout.Duration, settle))}, Step{Do: FindSelectors}, Step{Do: Revert})
}

// Recover undoes the fault after its duration, and expects the steady state to return.
func Recover(spec experiments.Spec) []Step {
	duration, _ := time.ParseDuration(strings.TrimSpace(spec.Injection.Parameters["duration"]))
	return append(injection(spec, Step{Do: Apply, For: spec.Injection.TTL.Duration, Quietly: true}),
		Step{Do: Hold, For: cmp.Or(duration, defaultHold)}, Step{Do: Lift},
		Step{Do: AwaitRecovery, For: spec.Hypothesis.RecoveryTimeout.Duration}, Step{Do: Confirm}, Step{Do: CountReconciles}, Step{Do: Revert})
}

// Cleanup expects the operator to let a deleted object go, and to remove what it made for it. All of that is then restored.
func Cleanup(spec experiments.Spec) []Step {
	return append(injection(spec, Step{Do: Apply, For: timeLimit(spec)}),
		Step{Do: AwaitRecovery, For: timeLimit(spec)}, Step{Do: Confirm}, Step{Do: CountReconciles}, Step{Do: Revert})
}

// ActiveFault injects the fault, leaves it in force, and judges nothing.
func ActiveFault(spec experiments.Spec) []Step {
	return slices.Concat([]Step{{Do: Inspect}}, injection(spec, Step{Do: Apply}), []Step{{Do: Confirm}, {Do: LeaveActive}})
}

func injection(spec experiments.Spec, apply Step) []Step {
	return []Step{
		{Do: AwaitSteady, For: spec.SteadyState.Timeout.Duration}, {Do: BackUp}, {Do: Prepare, For: timeLimit(spec)},
		apply, {Do: AwaitEffect, For: timeLimit(spec)},
	}
}

// timeLimit is the longest wait while the fault is in force.
func timeLimit(spec experiments.Spec) time.Duration {
	return min(spec.Hypothesis.RecoveryTimeout.Duration, spec.Injection.TTL.Duration)
}
