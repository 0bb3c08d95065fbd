package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

const mostEvents = 200

// Awaited says what the current step is waiting for. It is empty if the step announces that itself.
func (t *Timeline) Awaited() string {
	switch t.step.Do {
	case scenario.AwaitSteady:
		return "waiting for the steady state: " + t.Unsteady()[0]
	case scenario.AwaitEffect:
		return "waiting for the fault to take effect"
	case scenario.Hold:
		return "holding the fault"
	case scenario.AwaitRecovery:
		return t.fault.last().awaited()
	case scenario.AwaitGoal:
		return t.copy.awaited()
	}
	return ""
}

func (s sample) awaited() string {
	switch {
	case !s.live:
		return "waiting for the API server"
	case s.target.presence == terminating && len(s.target.finalizers) > 0:
		return "waiting for the finalizer " + strings.Join(s.target.finalizers, ", ")
	case s.heldBy != "":
		return "waiting for " + s.heldBy
	case s.target.removed && !s.correct():
		return "it is gone; waiting for the clean-up"
	case s.target.removed:
		return "it is gone; checking that nothing comes back"
	case s.target.presence == faulted:
		return fmt.Sprintf("waiting for the fault in %s to be undone", s.target.ref)
	case s.target.presence != back:
		return fmt.Sprintf("waiting for %s to come back", s.target.ref)
	case s.target.drift.Wrong():
		return "it is back, but differs in " + s.target.wrongPaths() + "; waiting for the operator to correct that"
	case s.target.unready != "":
		return "it is back; waiting for it to be ready"
	case len(s.problems) > 0 || s.working() && !s.correct():
		return "it is back; waiting for its dependents"
	case !s.checksHold():
		return "it is back; waiting for the steady state"
	case s.operator.down && s.operator.crashLoop == nil, s.operator.lacksPods():
		return "it is back; waiting for the operator to restart"
	}
	return "it is back; checking that it stays right"
}

func (t targetState) wrongPaths() string {
	return compare.Paths(slices.Concat(t.drift.Content, t.drift.Regenerated, t.drift.Lost))
}

func describeFault(changes change.Plan) string {
	verbs := map[injectors.Action]string{injectors.Delete: "deleted", injectors.Patch: "patched", injectors.Create: "created", injectors.Exec: "started the fault in"}
	var told []string
	for _, c := range changes {
		text := verbs[c.Action] + " " + c.Target.Ref().String()
		var paths []string
		for _, edit := range c.Edits {
			paths = append(paths, edit.Path.String())
		}
		if len(paths) > 0 {
			text += " (" + phrase.Abridge(paths) + ")"
		}
		told = append(told, text)
	}
	return phrase.Abridge(told)
}

