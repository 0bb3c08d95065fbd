package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/engine/scan"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// widestConfirmation keeps the load that may have made a first try fail away from the second.
const widestConfirmation = 16

// runAll gives each trial a result. Failures are tried again at the end, even if the budget is spent.
func (a *auditor) runAll(ctx context.Context, trials []*trial, deadline time.Time) {
	waiting := slices.SortedStableFunc(slices.Values(trials), byPromise)
	var again []*trial
	for len(waiting)+len(again) > 0 {
		if len(waiting) > 0 && waiting[0].first == nil && waiting[0].widest == 0 && time.Now().After(deadline) {
			a.giveUp(waiting, reports.Skipped, untried, false)
			waiting = nil
			continue
		}
		if len(waiting) == 0 {
			waiting, again = again, nil
		}
		var chosen []*trial
		chosen, waiting = a.nextWave(waiting)
		suspects, failed, err := a.runWave(ctx, chosen)
		waiting, again = append(suspects, waiting...), append(again, failed...)
		if ctx.Err() != nil {
			a.giveUp(slices.Concat(waiting, again), reports.Skipped, "never started: "+executor.Interruption(ctx), true)
			return
		} else if err != nil {
			a.giveUp(slices.Concat(waiting, again), reports.Inconclusive, "not started, because the audit could not go on: "+err.Error(), false)
			return
		}
	}
}

const untried = "not tried within the budget"

func (a *auditor) giveUp(trials []*trial, verdict reports.Verdict, reason string, interrupted bool) {
	for _, t := range trials {
		if t.first != nil && t.first.Verdict.Fails() {
			t.result.Verdict, t.result.Reason = reports.Inconclusive, fmt.Sprintf("a first try failed (%s), and a second was %s", t.first.Violations[0].Message, reason)
		} else {
			t.result.Verdict, t.result.Reason = verdict, reason
		}
		t.result.Interrupted = interrupted
		a.finish(t, t.result)
	}
}

// nextWave takes the first trial, and those that can run beside it.
func (a *auditor) nextWave(waiting []*trial) (chosen, rest []*trial) {
	first, width := waiting[0], a.Parallel
	if first.first != nil {
		// An operator with one worker has to get through all of them in time.
		width = min(width, widestConfirmation, max(1, int(a.timeoutFor(first.subject)/max(time.Millisecond, first.slowest))))
	}
	width = min(width, cmp.Or(first.widest, width))
	for _, t := range waiting {
		// A restart would repair what the other trials have broken.
		fits := first.whyAlone == "" && t.whyAlone == "" && t.stopsOperator() == first.stopsOperator() && t.widest == first.widest
		if t == first || fits && len(chosen) < width {
			chosen = append(chosen, t)
		} else {
			rest = append(rest, t)
		}
	}
	return chosen, rest
}

// runWave finishes the trials that it can. Suspects have to be run in smaller waves, to find the one that crashes the operator.
func (a *auditor) runWave(ctx context.Context, trials []*trial) (suspects, failed []*trial, err error) {
	a.Status(describeWave(trials))
	w, err := a.newWave(ctx, len(trials))
	if err != nil {
		return trials, nil, err
	}
	for _, t := range trials {
		w.newCopy(t.subject)
	}
	results := make([]reports.Result, len(trials))
	crash := w.run(ctx, func(ctx context.Context, i int) {
		results[i] = a.try(ctx, trials[i], a.inUse[i])
		a.hide(results[i])
	})
	for i, t := range trials {
		result := results[i]
		a.Runner.Accept(&result)
		switch verdict := result.CountsAs(); {
		case crash != "" && len(trials) > 1:
			t.widest, suspects, a.crash = (len(trials)+1)/2, append(suspects, t), crash
		case !result.Interrupted && (verdict.Fails() && !result.SecondTry || verdict == reports.Inconclusive && t.first == nil):
			t.first, failed = &result, append(failed, t)
		default:
			if a.Keep {
				result.Notes = append(result.Notes, "its copy was made in the namespace "+a.inUse[i].namespace)
			}
			a.finish(t, result)
		}
	}
	return suspects, failed, nil
}

