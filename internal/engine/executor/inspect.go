package executor

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/fault"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// An operator that is still busy may repair the target by accident. It counts
// as quiet after QuietPeriod with no write, and is waited for longestQuietWait at most.
const (
	QuietPeriod      = 3 * time.Second
	longestQuietWait = 15 * time.Second
)

func (e *Executor) inspect(ctx context.Context, step scenario.Step) error {
	f := &e.Fault
	defer e.recordPlan()
	e.say("planning", time.Time{})
	if f.Err != nil {
		return f.Err
	}
	namespace := f.Changes.Namespace()
	e.view = f.Client.OpenView(namespace)
	if namespace != "" {
		if _, err := e.view.Index(ctx); err != nil {
			return err
		}
	}
	if step.Quietly && !e.QuietSince.IsZero() && f.Changes.Primary().NeedsTarget() {
		// The target itself may still be on its way back.
		target, _ := f.Client.Find(ctx, f.Changes.Target())
		if replaced := e.awaitQuiet(ctx, cmp.Or(target, f.Changes.Primary().Target.Object), e.QuietSince); replaced != nil {
			return fmt.Errorf("since an earlier test the operator keeps replacing %s, so this one would not be fair", replaced)
		}
	}
	// Another fault may be why a target is gone, already has the value, or already exists.
	if err := f.Read(ctx, e.Store.CheckUnlocked); fault.IsRefusal(err) && e.Run.Scanned {
		// A scan passes over what is refused, but not if that is another fault's doing, as a stuck deletion is.
		return cmp.Or(e.Store.CheckUnlocked(ctx, f.Changes), err)
	} else if err != nil {
		return err
	}
	// The family is read again once the journal shows the locks, but a plan with scaffolding is backed up only once.
	var locks backup.Locks
	if f.Changes.HasScaffolding() {
		locks, _ = e.Store.LocksNear(ctx, f.Changes)
	}
	if err := f.ReadFamily(ctx, e.Store, locks.Hold); err != nil {
		return err
	}
	e.noteUnwatched(ctx)
	if f.Changes.Primary().Action == injectors.Create {
		if err := e.Store.CheckUnlocked(ctx, f.Changes); err != nil {
			return err
		}
	}
	f.Experiment.Spec.Hypothesis.Expect = f.Expectation()
	if err := f.Rehearse(ctx); err != nil || e.JournalElsewhere {
		return err
	}
	_, err := e.Store.PlaceFor(ctx, f.Changes)
	return err
}

func (e *Executor) recordPlan() {
	if len(e.Fault.Changes) == 0 {
		return
	}
	planned := trace.Planned{Target: reports.Object(e.Fault.Changes.Target()), GeneratedName: compare.Generated(e.Fault.Changes.Primary().Target.Object)}
	for _, c := range e.Fault.Changes {
		e.note(trace.Quote(c.Gaps.Notes()...)...)
		items := c.Doomed()
		if len(items) == 0 {
			items = []change.Item{c.Target}
		}
		for i, item := range items {
			planned.Plan = append(planned.Plan, reports.Step{Action: string(c.Action), Object: reports.Object(item.Ref()), Cascade: i > 0})
		}
	}
	e.record(trace.Event{Planned: &planned})
}

func (e *Executor) endDryRun(ctx context.Context, _ scenario.Step) error {
	err := e.Store.CheckUnlocked(ctx, e.Fault.Changes)
	if err == nil {
		e.Stop(reports.Skipped, trace.DryRun.With(), false)
	}
	return err
}

// awaitQuiet names a member of the family that was replaced while the operator did not go quiet, if there is one.
func (e *Executor) awaitQuiet(ctx context.Context, target *unstructured.Unstructured, since time.Time) (replaced *cluster.Ref) {
	family := []types.UID{target.GetUID()}
	for _, owner := range e.view.Ancestors(target.GetOwnerReferences()) {
		family = append(family, owner.UID)
	}
	if owner := e.Fault.Owner(ctx, target); owner != nil && len(family) == 1 {
		if named, _ := e.Fault.Client.Find(ctx, *owner); named != nil {
			family = append(family, named.GetUID())
		}
	}
	e.say("waiting for the operator to go quiet", time.Time{})
	before := e.lastingUnder(family)
	if e.view.AwaitQuiet(ctx, family, since, QuietPeriod, longestQuietWait) || ctx.Err() != nil {
		return nil
	}
	e.note(*trace.NeverQuiet.With(phrase.Duration(longestQuietWait)))
	after := e.lastingUnder(family)
	for ref, uid := range before {
		if now, there := after[ref]; there && now != uid {
			return &ref
		}
	}
	return nil
}

func (e *Executor) lastingUnder(owners []types.UID) map[cluster.Ref]types.UID {
	uids := map[cluster.Ref]types.UID{}
	for _, owner := range owners {
		for _, owned := range e.view.Dependents(owner) {
			if !kinds.For(owned.Ref().GroupKind()).ComesAndGoes {
				uids[owned.Ref()] = owned.UID
			}
		}
	}
	return uids
}
