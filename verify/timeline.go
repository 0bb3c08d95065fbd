// Package verify works out from a trace whether a run may end, and what its result is.
// It is pure: it reaches no cluster, and reads no clock.
package verify

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Timeline is what a trace says so far. The executor adds each event as it records it, and `judge` those of a file.
type Timeline struct {
	// result holds what the trace states outright: the run's names, its plan, its notes and its revert.
	result   reports.Result
	step     scenario.Step
	stepAt   time.Duration
	stop     *trace.Stop
	beside   *trace.Fact
	firstTry *reports.Violation

	seen seenObjects
	// armed is set by the baseline, and fault once the API server has confirmed the injection.
	armed  *sampler
	fault  *history
	probes *probeTally
	// copy is set if the run is judged by the state in which a copy ends.
	copy *copyHistory
	lab  labFacts
}

// Judge returns the result of a whole trace.
func Judge(events []trace.Event) reports.Result {
	var t Timeline
	for _, event := range events {
		t.Add(event)
	}
	return t.Result()
}

// Add takes in the next event.
func (t *Timeline) Add(e trace.Event) {
	switch {
	case e.Started != nil:
		t.result = e.Started.Run
	case e.Planned != nil:
		t.result.Target, t.result.Plan, t.result.GeneratedName = e.Planned.Target, e.Planned.Plan, e.Planned.GeneratedName
	case e.FirstTry != nil:
		t.firstTry, t.result.SecondTry = e.FirstTry, true
	case e.Image != "":
		t.result.Build.Image = e.Image
	case e.Step != nil:
		t.step, t.stepAt = *e.Step, e.At
		if t.step.Do == scenario.Probe {
			t.probes = &probeTally{Probing: t.step.Probing}
		}
	case e.Watching != nil && t.fault == nil:
		t.seen, t.armed = newSeenObjects(*e.Watching), nil
		t.note(e.Watching.Notes...)
	case e.Observed != nil && t.fault == nil:
		t.seen.update(*e.Observed)
	case e.Baseline != nil && t.fault == nil:
		t.armed = newSampler(&t.seen, *e.Baseline)
	case e.Applied != nil && t.armed != nil:
		t.fault = newHistory(t.armed, *e.Applied, e.At, t.step.For)
	case e.Following != nil:
		t.copy = newCopyHistory(*e.Following)
	case e.Probed != nil && t.probes != nil:
		t.probes.count(t.Unsteady(), e.Probed.Error)
	case e.Reverted != nil:
		t.result.Revert, t.result.Backup = e.Reverted.Outcome, e.Reverted.Backup
	case e.Note != nil && e.Note.Code == trace.RanBeside:
		t.beside = e.Note
	case e.Note != nil:
		t.note(*e.Note)
	case e.Stopped != nil:
		t.stop = e.Stopped
	case e.Mark == trace.Finished:
		t.result.DurationSeconds = phrase.InSeconds(e.At)
	}
	if t.fault != nil {
		t.fault.add(e, t.step)
	}
	if t.copy != nil {
		t.copy.add(e)
	}
	t.lab.add(e)
}

func (t *Timeline) note(facts ...trace.Fact) {
	for _, fact := range facts {
		if note := fact.String(); !slices.Contains(t.result.Notes, note) {
			t.result.Notes = append(slices.Clip(t.result.Notes), note)
		}
	}
}

// Result returns the run's result, as far as the trace has got.
func (t *Timeline) Result() reports.Result {
	result := t.result
	result.Timeline = t.Events()
	switch {
	case t.stop != nil:
		result.Verdict, result.Reason, result.Interrupted = t.stop.Verdict, t.stop.Reason.String(), t.stop.Interrupted
	case t.probes != nil:
		result.Verdict, result.Reason = t.probes.verdict()
	case t.fault != nil && t.fault.over:
		t.fault.judge(&result)
	case t.copy != nil && t.copy.over:
		t.copy.judge(&result)
	default:
		result.Verdict, result.Reason = reports.Inconclusive, "the run ended before the operator could be judged"
	}
	if t.beside != nil && result.Score != nil {
		result.Notes = append(slices.Clip(result.Notes), t.beside.String())
	}
	if result.Trial != nil {
		t.lab.complete(&result)
	}
	if t.firstTry != nil {
		result.Notes = append(slices.Clip(result.Notes), describeFirstTry(*t.firstTry, result))
	}
	return result
}

func describeFirstTry(first reports.Violation, second reports.Result) string {
	switch {
	case second.Verdict.Fails():
		return "confirmed: it failed twice in a row"
	case second.Trial != nil:
		return fmt.Sprintf("a first try on another copy failed (%s: %s), so it may be flaky", first.Code, first.Message)
	}
	return fmt.Sprintf("a first try failed (%s: %s), which an earlier test may have caused; --repeat shows whether it is flaky", first.Code, first.Message)
}

// Events returns what has happened since the fault, in order.
func (t *Timeline) Events() []reports.Event {
	var events []reports.Event
	if t.fault != nil {
		events = t.fault.narrate()
	} else if t.copy != nil {
		events = slices.Clone(t.copy.events)
	}
	slices.SortStableFunc(events, func(a, b reports.Event) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return events
}
