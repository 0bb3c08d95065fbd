package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// How long a revert keeps trying depends on what stands in its way.
const (
	outagePatience = time.Minute
	// gracePatience is the limit for pods that are shutting down.
	gracePatience = 5 * time.Minute
	// lagPatience is for a finalizer at work, or a quota that has not noticed the deletion yet.
	lagPatience = 10 * time.Second
	// denialPatience is for a server that has just started, and denies what it will soon allow.
	denialPatience = 2 * time.Second
)

// patientError is an error that says itself for how long to keep trying.
type patientError struct {
	error
	patience time.Duration
}

func patienceFor(err error) time.Duration {
	var own patientError
	switch {
	case errors.As(err, &own):
		return own.patience
	case isUntrusted(err):
		return 0
	case cluster.IsTransient(err):
		return outagePatience
	case quotaObjection.MatchString(err.Error()):
		return lagPatience
	}
	return denialPatience
}

// reverter applies the steps of one revert, and remembers what it did.
type reverter struct {
	journal *Journal
	plan    planFunc
	options RevertOptions
	outcome Outcome

	// These go into the next plan. execResults holds the result of ending each Exec.
	lifting       bool
	attempts      map[attempt]int
	undone, exact map[cluster.Ref]bool
	execResults   map[cluster.Ref]error
	// readBackAt is when an operator has had the time to answer the last restore.
	readBackAt time.Time
	// reallocated says which addresses and ports could not be had again.
	reallocated []string
	// keep is a reason to keep the backup that a step of any pass gave.
	keep string

	// These describe the latest pass. harmed holds the objects whose backup is worth keeping.
	wrote, vanished        bool
	differs, unequal, lost []string
	harmed                 []cluster.Ref
}

func (j *Journal) reverter(plan planFunc) *reverter {
	return &reverter{
		journal: j, plan: plan, attempts: map[attempt]int{},
		undone: map[cluster.Ref]bool{}, exact: map[cluster.Ref]bool{}, execResults: map[cluster.Ref]error{},
	}
}

// steps plans one pass, and blocks the writes that the journal is not trusted with.
func (r *reverter) steps(ctx context.Context, yield func(step)) {
	j := r.journal
	locks := sync.OnceValues(func() (Locks, error) { return j.OthersLocks(ctx) })
	live := liveObjects{
		find: func(ref cluster.Ref) (*unstructured.Unstructured, error) { return j.client.Find(ctx, ref) },
		candidates: func(item change.Item) ([]*unstructured.Unstructured, error) {
			return item.ListCandidates(ctx, j.client)
		},
		owner: func(owner metav1.OwnerReference, namespace string) (*unstructured.Unstructured, error) {
			return change.FindOwner(ctx, j.client, owner, namespace)
		},
		locked: func(ref cluster.Ref) (bool, error) {
			held, err := locks()
			return held.Hold(ref) || slices.Contains(r.options.LeftToOthers, ref), err
		},
	}
	for s := range r.plan(revertInput{
		record: j.record, live: live, now: j.client.Now(),
		forceCommand: j.store.Command("destroy " + j.record.UID + " --force-remove"), stuck: r.options.Stuck,
		unchangedSinceLift: r.outcome.Unchanged, lifting: r.lifting, untouched: r.options.Untouched,
		attempts: r.attempts, undone: r.undone, exact: r.exact,
	}) {
		if s.blocked == nil && s.action != "" && s.action != endExec {
			s.blocked = j.vet(ctx, s.write)
		}
		// A run that wakes after `clean` has ended its fault must not end the next fault in the same object.
		if s.action != "" && j.wasTakenOver() {
			if locked, err := live.locked(s.item.Ref()); locked || err != nil {
				s = step{change: s.change, item: s.item, blocked: err}
			}
		}
		yield(s)
	}
}

// preview returns the Outcome that the revert would have if all of its writes succeeded.
func (r *reverter) preview(ctx context.Context) Outcome {
	var errs []error
	r.steps(ctx, func(s step) {
		switch {
		case s.blocked != nil:
			errs = append(errs, s.explain(s.blocked))
		case s.lost != "":
			errs = append(errs, errors.New(s.lost))
		case s.action != "":
			r.markRestored(s.object)
		}
	})
	r.outcome.Err = firstOf(errs)
	return r.outcome
}

