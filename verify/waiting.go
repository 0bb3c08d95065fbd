package verify

import (
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// Done reports whether the current step has nothing more to wait for. For AwaitRecovery, that is whether the run may end.
func (t *Timeline) Done() bool {
	switch h := t.fault; t.step.Do {
	case scenario.AwaitSteady:
		return len(t.Unsteady()) == 0
	case scenario.Probe:
		return t.probes.decided()
	case scenario.AwaitEffect:
		// An operator that has already undone the fault has shown its effect well enough.
		return t.TargetIsBack() || h.abortedBy != nil
	case scenario.Hold:
		return t.AllCorrect() || h.abortedBy != nil
	case scenario.Diagnose:
		return h.diagnosis.back
	default:
		return h.over
	}
}

// Deadline returns when the current step stops waiting, counted from the start of the run.
// At AwaitRecovery's deadline everything must be read again, and the run ends unless that changes anything.
func (t *Timeline) Deadline() time.Duration {
	switch h := t.fault; t.step.Do {
	case scenario.AwaitSteady:
		return t.stepAt + t.step.For
	case scenario.AwaitGoal:
		return t.copy.endsAt()
	case scenario.AwaitEffect:
		return h.injectedAt + t.step.For
	case scenario.Hold:
		return h.injectedAt + h.limitFrom
	case scenario.Diagnose:
		return h.injectedAt + h.diagnosis.touchedAt + h.diagnosis.Wait
	default:
		return h.injectedAt + h.endsAt()
	}
}

func (h *history) endsAt() time.Duration {
	if (h.keepsFlipping() || h.last().owner.gone) && !h.blind {
		return 0
	}
	if h.last().heldBy != "" {
		return max(h.limit, h.TTL)
	}
	if correctSince, _ := h.since(sample.correct); !h.last().calm() || correctSince > h.limit {
		return h.limit
	}
	end := max(h.lastChange, min(h.rollouts.last, h.limit)) + h.Settle
	if h.writes <= h.Hypothesis.MaxReconcileCycles {
		// Only waiting shows whether the writes stop.
		end = max(end, min(h.lastWrite, h.limit)+h.Settle)
	}
	return min(end, h.limit+2*h.Settle)
}

// Unsteady says how the steady state fails now, in a sentence for each failure.
func (t *Timeline) Unsteady() (failures []string) {
	for i := range t.seen.checks {
		if check := t.seen.check(i, nil); check.failure != nil && !check.Afterwards {
			failures = append(failures, check.String())
		}
	}
	if pod := t.seen.crashLoopingPod(); pod != "" {
		failures = append(failures, "the operator's pod "+pod+" is crash-looping")
	}
	return failures
}

// TargetIsBack reports whether the fault has been undone in every target.
func (t *Timeline) TargetIsBack() bool { return t.fault.last().targetIsBack() }

// AllCorrect reports whether everything that is watched is as it was before the fault.
func (t *Timeline) AllCorrect() bool { return t.fault.last().correct() }

// Aborted reports whether a check ended the fault before the operator had had its time.
func (t *Timeline) Aborted() bool { return t.fault.cutShort() }

// HeldByOthers reports whether another controller's finalizer has held a deleted object for the whole ttl.
func (t *Timeline) HeldByOthers() bool { return t.fault.over && t.fault.last().heldBy != "" }

// Blind reports whether the API server was out of reach at the end, so that no verdict can follow.
func (t *Timeline) Blind() bool { return t.fault.blind }

// Renamed maps each target that came back under another name to that name.
func (t *Timeline) Renamed() map[cluster.Ref]string {
	if t.fault == nil {
		return nil
	}
	return t.fault.renamed
}

// InjectedAt returns when the fault took effect, counted from the start of the run.
func (t *Timeline) InjectedAt() (at time.Duration, injected bool) {
	if t.fault == nil {
		return 0, false
	}
	return t.fault.injectedAt, true
}
