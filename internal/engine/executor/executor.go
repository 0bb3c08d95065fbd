// Package executor carries out a scenario's steps, and records what happens in a trace. It is the only part of a
// run that writes to the cluster or reads the clock. Whether to go on waiting, and the result, it asks of package verify.
package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/engine/fault"
	"github.com/operator-chaos/operator-chaos/internal/engine/observe"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/verify"
)

// Config is all that one run needs besides its steps.
type Config struct {
	// Run holds the fields of the result that name the run.
	Run   reports.Result
	Fault fault.Fault
	Store *backup.Store
	// Actor is stored in the journal. JournalElsewhere says that another process will keep that, so a dry run needs no place for it.
	Actor            string
	JournalElsewhere bool

	Settle   time.Duration
	Diagnose bool
	// QuietSince is the last write of an earlier run that may have woken the same operator.
	QuietSince time.Time
	Guard      Guard
	// FirstTry is set if the run is to confirm that violation.
	FirstTry *reports.Violation
	// Images may be shared by the runs of a suite.
	Images *observe.Images

	// Copy is set in a lab, and Aliases is then as in trace.Event.
	Copy    Copy
	Aliases []string

	// TraceDir, if set, is the folder in which the trace is saved as it grows.
	TraceDir string
	Progress func(reports.Progress)
	Record   func(reports.Transition)
	// Observe, if set, takes the place of the watches on the cluster.
	Observe func() Observer
}

// Executor runs the steps of one run. The caller must Close it.
type Executor struct {
	Config
	// ActiveUntil is the end of the ttl of a fault that has been left in force.
	ActiveUntil time.Time

	start     time.Time
	timeline  verify.Timeline
	redactor  trace.Redactor
	traceFile *os.File
	traceErr  error

	view     *cluster.View
	observer Observer
	meter    *observe.Meter
	// announced is what the run last said that it was waiting for.
	announced string
	// journal is set by BackUp, and open says that neither Revert nor LeaveActive has let it go.
	journal      *backup.Journal
	open, lifted bool
	// probe is the owner that a diagnosis may annotate.
	probe       *cluster.Ref
	stopServing func()
	// standards say how the objects were that earlier runs left wrong.
	standards []backup.KeptStandard
	// gathered says that a trial has got as far as its fault.
	gathered, operatorStopped bool
}

// New starts a run's clock and its trace.
func New(config Config) *Executor {
	e := &Executor{Config: config, start: time.Now(), redactor: trace.NewRedactor(), stopServing: func() {}}
	e.Run.StartedAt = e.start.UTC()
	if e.TraceDir != "" {
		e.traceFile, e.traceErr = trace.Create(e.TraceDir, e.Run)
	}
	e.record(trace.Event{Started: &trace.Started{Version: trace.FormatVersion, Run: e.Run}})
	if e.FirstTry != nil {
		e.record(trace.Event{FirstTry: e.FirstTry})
	}
	if e.Aliases != nil {
		e.record(trace.Event{Aliases: e.Aliases})
	}
	return e
}

var actions = map[scenario.Action]func(*Executor, context.Context, scenario.Step) error{
	scenario.StartMeter:      (*Executor).startMeter,
	scenario.Inspect:         (*Executor).inspect,
	scenario.FindImage:       (*Executor).findImage,
	scenario.FindSelectors:   (*Executor).findSelectors,
	scenario.EndDryRun:       (*Executor).endDryRun,
	scenario.AwaitSteady:     (*Executor).awaitSteady,
	scenario.BackUp:          (*Executor).backUp,
	scenario.Prepare:         (*Executor).prepare,
	scenario.Apply:           (*Executor).apply,
	scenario.AwaitEffect:     (*Executor).awaitEffect,
	scenario.Hold:            (*Executor).hold,
	scenario.Lift:            (*Executor).lift,
	scenario.AwaitRecovery:   (*Executor).awaitRecovery,
	scenario.Confirm:         (*Executor).confirm,
	scenario.CountReconciles: (*Executor).countReconciles,
	scenario.Diagnose:        (*Executor).diagnose,
	scenario.Revert:          (*Executor).revert,
	scenario.LeaveActive:     (*Executor).leaveActive,
	scenario.Probe:           (*Executor).probeChecks,
	scenario.Follow:          (*Executor).follow,
	scenario.Gather:          (*Executor).gather,
	scenario.StopOperator:    (*Executor).gather,
	scenario.StartOperator:   (*Executor).gather,
	scenario.Create:          (*Executor).act,
	scenario.Update:          (*Executor).act,
	scenario.Delete:          (*Executor).act,
	scenario.DeleteNamespace: (*Executor).act,
	scenario.Touch:           (*Executor).act,
	scenario.AwaitGoal:       (*Executor).awaitGoal,
	scenario.Question:        (*Executor).question,
}

