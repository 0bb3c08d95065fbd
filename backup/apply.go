package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// ErrStale says that the target changed after it was read, so the fault was not applied.
var ErrStale = errors.New("the target changed while it was being backed up")

// patchAttempts bounds the race with others who write to the same object.
var patchAttempts = wait.Backoff{Steps: 20}

// Applied is the API server's confirmation of a fault.
type Applied struct {
	// At is when it confirmed the last write.
	At time.Time
	// Versions holds each patched object's new resourceVersion.
	Versions map[cluster.Ref]string
}

// Prepare makes one change that is scaffolding, such as a probe pod.
func (j *Journal) Prepare(ctx context.Context, c change.Change) error {
	if err := j.Confirm(ctx); err != nil {
		return err
	}
	return j.create(context.WithoutCancel(ctx), c.Target.Object)
}

// Apply makes the changes that are not scaffolding. The journal must cover them.
func (j *Journal) Apply(ctx context.Context, plan change.Plan) (Applied, error) {
	if !j.Covers(plan) {
		return Applied{}, ErrStale
	}
	// A process that was frozen for a while may have lost its journal to `clean`.
	if err := j.Confirm(ctx); err != nil {
		return Applied{}, err
	}
	versions := map[cluster.Ref]string{}
	for i, c := range plan.Targets() {
		if ctx.Err() != nil {
			return Applied{}, context.Cause(ctx)
		}
		// A cancelled request could still take effect after the revert has looked at its object.
		uncancelled := context.WithoutCancel(ctx)
		var err error
		switch c.Action {
		case injectors.Delete:
			// Only the first target must be exactly as it was read, since our own earlier writes can change the others.
			err = j.deleteAll(uncancelled, c, i == 0)
		case injectors.Patch:
			versions[c.Target.Ref()], err = j.patch(uncancelled, c)
		case injectors.Create:
			err = j.create(uncancelled, c.Target.Object)
		case injectors.Exec:
			j.touched = true
			err = j.execute(ctx, c, injectors.Executor.Create)
		}
		if i > 0 && errors.Is(err, ErrStale) {
			err = fmt.Errorf("%s changed while the fault was being made", c.Target.Ref())
		}
		if err != nil {
			return Applied{}, err
		}
	}
	return Applied{time.Now(), versions}, nil
}

// inject makes a write of the fault, and repeats it through an outage. inDoubt is true if an attempt
// got no answer, and so may have taken effect.
func (j *Journal) inject(ctx context.Context, w write) (written *unstructured.Unstructured, inDoubt bool, err error) {
	err = cluster.Retry(ctx, outagePatience, func() error {
		return cluster.Do(ctx, func(ctx context.Context) (err error) {
			if inDoubt {
				// The Lease may have expired during the outage, and `clean` may have removed the journal.
				if err := j.Confirm(ctx); err != nil {
					return err
				}
			}
			written, err = w.sendOnce(ctx, j.client)
			err = unlessAnswered(err)
			inDoubt = inDoubt || cluster.IsTransient(err)
			return err
		})
	})
	j.touched = j.touched || err == nil || inDoubt
	if err != nil {
		err = fmt.Errorf("cannot %s %s: %w", w.action, cluster.RefOf(w.object), err)
	}
	if cluster.IsTransient(err) {
		j.unanswered = err
	}
	return written, inDoubt, err
}

// unlessAnswered makes a write's error transient unless it is the server's answer. A reply that
// breaks off, or cannot be read, does not mean that the write failed.
func unlessAnswered(err error) error {
	if err == nil || errors.As(err, new(apierrors.APIStatus)) {
		return err
	}
	return cluster.Transient(err)
}

// deleteAll does garbage collection's work itself if the change Orphans. What a pod owns is meant to go with it.
func (j *Journal) deleteAll(ctx context.Context, c change.Change, onlyAsRead bool) error {
	w := write{action: remove, object: c.Target.Object, orphan: c.Orphans}
	if onlyAsRead {
		w.current = w.object
	}
	if err := j.delete(ctx, w); err != nil {
		return err
	}
	for _, item := range c.DeletedOneByOne() {
		if _, _, err := j.inject(ctx, write{action: remove, object: item.Object, orphan: !kinds.Pod.Is(item.Object)}); ignoreGone(err) != nil {
			return err
		}
	}
	return nil
}

func (j *Journal) delete(ctx context.Context, w write) error {
	object := w.object
	_, inDoubt, err := j.inject(ctx, w)
	if !isChanged(err) {
		return err
	}
	if inDoubt {
		// What changed the object may be our own earlier attempt, whose reply was lost.
		current, err := j.client.Find(ctx, cluster.RefOf(object))
		if current == nil || current.GetUID() != object.GetUID() || current.GetDeletionTimestamp() != nil {
			return err
		}
	}
	return ErrStale
}

// patch tries again when others write to the object, as long as they leave the patch's own fields alone.
func (j *Journal) patch(ctx context.Context, c change.Change) (version string, err error) {
	current := c.Target.Object
	err = wait.ExponentialBackoff(patchAttempts, func() (bool, error) {
		wanted, unchanged := c.Inject(current)
		if !unchanged {
			return false, ErrStale
		}
		written, inDoubt, err := j.inject(ctx, write{action: patch, object: wanted, current: current})
		if err == nil {
			version = written.GetResourceVersion()
		}
		if !isChanged(err) {
			return true, err
		}
		current, err = j.client.Find(ctx, c.Target.Ref())
		if current == nil {
			return false, cmp.Or(err, ErrStale)
		}
		_, injected := c.Undo(current)
		version = current.GetResourceVersion()
		return injected && inDoubt, nil
	})
	// A request that timed out also counts as interrupted, but unlike a lost race it may have taken effect.
	if wait.Interrupted(err) && !errors.Is(err, context.DeadlineExceeded) {
		return "", ErrStale
	}
	return version, err
}

// create labels the object with the fault's UID, so that the revert deletes no other object of that name.
func (j *Journal) create(ctx context.Context, planned *unstructured.Unstructured) error {
	object := planned.DeepCopy()
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{labelManagedBy: managedBy, labelUID: j.record.UID}))
	_, inDoubt, err := j.inject(ctx, write{action: create, object: object})
	if err != nil && inDoubt {
		if current, _ := j.client.Find(ctx, cluster.RefOf(object)); j.record.created(current) {
			j.unanswered = nil
			return nil
		}
	}
	return err
}

// execute finds the injector by the fault's type, so that a journal never says what to run.
func (j *Journal) execute(ctx context.Context, c change.Change, call func(injectors.Executor, context.Context, injectors.Call) error) error {
	for _, injector := range j.store.options.Injectors {
		if executor, ok := injector.(injectors.Executor); ok && injector.Type().Name == j.record.Type {
			target := injectors.Object(c.Target.Ref())
			if c.IsExternal() {
				target.APIVersion, target.Kind = "", ""
			}
			return call(executor, ctx, injectors.Call{UID: j.record.UID, Target: target, Parameters: c.Parameters, Config: j.client.Config()})
		}
	}
	return fmt.Errorf("the plugin or injector for %s is not installed here", j.record.Type)
}
