package executor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/reports"
)

func (e *Executor) lift(ctx context.Context, _ scenario.Step) (endedEarly error) {
	if e.timeline.AllCorrect() {
		// The operator has ended the fault itself.
		return nil
	}
	if e.Fault.Changes.Primary().Action == injectors.Patch {
		// This finds what the operator has created in answer to the patch.
		e.reread(ctx, false)
	}
	e.record(trace.Event{Mark: trace.Lifting})
	if lasted := e.Fault.Injection.Lasted; lasted != nil {
		endedEarly = lasted(ctx)
	}
	e.say("ending the fault", time.Time{})
	e.lifted = true
	outcome := e.journal.Lift(ctx)
	if outcome.Amended != nil {
		e.record(trace.Event{Amended: outcome.Amended.Targets()})
	}
	e.recordRevert(outcome)
	if outcome.Err != nil {
		return fmt.Errorf("the fault could not be reverted, so there was nothing to recover from: %s", outcome.Err.Error())
	}
	e.meter.Restart(ctx)
	e.record(trace.Event{Mark: trace.Lifted})
	e.catchUp(ctx)
	if !e.timeline.TargetIsBack() {
		e.reread(ctx, false)
	}
	return cmp.Or(context.Cause(ctx), endedEarly)
}

func (e *Executor) confirm(ctx context.Context, _ scenario.Step) error {
	outlastedTTL := e.lifted && !e.Fault.Client.Now().Before(e.journal.Expires())
	if !outlastedTTL {
		if err := e.journal.Confirm(ctx); err != nil && !e.timeline.Blind() {
			return err
		}
	}
	for _, stall := range e.journal.Stalls() {
		e.record(trace.Event{Stalled: &trace.Period{From: stall.From.Sub(e.start), To: stall.To.Sub(e.start)}})
	}
	return nil
}

// revert returns no error: a revert that fails is in the result, beside the verdict.
func (e *Executor) revert(ctx context.Context, _ scenario.Step) error {
	result := e.timeline.Result()
	options := backup.RevertOptions{Stuck: violates(result, reports.StuckTerminating) || e.timeline.HeldByOthers(), SeenCorrect: result.Verdict == reports.Resilient}
	e.catchUp(ctx)
	options.Untouched, options.LeftToOthers = e.timeline.Untouched(), e.timeline.LeftToOthers()
	if ctx.Err() != nil {
		options.Untouched = nil
	}
	if result.Verdict.Fails() && e.expectsRepair() {
		options.Standards = e.mistakes(ctx)
	}
	if e.Run.Scanned && violates(result, reports.NotRecovered) {
		if unhealthy := e.ownersLeftUnhealthy(ctx); len(unhealthy) > 0 {
			options.Standards, options.Keep = append(options.Standards, unhealthy...), unhealthy[0].Mistake.Target.Ref().String()+" has not become healthy again"
		}
	}
	if violates(result, reports.Unstable) {
		options.Keep = result.Target.String() + " came back, but may vanish again"
	}
	e.revertWith(ctx, options, "")
	return nil
}

// revertWith consults no oracle before it writes, so it works even after one of them has panicked.
func (e *Executor) revertWith(ctx context.Context, options backup.RevertOptions, failure string) {
	e.open, options.Disposable = false, e.Copy != nil
	e.say("making sure that everything is back", time.Time{})
	outcome := e.journal.Revert(ctx, options)
	e.recordRevert(outcome)
	e.note(trace.Quote(outcome.Notes...)...)
	if _, injected := e.timeline.InjectedAt(); !injected {
		e.enter(reports.FaultError, failure)
	}
	if outcome.Err != nil {
		e.enter(reports.FaultError, outcome.Err.Error())
	} else {
		e.enter(reports.FaultDestroyed, "")
	}
}

func violates(result reports.Result, codes ...reports.Code) bool {
	return slices.ContainsFunc(result.Violations, func(v reports.Violation) bool { return slices.Contains(codes, v.Code) })
}

func (e *Executor) recordRevert(outcome backup.Outcome) {
	e.stopServing()
	reverted := trace.Reverted{Outcome: outcome.Revert(), Backup: outcome.Backup}
	if !outcome.Unchanged {
		reverted.Written = slices.Clone(outcome.Restored)
	}
	e.record(trace.Event{Reverted: &reverted})
}

// leaveActive releases the journal's Lease. One that lapsed instead would make the fault look abandoned, and `clean` would end it early.
func (e *Executor) leaveActive(ctx context.Context, _ scenario.Step) error {
	if err := e.journal.LeaveActive(ctx); err != nil {
		return err
	}
	e.open, e.ActiveUntil = false, e.journal.Expires()
	e.Stop(reports.Skipped, trace.LeftActive.With(), false)
	return nil
}
