package backup

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// holdsDeletion reports whether a finalizer of the fault's own keeps an object that the fault deletes.
func holdsDeletion(plan change.Plan) bool {
	return slices.ContainsFunc(plan, func(c change.Change) bool { return c.Touches("metadata", "finalizers") }) &&
		slices.ContainsFunc(plan, func(c change.Change) bool { return c.Action == injectors.Delete })
}

// amend backs a terminating object and its dependents up again, just before the revert lets it go. They have stayed in use meanwhile.
func (r *reverter) amend(ctx context.Context, terminating *unstructured.Unstructured) error {
	j := r.journal
	i := slices.IndexFunc(j.record.Changes, func(c change.Change) bool {
		return c.Action == injectors.Delete && c.Target.Object.GetUID() == terminating.GetUID()
	})
	if i < 0 {
		return nil
	}
	old := j.record.Changes[i]
	newer, err := old.Refreshed(ctx, j.client, terminating)
	if err != nil {
		return err
	}
	for _, item := range newer.Doomed() {
		if reason := kinds.ExternalData(item.Object); reason != "" {
			return patientError{error: fmt.Errorf("%s would now be deleted with it, and %s: take its owner reference off first", item.Ref(), reason)}
		}
	}
	next := j.record
	if disputed := takeBackLosses(old, &newer); len(disputed) > 0 && next.Disputed == "" {
		next.Disputed = fmt.Sprintf("%s lost data while the finalizers of %s ran, and is back as it was before the fault", disputed[0].Ref(), old.Target.Ref())
		if err := r.keepCopy(ctx, overwriting(disputed), "what "+disputed[0].Ref().String()+" held at the end of the fault"); err != nil {
			return err
		}
	}
	next.Changes = slices.Replace(slices.Clone(next.Changes), i, i+1, newer)
	if change.Covers(j.record.Changes, next.Changes) && next.Disputed == j.record.Disputed {
		return nil
	}
	if err := j.update(ctx, next); err != nil {
		return fmt.Errorf("cannot back up what was written meanwhile: %w", err)
	}
	r.outcome.Amended = next.Changes
	return nil
}

// takeBackLosses puts the old version of each dependent that has lost data into the newer change, and returns the
// versions that it took out. Nothing tells a user's update from the work of an operator's finalizer that tears things down.
func takeBackLosses(old change.Change, newer *change.Change) (disputed []change.Item) {
	for k, was := range old.Cascade {
		if is := newer.Cascade[k]; kinds.RunsOperatorCode(old.Target.Object) && was.Fate == change.Restore && compare.Loss(was.Object, is.Object).Wrong() {
			newer.Cascade[k], disputed = was, append(disputed, is)
		}
	}
	return disputed
}

// update stores another record in the journal's place, so that at every moment one of the two is whole.
func (j *Journal) update(ctx context.Context, next record) error {
	secrets, err := next.encode()
	if err != nil {
		return err
	}
	j.addParts(secrets)
	if err := j.store.write(ctx, j.namespace, secrets[1:]); err != nil {
		return err
	}
	err = cluster.Do(ctx, func(ctx context.Context) error {
		head, err := j.store.secret(ctx, j.namespace, j.name)
		if head == nil || uidOf(head) != next.UID {
			// Someone has removed the journal, so the revert works from memory.
			return err
		}
		head.Data, head.Annotations = secrets[0].Data, secrets[0].Annotations
		_, err = j.store.secrets(j.namespace).Update(ctx, head, metav1.UpdateOptions{})
		return err
	})
	if err == nil {
		j.record = next
	}
	return err
}
