// Package observe watches the cluster for the executor, and turns what it sees into the data of a trace. It judges nothing.
package observe

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// Observer follows everything that one experiment is about.
type Observer struct {
	client     *cluster.Client
	experiment experiments.Experiment
	namespace  string
	plan       change.Plan

	watches []*watch
	checks  []*check
	// operator is the workload whose pods are watched, and named is target.resource if that is no workload.
	operator, named cluster.Ref
	notes           []trace.Fact
	// known holds the members of the family that are not new, or are watched already.
	known map[types.UID]bool
	trust trustState

	mirror      *cluster.Mirror
	pollers     []*poller
	stopPolling func()
}

// watch is one set of objects.
type watch struct {
	trace.Watch
	selection cluster.Selection
	set       *cluster.Set
	// recorded holds the version of each object that the trace has.
	recorded map[string]*unstructured.Unstructured
}

// Start returns what there is to see, once every watch has synced. The caller must Close the Observer, also after an error.
func (o *Observer) Start(ctx context.Context) (trace.Watching, error) {
	o.known = map[types.UID]bool{}
	o.newMembers()
	if err := o.addTrustStores(ctx); err != nil {
		return trace.Watching{}, err
	}
	for _, w := range o.watches {
		possible, err := o.prepare(ctx, w)
		if err != nil {
			return trace.Watching{}, err
		}
		if possible {
			w.set = o.mirror.Add(w.selection)
		}
	}
	o.watches = slices.DeleteFunc(o.watches, func(w *watch) bool { return w.set == nil })
	if err := o.mirror.Start(ctx); err != nil {
		return trace.Watching{}, err
	}
	if err := o.startPolling(ctx); err != nil {
		return trace.Watching{}, err
	}
	watching := trace.Watching{Operator: o.operator, First: o.changes(nil), Notes: o.notes}
	for _, c := range o.checks {
		watching.Checks = append(watching.Checks, c.recorded)
	}
	return watching, nil
}

// Close ends the Observer's use of the watches, and its polling.
func (o *Observer) Close() {
	o.stopPolling()
	o.mirror.Close()
}

// Next waits for the next change, until the time given at most, and returns when that happened.
func (o *Observer) Next(ctx context.Context, until time.Time) (_ trace.Observation, at time.Time, ok bool) {
	update, ok := o.nextUpdate(ctx, until)
	if !ok {
		return trace.Observation{}, at, false
	}
	return o.changes(func(w *watch) bool { return w.set == update.Set }), update.At, true
}

// Reread asks the API server anew, since a dead connection looks like a quiet one.
func (o *Observer) Reread(ctx context.Context, withHTTPChecks bool) trace.Observation {
	if withHTTPChecks {
		o.askAll(ctx)
	}
	err := cmp.Or(o.watchNewMembers(ctx), o.mirror.Refresh(ctx))
	observation := o.changes(nil)
	observation.Reread, observation.Down = true, observation.Down || err != nil
	return observation
}

// changes returns what the trace does not have yet. It looks at the watches that the filter accepts, or with none at all of them.
func (o *Observer) changes(filter func(*watch) bool) trace.Observation {
	observation := trace.Observation{Answers: o.newAnswers(), Down: !o.mirror.WatchesUp() || o.pollError() != nil}
	for _, w := range o.watches {
		if filter != nil && !filter(w) {
			continue
		}
		gone := w.recorded
		w.recorded = map[string]*unstructured.Unstructured{}
		for _, object := range w.set.Objects() {
			name := object.GetName()
			if was := gone[name]; was == nil || was.GetResourceVersion() != object.GetResourceVersion() {
				observation.Objects = append(observation.Objects, o.version(w, object))
			}
			w.recorded[name] = object
			delete(gone, name)
		}
		for _, name := range slices.Sorted(maps.Keys(gone)) {
			observation.Objects = append(observation.Objects, trace.Version{Watch: w.Watch, Name: name})
		}
	}
	observation.Distrust = o.newDistrust()
	return observation
}

// version makes the checks on an object at once, since they may need the values that a trace leaves out.
func (o *Observer) version(w *watch, object *unstructured.Unstructured) trace.Version {
	version := trace.Version{Watch: w.Watch, Name: object.GetName(), Object: object, Fails: map[int]*trace.Fact{}}
	if w.Role == trace.Checked || w.Role == trace.TrustStore {
		version.Object = cluster.RefOf(object).Stub()
	}
	renamed := w.Role == trace.Successors && object.GetName() != w.Of.Name
	for i, c := range o.checks {
		if c.Type != experiments.HTTP && c.recorded.Ref == w.Of && (w.Role == trace.Checked || renamed) {
			if failure := c.failure(object); failure != nil {
				version.Fails[i] = failure
			}
		}
	}
	return version
}
