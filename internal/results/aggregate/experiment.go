package aggregate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/operator-chaos/operator-chaos/reports"
)

// Experiment is all the runs of one experiment.
type Experiment struct {
	ID
	// Outcome is the outcome of the latest day on which the experiment ran.
	*Outcome
	// History has an Outcome for each day on which the experiment ran, oldest first.
	History []*Outcome
	// Change is nil unless the experiment differs from the baseline.
	Change *Change
}

// groupByExperiment groups runs, which must be sorted oldest first, into experiments.
func groupByExperiment(runs []*reports.Result, dayOf []*Day, shared namesakes) []*Experiment {
	var experiments []*Experiment
	byID := map[ID]*Experiment{}
	for i, run := range runs {
		id := shared.identify(run)
		e := byID[id]
		if e == nil {
			e = &Experiment{ID: id}
			byID[id] = e
			experiments = append(experiments, e)
		}
		if e.Outcome == nil || e.Day != dayOf[i] {
			e.Outcome = &Outcome{Day: dayOf[i]}
			e.History = append(e.History, e.Outcome)
		}
		e.Runs = append(e.Runs, run)
	}
	return experiments
}

// Outcome holds one experiment's runs of one day.
type Outcome struct {
	Day *Day
	// Runs is sorted oldest first.
	Runs []*reports.Result
	// Worst is the run with the worst verdict, which stands for the whole day.
	Worst  *reports.Result
	Repeat reports.Repeat
	// worstJudged is the worst run that judged the operator, if any did.
	worstJudged *reports.Result
}

func (o *Outcome) summarize() {
	runs := make([]reports.Result, len(o.Runs))
	for i, run := range o.Runs {
		runs[i] = *run
		if o.Worst == nil || compareSeverity(run, o.Worst) >= 0 {
			o.Worst = run
		}
		if run.Verdict.Judged() && (o.worstJudged == nil || compareVerdicts(run, o.worstJudged) >= 0) {
			o.worstJudged = run
		}
	}
	o.Repeat = reports.NewRepeat(runs...)
}

// Incomplete returns the runs that left the cluster changed.
func (o *Outcome) Incomplete() []*reports.Result {
	return slices.DeleteFunc(slices.Clone(o.Runs), func(run *reports.Result) bool { return run.Revert != reports.Incomplete })
}

// ExitCode returns the highest exit code of the runs.
func (o *Outcome) ExitCode(failOn reports.Verdict) int {
	code := reports.ExitOK
	for _, run := range o.Runs {
		code = max(code, reports.New(*run).ExitCode(failOn))
	}
	return code
}

// Codes returns each violation code of the runs once.
func (o *Outcome) Codes() []string {
	var codes []string
	for _, run := range o.Runs {
		for _, violation := range run.Violations {
			codes = append(codes, string(violation.Code))
		}
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// clustersOf returns each cluster of the experiments' latest runs once.
func clustersOf(experiments []*Experiment) []string {
	clusters := map[string]bool{}
	for _, experiment := range experiments {
		for _, run := range experiment.Runs {
			clusters[run.Cluster] = true
		}
	}
	delete(clusters, "")
	return slices.Sorted(maps.Keys(clusters))
}

// severityOrder lists what a run can count as, from least to most severe. Runs that injected nothing come first, so
// that they never hide a run that did.
var severityOrder = []reports.Verdict{
	reports.Skipped, reports.Refused, reports.Resilient, reports.Advisory, reports.Accepted, reports.Inconclusive, reports.Degraded, reports.Failed,
}

// compareSeverity is positive when a needs more attention than b.
func compareSeverity(a, b *reports.Result) int {
	return cmp.Or(slices.Index(severityOrder, a.CountsAs())-slices.Index(severityOrder, b.CountsAs()), compareVerdicts(a, b))
}

// compareVerdicts is positive when the operator did worse in a than in b, whether or not that is accepted.
func compareVerdicts(a, b *reports.Result) int {
	byVerdict := slices.Index(severityOrder, a.Verdict) - slices.Index(severityOrder, b.Verdict)
	if byVerdict != 0 || a.Score == nil || b.Score == nil {
		return byVerdict
	}
	return *b.Score - *a.Score
}
