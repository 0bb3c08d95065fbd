package verify

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// rollouts follows the pod templates of the family. Every change to one replaces its pods,
// even a change that a comparison passes over, such as a new order of the environment.
type rollouts struct {
	// earlier holds the templates that each workload has had.
	earlier map[types.UID][]any
	// of is the workload that has changed most often, count how often, and returns how often to an earlier template.
	of             cluster.Ref
	count, returns int
	last           time.Duration
}

// mostTemplates bounds the memory for a template that changes for ever.
const mostTemplates = 16

func (r *rollouts) add(before, after *unstructured.Unstructured, at time.Duration) {
	if before == nil || after == nil || before.GetUID() != after.GetUID() || !kinds.Of(after).RunsPods {
		return
	}
	template := fieldpath.Keys("spec", "template")
	was, is := template.Value(before.Object), template.Value(after.Object)
	if fieldpath.Equal(was, is) {
		return
	}
	if r.earlier == nil {
		r.earlier = map[types.UID][]any{}
	}
	earlier := r.earlier[after.GetUID()]
	if slices.ContainsFunc(earlier, func(old any) bool { return fieldpath.Equal(old, is) }) {
		r.returns++
	}
	if len(earlier) < mostTemplates {
		earlier = append(earlier, was)
	}
	r.earlier[after.GetUID()], r.last = earlier, at
	if len(earlier) >= r.count {
		r.of, r.count = cluster.RefOf(after), len(earlier)
	}
}

// neverEnd is true once a template has gone back and forth, or has changed more often than any recovery needs.
func (r *rollouts) neverEnd() bool { return r.returns >= 4 || r.count >= mostTemplates }

// keepsRolling reports whether a workload was still being rolled out at the end.
func (h *history) keepsRolling() bool {
	return h.rollouts.neverEnd() || h.rollouts.count >= 3 && h.over && h.end < h.rollouts.last+h.Settle
}
