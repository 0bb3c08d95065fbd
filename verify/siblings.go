package verify

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// member returns a member of the family as its watch last saw it, which is nil once it is gone.
func (s *sampler) member(item change.Item) (_ *unstructured.Unstructured, watched bool) {
	watch := trace.Watch{Role: trace.Successors, Of: item.Ref()}
	_, watched = s.seen.versions[watch]
	return s.seen.object(watch), watched
}

// ownerState says what someone has done to an owner of the target that the fault did not touch.
type ownerState struct {
	ref           cluster.Ref
	gone, changed bool
}

func (s *sampler) ownerState() (state ownerState) {
	for _, item := range s.Changes.Family() {
		if item.Fate != change.Owner {
			continue
		}
		current, watched := s.member(item)
		isTarget := slices.ContainsFunc(s.targets, func(f *faultedObject) bool { return f.Target.Object.GetUID() == item.Object.GetUID() })
		if watched && !isTarget && !item.StillAsks(current) {
			return ownerState{item.Ref(), !compare.Alive(current), compare.Alive(current)}
		}
	}
	return state
}

// siblingState says what the rest of the family has lost. While an owner asks for something else, its operator may change anything.
func (s *sampler) siblingState() (problems []problem, drifts []namedDrift) {
	for _, item := range s.Changes.Family() {
		current, watched := s.member(item)
		if !compare.Alive(current) {
			current = cmp.Or(s.Changes.NextVersion(item, s.seen.objects(trace.Successors, item.Ref())), current)
		}
		switch {
		case !watched, !item.IsJudged(), item.Made, slices.Contains(s.leftToOthers, item.Ref()):
		case item.Fate == change.Owner:
			if !item.StillAsks(current) {
				return nil, nil
			}
		case !compare.Alive(current):
			problems = append(problems, problem{kind: siblingMissing, ref: item.Ref()})
		default:
			loss := compare.Loss(item.Object, current, s.targets[0].ignore...)
			if loss.Wrong() && current.GetUID() != item.Object.GetUID() {
				others := managers.OthersFields(item.Object, current, s.targets[0].operator)
				loss = compare.Loss(item.Object, current, slices.Concat(s.targets[0].ignore, others)...)
			}
			if len(loss.Content) > 0 {
				problems = append(problems, problem{kind: dependentDiffers, ref: item.Ref(), diff: loss.Content})
			}
			if loss.LosesData() {
				drifts = append(drifts, namedDrift{item.Ref(), loss})
			}
		}
	}
	return problems, drifts
}

// Untouched returns the members of the family that were watched without a break, and saw no write.
func (t *Timeline) Untouched() map[cluster.Ref]bool {
	untouched := map[cluster.Ref]bool{}
	if h := t.fault; h != nil && h.over && !h.outage && !h.cutShort() {
		for _, item := range h.Changes.Family() {
			current, _ := h.member(item)
			untouched[item.Ref()] = current != nil && current.GetResourceVersion() == item.Object.GetResourceVersion()
		}
	}
	return untouched
}

// LeftToOthers lists the members of the family that another fault has reached.
func (t *Timeline) LeftToOthers() []cluster.Ref {
	if t.fault == nil {
		return nil
	}
	return t.fault.leftToOthers
}