// Do runs the steps in order. If one fails or panics, the fault is reverted and the rest are left out.
func (e *Executor) Do(ctx context.Context, steps ...scenario.Step) (err error) {
	defer func() {
		if e.open {
			e.revertWith(ctx, backup.RevertOptions{}, cmp.Or(err, errors.New("internal error")).Error())
		}
	}()
	for _, step := range steps {
		e.record(trace.Event{Step: &step})
		if err := actions[step.Do](e, ctx, step); err != nil {
			e.stopFor(ctx, err)
			return err
		}
	}
	return nil
}

// Stop ends the run without judging its operator.
func (e *Executor) Stop(verdict reports.Verdict, reason *trace.Fact, interrupted bool) {
	e.record(trace.Event{Stopped: &trace.Stop{Verdict: verdict, Reason: *reason, Interrupted: interrupted}})
}

func (e *Executor) stopFor(ctx context.Context, err error) {
	e.noteCrash(ctx)
	switch {
	case e.isImpossibleOffline(err):
		e.Stop(reports.Skipped, trace.NeedsWebhook.With(), false)
	case e.Run.Scanned && errors.As(err, new(*backup.Locked)):
		// A scan passes over what is refused, but this object could have been tested.
		e.Stop(reports.Inconclusive, trace.Quoted.With(err.Error()), false)
	case fault.IsRefusal(err):
		e.Stop(reports.Refused, trace.Quoted.With(err.Error()), false)
	case ctx.Err() != nil:
		e.Stop(reports.Inconclusive, trace.Quoted.With(Interruption(ctx)), true)
	default:
		e.Stop(reports.Inconclusive, trace.Quoted.With(err.Error()), false)
	}
}

// Interruption says why a context ended.
func Interruption(ctx context.Context) string {
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) || cause.Error() != context.Canceled.Error() {
		return "interrupted: " + cause.Error()
	}
	return "interrupted"
}

// Close ends the watches.
func (e *Executor) Close() {
	if e.observer != nil {
		e.observer.Close()
	}
	if e.view != nil {
		e.view.Close()
	}
}

// Finish ends the trace, and returns the result. Beside names a run that overlapped with this one, if any did.
func (e *Executor) Finish(beside string) reports.Result {
	if beside != "" {
		e.note(*trace.RanBeside.With(beside))
	}
	e.record(trace.Event{Mark: trace.Finished})
	if e.traceFile != nil {
		e.traceErr = cmp.Or(e.traceErr, e.traceFile.Close())
	}
	result := e.timeline.Result()
	if e.traceErr != nil {
		result.Notes = append(result.Notes, "its trace could not be saved: "+e.traceErr.Error())
	}
	return result
}

// LastWrite returns the earliest time from which the operator can have been left in peace. It is zero if nothing was written.
func (e *Executor) LastWrite() time.Time {
	if e.journal == nil {
		return time.Time{}
	}
	// The watches report later writes to what has an owner, but may not yet have reported the very last.
	if result := e.timeline.Result(); result.Verdict == reports.Resilient && result.Revert == reports.NotNeeded && result.RecoverySeconds != nil && !e.journalBesideTarget() {
		injectedAt, _ := e.timeline.InjectedAt()
		return e.start.Add(injectedAt + time.Duration(*result.RecoverySeconds*float64(time.Second)))
	}
	return time.Now()
}

func (e *Executor) record(event trace.Event) { e.recordAt(time.Now(), event) }

// recordAt is the only way into the timeline, which therefore knows exactly what a saved trace says.
func (e *Executor) recordAt(at time.Time, event trace.Event) {
	event.At = at.Sub(e.start)
	e.redactor.Redact(&event)
	if e.traceFile != nil && e.traceErr == nil {
		e.traceErr = json.NewEncoder(e.traceFile).Encode(event)
	}
	e.timeline.Add(event)
}

func (e *Executor) note(facts ...trace.Fact) {
	for _, fact := range facts {
		e.record(trace.Event{Note: &fact})
	}
}

func (e *Executor) say(message string, until time.Time) {
	e.Progress(reports.Progress{UID: e.Run.UID, Experiment: e.Run.Experiment, Message: message, Deadline: until})
}