// converge repeats its pass until one finds nothing to do. Only that shows that the objects are back.
func (r *reverter) converge(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	var errs []error
	// Each sort of obstacle has its own patience, which counts from when it first came up.
	since := map[time.Duration]time.Time{}
	cluster.Poll(ctx, 10*time.Millisecond, 500*time.Millisecond, func() bool {
		readBack := !time.Now().Before(r.readBackAt)
		errs = r.pass(ctx)
		if len(errs) == 0 && !r.wrote && !readBack {
			cluster.Sleep(ctx, time.Until(r.readBackAt))
			errs = r.pass(ctx)
		}
		if r.wrote {
			r.outcome.Unchanged, r.options.Untouched = false, nil
			// Reverting one change may have cleared the way for another, so the other errors are not final.
			errs = append(errs, cluster.Transient(errors.New("something keeps undoing the restore")))
		}
		var longest time.Duration
		for _, err := range errs {
			longest = max(longest, patienceFor(err))
		}
		since[longest] = cmp.Or(since[longest], time.Now())
		if longest == outagePatience {
			delete(since, denialPatience)
		}
		return time.Since(since[longest]) >= longest
	})
	return firstOf(errs)
}

func firstOf(errs []error) error {
	if len(errs) > 1 {
		return fmt.Errorf("%w (and %d more)", errs[0], len(errs)-1)
	}
	return errors.Join(errs...)
}

// pass plans the revert and applies each step. It goes on past errors.
func (r *reverter) pass(ctx context.Context) (errs []error) {
	r.wrote, r.vanished, r.differs, r.unequal, r.lost, r.harmed = false, false, nil, nil, nil, nil
	if err := r.removeProbe(ctx); err != nil {
		errs = append(errs, err)
	}
	r.steps(ctx, func(s step) {
		r.keep, r.vanished = cmp.Or(s.keep, r.keep), r.vanished || s.vanished
		r.differs, r.unequal, r.lost = appendNew(r.differs, s.differs), appendNew(r.unequal, s.unequal), appendNew(r.lost, s.lost)
		if s.differs+s.lost+s.keep != "" {
			r.harmed = append(r.harmed, s.item.Ref())
		}
		if s.exact {
			r.exact[s.item.Ref()] = true
		}
		if s.restored {
			r.markRestored(s.item.Object)
		}
		if err := r.apply(ctx, s); err != nil {
			errs = append(errs, s.explain(err))
		}
	})
	return errs
}

func (s step) explain(err error) error {
	if s.change.Action == injectors.Delete {
		return fmt.Errorf("%s is not back: %w", s.item.Ref(), scrub(err, s.item.Object))
	}
	return fmt.Errorf("the fault in %s is not undone: %w", s.item.Ref(), scrub(err, s.item.Object))
}

func (r *reverter) apply(ctx context.Context, s step) error {
	switch {
	case s.blocked != nil:
		return s.blocked
	case s.action == "":
		r.note(s.note)
		return nil
	case s.awaits != nil:
		return s.awaits
	case s.action == endExec:
		return r.endExec(ctx, s.change)
	case s.action == overwrite:
		if err := r.backUpOverwritten(ctx, s.write); err != nil {
			return err
		}
	case s.action == undoPatch && !compare.Alive(s.current) && s.change.Touches("metadata", "finalizers"):
		if err := r.amend(ctx, s.current); err != nil {
			return err
		}
	}
	return r.send(ctx, s)
}

