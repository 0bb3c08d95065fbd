// Package sample makes up results, for the tests of the code that shows them.
package sample

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/reports"
)

// FirstDay is when the runs of day 0 begin.
var FirstDay = time.Date(2026, time.March, 2, 2, 0, 0, 0, time.UTC)

// Run returns the result of a run that deleted a component's object, the given number of days after FirstDay.
func Run(day int, component, kind string, verdict reports.Verdict) reports.Result {
	name := component + "-" + strings.ToLower(kind)
	run := reports.Result{
		UID: fmt.Sprintf("%s-%d", name, day), Experiment: name, Operator: "shop", Component: component, Type: "ResourceDeletion",
		Target:  reports.Object{APIVersion: "v1", Kind: kind, Namespace: "shop", Name: component},
		Source:  name + ".yaml:1",
		Verdict: verdict, Revert: reports.NotNeeded, StartedAt: FirstDay.AddDate(0, 0, day),
	}
	target := run.Target.String()
	deleted := []reports.Event{
		{Seconds: -0.012, Event: "backed up", Kind: reports.HarnessEvent},
		{Seconds: 0, Event: "deleted " + target, Kind: reports.FaultEvent},
		{Seconds: 0.004, Event: target + " is missing", Kind: reports.WrongEvent},
	}
	switch verdict {
	case reports.Resilient:
		run.Score, run.RecoverySeconds, run.ReconcileCycles, run.CyclesFrom = new(100), new(0.018), new(1), "metrics"
		run.Recovery, run.DurationSeconds = reports.Repaired, 2.1
		run.Timeline = deleted
		run.Timeline = append(run.Timeline, reports.Event{Seconds: 0.018, Event: target + " is back", Kind: reports.RightEvent})
	case reports.Degraded:
		run.Score, run.RecoverySeconds, run.ReconcileCycles, run.CyclesFrom = new(80), new(1.25), new(2), "writes"
		run.DurationSeconds = 3.3
		run.Violations = []reports.Violation{{
			Code: reports.MetadataDrift, Message: "it came back without a label", Hint: "set the labels where the object is built",
			Diff: []reports.Difference{{Path: "metadata.labels.tier", Before: json.RawMessage(`"gold"`), After: json.RawMessage(`null`)}},
		}}
		run.Timeline = deleted
		run.Timeline = append(run.Timeline, reports.Event{Seconds: 1.25, Event: target + " is back", Kind: reports.RightEvent})
	case reports.Failed:
		run.Score, run.Revert, run.DurationSeconds = new(0), reports.Restored, 60.2
		run.Violations = []reports.Violation{{Code: reports.NotRecreated, Message: "still missing after 60s", Hint: "the operator does not watch " + kind + "s"}}
		run.Timeline = deleted
		run.Timeline = append(run.Timeline, reports.Event{Seconds: 60.1, Event: "restored from backup", Kind: reports.HarnessEvent})
	case reports.Inconclusive:
		run.Reason = "the steady state did not hold before the fault"
	case reports.Refused:
		run.Reason = target + " could not be put back; nothing was changed"
	case reports.Skipped:
		run.Reason = "an earlier experiment failed"
	}
	return run
}

// PodKills returns three runs of one experiment for each night. No two have the same pod, and no two nights the same namespace.
func PodKills(nights int) (runs []reports.Result) {
	const letters = "bcdfghjklmnpqrstvwxz2456789"
	for i := range 3 * nights {
		run := Run(i/3, "web", "Pod", reports.Resilient)
		run.UID, run.Type, run.Recovery = fmt.Sprint("kill-", i), "PodKill", reports.Tolerated
		run.Target.Namespace, run.Target.Name = fmt.Sprint("ci-", i/3), fmt.Sprintf("web-7d9f8c6b%c-x2k4%c", letters[i/3%len(letters)], letters[i%len(letters)])
		// The first nights are as an earlier version stored them.
		run.GeneratedName = i >= 6
		runs = append(runs, run)
	}
	return runs
}

// Hostile is text that would act as markup or as control codes in each output format, unless it is escaped.
const Hostile = "\x1b]0;title\a\x1b[2J\r\n# heading\n\x00\u009b\u202e\ufffe\xff</details></style></title><script>alert(1)</script>" +
	"<img src=x onerror=\"alert(1)\"> ]]> &amp; ``` `@everyone [link](x:y) | \\| {a=\"b\"} 1"

// HostileRun returns a run with text in each of its strings.
func HostileRun(text string) reports.Result {
	object := reports.Object{APIVersion: text + "/v1", Kind: text, Namespace: text, Name: text}
	quoted, _ := json.Marshal(text) // A string always has a JSON form.
	return reports.Result{
		UID: text, Experiment: text, Operator: text, Component: "c" + text, Type: text, Target: object, Cluster: text, Source: text, Repetition: 1,
		Build: reports.Build{Image: text, Commit: text, JobURL: text}, Job: text, Step: text,
		Verdict: reports.Failed, Reason: text, Score: new(0), RecoverySeconds: new(1.0), ReconcileCycles: new(1), CyclesFrom: text,
		Violations: []reports.Violation{{
			Code: reports.Code(text), Message: text, Hint: text, Cause: text,
			Diff: []reports.Difference{{Path: text, Before: quoted, After: quoted}},
		}, {Code: reports.Code(text), Advisory: text, Accepted: &reports.Acceptance{Reason: text, Expires: text}}},
		Notes: []string{text}, DryRun: true, Plan: []reports.Step{{Action: text, Object: object}},
		Revert: reports.Incomplete, Backup: &reports.Backup{Namespace: text, Name: text, Reason: text, Command: text},
		StartedAt: FirstDay, Timeline: []reports.Event{{Event: text, Kind: reports.EventKind(text)}},
	}
}

// IsControl reports whether a terminal would act on r and not print it. A line break does not count.
func IsControl(r rune) bool {
	return (r < ' ' && r != '\n') || (r >= 0x7f && r <= 0x9f) || r == '\u202e' || r == '\ufffe'
}
