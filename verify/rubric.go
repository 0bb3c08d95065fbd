package verify

import (
	"slices"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/reports"
)

// rubric is the operator's contract, worst first. Each row has the oracle that says whether its violation is earned.
var rubric = []struct {
	code   reports.Code
	points int
	earned func(*history) bool
}{
	{reports.Destroyed, 100, onlyInTrials},
	{reports.NotRecreated, 100, (*history).notRecreated},
	{reports.NotRepaired, 100, func(h *history) bool { return !h.cameBack() && h.last().target.presence == faulted }},
	{reports.NotRecovered, 100, (*history).notRecovered},
	{reports.NotCleanedUp, 100, func(h *history) bool { return len(h.problems(reports.NotCleanedUp)) > 0 || h.stillLeaving() }},
	{reports.StuckTerminating, 100, (*history).stuckTerminating},
	{reports.SpecDrift, 60, func(h *history) bool { return len(h.last().target.drift.Content) > 0 && !h.unstable() }},
	{reports.BrokenReference, 60, hasProblem(reports.BrokenReference)},
	{reports.OperatorCrashLoop, 60, func(h *history) bool { return h.crashLoop() != nil }},
	{reports.DependentsNotRecovered, 50, hasProblem(reports.DependentsNotRecovered)},
	{reports.Duplicated, 50, hasProblem(reports.Duplicated)},
	{reports.LeftBehind, 50, hasProblem(reports.LeftBehind)},
	{reports.Unstable, 50, (*history).unstable},
	{reports.NeedlessRollout, 50, onlyInTrials},
	{reports.CollateralDamage, 25, func(h *history) bool { return len(h.collateralChecks()) > 0 || h.restarted() }},
	{reports.DataRegenerated, 20, func(h *history) bool { return h.drifted(regenerated) }},
	{reports.MetadataDrift, 20, func(h *history) bool { return h.drifted(lost) }},
	{reports.SlowRecovery, 15, (*history).slowRecovery},
	{reports.ExcessiveReconciles, 15, func(h *history) bool { return h.tooManyCycles() || h.stillWriting() && h.settled() }},
}

// onlyInTrials is for the violations that a copy's goal finds.
func onlyInTrials(*history) bool { return false }

// score gives a result its violations, worst first, and the verdict and the score that follow from them.
func score(result *reports.Result, violations []reports.Violation) {
	points := 100
	result.Verdict, result.Violations = reports.Resilient, nil
	for _, row := range rubric {
		earned := slices.DeleteFunc(slices.Clone(violations), func(v reports.Violation) bool { return v.Code != row.code })
		if len(earned) > 0 {
			points, result.Violations = max(0, points-row.points), append(result.Violations, earned...)
		}
	}
	if result.Score = &points; len(result.Violations) > 0 {
		result.Verdict = result.Violations[0].Code.Verdict()
	}
}

// needNoTime lists what can be held against an operator whose time was cut short.
var needNoTime = []reports.Code{reports.OperatorCrashLoop, reports.CollateralDamage}

func hasProblem(code reports.Code) func(*history) bool {
	return func(h *history) bool { return len(h.problems(code)) > 0 && !h.keepsFlipping() }
}

// problems returns those at the end that earn this code.
func (h *history) problems(code reports.Code) []problem {
	return slices.DeleteFunc(slices.Clone(h.last().problems), func(p problem) bool { return p.code() != code })
}

// stillLeaving says that a Cleanup's target is in its grace period.
func (h *history) stillLeaving() bool {
	return h.Hypothesis.Expect == experiments.Cleanup && !h.cameBack() && !h.stuckTerminating()
}

func (h *history) cameBack() bool { return slices.ContainsFunc(h.samples, sample.targetIsBack) }

func (h *history) notRecreated() bool {
	return !h.cameBack() && h.last().target.presence != faulted && !h.stuckTerminating() && !h.stillLeaving()
}

func (h *history) stuckTerminating() bool {
	return h.last().target.presence == terminating && len(h.last().target.finalizers) > 0
}

func (h *history) notRecovered() bool {
	last := h.last()
	lessReady := !last.broken() && (last.target.unready != "" || last.operator.lacksPods())
	return !h.keepsFlipping() && (lessReady || slices.ContainsFunc(last.checks, h.neverReturned) || last.working() && !h.inTime(sample.working))
}

// neverReturned reports whether a check still fails at the end. It leaves out what another code
// counts: the harm that a missing or wrong object does to its own family, and a check on the very object that drifted.
func (h *history) neverReturned(check checkState) bool {
	drifted := slices.ContainsFunc(h.drifts(), func(d namedDrift) bool { return d.Wrong() && d.ref.Same(check.Ref) })
	return check.fails() && !h.cutShort() && (!check.related || !h.last().broken() && !drifted)
}

// crashLoop returns the last one that was seen, or nil.
func (h *history) crashLoop() *crashes {
	for _, s := range slices.Backward(h.samples) {
		if s.operator.crashLoop != nil {
			return s.operator.crashLoop
		}
	}
	return nil
}

func (h *history) restarted() bool {
	return len(h.last().operator.restarts) > 0 && h.crashLoop() == nil
}

func (h *history) flaps() bool {
	_, flipped := h.relapses()
	return h.keepsFlipping() || flipped > 1 && !h.settled()
}

func (h *history) unstable() bool {
	vanished, _ := h.relapses()
	return h.flaps() || h.keepsRolling() || vanished > 0 || h.cameBack() && !h.last().targetIsBack()
}

// collateralChecks returns the checks that broke for a while though they should not have, as each first broke.
func (h *history) collateralChecks() (broken []checkState) {
	for i, check := range h.last().checks {
		first := slices.IndexFunc(h.samples, func(s sample) bool { return s.checks[i].fails() })
		if first >= 0 && !h.neverReturned(check) && (check.Throughout || !check.related) {
			broken = append(broken, h.samples[first].checks[i])
		}
	}
	return broken
}

// drifts returns how the target and its dependents differ at the end.
func (h *history) drifts() []namedDrift {
	last := h.last()
	return append([]namedDrift{{last.target.ref, last.target.drift}}, last.dependentDrift...)
}

func regenerated(d compare.Drift) []reports.Difference { return d.Regenerated }
func lost(d compare.Drift) []reports.Difference        { return d.Lost }

func (h *history) drifted(part func(compare.Drift) []reports.Difference) bool {
	return slices.ContainsFunc(h.drifts(), func(d namedDrift) bool { return len(part(d.Drift)) > 0 })
}

func (h *history) slowRecovery() bool {
	took, ok := h.recovery()
	// An outage of the API server is not the operator's time.
	return ok && took > h.Hypothesis.ExpectedRecovery.Duration && !h.outage
}

func (h *history) tooManyCycles() bool {
	cycles, _ := h.cycles()
	return cycles > h.Hypothesis.MaxReconcileCycles
}
