// Package aggregate groups results by experiment, component and day, and compares them with a baseline. Every output
// format of the `report` command renders one Report.
package aggregate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Report is a set of stored results, grouped and counted.
type Report struct {
	stored.Collection
	// Tally counts each experiment's latest outcome.
	Tally
	// Experiments and Components are sorted by name.
	Experiments []*Experiment
	Components  []*Component
	// Days is sorted oldest first.
	Days []*Day
	// Baseline is nil until Compare is called.
	Baseline *Comparison
}

// Component holds the experiments that test one part of one operator.
type Component struct {
	Name string
	Tally
	Experiments []*Experiment
}

// Clusters returns the clusters that the component's latest runs came from.
func (c *Component) Clusters() []string { return clustersOf(c.Experiments) }

// Clusters returns the clusters that the latest runs came from.
func (agg *Report) Clusters() []string { return clustersOf(agg.Experiments) }

// New aggregates a collection of results.
func New(collection stored.Collection) *Report {
	agg := &Report{Collection: collection}
	runs := agg.withoutOldUnfinished(countedRuns(collection.Results))
	var dayOf []*Day
	agg.Days, dayOf = groupByDay(runs)
	agg.Experiments = groupByExperiment(runs, dayOf)
	slices.SortFunc(agg.Experiments, func(a, b *Experiment) int { return a.compare(b.ID) })
	for i, experiment := range agg.Experiments {
		for _, outcome := range experiment.History {
			outcome.summarize()
			outcome.Day.add(outcome)
		}
		if i == 0 || agg.Experiments[i-1].Operator != experiment.Operator || agg.Experiments[i-1].Component != experiment.Component {
			agg.Components = append(agg.Components, &Component{Name: experiment.ComponentName()})
		}
		component := agg.Components[len(agg.Components)-1]
		component.Experiments = append(component.Experiments, experiment)
		component.add(experiment.Outcome)
		agg.add(experiment.Outcome)
	}
	return agg
}

// countedRuns returns the runs, oldest first. It includes a dry run only if its experiment has no real run, because
// a later dry run would otherwise hide the real verdict.
func countedRuns(results []reports.Result) []*reports.Result {
	ran := map[ID]bool{}
	for i := range results {
		if !results[i].DryRun {
			ran[identify(&results[i]).WithoutTarget()] = true
		}
	}
	var runs []*reports.Result
	for i := range results {
		if run := &results[i]; !run.DryRun || !ran[identify(run).WithoutTarget()] {
			runs = append(runs, run)
		}
	}
	slices.SortFunc(runs, func(a, b *reports.Result) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.Repetition, b.Repetition), strings.Compare(a.UID, b.UID))
	})
	return runs
}

// withoutOldUnfinished turns the Unfinished results of earlier days into notes. No later run replaces such a result,
// so one killed command would otherwise keep the report Inconclusive for ever.
func (agg *Report) withoutOldUnfinished(runs []*reports.Result) (kept []*reports.Result) {
	days, dayOf := groupByDay(runs)
	for i, run := range runs {
		if run.Type != stored.UnfinishedType || dayOf[i] == days[len(days)-1] {
			kept = append(kept, run)
		} else if note := "a command did not finish on " + dayOf[i].Date() + ", so results of that night may be missing"; !slices.Contains(agg.Notes, note) {
			agg.Notes = append(slices.Clip(agg.Notes), note)
		}
	}
	return kept
}

// LastDay returns the most recent day. The report must have at least one result.
func (agg *Report) LastDay() *Day { return agg.Days[len(agg.Days)-1] }

// WorstFirst returns the experiments in the order in which they need attention.
func (agg *Report) WorstFirst() []*Experiment {
	experiments := slices.Clone(agg.Experiments)
	slices.SortFunc(experiments, func(a, b *Experiment) int {
		return cmp.Or(compareSeverity(b.Worst, a.Worst), a.compare(b.ID))
	})
	return experiments
}

// Incomplete returns the latest runs that left the cluster changed.
func (agg *Report) Incomplete() []*reports.Result {
	var runs []*reports.Result
	for _, experiment := range agg.Experiments {
		runs = append(runs, experiment.Incomplete()...)
	}
	return runs
}

// ExitCode returns the code that `run` would have exited with, given each experiment's latest runs.
func (agg *Report) ExitCode(failOn reports.Verdict) int {
	code := reports.ExitOK
	for _, experiment := range agg.Experiments {
		for _, run := range experiment.Runs {
			code = max(code, reports.New(*run).ExitCode(failOn))
		}
	}
	return code
}

// AllNotes returns the unreadable files, and then the other notes.
func (agg *Report) AllNotes() []string { return slices.Concat(agg.Unreadable, agg.Notes) }