// narrate words the history as the events of a result.
func (h *history) narrate() []reports.Event {
	events := []reports.Event{{Kind: reports.FaultEvent, Event: describeFault(h.Changes)}}
	add := func(at time.Duration, kind reports.EventKind, text string) {
		events = append(events, reports.Event{Seconds: phrase.InSeconds(at), Kind: kind, Event: text})
	}
	if h.effectSeenAt > 0 {
		add(h.effectSeenAt, reports.FaultEvent, "its effect is shown")
	}
	if h.resumedAt > 0 {
		add(h.resumedAt, reports.HarnessEvent, "the operator is running again")
	}
	if h.abortedBy != nil {
		add(cmp.Or(h.liftedAt, h.end), reports.HarnessEvent, "the fault is aborted: "+h.abortedBy.String())
	} else if h.liftedAt > 0 {
		add(h.liftedAt, reports.HarnessEvent, "the fault has been held, and is reverted")
	}
	for i := 1; i < len(h.samples); i++ {
		was, is := h.samples[i-1], h.samples[i]
		tell := func(kind reports.EventKind, format string, args ...any) {
			add(is.at, kind, fmt.Sprintf(format, args...))
		}
		narrateTarget(was.target, is.target, tell)
		if len(is.problems) > 0 && len(was.problems) == 0 {
			tell(reports.WrongEvent, "%s", abridge(is.problems))
		} else if len(is.problems) == 0 && len(was.problems) > 0 && is.target.presence == back {
			tell(reports.RightEvent, "%s", cmp.Or(map[reports.Code]string{reports.DependentsNotRecovered: "its dependents are back", reports.NotCleanedUp: "all that it made is gone"}[was.problems[0].code()], "that is over"))
		}
		for k, check := range is.checks {
			if failed := was.checks[k].fails(); !failed && check.fails() {
				tell(reports.WrongEvent, "check %d fails: %s", k+1, check)
			} else if failed && !check.fails() {
				tell(reports.RightEvent, "check %d holds again", k+1)
			}
		}
		if is.operator.crashLoop != nil && was.operator.crashLoop == nil {
			tell(reports.WrongEvent, "%s", is.operator.crashLoop)
		} else if len(is.operator.restarts) > len(was.operator.restarts) {
			tell(reports.WrongEvent, "the operator restarted: %s", phrase.Abridge(is.operator.restarts))
		}
		if was.live && !is.live {
			tell(reports.HarnessEvent, "lost the watch on the API server")
		} else if is.live && !was.live {
			tell(reports.HarnessEvent, "the watch is back")
		}
	}
	if len(events) > mostEvents {
		cut := reports.Event{Seconds: events[mostEvents/2].Seconds, Kind: reports.HarnessEvent, Event: fmt.Sprintf("%d events left out", len(events)-mostEvents)}
		events = slices.Concat(events[:mostEvents/2], []reports.Event{cut}, events[len(events)-mostEvents/2:])
	}
	if h.settled() {
		add(h.end, reports.RightEvent, "everything stayed right")
	}
	if d := h.diagnosis; d.Touch != nil {
		add(d.touchedAt, reports.HarnessEvent, "annotated its owner "+d.Owner.String())
		if came, _, _, _ := h.missWords(); d.back {
			add(d.backAt, reports.RightEvent, came)
		}
	}
	format := cmp.Or(map[injectors.Action]string{injectors.Create: "removed %s", injectors.Exec: "ended the fault in %s"}[h.action()], "restored %s from the backup")
	for _, e := range h.reverts {
		add(e.At-h.injectedAt, reports.HarnessEvent, fmt.Sprintf(format, abridge(e.Reverted.Written)))
	}
	return events
}

func narrateTarget(was, is targetState, tell func(reports.EventKind, string, ...any)) {
	arrived := is.presence == back && (was.presence != back || was.uid != is.uid)
	came := "it came back"
	switch {
	case is.removed && is.uid == "":
		came = "it is gone"
	case was.presence == faulted:
		came = "the fault is undone"
	case is.name != is.ref.Name && is.name != "":
		came += " as " + is.name
	}
	switch {
	case is.presence == terminating && was.presence != terminating:
		tell(reports.WrongEvent, "it is terminating")
	case is.presence == missing && was.presence == terminating:
		tell(reports.WrongEvent, "it is gone")
	case is.presence == faulted && was.presence == back:
		tell(reports.WrongEvent, "the injected value is there again")
	case is.presence == missing && was.presence == faulted:
		tell(reports.WrongEvent, "it was deleted")
	case is.presence != back && was.presence == back:
		tell(reports.WrongEvent, "it vanished again")
	case is.presence != back:
	case arrived && is.drift.Wrong():
		tell(reports.WrongEvent, "%s, and differs in %s", came, is.wrongPaths())
	case arrived && is.unready != "":
		tell(reports.WrongEvent, "%s, not ready yet", came)
	case arrived:
		tell(reports.RightEvent, "%s", came)
	case is.drift.Wrong() && !was.drift.Wrong():
		tell(reports.WrongEvent, "it now differs in %s", is.wrongPaths())
	case was.drift.Wrong() && !is.drift.Wrong():
		tell(reports.RightEvent, "its content is as it was")
	case is.unready == "" && was.unready != "":
		tell(reports.RightEvent, "it is ready")
	case is.unready != "" && was.unready == "":
		tell(reports.WrongEvent, "it is not ready: %s", is.unready)
	}
}
