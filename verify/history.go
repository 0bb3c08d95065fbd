package verify

import (
	"cmp"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// history is all that has happened since the fault. Its times count from the fault, apart from injectedAt.
type history struct {
	*sampler
	// injectedAt is the earlier of the API server's answer and the watch's news of the fault.
	injectedAt time.Duration
	// samples has an entry for each change of state. The first is the baseline.
	samples []sample

	effectSeenAt time.Duration
	// abortedBy is the check that ended the fault early, which it may do before abortableUntil.
	abortedBy      *checkState
	abortableUntil time.Duration
	// liftedAt is when operator-chaos ended the fault, and ownWritesUntil when it had finished writing.
	liftedAt, ownWritesUntil time.Duration
	// The operator's time runs from limitFrom until limit.
	limitFrom, limit time.Duration

	// releasedAt is when other controllers' finalizers last let the operator go on.
	releasedAt time.Duration
	// resumedAt is when a lab had started the operator again.
	resumedAt time.Duration
	// stalled is how much of the operator's time the API server took no writes.
	stalled time.Duration
	// restoredByOthers names an object that another run, or `clean`, put back.
	restoredByOthers cluster.Ref
	rollouts         rollouts
	// lastSeen is when the target's latest version arrived.
	lastSeen time.Duration
	// writes counts the operator's writes to the target, and metered its cycles by its own metrics.
	writes                int
	metered               *int
	lastChange, lastWrite time.Duration

	// outage says that a watch was down for a while, and blind that one was down at the last reread.
	outage, blind bool
	// untimed says that only a reread after the limit found things working.
	untimed bool
	// justReread says that no watch has reported anything since the last reread.
	justReread bool
	// over says that the observation ended, at end.
	over bool
	end  time.Duration

	// selected is as in trace.Event. It is nil if nobody has looked.
	selected *[]string

	diagnosis diagnosis
	reverts   []trace.Event
}

// diagnosis is what followed an annotation of the target's owner. Its Touch is nil if there was none.
type diagnosis struct {
	*trace.Touch
	touchedAt, backAt time.Duration
	back, complete    bool
}

func newHistory(s *sampler, applied trace.Applied, at, abortableFor time.Duration) *history {
	baseline := s.sample()
	baseline.target = targetState{ref: s.Changes.Target(), presence: untouched}
	for i, f := range s.targets {
		f.patchedVersion = applied.Versions[i]
	}
	h := &history{sampler: s, injectedAt: at, samples: []sample{baseline}, abortableUntil: abortableFor}
	h.takeSample(at)
	return h
}

func (h *history) add(e trace.Event, step scenario.Step) {
	switch at := e.At - h.injectedAt; {
	case e.Step != nil:
		h.begin(step, at)
	case e.Observed != nil && h.over:
		h.seen.update(*e.Observed)
		if !h.diagnosis.back && h.sample().targetIsBack() {
			h.diagnosis.back, h.diagnosis.backAt = true, at
		}
	case e.Observed != nil && e.Observed.Reread:
		h.reread(*e.Observed, at, step)
	case e.Observed != nil:
		wrote := h.noteVersions(e.Observed.Objects, at)
		h.seen.update(*e.Observed)
		h.takeSample(e.At)
		h.justReread = false
		if wrote {
			h.writes, h.lastWrite = h.writes+1, max(0, e.At-h.injectedAt)
		}
	case e.Stalled != nil:
		h.stalled += max(0, min(e.Stalled.To-h.injectedAt, h.limit)-max(e.Stalled.From-h.injectedAt, h.clockStart()))
		h.outage = h.outage || 2*h.stalled > min(h.limit, h.end)-h.clockStart()
	case e.LeftToOthers != nil:
		h.leftToOthers = append(h.leftToOthers, e.LeftToOthers...)
	case e.Amended != nil:
		for i, c := range e.Amended[:min(len(e.Amended), len(h.targets))] {
			h.targets[i].amend(c)
		}
	case e.Mark == trace.EffectSeen:
		h.effectSeenAt = at
	case e.Mark == trace.OperatorBack:
		h.resumedAt, h.limitFrom = at, at
	case e.Mark == trace.Lifting:
		h.liftedAt, h.writes, h.rollouts = max(at, time.Nanosecond), 0, rollouts{}
		h.noteLift()
	case e.Mark == trace.Lifted:
		h.ownWritesUntil, h.execEnded = at, true
		h.takeSample(e.At)
	case e.Counted != nil:
		h.metered = new(meteredCycles(*e.Counted, h.Hypothesis.MaxReconcileCycles))
	case e.Selected != nil:
		h.selected = e.Selected
	case e.Touched != nil:
		h.diagnosis = diagnosis{Touch: e.Touched, touchedAt: at}
	case e.Mark == trace.Diagnosed:
		h.diagnosis.complete = true
	case e.Reverted != nil && len(e.Reverted.Written) > 0:
		h.reverts = append(h.reverts, e)
	}
	if !h.over && step.Do == scenario.AwaitRecovery && h.cutShort() {
		h.over, h.end = true, h.last().at
	}
}

// hotLoop is the longest pause between two writes of an operator that wakes itself. client-go allows five requests a second by default.
const hotLoop = 250 * time.Millisecond

// noteVersions looks at who wrote the new versions, and reports whether the operator wrote the target. It comes before seen is updated.
func (h *history) noteVersions(versions []trace.Version, at time.Duration) (wrote bool) {
	for _, version := range versions {
		before, after := h.seen.versions[version.Watch][version.Name].Object, version.Object
		if version.Watch.Role != trace.Successors || after == nil || h.liftedAt > 0 && at <= h.ownWritesUntil {
			continue
		}
		isTarget := slices.ContainsFunc(h.targets, func(f *faultedObject) bool { return f.Target.Ref() == version.Watch.Of })
		isNew := before == nil || before.GetUID() != after.GetUID()
		if h.liftedAt == 0 && managers.Restored(after) && (isNew || isTarget && !managers.Restored(before)) && !slices.Contains(h.leftToOthers, version.Watch.Of) {
			h.restoredByOthers = cmp.Or(h.restoredByOthers, cluster.RefOf(after))
		}
		// A Recover's own patch, and the operator's answer to it, are meant to roll pods.
		if h.liftedAt > 0 || h.Hypothesis.Expect != experiments.Recover {
			h.rollouts.add(before, after, at)
		}
		// An operator may stamp each of its regular reconciles with the time.
		wrote = wrote || h.targets[0].isWrite(version, at < h.lastSeen+hotLoop)
		if isTarget {
			h.lastSeen = at
		}
	}
	return wrote
}

// clockStart is when it became the operator's turn.
func (h *history) clockStart() time.Duration { return max(h.liftedAt, h.releasedAt, h.resumedAt) }

func (h *history) begin(step scenario.Step, at time.Duration) {
	switch step.Do {
	case scenario.Hold:
		h.limitFrom = min(h.effectSeenAt+step.For, h.TTL)
	case scenario.Lift:
		h.abortableUntil = 0
	case scenario.AwaitRecovery:
		if h.liftedAt > 0 {
			// However long the revert took, or the watch took to report it, that is not the operator's time.
			backSince, _ := h.since(sample.targetIsBack)
			h.liftedAt, h.limitFrom = max(h.liftedAt, backSince), at
		}
		h.limit = h.limitFrom + step.For
		h.extendLimit()
	}
}

// extendLimit gives the operator its whole time after others have kept it waiting, as far as the ttl allows.
func (h *history) extendLimit() {
	if h.releasedAt > 0 && h.limit > 0 {
		h.limit = max(h.limit, min(h.releasedAt+h.Hypothesis.RecoveryTimeout.Duration, h.TTL))
	}
}

// reread takes in a read from the API server. Such a read ends the run if it confirms what the
// watches had said, or if it is the second in a row, since two reads of something flaky may never agree.
func (h *history) reread(observation trace.Observation, at time.Duration, step scenario.Step) {
	h.seen.update(observation)
	wasWorking := h.last().working()
	changed := !observation.Down && h.takeSample(h.injectedAt+at)
	if step.Do != scenario.AwaitRecovery {
		return
	}
	h.blind, h.outage = observation.Down, h.outage || observation.Down
	h.untimed = h.untimed || !wasWorking && h.last().working() && h.last().at > h.limit
	if h.blind && at < h.limit {
		// The settle time starts anew once the API server answers.
		h.lastChange = at
	} else if !changed || h.justReread {
		h.over, h.end = true, at
	}
	h.justReread = !h.blind
}

// takeSample reports whether the state has changed. Its time counts from the start of the run.
func (h *history) takeSample(at time.Duration) bool {
	s, last := h.sample(), h.last()
	if last.target.presence == untouched && s.target.presence != untouched {
		h.injectedAt = min(h.injectedAt, at)
	}
	s.at, h.outage = max(last.at, at-h.injectedAt), h.outage || !s.live
	if i := slices.IndexFunc(s.checks, func(c checkState) bool { return c.Abort && c.fails() }); i >= 0 && h.abortedBy == nil && s.at < h.abortableUntil {
		h.abortedBy = &s.checks[i]
	}
	if last.heldBy != "" && s.heldBy == "" {
		h.releasedAt = s.at
		h.extendLimit()
	}
	if len(h.samples) > 1 && last.sameState(s) {
		s.at = last.at
		h.samples[len(h.samples)-1] = s
		return false
	}
	h.samples, h.lastChange = append(h.samples, s), s.at
	return true
}

func (h *history) last() sample { return h.samples[len(h.samples)-1] }

// since returns when the condition last became true. It reports false if the condition does not hold now.
func (h *history) since(holds func(sample) bool) (time.Duration, bool) {
	first := len(h.samples)
	for first > 1 && holds(h.samples[first-1]) {
		first--
	}
	if first == len(h.samples) {
		return 0, false
	}
	return h.samples[first].at, true
}

// relapses counts how often an intact successor vanished, and how often its content went wrong.
func (h *history) relapses() (vanished, flipped int) {
	for i := 1; i < len(h.samples); i++ {
		switch was, is := h.samples[i-1].target, h.samples[i].target; {
		case !was.intact():
		case is.presence != back:
			vanished++
		case !is.intact(), !was.drift.Wrong() && is.drift.Wrong():
			flipped++
		}
	}
	return vanished, flipped
}

// keepsFlipping is true once no later calm could make the verdict anything but Unstable.
func (h *history) keepsFlipping() bool {
	vanished, flipped := h.relapses()
	return vanished+flipped >= 3 || h.rollouts.neverEnd()
}

// cutShort says that an abort took away the operator's time to repair. Under Recover, an abort only ends the hold early.
func (h *history) cutShort() bool { return h.abortedBy != nil && h.liftedAt == 0 }

// settled says that everything stayed correct for the settle time, up to the end.
func (h *history) settled() bool {
	return h.over && !h.blind && !h.cutShort() && h.last().calm() && h.end >= h.lastChange+h.Settle
}

// stillWriting says that the operator was rewriting the target up to the end.
func (h *history) stillWriting() bool {
	return h.writes >= 3 && h.lastWrite > h.lastChange && h.end < h.lastWrite+h.Settle
}
