package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// View follows the objects of one namespace. Everyone who has it open shares its watches.
type View struct {
	client    *Client
	namespace string
	ctx       context.Context
	stop      context.CancelFunc
	users     int // guarded by client.viewsMu

	// The Ownership's mutex guards the fields below it too.
	Ownership
	watches map[schema.GroupVersionResource]*sharedWatch
	catalog *catalog
}

// OpenView returns the namespace's View, which the caller must Close. The empty
// namespace stands for cluster-scoped objects.
func (c *Client) OpenView(namespace string) *View {
	c.viewsMu.Lock()
	defer c.viewsMu.Unlock()
	view := c.views[namespace]
	if view == nil {
		view = &View{client: c, namespace: namespace, watches: map[schema.GroupVersionResource]*sharedWatch{}, Ownership: Ownership{index: newIndex()}}
		view.ctx, view.stop = context.WithCancel(context.Background())
		c.views[namespace] = view
	}
	view.users++
	return view
}

// Close ends the watches, if nobody else has the View open.
func (v *View) Close() {
	v.client.viewsMu.Lock()
	defer v.client.viewsMu.Unlock()
	v.users--
	if v.users == 0 {
		v.stop()
		delete(v.client.views, v.namespace)
	}
}

func (v *View) watchOf(resource Resource) *sharedWatch {
	v.mu.Lock()
	defer v.mu.Unlock()
	w := v.watches[resource.GroupVersionResource]
	if w == nil {
		w = &sharedWatch{view: v, resource: resource, started: make(chan struct{}), listeners: map[*Set]bool{}}
		v.watches[resource.GroupVersionResource] = w
		go w.run(v.ctx)
	}
	return w
}

func (w *sharedWatch) awaitStart(ctx context.Context) error {
	select {
	case <-w.started:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Gaps lists the resources that Index could not read.
type Gaps struct {
	// Forbidden lists the resources that the caller may not list, and Down lists those whose API failed.
	Forbidden, Down []string
}

// Notes returns a sentence for each sort of gap.
func (g Gaps) Notes() []string {
	var notes []string
	if len(g.Forbidden) > 0 {
		notes = append(notes, "did not look for owned objects among kinds that the caller may not list: "+phrase.Abridge(g.Forbidden))
	}
	if len(g.Down) > 0 {
		notes = append(notes, "did not look for owned objects in APIs that are down: "+phrase.Abridge(g.Down))
	}
	return notes
}

// Index watches every kind in the namespace, so that Dependents, Ancestors and AwaitQuiet know of all objects. If a built-in kind
// cannot be watched, that is an error and not a gap, because garbage collection could still delete objects of that kind.
func (v *View) Index(ctx context.Context) (Gaps, error) {
	known, err := v.currentCatalog(ctx)
	if err != nil {
		return Gaps{}, err
	}
	var watches []*sharedWatch
	for _, resource := range known.collectable(v.namespace != "") {
		watches = append(watches, v.watchOf(resource))
	}
	for _, w := range watches {
		if err := w.awaitStart(ctx); err != nil {
			return Gaps{}, err
		}
	}
	Poll(ctx, 20*time.Millisecond, 500*time.Millisecond, func() bool { return !slices.ContainsFunc(watches, (*sharedWatch).isReconnecting) })
	var gaps Gaps
	err = Retry(ctx, retryLimit, func() (err error) {
		gaps, err = v.gaps(watches)
		return err
	})
	gaps.Down = append(gaps.Down, known.downWithObjects()...)
	slices.Sort(gaps.Down)
	return gaps, err
}

// reconnectLimit allows for a watch that a busy server has dropped, and for a new CRD whose storage is not ready yet.
const reconnectLimit = 5 * time.Second

// isReconnecting reports whether it is too soon to say that a custom kind's API is down.
func (w *sharedWatch) isReconnecting() bool {
	w.view.mu.Lock()
	defer w.view.mu.Unlock()
	return IsTransient(w.err()) && time.Since(w.downSince) < reconnectLimit && !scheme.Scheme.IsGroupRegistered(w.resource.Group)
}

// currentCatalog reads discovery again for each new View, and every 30 seconds for a View that stays open.
func (v *View) currentCatalog(ctx context.Context) (*catalog, error) {
	v.mu.Lock()
	known := v.catalog
	v.mu.Unlock()
	if known != nil && time.Since(known.readAt) < 30*time.Second {
		return known, nil
	}
	known, err := v.client.discover(ctx, time.Now().Add(-catalogFresh))
	v.mu.Lock()
	defer v.mu.Unlock()
	v.catalog = known
	return known, err
}

func (v *View) gaps(watches []*sharedWatch) (Gaps, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	var gaps Gaps
	for _, w := range watches {
		name := w.resource.GroupResource().String()
		switch err := w.err(); {
		case apierrors.IsForbidden(w.listErr):
			gaps.Forbidden = append(gaps.Forbidden, name)
		case err == nil, apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		case scheme.Scheme.IsGroupRegistered(w.resource.Group):
			return gaps, fmt.Errorf("cannot watch %s in %s: %w", name, v.namespace, err)
		default:
			gaps.Down = append(gaps.Down, name)
		}
	}
	return gaps, nil
}

// Select returns the objects of every indexed kind that the selection's Labels and Keep accept.
func (v *View) Select(ctx context.Context, selection Selection) ([]*unstructured.Unstructured, error) {
	known, err := v.currentCatalog(ctx)
	if err != nil {
		return nil, err
	}
	var all []*unstructured.Unstructured
	for _, resource := range known.collectable(v.namespace != "") {
		w := v.watchOf(resource)
		v.mu.Lock()
		inGaps := w.listErr != nil
		v.mu.Unlock()
		if inGaps {
			continue
		}
		selection.Resource, selection.Namespace = resource, v.namespace
		objects, err := v.client.List(ctx, selection)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// AwaitQuiet waits until neither the objects nor their dependents have been written for quietFor. That time
// starts no earlier than since. It returns false if the limit or the context ends first.
func (v *View) AwaitQuiet(ctx context.Context, family []types.UID, since time.Time, quietFor, limit time.Duration) bool {
	deadline := time.Now().Add(limit)
	for {
		last := since
		v.mu.Lock()
		for _, uid := range family {
			if at := v.index.lastWrite[uid]; at.After(last) {
				last = at
			}
		}
		v.mu.Unlock()
		left := time.Until(last.Add(quietFor))
		if left <= 0 {
			return true
		}
		if time.Now().After(deadline) || !Sleep(ctx, min(left, time.Until(deadline))) {
			return false
		}
	}
}
