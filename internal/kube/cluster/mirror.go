package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// Mirror keeps Sets of objects up to date for one goroutine. A Set changes only
// inside Next and Refresh, so its reader sees every state, in order.
type Mirror struct {
	client *Client
	sets   []*Set
	wake   chan struct{}

	mu    sync.Mutex
	queue []delivery
}

type delivery struct {
	set *Set
	event
}

// Set holds the objects of one Selection. The objects are shared, so the caller must not change them.
type Set struct {
	Selection
	mirror   *Mirror
	watch    *sharedWatch
	selector labels.Selector
	objects  map[string]*unstructured.Unstructured
	// listedVersion is the resourceVersion of the last list. Events up to it are already reflected in objects.
	listedVersion string
	down          bool
}

// Update is one change that a Mirror applied to a Set: to an object, or to whether its watch is up.
type Update struct {
	At  time.Time
	Set *Set
}

// NewMirror returns an empty Mirror, which the caller must Close.
func (c *Client) NewMirror() *Mirror {
	return &Mirror{client: c, wake: make(chan struct{}, 1)}
}

// Add returns a Set for the selected objects. The Set is empty until Start fills it.
func (m *Mirror) Add(selection Selection) *Set {
	view := m.client.OpenView(selection.Resource.scope(selection.Namespace))
	set := &Set{Selection: selection, mirror: m, watch: view.watchOf(selection.Resource), objects: map[string]*unstructured.Unstructured{}}
	m.sets = append(m.sets, set)
	return set
}

// Start returns once every Set is filled and watched. Call it again after adding more.
func (m *Mirror) Start(ctx context.Context) error {
	var unread []*Set
	for _, set := range m.sets {
		if set.selector != nil {
			continue
		}
		selector, err := labels.Parse(set.Labels)
		if err != nil {
			return err
		}
		set.selector = selector
		if err := set.watch.awaitStart(ctx); err != nil {
			return err
		}
		switch err := Retry(ctx, retryLimit, set.listen); {
		case set.Optional && apierrors.IsForbidden(err):
		case err != nil:
			return fmt.Errorf("cannot watch %s: %w", set.Resource.GroupResource(), err)
		case set.Seed != nil && set.watch.view.HasVersion(set.Seed):
			set.objects[set.Seed.GetName()], set.listedVersion = set.Seed, set.Seed.GetResourceVersion()
		case !set.StartEmpty:
			unread = append(unread, set)
		}
	}
	return m.read(ctx, unread)
}

func (s *Set) listen() error {
	s.watch.view.mu.Lock()
	defer s.watch.view.mu.Unlock()
	err := s.watch.err()
	if err == nil {
		s.watch.listeners[s] = true
	}
	return err
}

// Close releases the Mirror's share of the watches.
func (m *Mirror) Close() {
	for _, set := range m.sets {
		set.watch.view.mu.Lock()
		delete(set.watch.listeners, set)
		set.watch.view.mu.Unlock()
		set.watch.view.Close()
	}
	m.sets = nil
}

// WatchesUp reports whether every Set's watch was up, as of the last event that Next applied.
func (m *Mirror) WatchesUp() bool {
	return !slices.ContainsFunc(m.sets, func(set *Set) bool { return set.down })
}

// Refresh reads the Sets from the server. A dead connection
// looks the same as a quiet one, so a verdict must not rely only on the absence of events.
func (m *Mirror) Refresh(ctx context.Context) error {
	sets := slices.DeleteFunc(slices.Clone(m.sets), func(set *Set) bool { return set.Optional && !set.down })
	if err := m.read(ctx, sets); err != nil {
		return err
	}
	for _, set := range sets {
		set.down = set.listen() != nil
	}
	return nil
}

func (m *Mirror) read(ctx context.Context, sets []*Set) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, set := range sets {
		group.Go(func() error {
			objects, version, err := m.client.list(ctx, set.Selection)
			if err != nil {
				return err
			}
			read := map[string]*unstructured.Unstructured{}
			for _, object := range objects {
				if known := set.objects[object.GetName()]; known != nil && known.GetResourceVersion() == object.GetResourceVersion() {
					// Others share the known one.
					object = known
				}
				read[object.GetName()] = object
			}
			set.objects = read
			if version != "" {
				set.listedVersion = version
			}
			return nil
		})
	}
	return group.Wait()
}

// Next applies the next change and returns it. It returns false if the time or the context runs out first.
func (m *Mirror) Next(ctx context.Context, until time.Time) (Update, bool) {
	timer := time.NewTimer(time.Until(until))
	defer timer.Stop()
	for ctx.Err() == nil {
		if next, ok := m.dequeue(); ok {
			if update, ok := m.apply(ctx, next); ok {
				return update, true
			}
			continue
		}
		select {
		case <-m.wake:
		case <-ctx.Done():
		case <-timer.C:
			return Update{}, false
		}
	}
	return Update{}, false
}

func (m *Mirror) dequeue() (delivery, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.queue) == 0 {
		return delivery{}, false
	}
	next := m.queue[0]
	m.queue[0], m.queue = delivery{}, m.queue[1:]
	return next, true
}

func (m *Mirror) apply(ctx context.Context, next delivery) (Update, bool) {
	set := next.set
	update := Update{At: next.at, Set: set}
	if next.object == nil {
		set.down = next.down
		if !set.down {
			err := m.read(ctx, []*Set{set})
			set.down, update.At = err != nil, time.Now()
		}
		return update, true
	}
	if order, err := resourceversion.CompareResourceVersion(next.object.GetResourceVersion(), set.listedVersion); err == nil && order <= 0 {
		return update, false
	}
	name := next.object.GetName()
	before := set.objects[name]
	delete(set.objects, name)
	if !next.deleted && set.selector.Matches(labels.Set(next.object.GetLabels())) && (set.Keep == nil || set.Keep(next.object)) {
		set.objects[name] = next.object
	}
	return update, before != nil || set.objects[name] != nil
}

// enqueue runs on the watch's goroutine, so it must never block.
func (s *Set) enqueue(e event) {
	if e.object != nil && s.Name != "" && e.object.GetName() != s.Name {
		return
	}
	s.mirror.mu.Lock()
	s.mirror.queue = append(s.mirror.queue, delivery{s, e})
	s.mirror.mu.Unlock()
	select {
	case s.mirror.wake <- struct{}{}:
	default:
	}
}

// Objects returns the Set's objects, sorted by name.
func (s *Set) Objects() []*unstructured.Unstructured {
	return slices.SortedFunc(maps.Values(s.objects), func(a, b *unstructured.Unstructured) int {
		return strings.Compare(a.GetName(), b.GetName())
	})
}

// Object returns the object of a Set that selects by Name, or nil.
func (s *Set) Object() *unstructured.Unstructured { return s.objects[s.Name] }
