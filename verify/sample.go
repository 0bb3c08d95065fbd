package verify

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/reports"
)

// sample is the state of everything that is watched, at one moment.
type sample struct {
	at     time.Duration
	target targetState
	// problems lists what else is wrong, and dependentDrift how the dependents and siblings that are there differ.
	problems       []problem
	dependentDrift []namedDrift
	checks         []checkState
	operator       operatorState
	// heldBy names another controller's finalizer that keeps the operator waiting.
	heldBy string
	owner  ownerState
	// live says that all watches are up.
	live bool
}

type presence int

const (
	untouched presence = iota
	terminating
	missing
	// faulted still holds an injected value, or is what the fault created.
	faulted
	back
)

// targetState is the state of the target. Of several targets, it is the one that is furthest from correct.
type targetState struct {
	ref      cluster.Ref
	presence presence
	injected []reports.Difference
	// removed says that the target is gone for good, which under Cleanup counts as back.
	removed bool
	// name and uid are the successor's.
	name       string
	uid        types.UID
	finalizers []string
	drift      compare.Drift
	unready    string
}

type namedDrift struct {
	ref cluster.Ref
	compare.Drift
}

type checkState struct {
	trace.Check
	// failure is nil while the check holds.
	failure *trace.Fact
	// related marks a check on a faulted object, its owner or its dependent.
	related bool
}

func (c checkState) fails() bool { return c.failure != nil }

// intact says that the successor is there, with the content that the target had.
func (t targetState) intact() bool { return t.presence == back && len(t.drift.Content) == 0 }

func (t targetState) progress() int {
	return int(t.presence) + slices.Index([]bool{t.intact(), !t.drift.Wrong(), t.unready == "", false}, false)
}

func (s sample) targetIsBack() bool { return s.target.presence == back }

// broken says that the target, or something that was deleted with it, is missing or has other content.
func (s sample) broken() bool { return !s.target.intact() || len(s.problems) > 0 }

func (s sample) checksHold() bool { return !slices.ContainsFunc(s.checks, checkState.fails) }

// working is correct, except that it allows drift that only degrades the verdict.
func (s sample) working() bool {
	return !s.broken() && s.target.unready == "" && s.checksHold() && !s.operator.lacksPods()
}

func (s sample) correct() bool {
	return s.working() && !s.target.drift.Wrong() && !slices.ContainsFunc(s.dependentDrift, namedDrift.Wrong)
}

// calm says that only the settle time is left to wait. An operator that has crashed once is waited for, to tell a restart from a crash loop.
func (s sample) calm() bool {
	return s.correct() && s.live && (!s.operator.down || s.operator.crashLoop != nil)
}

// sameState ignores details, so that a value that changes for ever does not grow the history for ever.
func (s sample) sameState(other sample) bool {
	flags := func(s sample) [12]bool {
		return [12]bool{
			s.target.intact(), s.target.drift.Wrong(), s.target.unready == "", len(s.problems) == 0,
			s.correct(), s.working(), s.live, s.operator.down, s.operator.crashLoop == nil,
			s.heldBy == "", s.owner.gone, s.owner.changed,
		}
	}
	return s.target.presence == other.target.presence && s.target.uid == other.target.uid && flags(s) == flags(other) &&
		len(s.operator.restarts) == len(other.operator.restarts) &&
		slices.EqualFunc(s.checks, other.checks, func(a, b checkState) bool { return a.fails() == b.fails() })
}

// sampler compares what the watches see with the baseline.
type sampler struct {
	trace.Baseline
	seen     *seenObjects
	targets  []*faultedObject
	operator *operatorPods
	// renamed maps each target that came back under another name to that name.
	renamed map[cluster.Ref]string
	// execEnded says that the fault of an Exec is over, which no object shows.
	execEnded    bool
	leftToOthers []cluster.Ref
	// atLift holds the members of the family as they were when the fault ended. It is nil until then.
	atLift map[trace.Watch]*unstructured.Unstructured
}

func newSampler(seen *seenObjects, baseline trace.Baseline) *sampler {
	s := &sampler{Baseline: baseline, seen: seen, operator: newOperatorPods(seen, baseline)}
	for _, c := range baseline.Changes {
		s.targets = append(s.targets, newFaultedObject(seen, c, baseline))
	}
	return s
}

func (s *sampler) sample() sample {
	now := sample{live: !s.seen.down, operator: s.operator.state()}
	for _, f := range s.targets {
		now.heldBy = cmp.Or(now.heldBy, f.othersFinalizers())
	}
	now.owner = s.ownerState()
	if s.Hypothesis.Expect == experiments.Cleanup {
		return s.cleanupSample(now)
	}
	var claimed []types.UID
	s.renamed = map[cluster.Ref]string{}
	for i, f := range s.targets {
		state, successor := f.targetState(claimed, s.execEnded)
		if i == 0 || state.progress() < now.target.progress() {
			now.target = state
		}
		if successor == nil {
			continue
		}
		// Two changes may have one object, so only a successor with a new name is claimed.
		if successor.GetName() != state.ref.Name {
			s.renamed[state.ref], claimed = successor.GetName(), append(claimed, successor.GetUID())
		}
		problems, drifts := f.dependentState(successor)
		now.problems, now.dependentDrift = append(now.problems, problems...), append(now.dependentDrift, drifts...)
	}
	problems, drifts := s.siblingState()
	now.problems = append(now.problems, slices.DeleteFunc(problems, func(p problem) bool {
		return slices.ContainsFunc(now.problems, func(known problem) bool { return known.ref == p.ref })
	})...)
	now.dependentDrift = append(now.dependentDrift, slices.DeleteFunc(drifts, func(d namedDrift) bool {
		return slices.ContainsFunc(now.dependentDrift, func(known namedDrift) bool { return known.ref == d.ref })
	})...)
	if now.targetIsBack() {
		now.problems = slices.Concat(now.problems, s.extraCopies(), s.brokenReferences(), s.leftBehind())
	}
	// When the operator is to repair an Exec, only the checks can show the fault and its repair.
	shownByChecks := s.Hypothesis.Expect == experiments.Repair && s.Changes.Primary().Action == injectors.Exec
	for i := range s.seen.checks {
		check := s.seen.check(i, s.renamed)
		check.related = shownByChecks || slices.Contains(s.Related, i)
		now.checks = append(now.checks, check)
	}
	if shownByChecks && !now.checksHold() && !s.execEnded {
		s.execEnded = true
		return s.sample()
	}
	return now
}
