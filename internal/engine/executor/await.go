package executor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/observe"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Observer is the executor's view of the cluster: an observe.Observer, or in tests a script.
type Observer interface {
	Start(context.Context) (trace.Watching, error)
	Next(ctx context.Context, until time.Time) (_ trace.Observation, at time.Time, ok bool)
	Reread(ctx context.Context, withHTTPChecks bool) trace.Observation
	Related(change.Plan) []int
	Follow(renamed map[cluster.Ref]string)
	Close()
}

// watch starts observing anew. With no changes it follows the steady state alone.
func (e *Executor) watch(ctx context.Context, changes change.Plan) (err error) {
	// The old watches are closed last, so that the new ones can share their connections.
	if e.observer != nil {
		defer e.observer.Close()
	}
	if e.Observe != nil {
		e.observer = e.Observe()
	} else if e.observer, err = observe.New(ctx, e.Fault.Client, e.Fault.Experiment, e.Fault.Namespace, changes); err != nil {
		return err
	}
	watching, err := e.observer.Start(ctx)
	if err == nil {
		e.record(trace.Event{Watching: &watching})
	}
	return err
}

// Unsteady says how the steady state fails now. The error is for checks that cannot be made.
func (e *Executor) Unsteady(ctx context.Context) ([]string, error) {
	err := e.watch(ctx, nil)
	// An observer that stayed open would go on asking the http checks.
	e.observer.Close()
	if err != nil {
		return nil, err
	}
	return e.timeline.Unsteady(), nil
}

// observeNext records the next change, if one comes in time, and returns when it happened.
func (e *Executor) observeNext(ctx context.Context, until time.Time) (at time.Time, ok bool) {
	observation, at, ok := e.observer.Next(ctx, until)
	if ok {
		e.noteOthersFaults(ctx, at, observation)
		e.recordAt(at, trace.Event{Observed: &observation})
		e.observer.Follow(e.timeline.Renamed())
	}
	return at, ok
}

// noteOthersFaults finds out whether harm to the family is another fault's doing. That fault's journal is there before its write.
func (e *Executor) noteOthersFaults(ctx context.Context, at time.Time, observation trace.Observation) {
	if _, injected := e.timeline.InjectedAt(); !injected || !e.open {
		return
	}
	var harmed []cluster.Ref
	for _, version := range observation.Objects {
		for _, item := range e.Fault.Changes.Family() {
			if now := version.Object; item.Fate == change.Sibling && version.Watch.Role == trace.Successors && version.Name == item.Object.GetName() && version.Watch.Of == item.Ref() &&
				(now == nil || now.GetDeletionTimestamp() != nil || compare.Loss(item.Object, now).LosesData()) {
				harmed = append(harmed, item.Ref())
			}
		}
	}
	if len(harmed) == 0 {
		return
	}
	// If the locks cannot be read, the watches are about to report an outage too.
	locks, _ := e.journal.OthersLocks(ctx)
	if others := slices.DeleteFunc(harmed, func(ref cluster.Ref) bool { return !locks.Hold(ref) }); len(others) > 0 {
		e.recordAt(at, trace.Event{LeftToOthers: others})
	}
}

// catchUp records all that the watches have seen until now.
func (e *Executor) catchUp(ctx context.Context) {
	for now, more := time.Now(), true; more; {
		at, ok := e.observeNext(ctx, time.Time{})
		more = ok && !at.After(now)
	}
}

func (e *Executor) reread(ctx context.Context, withHTTPChecks bool) {
	e.record(trace.Event{Observed: new(e.observer.Reread(ctx, withHTTPChecks))})
	e.observer.Follow(e.timeline.Renamed())
}

func (e *Executor) deadline() time.Time { return e.start.Add(e.timeline.Deadline()) }

// await observes until the current step is done, or its deadline has come.
func (e *Executor) await(ctx context.Context) {
	for !e.timeline.Done() {
		e.announce()
		// Under a stream of writes there is always a next change, so its time is compared too.
		if at, ok := e.observeNext(ctx, e.deadline()); !ok || !at.Before(e.deadline()) {
			return
		}
	}
}

