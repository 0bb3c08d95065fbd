package aggregate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/reports"
)

// ID identifies an experiment. It omits the target's API version, because the same object can be served under
// several versions.
type ID struct {
	Operator, Component, Name                            string
	TargetGroup, TargetKind, TargetNamespace, TargetName string
}

func identify(r *reports.Result) ID {
	group, _, grouped := strings.Cut(r.Target.APIVersion, "/")
	if !grouped {
		group = ""
	}
	id := ID{r.Operator, r.Component, r.Experiment, group, r.Target.Kind, r.Target.Namespace, r.Target.Name}
	if r.Scanned {
		// A scan's experiment names already identify the objects, and are more stable than a generated object name.
		id.TargetName = ""
	}
	return id
}

func (id ID) compare(other ID) int {
	fields := func(id ID) []string {
		return []string{id.Operator, id.Component, id.Name, id.TargetKind, id.TargetNamespace, id.TargetName, id.TargetGroup}
	}
	return slices.Compare(fields(id), fields(other))
}

// WithoutTarget returns the ID without its target.
func (id ID) WithoutTarget() ID {
	return ID{Operator: id.Operator, Component: id.Component, Name: id.Name}
}

// ComponentName returns "operator/component", or just one of the two if the other is empty or the same.
func (id ID) ComponentName() string {
	if id.Operator == "" || id.Component == "" || id.Operator == id.Component {
		return cmp.Or(id.Operator, id.Component, "(no component)")
	}
	return id.Operator + "/" + id.Component
}

// Experiment is all the runs of one experiment.
type Experiment struct {
	// ID is the ID of the latest run.
	ID
	// Outcome is the outcome of the latest day on which the experiment ran.
	*Outcome
	// History has an Outcome for each day on which the experiment ran, oldest first.
	History []*Outcome
	// Change is nil unless the experiment differs from the baseline.
	Change *Change
}

// groupByExperiment groups runs, which must be sorted oldest first, into experiments. Runs with the same name but
// different targets count as separate experiments only if that happened within one day. Otherwise the target has
// merely been renamed, as with a generated name or a namespace for each CI job.
func groupByExperiment(runs []*reports.Result, dayOf []*Day) []*Experiment {
	severalTargets := map[ID]bool{}
	previous := map[ID]int{}
	for i, run := range runs {
		id := identify(run)
		if p, seen := previous[id.WithoutTarget()]; seen && dayOf[p] == dayOf[i] && identify(runs[p]) != id {
			severalTargets[id.WithoutTarget()] = true
		}
		previous[id.WithoutTarget()] = i
	}
	var experiments []*Experiment
	byKey := map[ID]*Experiment{}
	for i, run := range runs {
		id := identify(run)
		key := id.WithoutTarget()
		if severalTargets[key] {
			key = id
		}
		e := byKey[key]
		if e == nil {
			e = &Experiment{}
			byKey[key] = e
			experiments = append(experiments, e)
		}
		if e.Outcome == nil || e.Day != dayOf[i] {
			e.Outcome = &Outcome{Day: dayOf[i]}
			e.History = append(e.History, e.Outcome)
		}
		e.ID, e.Runs = id, append(e.Runs, run)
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
		if run.Verdict.Judged() && (o.worstJudged == nil || compareSeverity(run, o.worstJudged) >= 0) {
			o.worstJudged = run
		}
	}
	o.Repeat = reports.NewRepeat(runs...)
}

// Incomplete returns the runs that left the cluster changed.
func (o *Outcome) Incomplete() []*reports.Result {
	return slices.DeleteFunc(slices.Clone(o.Runs), func(run *reports.Result) bool { return run.Revert != reports.Incomplete })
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

// severityOrder lists the verdicts from least to most severe. Runs that injected nothing come first, so that they
// never hide a run that did.
var severityOrder = []reports.Verdict{reports.Skipped, reports.Refused, reports.Resilient, reports.Inconclusive, reports.Degraded, reports.Failed}

// compareSeverity is positive when a is worse than b.
func compareSeverity(a, b *reports.Result) int {
	byVerdict := slices.Index(severityOrder, a.Verdict) - slices.Index(severityOrder, b.Verdict)
	if byVerdict != 0 || a.Score == nil || b.Score == nil {
		return byVerdict
	}
	return *b.Score - *a.Score
}