// send makes the step's write, and adds its notes to the Outcome if that succeeds.
func (r *reverter) send(ctx context.Context, s step, taken ...string) error {
	client, ref := r.journal.client, cluster.RefOf(s.object)
	taken = append(taken, r.releaseTaken(ctx, s.write)...)
	written, err := s.result(ctx, client)
	if err == nil && s.action == recreate && len(missingStatus(s.item.Object, written)) > 0 {
		// Its operator is already looking at it, so this cannot wait for the next pass, which repeats it if it fails.
		_ = statusWrite(s.item.Object, written, r.lifting).send(ctx, client)
	}
	if err != nil && s.action == recreate {
		// The server may also answer 422 or 403 for an object that exists, so only a read can tell.
		if existing, err := client.Find(ctx, ref); err != nil || existing != nil {
			r.wrote = true
			return err
		}
	}
	if s.action == recreate || s.action == undoPatch {
		// No dry run shows that an address is taken.
		if address := kinds.ReleaseTaken(s.object, err); address != "" {
			return r.send(ctx, s, append(taken, address)...)
		}
	}
	switch final := err != nil && !cluster.IsTransient(err); {
	case s.action != recreate && isChanged(err):
		// The object has changed since it was read, so the next pass plans for it again.
		return cluster.Transient(err)
	case s.action == returnFields && final:
		r.note(fmt.Sprintf("%s is back, but a server-side apply may conflict with the manager %s: %v", ref, managers.Restore, err))
		return nil
	case s.action == restoreStatus && final && kinds.StatusHoldsData(s.object):
		r.keep = fmt.Sprintf("the status of %s could not be put back: %v", ref, err)
	case (s.action == restoreStatus || s.action == mend) && final:
		// The next pass says what still differs.
	case s.action == returnFields || err != nil:
		return err
	}
	r.wrote = true
	r.attempts[attempt{s.item.Ref(), s.action}]++
	r.note(s.note)
	for _, name := range taken {
		r.reallocated = appendNew(r.reallocated, fmt.Sprintf("%s is back with a new %s, because the old one is taken", ref, name))
	}
	if s.action != releaseFinalizers {
		r.markRestored(s.object)
	}
	// An operator may answer the write, and a garbage collector may already have decided to delete what is adopted.
	if !r.lifting && (s.action == adopt || s.action == recreate && kinds.IsCustom(s.object) || len(r.journal.record.Changes.Members()) > 0) {
		r.readBackAt = time.Now().Add(r.journal.store.options.Settle)
	}
	if s.action == undoPatch {
		// If every field is back, there is nothing left that only the backup holds.
		r.undone[ref] = !compare.Objects(s.change.Reset(s.current), s.object).LosesData()
	}
	return nil
}

// releaseTaken removes from the write the ports that others have taken, and names them. It finds them with dry
// runs, because a real write that fails for its health check port keeps the rest allocated for minutes.
func (r *reverter) releaseTaken(ctx context.Context, w write) (names []string) {
	w.dryRun = true
	for (w.action == recreate || w.action == undoPatch) && len(kinds.Allocated(w.object)) > 0 {
		rejection := w.send(ctx, r.journal.client)
		if rejection == nil {
			break
		}
		if w.action == recreate {
			// A Service that exists holds its addresses itself.
			if existing, err := r.journal.client.Find(ctx, cluster.RefOf(w.object)); existing != nil || err != nil {
				break
			}
		}
		taken := kinds.ReleaseTaken(w.object, rejection)
		if taken == "" {
			break
		}
		names = append(names, taken)
	}
	return names
}

// endExec calls the injector exactly once in a revert, since no read can tell whether that is needed.
func (r *reverter) endExec(ctx context.Context, c change.Change) error {
	err, called := r.execResults[c.Target.Ref()]
	if !called {
		err = r.journal.execute(ctx, c, injectors.Executor.Destroy)
		r.execResults[c.Target.Ref()] = err
	}
	if err != nil {
		return patientError{error: err}
	}
	r.markRestored(c.Target.Object)
	return nil
}

func (r *reverter) markRestored(object *unstructured.Unstructured) {
	r.outcome.Restored = appendNew(r.outcome.Restored, cluster.RefOf(object))
}

func (r *reverter) note(notes ...string) { r.outcome.Notes = appendNew(r.outcome.Notes, notes...) }

// appendNew appends the values that are neither empty nor in the list already.
func appendNew[T comparable](list []T, values ...T) []T {
	for _, value := range values {
		if value != *new(T) && !slices.Contains(list, value) {
			list = append(list, value)
		}
	}
	return list
}
