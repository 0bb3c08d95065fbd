package scenario

import "time"

// The actions that need a lab, where a run has a copy of a custom resource to itself.
const (
	// Follow records the copy's objects, and from then on each change to them.
	Follow Action = "follow"
	// Gather waits until all trials that run side by side are ready for their faults.
	Gather Action = "gather"
	// StopOperator and StartOperator gather too, so that the trials share one restart.
	StopOperator  Action = "stopOperator"
	StartOperator Action = "startOperator"

	// Create makes the resource, and Update applies its later version with the number Stage.
	Create Action = "create"
	Update Action = "update"
	// Delete deletes the resource, and DeleteNamespace does so by deleting its namespace.
	Delete          Action = "delete"
	DeleteNamespace Action = "deleteNamespace"
	// Touch annotates the resource several times, and then takes the annotation off.
	Touch Action = "touch"

	// AwaitGoal watches until the copy has reached its Goal and stayed there, or the operator's time is up.
	AwaitGoal Action = "awaitGoal"
	// Question records whether the resource says that it is ready, and whether the operator has panicked.
	Question Action = "question"
)

// Goal is the state in which a copy should end.
type Goal string

// The goals. Prepared and AsReference compare the copy with the reference of the step's Stage.
const (
	// Healthy and Removed are for a run with no fault, of which nothing is known yet.
	Healthy Goal = "healthy"
	Removed Goal = "removed"
	// Prepared asks for the same objects, as ready, and AsReference for the same content too.
	Prepared    Goal = "prepared"
	AsReference Goal = "asReference"
	// Unchanged compares the copy with how it was at Follow.
	Unchanged Goal = "unchanged"
	// CleanedUp asks that the resource is gone, with all that was made for it.
	CleanedUp Goal = "cleanedUp"
)

// Await returns the step that waits for a goal.
func Await(goal Goal, stage int, limit, stays time.Duration) Step {
	return Step{Do: AwaitGoal, Goal: goal, Stage: stage, For: limit, Stays: stays}
}

// Lifecycle returns the stages in the life of a resource that has so many later versions.
func Lifecycle(versions int) []Step {
	stages := []Step{{Do: Create}}
	for version := range versions {
		stages = append(stages, Step{Do: Update, Stage: version + 1})
	}
	return append(stages, Step{Do: Delete}, Step{Do: Create})
}

// Undisturbed takes a copy through one stage with no fault.
func Undisturbed(stage, await Step) []Step { return []Step{{Do: Follow}, stage, await} }

// Restart expects that a restart, and reconciles with nothing to repair, change nothing.
func Restart(limit, settle time.Duration) []Step {
	return []Step{{Do: Follow}, {Do: StopOperator}, {Do: StartOperator}, {Do: Touch}, Await(Unchanged, 0, limit, settle), {Do: Question}}
}

// Offline takes a copy through a stage while the operator is stopped.
func Offline(stage, await Step) []Step {
	return []Step{{Do: Follow}, {Do: StopOperator}, stage, {Do: StartOperator}, await, {Do: Question}}
}

// Teardown expects the resource to go, and to leave nothing behind. Deletion is Delete or DeleteNamespace.
func Teardown(deletion Action, limit, settle time.Duration) []Step {
	return []Step{{Do: Follow}, {Do: Gather}, {Do: deletion}, Await(CleanedUp, 0, limit, settle), {Do: Question}}
}

// CreateAgain expects that what a deleted resource has left does not keep its successor from becoming healthy.
func CreateAgain(limit, quiet time.Duration) []Step {
	return []Step{{Do: Follow}, {Do: Gather}, {Do: Create}, Await(Healthy, 0, limit, quiet), {Do: Question}}
}

// InLab fits the steps of an experiment to a trial. If offline is set, the operator is stopped while the fault is made.
func InLab(steps []Step, offline bool) (trial []Step) {
	for _, step := range steps {
		switch {
		case step.Do == FindImage:
			// The lab runs a program, and not the image that its Deployment names.
		case step.Do == Apply && offline:
			trial = append(trial, Step{Do: StopOperator}, step, Step{Do: StartOperator})
		case step.Do == Apply:
			trial = append(trial, Step{Do: Gather}, step)
		case step.Do == AwaitRecovery:
			trial = append(trial, step, Step{Do: Question})
		default:
			trial = append(trial, step)
		}
	}
	return trial
}