func describeWave(trials []*trial) string {
	var faults []string
	for _, t := range trials {
		faults = append(faults, t.result.ScanFault)
	}
	what := phrase.Count(len(trials), "trial") + ": " + strings.Join(slices.Compact(faults), ", ")
	if len(trials) == 1 {
		what = trials[0].result.Experiment
	}
	if trials[0].first != nil {
		return "confirming " + what
	}
	return "running " + what
}

// try brings a new copy to the trial's stage, and makes the fault.
func (a *auditor) try(ctx context.Context, t *trial, c *resourceCopy) reports.Result {
	run := runner.Trial{Run: t.result, Copy: c, Steps: t.steps, Offline: t.stopsOperator(), Aliases: []string{c.namespace, t.home}}
	run.Run.UID = runid.New()
	for i, stage := range t.lifecycle()[:t.stages] {
		preparation := run
		preparation.Steps = scenario.Undisturbed(stage, scenario.Await(scenario.Prepared, i, c.wave.preparationLimit(t.subject), executor.QuietPeriod))
		if result := a.quiet.RunTrial(ctx, preparation); result.Verdict != reports.Resilient {
			return unprepared(run.Run, result, result.Interrupted && !errors.As(context.Cause(ctx), new(executor.Crash)))
		}
	}
	// The operator may not have got to the copy's last stage yet. If this fails, so does the trial's next step.
	_ = c.wave.gather(ctx, scenario.Gather)
	c.unfollow()
	if t.first != nil && t.first.Verdict.Fails() {
		run.FirstTry = &reports.Violation{Code: t.first.Violations[0].Code, Message: t.first.Violations[0].Message}
	}
	if len(t.steps) == 0 {
		tests, object := a.testsOf(t.subject, t.stages-1, c.State(), t.object)
		i := slices.IndexFunc(tests, func(test scan.Test) bool {
			return test.Fault == t.result.ScanFault || test.Fault == deleteFault && run.Offline
		})
		if i < 0 {
			return unprepared(run.Run, reports.Result{Reason: "it has no " + t.object.String() + " that this fault fits"}, false)
		}
		run.Experiment, run.Aliases = tests[i].Experiment, append([]string{object.GetName(), t.object.Name}, run.Aliases...)
	}
	options := a.Runner
	options.DefaultNamespace = c.namespace
	return a.quiet.With(options).RunTrial(ctx, run)
}

func unprepared(run, preparation reports.Result, interrupted bool) reports.Result {
	why := preparation.Reason
	if len(preparation.Violations) > 0 {
		why = preparation.Violations[0].Message
	}
	run.Verdict, run.Reason, run.Interrupted = reports.Inconclusive, "its copy did not get ready for the fault: "+why, interrupted
	return run
}

// unexplainedCrash returns a result if the operator exited in a wave, and none of the trials made it do so alone.
func (a *auditor) unexplainedCrash(trials []*trial) []reports.Result {
	if a.crash == "" || slices.ContainsFunc(trials, func(t *trial) bool {
		return slices.ContainsFunc(t.result.Violations, func(v reports.Violation) bool { return v.Code == reports.OperatorCrashLoop })
	}) {
		return nil
	}
	s := trials[0].subject
	result := a.newResult(s, "side-by-side")
	result.Verdict = reports.Inconclusive
	result.Reason = "no trial alone made it happen, so the cause may be a race in the operator, or a machine that was too busy: " + string(a.crash)
	a.Finished(result)
	return []reports.Result{result}
}

// hide takes a run off the display. Its result may not be the one that stands.
func (a *auditor) hide(run reports.Result) {
	a.Runner.Progress(reports.Progress{UID: run.UID, Experiment: run.Experiment, Result: &run})
}

func (a *auditor) finish(t *trial, result reports.Result) {
	t.result = result
	a.Finished(result)
}
