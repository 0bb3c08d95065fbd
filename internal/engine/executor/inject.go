package executor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

// mostBackups bounds the race with a target whose content keeps changing, and mostApplies the race with its status.
const (
	mostBackups = 4
	mostApplies = 20
	// A family that is still changing after mostFamilyBackups is left as it was backed up. The fault does not write to it.
	mostFamilyBackups = 2
)

func (e *Executor) backUp(ctx context.Context, _ scenario.Step) (err error) {
	f := &e.Fault
	e.say("backing up "+f.Changes.Target().String(), time.Time{})
	// The journal names the owner that a diagnosis may annotate, so that `clean` can take the annotation off.
	if primary := f.Changes.Primary(); e.Diagnose && primary.NeedsTarget() && f.Expectation() == experiments.Repair {
		if owner := f.Owner(ctx, primary.Target.Object); owner != nil && f.Policy.RefusesTouch(*owner) == "" {
			e.probe = owner
		}
	}
	e.journal, err = e.Store.Begin(ctx, backup.Fault{
		UID: e.Run.UID, Experiment: e.Run.Experiment, Type: e.Run.Type,
		TTL: f.Experiment.Spec.Injection.TTL.Duration, Held: f.OutlivesProcess, Probe: e.probe, Actor: e.Actor,
		Namespace: f.Namespace, Ignore: f.Experiment.Spec.Hypothesis.Ignore,
	}, f.Changes)
	if err != nil {
		return err
	}
	e.open = true
	e.enter(reports.FaultCreated, "")
	return e.readStandards(ctx)
}

func (e *Executor) enter(state reports.FaultState, reason string) {
	e.Record(reports.Transition{
		UID: e.Run.UID, Experiment: e.Run.Experiment, Type: e.Run.Type, Target: reports.Object(e.Fault.Changes.Target()),
		Server: e.Fault.Client.Server(), State: state, Reason: reason, ExpiresAt: e.journal.Expires(), BackupNamespace: e.journal.Namespace(),
	})
}

// journalBesideTarget says that the journal's Secrets may wake the operator, and so hide a missing watch.
func (e *Executor) journalBesideTarget() bool {
	return e.journal.Namespace() == e.Fault.Changes.Namespace()
}

func (e *Executor) prepare(ctx context.Context, step scenario.Step) error {
	if serve := e.Fault.Injection.Serve; serve != nil {
		stop, err := serve(ctx)
		if err != nil {
			return err
		}
		e.stopServing = sync.OnceFunc(stop)
	}
	until := time.Now().Add(step.For)
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for _, c := range e.Fault.Changes {
		if c.Scaffolding() == nil {
			continue
		}
		e.say("waiting for "+c.Target.Ref().String(), until)
		if err := e.journal.Prepare(ctx, c); err != nil {
			return err
		}
		if err := seek(ctx, c.Scaffolding()); err != nil {
			return fmt.Errorf("%s did not get ready, so there was no fault: %w", c.Target.Ref(), err)
		}
	}
	return nil
}

// seek asks for the evidence until it is there. If the context ends first, the error is what was last pending.
func seek(ctx context.Context, evidence injectors.Evidence) error {
	last := errors.New("there was no time to look")
	cluster.Poll(ctx, 10*time.Millisecond, 200*time.Millisecond, func() bool {
		switch pending, err := evidence(ctx); {
		case err == nil && pending == "":
			last = nil
			return true
		case ctx.Err() != nil:
		case err == nil:
			last = errors.New(pending)
		default:
			last = err
			return !cluster.IsTransient(err)
		}
		return false
	})
	return last
}

// apply injects the fault once the journal covers the objects as they are at that moment.
func (e *Executor) apply(ctx context.Context, step scenario.Step) error {
	f := &e.Fault
	defer e.recordPlan()
	hasScaffolding := f.Changes.HasScaffolding()
	for backups := 1; ; backups++ {
		if step.Quietly && e.journalBesideTarget() {
			e.awaitQuiet(ctx, f.Changes.Primary().Target.Object, time.Now())
		}
		e.meter.MeasureRate(ctx)
		if err := e.applyIfCovered(ctx, backups <= mostFamilyBackups && !hasScaffolding); !errors.Is(err, backup.ErrStale) {
			return err
		}
		if backups == mostBackups || hasScaffolding {
			return fmt.Errorf("%s kept changing while it was being backed up, so it was left alone", f.Changes.Target())
		}
		if err := f.Rehearse(ctx); err != nil {
			return err
		}
		if err := e.watch(ctx, f.Changes); err != nil {
			return err
		}
		if err := e.journal.Replace(ctx, f.Changes); err != nil {
			return err
		}
	}
}

// applyIfCovered returns backup.ErrStale if the journal has to be written anew.
func (e *Executor) applyIfCovered(ctx context.Context, withFamily bool) error {
	f := &e.Fault
	for range mostApplies {
		// The only lock on the target is now this run's own.
		if err := f.Read(ctx, func(context.Context, change.Plan) error { return nil }); err != nil {
			return err
		}
		if withFamily {
			if err := f.ReadFamily(ctx, e.Store, e.journal.WasLocked); err != nil {
				return err
			}
		}
		if !e.journal.Covers(f.Changes) {
			break
		}
		e.catchUp(ctx)
		if failures := e.timeline.Unsteady(); len(failures) > 0 {
			return errors.New("the steady state broke before the fault: " + failures[0])
		}
		e.record(trace.Event{Baseline: e.baseline()})
		applied, err := e.journal.Apply(ctx, f.Changes)
		if err == nil {
			versions := map[int]string{}
			for i, c := range f.Changes.Targets() {
				versions[i] = applied.Versions[c.Target.Ref()]
			}
			e.recordAt(applied.At, trace.Event{Applied: &trace.Applied{Versions: versions}})
			e.enter(reports.FaultActive, "")
		}
		if !errors.Is(err, backup.ErrStale) {
			return err
		}
	}
	return backup.ErrStale
}

func (e *Executor) baseline() *trace.Baseline {
	spec, targets := e.Fault.Experiment.Spec, e.expected()
	baseline := &trace.Baseline{
		Changes: targets, Related: e.observer.Related(targets), Hypothesis: spec.Hypothesis,
		TTL: spec.Injection.TTL.Duration, Settle: e.Settle, ServerTime: e.Fault.Client.Now(),
	}
	for _, c := range targets {
		for _, pod := range c.Disturbed {
			baseline.Disturbed = append(baseline.Disturbed, pod.GetUID())
		}
	}
	return baseline
}
