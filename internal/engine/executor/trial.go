package executor

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
)

// Copy is a run's own copy of a custom resource, in a lab. It is thrown away afterwards, so nothing is restored to it.
type Copy interface {
	// State returns the copy as it is now. Follow does so too, and Next then returns each later change.
	State() endstate.State
	Follow() endstate.State
	Next(ctx context.Context, until time.Time) (_ trace.Member, at time.Time, ok bool)
	// Reference returns the state after a stage of the lifecycle.
	Reference(stage int) endstate.Reference
	// Do carries out a step that acts on the resource, or on the operator's process.
	Do(context.Context, scenario.Step) error
	// Panic returns what the operator logged if it has recovered from a panic over this copy.
	Panic() string
}

// Crash is the cause with which a lab ends the runs when the operator exits.
type Crash string

func (c Crash) Error() string { return string(c) }

func (e *Executor) follow(context.Context, scenario.Step) error {
	e.record(trace.Event{Following: new(e.Copy.Follow())})
	return nil
}

func (e *Executor) gather(ctx context.Context, step scenario.Step) error {
	e.say("waiting for the other trials", time.Time{})
	err := e.Copy.Do(ctx, step)
	e.gathered, e.operatorStopped = e.gathered || err == nil, step.Do == scenario.StopOperator
	if err == nil && step.Do == scenario.StartOperator {
		e.record(trace.Event{Mark: trace.OperatorBack})
	}
	return err
}

func (e *Executor) act(ctx context.Context, step scenario.Step) error { return e.Copy.Do(ctx, step) }

func (e *Executor) awaitGoal(ctx context.Context, step scenario.Step) error {
	if step.Goal == scenario.Prepared || step.Goal == scenario.AsReference {
		e.record(trace.Event{Expected: new(e.Copy.Reference(step.Stage))})
	}
	for limit := time.Now().Add(step.For); ; {
		// The copy is compared only when no change is waiting, since that takes time.
		member, at, ok := e.Copy.Next(ctx, time.Time{})
		if !ok {
			e.announce()
			member, at, ok = e.Copy.Next(ctx, e.deadline())
		}
		if !ok || at.After(limit) && at.After(e.deadline()) {
			break
		}
		e.recordAt(at, trace.Event{Member: &member})
	}
	if ctx.Err() == nil {
		e.record(trace.Event{Mark: trace.Awaited})
	}
	return context.Cause(ctx)
}

func (e *Executor) question(context.Context, scenario.Step) error {
	if logged := e.Copy.Panic(); logged != "" {
		e.record(trace.Event{Crashed: "the operator panicked: " + logged})
	}
	state := e.Copy.State()
	resource := state.Find(state.Resource)
	for _, condition := range change.HealthConditions {
		if compare.Alive(resource) && compare.Condition(resource, condition) == "True" && compare.Unready(resource) == "" {
			e.record(trace.Event{Claimed: condition})
			break
		}
	}
	return nil
}

// isImpossibleOffline reports whether a step failed that no user could take either while the operator is stopped.
func (e *Executor) isImpossibleOffline(err error) bool {
	return e.operatorStopped && (strings.Contains(err.Error(), "failed calling webhook") || strings.Contains(err.Error(), "conversion webhook"))
}

// noteCrash holds the operator's exit against it, if that followed the trial's fault.
func (e *Executor) noteCrash(ctx context.Context) {
	if crash, ok := errors.AsType[Crash](context.Cause(ctx)); ok && e.gathered {
		e.record(trace.Event{Crashed: string(crash)})
	}
}
