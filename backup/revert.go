package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// RevertOptions tells a revert what its run has observed.
type RevertOptions struct {
	// Disposable says that the objects were made for this fault alone, in a lab, so that nothing is put back.
	Disposable bool
	// Keep, if set, is a reason to keep the backup although the object is back.
	Keep string
	// Stuck says that the run has already waited for finalizers, so the revert does not wait again.
	Stuck bool
	// SeenCorrect says that everything was correct when the run ended, so the work of Lift is not checked again.
	SeenCorrect bool
	// Untouched holds the members of the family that the run's watches saw no write to.
	Untouched map[cluster.Ref]bool
	// LeftToOthers lists the members that another fault reached during the run.
	LeftToOthers []cluster.Ref
	// Standards go into the backup, if that is kept.
	Standards []change.Standard
}

// Outcome is what a revert did.
type Outcome struct {
	Restored []cluster.Ref
	// Unchanged says that a Revert found things as its Lift had left them.
	Unchanged bool
	Notes     []string
	// Amended is set if the journal was brought up to date before its objects were restored.
	Amended change.Plan
	// Backup is set if a backup is still in the cluster.
	Backup *reports.Backup
	// Err says why the cluster is not back as it was.
	Err error
}

// Revert returns the Outcome as a result reports it.
func (o Outcome) Revert() reports.Revert {
	switch {
	case o.Err != nil:
		return reports.Incomplete
	case len(o.Restored) > 0:
		return reports.Restored
	}
	return reports.NotNeeded
}

// Revert puts back whatever is not back, and then removes the journal and its Lease. Cancelling the context does not stop it.
func (j *Journal) Revert(ctx context.Context, options RevertOptions) Outcome {
	ctx, r := context.WithoutCancel(ctx), cmp.Or(j.lifted, j.reverter(planRevert))
	r.options, r.outcome.Unchanged, r.lifting = options, j.lifted != nil, false
	if options.Disposable {
		return Outcome{Unchanged: true, Notes: r.discard(ctx)}
	}
	familyUntouched := !slices.ContainsFunc(j.record.Changes.Members(), func(item change.Item) bool { return !options.Untouched[item.Ref()] })
	// A Lift that failed has already tried for long enough. If the Lease is lost, the target may be in another run's fault by now.
	if j.lifted != nil && (r.outcome.Err != nil || options.SeenCorrect && familyUntouched || errors.Is(j.Confirm(ctx), ErrTakenOver)) {
		return r.finish(ctx, r.outcome.Err)
	}
	return r.run(ctx)
}

// Lift is the first half of Revert, for a run that goes on watching. It ends the fault but leaves
// the journal, so that a relapse can be reverted too, and no Secret is written before the verdict.
func (j *Journal) Lift(ctx context.Context) Outcome {
	j.lifted = j.reverter(planRevert)
	j.lifted.lifting = true
	j.lifted.outcome.Err = j.lifted.converge(ctx)
	return j.lifted.outcome
}

func (r *reverter) run(ctx context.Context) Outcome {
	var err error
	if r.journal.touched {
		err = r.converge(ctx)
	}
	if err == nil && r.journal.unanswered != nil && len(r.outcome.Restored) == 0 {
		err = fmt.Errorf("the write got no answer, and may yet take effect: %w", r.journal.unanswered)
	}
	return r.finish(ctx, err)
}

func (r *reverter) discard(ctx context.Context) (notes []string) {
	if err := errors.Join(r.journal.remove(ctx), r.journal.lease.release(ctx)); err != nil {
		notes = append(notes, "its journal could not be removed: "+err.Error())
	}
	return notes
}

// finish removes the journal if the revert succeeded, and otherwise makes sure that it is still stored.
func (r *reverter) finish(ctx context.Context, err error) Outcome {
	j := r.journal
	if err == nil {
		err = r.removeJournal(ctx)
	}
	if err != nil {
		if writeErr := j.ensureStored(ctx); writeErr != nil {
			r.note(fmt.Sprintf("could not confirm that the backup is still stored: %v", writeErr))
		}
		r.outcome.Err, r.outcome.Backup = err, j.describe(j.name, err.Error())
	} else if reasons := r.notAsItWas(); len(reasons) > 0 {
		r.outcome.Err = errors.New(phrase.Abridge(reasons))
	}
	// A Lease that cannot be deleted expires by itself.
	_ = j.lease.release(ctx)
	return r.outcome
}

// removeJournal first stores a kept backup, if there is a reason to.
func (r *reverter) removeJournal(ctx context.Context) error {
	j, reason := r.journal, r.reasonToKeep()
	now := j.store.client.Now()
	err := cluster.Retry(ctx, outagePatience, func() error {
		if reason != "" {
			name, err := j.keep(ctx, r.worthKeeping(), reason, now)
			if err != nil {
				return err
			}
			r.outcome.Backup = j.describe(name, reason)
		}
		return j.remove(ctx)
	})
	if err != nil && j.touched {
		return fmt.Errorf("the objects are back, but their backup still locks them: %w", err)
	} else if err != nil {
		r.note(fmt.Sprintf("nothing was changed, but the backup could not be removed (%v): use `%s`", err, j.store.Command("clean")))
	}
	return nil
}

// notAsItWas says what a finished revert leaves different. What the operator alone brought back is a matter
// for its verdict, but a revert that has restored anything claims that everything is equal.
func (r *reverter) notAsItWas() []string {
	lost := appendNew(slices.Clone(r.lost), r.journal.record.Disputed)
	if len(r.outcome.Restored) == 0 {
		return lost
	}
	return slices.Concat(lost, r.reallocated, r.unequal)
}

// worthKeeping leaves out what came to no harm, as far as it can, so that a later restore does not roll that back.
func (r *reverter) worthKeeping() record {
	kept, harmed := r.journal.record, slices.Clone(r.harmed)
	kept.Standards = r.options.Standards
	var members []change.Item
	for _, item := range kept.Changes.Members() {
		// What a vanished object owned may not have been collected yet.
		if slices.Contains(harmed, item.Ref()) || r.vanished && slices.ContainsFunc(harmed, func(owner cluster.Ref) bool { return compare.OwnedBy(item.Object, owner) }) {
			members, harmed = append(members, item), append(harmed, item.Ref())
		}
	}
	targetsAreWell := !slices.ContainsFunc(reach(kept.Changes), func(ref cluster.Ref) bool { return slices.Contains(harmed, ref) })
	if kept.Changes = kept.Changes.WithFamily(members); len(members) > 0 && targetsAreWell && r.options.Keep == "" && len(r.reallocated) == 0 {
		kept.Changes = overwriting(members)
	}
	return kept
}

func (r *reverter) reasonToKeep() string {
	switch reasons := r.notAsItWas(); {
	case len(reasons) > 0:
		return phrase.Abridge(reasons)
	case len(r.differs) > 0:
		return phrase.Abridge(r.differs) + " came back with other data"
	}
	return cmp.Or(r.options.Keep, r.keep)
}

// describe says where the backup with this name is, and which command applies it.
func (j *Journal) describe(name, reason string) *reports.Backup {
	command := "clean"
	if uid, kept := strings.CutPrefix(name, keptPrefix); kept {
		command = "restore " + uid
	} else if j.record.Held {
		// `clean` would leave the fault in force until its ttl is over.
		command = "destroy " + j.record.UID
	}
	if j.namespace == j.record.Changes.Namespace() {
		command += " --namespace " + j.namespace
	}
	return &reports.Backup{Namespace: j.namespace, Name: name, Reason: reason, Command: j.store.Command(command)}
}
