package executor

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// This file looks up what a result says besides its verdict. None of it can fail a run.

func (e *Executor) findImage(ctx context.Context, _ scenario.Step) error {
	if e.Run.Build.Image != "" {
		return nil
	}
	if image := e.Images.Find(ctx, e.Fault.Client, e.Fault.Experiment, e.Fault.Namespace, e.Fault.Changes); image != "" {
		e.record(trace.Event{Image: image})
	}
	return nil
}

// findSelectors records nothing if it cannot look, and a lost label then counts as if something relied on it.
func (e *Executor) findSelectors(ctx context.Context, _ scenario.Step) error {
	fault, result := e.Fault.Changes.Primary(), e.timeline.Result()
	if !e.Run.Scanned || !violates(result, reports.MetadataDrift) && (!violates(result, reports.NotRepaired) || !fault.Touches("metadata", "labels")) {
		return nil
	}
	keys := []string{}
	_, err := e.view.Select(ctx, cluster.Selection{Keep: func(holder *unstructured.Unstructured) bool {
		keys = append(keys, kinds.SelectedKeys(holder, fault.Target.Object)...)
		return false
	}})
	if err == nil {
		e.record(trace.Event{Selected: &keys})
	}
	return nil
}

func (e *Executor) noteUnwatched(ctx context.Context) {
	watched := slices.DeleteFunc(slices.Clone(e.Fault.Changes.Family()), func(item change.Item) bool { return !item.IsJudged() })
	for _, c := range e.Fault.Changes {
		watched = append(watched, c.Reached()...)
	}
	var names []string
	for _, ref := range e.Fault.Managed(ctx) {
		if !kinds.For(ref.GroupKind()).ComesAndGoes && !slices.ContainsFunc(watched, func(item change.Item) bool { return item.Ref().Same(ref) }) {
			names = append(names, ref.String())
		}
	}
	if len(names) > 0 {
		e.note(*trace.ManagedUnwatched.With(phrase.Abridge(names)))
	}
}