func (e *Executor) announce() {
	if awaited := e.timeline.Awaited(); awaited != "" && awaited != e.announced {
		e.announced = awaited
		e.Progress(reports.Progress{UID: e.Run.UID, Experiment: e.Run.Experiment, Message: awaited, Deadline: e.deadline(), Timeline: e.timeline.Events()})
	}
}

// whileOwned returns a context that ends if another process takes the fault over.
func (e *Executor) whileOwned(ctx context.Context) (context.Context, func()) {
	ctx, stop := context.WithCancelCause(ctx)
	if e.open {
		go func(lost <-chan struct{}, lifted bool, expires time.Time) {
			select {
			case <-lost:
				// A recovery may outlast the ttl, and `clean` then takes the journal of a fault that is over.
				if !lifted || e.Fault.Client.Now().Before(expires) {
					stop(backup.ErrTakenOver)
				}
			case <-ctx.Done():
			}
		}(e.journal.Lost(), e.lifted, e.journal.Expires())
	}
	return ctx, func() { stop(nil) }
}

func (e *Executor) awaitSteady(ctx context.Context, step scenario.Step) error {
	if err := e.watch(ctx, e.Fault.Changes); err != nil {
		return err
	}
	if step.For > 0 {
		e.await(ctx)
	}
	switch failures := e.timeline.Unsteady(); {
	case len(failures) == 0:
		return context.Cause(ctx)
	case step.For == 0:
		return fmt.Errorf("the steady state does not hold before the fault: %s", failures[0])
	default:
		return fmt.Errorf("the steady state did not hold within %s before the fault: %s", phrase.Duration(step.For), failures[0])
	}
}

// awaitEffect goes on observing while the injector looks for its evidence.
func (e *Executor) awaitEffect(ctx context.Context, step scenario.Step) error {
	if e.Fault.Injection.Effect == nil {
		return nil
	}
	ctx, release := e.whileOwned(ctx)
	defer release()
	seeking, stop := context.WithCancel(ctx)
	answer := make(chan error, 1)
	go func() {
		defer stop()
		answer <- seek(seeking, e.Fault.Injection.Effect)
	}()
	e.await(seeking)
	stop()
	switch err := <-answer; {
	case err == nil:
		e.record(trace.Event{Mark: trace.EffectSeen})
	case ctx.Err() != nil, e.timeline.Done():
	case time.Now().Before(e.deadline()):
		return fmt.Errorf("the fault was not shown to take effect: %s", err.Error())
	default:
		return fmt.Errorf("the fault was not shown to take effect within %s: %s", phrase.Duration(step.For), err.Error())
	}
	return context.Cause(ctx)
}

func (e *Executor) hold(ctx context.Context, _ scenario.Step) error {
	ctx, release := e.whileOwned(ctx)
	defer release()
	e.await(ctx)
	return context.Cause(ctx)
}

func (e *Executor) awaitRecovery(ctx context.Context, _ scenario.Step) error {
	ctx, release := e.whileOwned(ctx)
	defer release()
	for {
		e.await(ctx)
		if ctx.Err() != nil || e.timeline.Done() {
			return context.Cause(ctx)
		}
		e.reread(ctx, true)
	}
}

func (e *Executor) startMeter(ctx context.Context, _ scenario.Step) error {
	if e.Fault.Err == nil {
		e.meter = observe.StartMeter(ctx, e.Fault.Client, e.Fault.Experiment.Spec.Target.Metrics, e.start)
	}
	return nil
}

func (e *Executor) countReconciles(ctx context.Context, _ scenario.Step) error {
	// The revert of an aborted fault waits for no reading.
	if e.meter == nil || e.timeline.Aborted() {
		return nil
	}
	if readings, err := e.meter.Finish(ctx, e.Fault.Experiment.Spec.Hypothesis.MaxReconcileCycles); err != nil {
		e.note(*trace.MetricsUnusable.With(err.Error()))
	} else {
		e.record(trace.Event{Counted: &readings})
	}
	return nil
}
