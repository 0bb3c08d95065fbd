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
	amended := slices.Clone(j.record.Changes)
	var err error
	if amended[i], err = amended[i].Refreshed(ctx, j.client, terminating); err != nil || change.Covers(j.record.Changes, amended) {
		return err
	}
	for _, item := range amended[i].Doomed() {
		if reason := kinds.ExternalData(item.Object); reason != "" {
			return patientError{error: fmt.Errorf("%s would now be deleted with it, and %s: take its owner reference off first", item.Ref(), reason)}
		}
	}
	if kinds.RunsOperatorCode(j.record.Changes[i].Target.Object) {
		// The newer versions may be the work of that finalizer, and so be worth less than the older ones.
		if err := r.keepCopy(ctx, j.record.Changes[i:i+1], "what "+amended[i].Target.Ref().String()+" and its dependents held before the fault"); err != nil {
			return err
		}
	}
	next := j.record
	next.Changes = amended
	if err := j.update(ctx, next); err != nil {
		return fmt.Errorf("cannot back up what was written meanwhile: %w", err)
	}
	r.outcome.Amended = amended
	return nil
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
