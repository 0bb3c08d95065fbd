package runner

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

// lateness lists what an operator that is busy or in back-off can earn. A second try says nothing about the other
// violations, since what the first one left, such as a hot loop, would be its starting point.
var lateness = []reports.Code{
	reports.NotRecreated, reports.NotRepaired, reports.NotRecovered, reports.NotCleanedUp, reports.DependentsNotRecovered, reports.CollateralDamage, reports.SlowRecovery,
}

// needsConfirming is false for a repetition, which is there to show flakiness, and for a run that left something
// different, since a second fault could lose more.
func needsConfirming(r reports.Result) bool {
	return r.CountsAs().Fails() && r.Repetition == 0 && r.Backup == nil && r.Revert != reports.Incomplete &&
		!slices.ContainsFunc(r.Violations, func(v reports.Violation) bool { return v.Counts() && !slices.Contains(lateness, v.Code) })
}

// confirm runs a failed job again, because the test before it may have left the operator busy or in back-off. It returns the result that stands.
func (j *job) confirm(ctx context.Context, turn *scheduler.Turn, options SuiteOptions, first reports.Result, firstWrite time.Time) (reports.Result, time.Time) {
	j.options.Progress(reports.Progress{UID: first.UID, Experiment: first.Experiment, Message: "running it again, to confirm the failure"})
	if !j.coolDown(ctx, time.Now().Add(options.Cooldown)) || ctx.Err() != nil {
		return withNote(first, "not confirmed, because the suite was interrupted"), firstWrite
	}
	keepFirstTrace := j.setTraceAside(first)
	ctx, cancel := cluster.WithNamedTimeout(ctx, "the experiment's timeout", options.Timeout)
	defer cancel()
	j.replan(ctx)
	j.firstTry = &reports.Violation{Code: first.Violations[0].Code, Message: first.Violations[0].Message}
	second, lastWrite := j.execute(ctx, turn, firstWrite)
	if lastWrite.IsZero() {
		lastWrite = firstWrite
	}
	if second.Verdict.Judged() || second.Revert == reports.Incomplete || second.Backup != nil {
		return second, lastWrite
	}
	keepFirstTrace()
	first.Interrupted = second.Interrupted
	return withNote(first, fmt.Sprintf("not confirmed, because a second try was %s: %s", second.Verdict, second.Reason)), lastWrite
}

func withNote(r reports.Result, note string) reports.Result {
	r.Notes = append(slices.Clip(r.Notes), note)
	return r
}

// setTraceAside gives the first try's trace a name that `judge` passes over in a folder. The function that it returns undoes that.
func (j *job) setTraceAside(first reports.Result) (putBack func()) {
	if j.options.TraceDir == "" {
		return func() {}
	}
	// If these fail, the folder has the second try's trace.
	path := trace.Path(j.options.TraceDir, first)
	_ = os.Rename(path, path+".first")
	return func() { _ = os.Rename(path+".first", path) }
}
