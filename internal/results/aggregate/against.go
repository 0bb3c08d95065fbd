package aggregate

import (
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Against aggregates results, and compares them with a baseline. The baseline's runs only add to the trends, even
// if they are among the results too, so that "history tonight" and "tonight" give the same totals.
func Against(results, baseline stored.Collection) *Report {
	inBaseline := map[string]bool{}
	for i := range baseline.Results {
		inBaseline[baseline.Results[i].UID] = baseline.Results[i].UID != ""
	}
	fresh := slices.DeleteFunc(slices.Clone(results.Results), func(r reports.Result) bool { return inBaseline[r.UID] })
	if len(fresh) == 0 {
		fresh = results.Results
	}
	runs, oldRuns := countedRuns(fresh), countedRuns(baseline.Results)
	shared := findNamesakes(runs, oldRuns)
	agg, old := aggregate(results, runs, shared), aggregate(baseline, oldRuns, shared)
	for _, problem := range baseline.Unreadable {
		if !slices.Contains(agg.Unreadable, problem) {
			agg.Unreadable = append(slices.Clip(agg.Unreadable), problem)
		}
	}
	agg.compare(old)
	agg.addEarlierDays(old)
	return agg
}

func (agg *Report) byID() map[ID]*Experiment {
	byID := map[ID]*Experiment{}
	for _, experiment := range agg.Experiments {
		byID[experiment.ID] = experiment
	}
	return byID
}

func (agg *Report) compare(baseline *Report) {
	comparison := &Comparison{Counts: map[ChangeKind]int{}}
	earlier, current := baseline.byID(), agg.byID()
	for _, experiment := range agg.Experiments {
		var before *Outcome
		if old := earlier[experiment.ID]; old != nil {
			before = old.lastJudged()
		}
		comparison.compareExperiment(before, experiment)
	}
	var lastRun []*Experiment
	for _, old := range baseline.Experiments {
		if old.Worst.Type == stored.UnfinishedType {
			continue
		}
		if current[old.ID] == nil {
			comparison.record(&Change{ID: old.ID, Kind: Dropped, Run: old.Worst, Before: old.standing()})
		}
		if old.Day == baseline.LastDay() && !old.Worst.DryRun {
			lastRun = append(lastRun, old)
		}
	}
	comparison.MissingJobs = missingJobs(lastRun, current)
	agg.Baseline = comparison.sorted()
}

// missingJobs finds the components, and the commands, of which no experiment is left.
func missingJobs(baseline []*Experiment, current map[ID]*Experiment) (missing []string) {
	components, commands := map[string]bool{}, map[string]bool{}
	for _, experiment := range current {
		components[experiment.ComponentName()] = true
	}
	lacking := map[string][]string{}
	for _, old := range baseline {
		if !components[old.ComponentName()] {
			missing = append(missing, "the component "+old.ComponentName())
			continue
		}
		now := current[old.ID]
		for _, run := range old.Runs {
			// A matrix may run the same experiment in several jobs. Those of one pipeline are no reruns of each other.
			ranAsOften := now != nil && (run.Build.JobURL == "" || countJobs(now.Runs, "") >= countJobs(old.Runs, run.Build.JobURL))
			if job := run.Job; job != "" && !slices.Contains(lacking[job], old.Name) {
				commands[job], lacking[job] = commands[job] || ranAsOften, append(lacking[job], old.Name)
			}
		}
	}
	for job, names := range lacking {
		if !commands[job] {
			missing = append(missing, "a job that ran "+phrase.Abridge(names))
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

// countJobs counts the commands behind the runs of one pipeline, or with no URL behind all of them.
func countJobs(runs []*reports.Result, pipelineURL string) int {
	jobs := map[string]bool{}
	for _, run := range runs {
		if pipelineURL == "" || run.Build.JobURL == pipelineURL {
			jobs[run.Job] = true
		}
	}
	return len(jobs)
}

// Missing says which of the baseline's jobs have no results. It is empty if all have.
func (c *Comparison) Missing() string {
	if c == nil || len(c.MissingJobs) == 0 {
		return ""
	}
	return "the baseline has results that are missing here: " + strings.Join(c.MissingJobs, "; ")
}

// addEarlierDays puts the baseline's days before the report's own, as far as they are older.
func (agg *Report) addEarlierDays(baseline *Report) {
	first := agg.Days[0].Start
	isLater := func(day *Day) bool { return !day.End.Before(first) || day.includes(first) }
	agg.Days = append(slices.DeleteFunc(slices.Clone(baseline.Days), isLater), agg.Days...)
	earlier := baseline.byID()
	for _, experiment := range agg.Experiments {
		if old := earlier[experiment.ID]; old != nil {
			experiment.History = append(slices.DeleteFunc(slices.Clone(old.History), func(o *Outcome) bool { return isLater(o.Day) }), experiment.History...)
		}
	}
}
