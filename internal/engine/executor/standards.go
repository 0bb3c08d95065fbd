package executor

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
)

// expectsRepair is false if the revert is what brings the objects back, since that restores them as they are now.
func (e *Executor) expectsRepair() bool {
	return e.Fault.Experiment.Spec.Hypothesis.Expect == experiments.Repair && !e.Fault.OutlivesProcess
}

func (e *Executor) readStandards(ctx context.Context) (err error) {
	if !e.expectsRepair() {
		return nil
	}
	if e.standards, err = e.Store.Standards(ctx, e.Fault.Changes.Namespace()); err != nil {
		return fmt.Errorf("cannot tell whether an earlier run left the target wrong: %w", err)
	}
	return nil
}

// expected returns the fault's targets as the operator has to bring them back. The journal has them as they are.
func (e *Executor) expected() change.Plan {
	plan := e.Fault.Changes.Targets()
	for _, standard := range e.standards {
		var corrected []cluster.Ref
		plan, corrected = plan.HeldTo(standard.Standard)
		for _, ref := range corrected {
			e.note(*trace.StillWrong.With(ref.String(), standard.Restore, standard.Drop))
		}
	}
	return plan
}

// mistakes returns a Standard for each object that the operator has brought back wrong.
func (e *Executor) mistakes(ctx context.Context) (standards []change.Standard) {
	plan, ignore := e.expected(), fieldpath.ParseValid(e.Fault.Experiment.Spec.Hypothesis.Ignore)
	for _, c := range plan {
		for _, item := range c.Reached() {
			if item.Fate != change.Restore || item.Excused || !item.Exists() {
				continue
			}
			// If this fails, the revert is about to fail too.
			candidates, _ := item.ListCandidates(ctx, e.Fault.Client)
			back := compare.Successor(item.Object, candidates, item.Siblings)
			if i := slices.IndexFunc(candidates, func(o *unstructured.Unstructured) bool { return o.GetUID() == item.Object.GetUID() }); i >= 0 && len(c.Edits) > 0 {
				back, _ = c.Undo(candidates[i])
			}
			if back == nil {
				continue
			}
			if standard, wrong := plan.StandardFor(item.Object, back, ignore); wrong {
				standards = append(standards, standard)
			}
		}
	}
	return standards
}

// ownersLeftUnhealthy is for a scan, which takes what is healthy as its steady state, and so would stop asking for it.
func (e *Executor) ownersLeftUnhealthy(ctx context.Context) (standards []change.Standard) {
	for _, item := range e.Fault.Changes.Family() {
		if item.Fate != change.Owner {
			continue
		}
		if now, _ := e.Fault.Client.Find(ctx, item.Ref()); now != nil {
			if standard, unhealthy := change.HealthStandard(item.Object, now); unhealthy {
				standards = append(standards, standard)
			}
		}
	}
	return standards
}
