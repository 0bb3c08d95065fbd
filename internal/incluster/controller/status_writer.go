package controller

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

const (
	progressInterval = 500 * time.Millisecond
	maxBackoff       = 30 * time.Second
)

var errSuperseded = errors.New("another controller has ended the run")

// statusWriter holds the status that a run's resource should have, and writes it to the API server.
type statusWriter struct {
	*controller
	kind            api.Kind
	namespace, name string
	uid             types.UID
	// changed holds a value while there is progress that has not been stored.
	changed chan struct{}

	mu     sync.Mutex
	status api.RunStatus

	// writing guards object, which is the resource as last read or written.
	writing sync.Mutex
	object  *unstructured.Unstructured
}

func (w *statusWriter) update(change func(*api.RunStatus)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.status)
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *statusWriter) snapshot() api.RunStatus {
	w.mu.Lock()
	defer w.mu.Unlock()
	fillDerivedFields(&w.status)
	s := w.status
	s.Faults, s.Steps, s.Results, s.Conditions = slices.Clone(s.Faults), slices.Clone(s.Steps), slices.Clone(s.Results), slices.Clone(s.Conditions)
	return s
}

// save stores the latest status, and retries on failure.
func (w *statusWriter) save(ctx context.Context) error {
	return w.write(ctx, func() error {
		status := w.snapshot()
		if stored, _, _ := unstructured.NestedString(w.object.Object, "status", "verdict"); stored != "" && stored != string(status.Verdict) {
			return errSuperseded
		}
		for i := range status.Results {
			// The controller's address for its own cluster means nothing outside it, so readers fill in theirs.
			if result := &status.Results[i]; result.Cluster == cluster.Address(w.config) {
				result.Cluster = ""
			}
		}
		shrinkResults(&status)
		return w.updateStatus(ctx, w.object, status)
	})
}

// saveProgress stores changes as they come, until the context ends.
func (w *statusWriter) saveProgress(ctx context.Context) {
	for cluster.Sleep(ctx, progressInterval) {
		select {
		case <-w.changed:
			// The error can be ignored: the next save that the run depends on fails in the same way.
			_ = w.save(ctx)
		case <-ctx.Done():
		}
	}
}

func (w *statusWriter) setFinalizer(ctx context.Context, wanted bool) error {
	return w.write(ctx, func() error {
		if wanted && w.object.GetDeletionTimestamp() != nil && !slices.Contains(w.object.GetFinalizers(), api.Finalizer) {
			return errGone
		}
		patched, err := api.SetFinalizer(ctx, w.objects(w.kind, w.namespace), w.object, wanted)
		if err == nil {
			w.object = patched
		}
		return err
	})
}

// write repeats an attempt until it works, the context ends, or the run is no longer this controller's.
func (w *statusWriter) write(ctx context.Context, attempt func() error) error {
	var err error
	cluster.Poll(ctx, 50*time.Millisecond, maxBackoff, func() bool {
		err = w.try(ctx, attempt)
		if err == nil || errors.Is(err, errGone) || errors.Is(err, errSuperseded) || ctx.Err() != nil {
			return true
		}
		w.Log.Error(err, "cannot store the run; trying again", "kind", w.kind, "namespace", w.namespace, "name", w.name)
		return false
	})
	return err
}

func (w *statusWriter) try(ctx context.Context, attempt func() error) error {
	w.writing.Lock()
	defer w.writing.Unlock()
	err := attempt()
	if apierrors.IsConflict(err) {
		var current *unstructured.Unstructured
		current, err = w.objects(w.kind, w.namespace).Get(ctx, w.name, metav1.GetOptions{})
		if err == nil && current.GetUID() != w.uid {
			return errGone
		} else if err == nil {
			w.object = current
			err = attempt()
		}
	}
	if cluster.IsAbsent(err) {
		return errGone
	}
	return err
}
