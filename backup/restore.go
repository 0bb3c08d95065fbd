package backup

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// Restore applies a kept backup over the objects that came back. What it overwrites becomes a
// kept backup too, and the applied backup stays until it expires.
func (s *Store) Restore(ctx context.Context, scope Scope, uid string) (Finding, error) {
	_, e, err := s.find(ctx, scope, uid, true)
	switch {
	case err != nil:
		return Finding{}, err
	case e.State == Unreadable:
		return e.Finding, nil
	case e.State != Kept:
		return e.Finding, &Refusal{fmt.Sprintf("%s is a fault, not a kept backup: `%s` ends it", uid, s.Command("destroy "+uid))}
	}
	changes := e.journal.record.Changes
	if err := s.CheckUnlocked(ctx, slices.Concat(changes, overwriting(changes.Members()))); err != nil {
		return e.Finding, err
	}
	r := e.journal.reverter(planRestore)
	r.outcome.Err = r.converge(ctx)
	if r.outcome.Err == nil && len(r.differs) > 0 {
		r.outcome.Err = fmt.Errorf("%s still differs from the backup: its operator or an admission webhook changes it", phrase.Abridge(r.differs))
	}
	e.report(r.outcome)
	if e.Action == Removed {
		e.Action, e.Notes = Left, append(e.Notes, "the objects already hold what the backup holds")
	}
	return e.Finding, nil
}

// backUpOverwritten stores what the write is about to overwrite, if a dry run shows that the write can succeed.
func (r *reverter) backUpOverwritten(ctx context.Context, w write) error {
	j, ref := r.journal, cluster.RefOf(w.current)
	w.dryRun = true
	switch err := w.send(ctx, j.client); {
	case apierrors.IsConflict(err):
		return cluster.Transient(err)
	case apierrors.IsInvalid(err):
		return patientError{error: fmt.Errorf("it cannot be changed in place; stop its operator, delete it, and restore again: %w", err)}
	case err != nil:
		return err
	}
	return r.keepCopy(ctx, deletionOf(w.current), "what "+ref.String()+" held")
}

// overwriting returns the plan whose restore writes just these objects, in their order.
func overwriting(items []change.Item) (plan change.Plan) {
	for _, item := range slices.Backward(items) {
		plan = append(plan, change.Change{Action: injectors.Delete, Target: change.Item{Object: item.Object, Fate: change.Restore, Siblings: item.Siblings}})
	}
	return plan
}

// keepCopy stores objects that the revert is about to replace as a kept backup of their own.
func (r *reverter) keepCopy(ctx context.Context, changes change.Plan, what string) error {
	j := r.journal
	now := j.store.client.Now().UTC()
	replaced := record{UID: runid.New(), Experiment: j.record.Experiment, Type: j.record.Type, RunIn: j.record.RunIn, Created: now, Changes: changes}
	name, err := j.keep(ctx, replaced, fmt.Sprintf("it is %s, which the revert of %s replaced", what, j.record.UID), now)
	if err == nil {
		r.note(fmt.Sprintf("%s is kept for 7 days, and `%s` brings it back", what, j.describe(name, "").Command))
	}
	return err
}
