package audit

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
)

// resourceCopy is one copy of a sample, with all that the operator has made for it. It is an executor.Copy.
type resourceCopy struct {
	*subject
	wave      *wave
	namespace string
	resource  cluster.Ref

	mu      sync.Mutex
	objects map[types.UID]*unstructured.Unstructured
	changes []timedChange
	wake    chan struct{}
}

type timedChange struct {
	trace.Member
	at time.Time
}

// newCopy makes no request. A copy that is alone gets whatever the operator makes, wherever that is.
func (w *wave) newCopy(s *subject) *resourceCopy {
	c := &resourceCopy{subject: s, wave: w, namespace: s.home, objects: map[types.UID]*unstructured.Unstructured{}, wake: make(chan struct{}, 1)}
	if !s.staysHome {
		c.namespace = "audit-" + rand.String(6)
	}
	c.resource = s.kind.Ref(c.namespace, s.versions[0].Resource.GetName())
	w.census.enrol(c, w.isSolo())
	w.inUse = append(w.inUse, c)
	return c
}

func (c *resourceCopy) hasOwnNamespace() bool { return c.namespace != c.home }

// isNamedIn reports whether any of the texts can only be about this copy.
func (c *resourceCopy) isNamedIn(texts ...string) bool {
	return c.hasOwnNamespace() && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, c.namespace) })
}

// needs reports whether the object is the copy's namespace, or comes with the sample.
func (c *resourceCopy) needs(ref cluster.Ref) bool {
	return ref.Same(cluster.RefTo(kinds.Namespace, "", c.namespace)) || slices.ContainsFunc(c.versions, func(sample project.Sample) bool {
		return slices.ContainsFunc(sample.Needs, func(need project.Object) bool {
			isNeed := need.GetName() == ref.Name && need.GroupVersionKind().GroupKind() == ref.GroupKind()
			return isNeed || kinds.Namespace.Matches(ref.GroupKind()) && need.GetNamespace() == ref.Name
		})
	})
}

func (c *resourceCopy) see(object *unstructured.Unstructured, gone bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.objects[object.GetUID()] = object
	if gone {
		delete(c.objects, object.GetUID())
	}
	if c.changes != nil {
		c.changes = append(c.changes, timedChange{trace.Member{Object: object, Gone: gone}, time.Now()})
	}
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *resourceCopy) State() endstate.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state()
}

func (c *resourceCopy) state() endstate.State {
	return endstate.State{Resource: c.resource, Namespace: c.namespace, Home: c.home}.With(slices.Collect(maps.Values(c.objects)))
}

func (c *resourceCopy) Follow() endstate.State {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes = []timedChange{}
	return c.state()
}

// unfollow keeps the changes of a copy that nobody watches from piling up.
func (c *resourceCopy) unfollow() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes = nil
}

func (c *resourceCopy) Next(ctx context.Context, until time.Time) (trace.Member, time.Time, bool) {
	timeout := time.After(time.Until(until))
	for {
		if next, ok := c.dequeue(); ok {
			return next.Member, next.at, true
		}
		select {
		case <-c.wake:
		case <-ctx.Done():
			return trace.Member{}, time.Time{}, false
		case <-timeout:
			return trace.Member{}, time.Time{}, false
		}
	}
}

func (c *resourceCopy) dequeue() (next timedChange, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.changes) > 0 {
		next, c.changes, ok = c.changes[0], c.changes[1:], true
	}
	return next, ok
}

func (c *resourceCopy) Reference(stage int) endstate.Reference { return c.references[stage] }

func (c *resourceCopy) Panic() string {
	const widest = 600
	for _, line := range c.wave.lab.Operator().Panics()[c.wave.earlierPanics:] {
		if c.wave.isSolo() || c.isNamedIn(line) {
			return terminal.Truncate(line, widest)
		}
	}
	return ""
}
