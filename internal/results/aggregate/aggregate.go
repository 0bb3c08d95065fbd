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
	// Baseline is nil unless the results were compared with something.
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
	runs := countedRuns(collection.Results)
	return aggregate(collection, runs, findNamesakes(runs))
}

func aggregate(collection stored.Collection, runs []*reports.Result, shared namesakes) *Report {
	agg := &Report{Collection: collection}
	runs = agg.withoutOldUnfinished(runs)
	var dayOf []*Day
	agg.Days, dayOf = groupByDay(runs)
	agg.Experiments = groupByExperiment(runs, dayOf, shared)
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
// a later dry run would otherwise hide the real verdict. What was not selected counts only if there is nothing else.
func countedRuns(results []reports.Result) []*reports.Result {
	ran := map[ID]bool{}
	for i := range results {
		if !results[i].DryRun && !wasNotSelected(&results[i]) {
			ran[nameOf(&results[i])] = true
		}
	}
	var runs []*reports.Result
	for i := range results {
		if run := &results[i]; !run.DryRun || !ran[nameOf(run)] {
			runs = append(runs, run)
		}
	}
	if selected := slices.DeleteFunc(slices.Clone(runs), wasNotSelected); len(selected) > 0 {
		runs = selected
	}
	slices.SortFunc(runs, func(a, b *reports.Result) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.Repetition, b.Repetition), strings.Compare(a.UID, b.UID))
	})
	return runs
}

// wasNotSelected recognizes the entry that a stored report may have for each experiment that --component or --max-tier left out.
func wasNotSelected(r *reports.Result) bool {
	return r.Verdict == reports.Skipped && (strings.HasPrefix(r.Reason, "its component is ") || strings.HasPrefix(r.Reason, "its tier is "))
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

// LatestRuns returns the runs of each experiment's latest day.
func (agg *Report) LatestRuns() (runs []*reports.Result) {
	for _, experiment := range agg.Experiments {
		runs = append(runs, experiment.Runs...)
	}
	return runs
}

// Incomplete returns the latest runs that left the cluster changed.
func (agg *Report) Incomplete() []*reports.Result {
	return (&Outcome{Runs: agg.LatestRuns()}).Incomplete()
}

// Causes returns the causes that several failing experiments share.
func (agg *Report) Causes() []reports.Cause {
	var worst []*reports.Result
	for _, experiment := range agg.Experiments {
		worst = append(worst, experiment.Worst)
	}
	return reports.SharedCauses(worst)
}

// Builds describes each build that the latest runs tested, without the jobs that they ran in.
func (agg *Report) Builds() (builds []string) {
	for _, run := range agg.LatestRuns() {
		if build := (reports.Build{Image: run.Build.Image, Commit: run.Build.Commit}).String(); build != "" {
			builds = append(builds, build)
		}
	}
	slices.Sort(builds)
	return slices.Compact(builds)
}

// ExitCode returns the code that `run` would have exited with, given each experiment's latest runs.
func (agg *Report) ExitCode(failOn reports.Verdict) int {
	return (&Outcome{Runs: agg.LatestRuns()}).ExitCode(failOn)
}

// AllNotes returns the unreadable files, and then the other notes.
func (agg *Report) AllNotes() []string { return slices.Concat(agg.Unreadable, agg.Notes) }
