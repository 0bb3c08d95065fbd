package verify

import (
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// judge fills in the result's verdict, score, violations and measurements.
func (h *history) judge(result *reports.Result) {
	result.Notes = slices.Concat(result.Notes, h.remarks())
	if doubt := h.doubt(); doubt != noDoubt {
		result.Verdict, result.Reason = reports.Inconclusive, h.explain(doubt)
		return
	}
	var violations []reports.Violation
	for _, row := range rubric {
		if row.earned(h) && (!h.cutShort() || slices.Contains(needNoTime, row.code)) {
			violations = append(violations, h.describe(row.code))
		}
	}
	score(result, violations)
	if h.creditKubernetes(result); result.Reason != "" {
		result.Score = nil
		return
	}
	if result.Scanned {
		h.markAdvisories(result.Violations)
	}
	if result.Verdict == reports.Resilient {
		result.Recovery = h.whatItShows()
	}
	cycles, from := h.cycles()
	result.ReconcileCycles, result.CyclesFrom = &cycles, from
	if took, ok := h.recovery(); ok {
		result.RecoverySeconds = new(phrase.InSeconds(took))
	}
}

func (h *history) kubernetesRepaired() bool {
	return h.liftedAt == 0 && len(h.targets) > 0 && h.targets[0].repairedBy != nil && h.targets[0].repairedBy.AreKubernetes()
}

func (h *history) whatItShows() reports.Recovery {
	if h.liftedAt > 0 || h.kubernetesRepaired() {
		return reports.Tolerated
	}
	return reports.Repaired
}

// creditKubernetes says so if Kubernetes undid the fault. That leaves a verdict only if something else shows the operator's part.
func (h *history) creditKubernetes(result *reports.Result) {
	if !h.kubernetesRepaired() {
		return
	}
	const repaired = "Kubernetes, not the operator, brought it back"
	// Whoever kills a pod knows who replaces it, and asks whether it gets ready again.
	showsMore := len(h.seen.checks) > 0 || h.seen.operator.Name != "" || kinds.Pod.Is(h.Changes.Primary().Target.Object)
	switch {
	case result.Verdict == reports.Resilient && result.Scanned:
		result.Verdict, result.Reason = reports.Skipped, repaired
	case result.Verdict == reports.Resilient && !showsMore:
		result.Verdict, result.Reason = reports.Inconclusive, repaired+", and no check shows the operator's part"
	default:
		result.Notes = append(result.Notes, repaired)
	}
}

// doubt is a reason why the history supports no verdict.
type doubt int

const (
	noDoubt doubt = iota
	blindAtTheEnd
	faultUnseen
	noCheckBroke
	outageTookTime
	kubernetesMissedService
	recoveryUntimed
	ttlTooShort
	ownerGone
	ownerChanged
	othersRestored
	toolRepaired
	othersHold
	autoscalersField
	recreatedUnderCleanup
)

func (h *history) doubt() doubt {
	switch last := h.last(); {
	case h.cutShort():
	case h.blind:
		return blindAtTheEnd
	case last.target.presence == untouched:
		return faultUnseen
	case h.missingOwner().Name != "":
		return ownerGone
	case h.ownerChangedTooSoon():
		return ownerChanged
	case h.restoredByOthers.Name != "":
		return othersRestored
	case len(h.repairingTools()) > 0:
		return toolRepaired
	case last.heldBy != "":
		return othersHold
	case last.target.removed && last.target.uid != "":
		return recreatedUnderCleanup
	case h.liftedAt == 0 && h.Changes.Primary().Touches("spec", "replicas") && last.target.presence == faulted && len(managers.Autoscaler(h.Changes.Primary().Target.Object)) > 0:
		return autoscalersField
	case last.target.presence == faulted && h.action() == injectors.Exec:
		return noCheckBroke
	case h.settled() && h.inTime(sample.correct), h.keepsFlipping():
	case h.outage:
		return outageTookTime
	case last.target.intact() && len(last.problems) == 1 && last.problems[0].kind == noEndpointSlice:
		return kubernetesMissedService
	case h.untimed:
		return recoveryUntimed
	case h.limit-h.clockStart() < h.Hypothesis.RecoveryTimeout.Duration:
		return ttlTooShort
	}
	return noDoubt
}

// repairingTools returns the deployment tools that undid the fault in the operator's place.
func (h *history) repairingTools() (tools managers.Names) {
	for _, f := range h.targets {
		if by := f.repairedBy; h.liftedAt == 0 && by != nil && by.AreTools() && by.Excludes(f.operator) {
			tools = tools.With(*by)
		}
	}
	return tools
}

// missingOwner names the top owner if that has been deleted, or a direct owner of the target that is gone at the end.
func (h *history) missingOwner() cluster.Ref {
	if i := slices.IndexFunc(h.samples, func(s sample) bool { return s.owner.gone }); i >= 0 {
		return h.samples[i].owner.ref
	}
	for _, p := range h.last().problems {
		if p.kind == siblingMissing && compare.OwnedBy(h.Changes.Primary().Target.Object, p.ref) {
			return p.ref
		}
	}
	return cluster.Ref{}
}

// ownerChangedTooSoon is false if everything was correct again before the change, and still is.
func (h *history) ownerChangedTooSoon() bool {
	first := slices.IndexFunc(h.samples, func(s sample) bool { return s.owner.changed })
	return first > 0 && (!h.samples[first-1].correct() || !h.last().correct())
}

func (h *history) action() injectors.Action { return h.Changes.Primary().Action }

func (h *history) inTime(holds func(sample) bool) bool {
	since, ok := h.since(holds)
	return ok && since <= h.limit
}

// recovery returns the time until everything last became correct. With drift that only degrades, it runs until everything was working.
func (h *history) recovery() (time.Duration, bool) {
	for _, holds := range []func(sample) bool{sample.correct, sample.working} {
		if h.inTime(holds) && !h.keepsFlipping() && !h.cutShort() {
			since, _ := h.since(holds)
			return max(0, since-h.clockStart()), true
		}
	}
	return 0, false
}

func (h *history) cycles() (count int, from string) {
	if h.metered != nil {
		return *h.metered, "metrics"
	}
	return h.writes, "writes"
}
