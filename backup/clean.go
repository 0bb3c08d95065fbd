package backup

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

// overdueAfter is how long past its ttl a live run may take to settle and revert.
const overdueAfter = 2 * time.Minute

// Clean reverts abandoned backups and faults past their ttl, and removes expired kept backups and
// leftovers. It leaves a live run alone, and waits for the Lease of a dead one to expire.
func (s *Store) Clean(ctx context.Context, scope Scope, dryRun bool) (Survey, error) {
	v, err := s.survey(ctx, scope)
	if err != nil {
		return Survey{}, err
	}
	findings := v.each(ctx, func(e *entry) error { return v.clean(ctx, e, dryRun) })
	findings = append(findings, v.removeLeftovers(ctx, findings, dryRun)...)
	return Survey{findings, v.notes}, context.Cause(ctx)
}

func (v *survey) clean(ctx context.Context, e *entry, dryRun bool) error {
	now := v.store.client.Now()
	if e.State == Live {
		alive, err := v.isAlive(ctx, e.lease, e.leaseEnds)
		switch {
		case err != nil:
			return err
		case !alive && e.journal == nil:
			e.State = Unreadable
		case !alive:
			e.State = Orphan
		case !e.ExpiresAt.IsZero() && now.After(e.ExpiresAt.Add(overdueAfter)) && ptr.Deref(e.lease.Spec.LeaseTransitions, ownRun) == ownRun:
			// The run hangs, or only watches a slow recovery. A later process would be reverting, and is left to finish.
			e.State = Expired
			if !dryRun {
				return v.takeOver(ctx, e, e.journal.reverter(planRevert))
			}
		}
	}
	switch {
	case e.State == Kept && now.After(e.ExpiresAt):
		if e.journal.isStillNeeded(ctx) {
			e.Notes = append(e.Notes, "it stays while the object is wrong, so that later runs know how that should be")
			return nil
		}
		e.Action, e.Notes = Removed, []string{"it was kept for 7 days"}
		if !dryRun {
			return e.journal.remove(ctx)
		}
	case e.State != Orphan && e.State != Expired:
	case dryRun:
		e.report(e.journal.reverter(planRevert).preview(ctx))
	default:
		err := v.revert(ctx, e, e.journal.reverter(planRevert))
		if !errors.Is(err, ErrTakenOver) {
			return err
		}
		e.State = Live
	}
	return nil
}

// isAlive waits until the Lease expires, or is renewed or released, which only a live process does.
func (v *survey) isAlive(ctx context.Context, seen *coordinationv1.Lease, ends time.Time) (bool, error) {
	for v.store.client.Now().Before(ends) {
		current, err := v.store.findLease(ctx, seen.Namespace, seen.Labels[labelUID])
		if current == nil || current.ResourceVersion != seen.ResourceVersion {
			return true, err
		}
		if !cluster.Sleep(ctx, min(renewEvery/4, ends.Sub(v.store.client.Now()))) {
			return true, context.Cause(ctx)
		}
	}
	return false, nil
}

// revert takes the entry's Lease, if that is still as it was read, and reverts the journal.
func (v *survey) revert(ctx context.Context, e *entry, r *reverter) error {
	ctx, j := context.WithoutCancel(ctx), e.journal
	if err := j.acquire(ctx, e.lease, laterProcess); err != nil {
		return err
	}
	if e.lease != nil && v.store.client.Now().Before(leaseExpiry(e.lease, v.store.client.Now())) {
		// The run may be about to inject. By its next renewal it has either done so, or seen that it lost the Lease.
		cluster.Sleep(ctx, renewEvery+renewEvery/4)
	}
	// Since the journal was read, someone may have reverted it, or its run may have replaced it.
	head, err := v.store.secret(ctx, j.namespace, j.name)
	if err == nil && head != nil && uidOf(head) == e.UID && head.UID != e.head.UID {
		var current *Journal
		if current, err = v.store.open(ctx, head); err == nil {
			j.record, j.parts = current.record, current.parts
		}
	}
	if err != nil || head == nil || uidOf(head) != e.UID {
		e.Action, e.Notes = Removed, []string{"its own run, or another process, has just reverted it"}
		return cmp.Or(err, j.lease.release(ctx))
	}
	e.report(r.run(ctx))
	return nil
}

// takeOver is revert for a Lease that its run may renew at any moment.
func (v *survey) takeOver(ctx context.Context, e *entry, r *reverter) error {
	return cluster.Retry(ctx, leaseDuration, func() (err error) {
		if e.lease, err = v.store.findLease(ctx, e.Namespace, e.UID); err != nil {
			return err
		}
		err = v.revert(ctx, e, r)
		if errors.Is(err, ErrTakenOver) {
			return cluster.Transient(err)
		}
		return err
	})
}

// report puts the Outcome of a revert into the Finding.
func (e *entry) report(outcome Outcome) {
	e.Notes = outcome.Notes
	for _, ref := range outcome.Restored {
		e.Restored = append(e.Restored, reports.Object(ref))
	}
	switch outcome.Revert() {
	case reports.Incomplete:
		e.Action, e.Notes, e.Untrusted = Incomplete, append(e.Notes, outcome.Err.Error()), isUntrusted(outcome.Err)
		if kept := outcome.Backup; kept != nil && strings.HasPrefix(kept.Name, keptPrefix) {
			e.Command = kept.Command
		}
		return
	case reports.Restored:
		e.Action = Restored
	default:
		e.Action = Removed
	}
	if kept := outcome.Backup; kept != nil {
		e.Notes = append(e.Notes, kept.Reason+"; the backup is kept for 7 days, and `"+kept.Command+"` applies it")
	}
}
