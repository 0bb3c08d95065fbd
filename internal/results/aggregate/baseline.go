package aggregate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// ChangeKind is a way in which an experiment differs from the baseline.
type ChangeKind string

// The kinds of change.
const (
	Regressed ChangeKind = "regressed"
	Slower    ChangeKind = "slower"
	Unjudged  ChangeKind = "unjudged"
	Fixed     ChangeKind = "fixed"
	Improved  ChangeKind = "improved"
	Added     ChangeKind = "new"
	Dropped   ChangeKind = "dropped"
)

// ChangeKinds has every kind, the most urgent first.
var ChangeKinds = []ChangeKind{Regressed, Slower, Unjudged, Fixed, Improved, Added, Dropped}

// Describe returns the words that a report uses for the kind.
func (k ChangeKind) Describe() string {
	switch k {
	case Unjudged:
		return "no longer judged"
	case Dropped:
		return "no longer run"
	default:
		return string(k)
	}
}

// A recovery counts as slower only if it exceeds both thresholds. A busy CI machine can easily double a few
// milliseconds, or add a second to a minute.
const (
	slowerByFactor  = 1.5
	slowerBySeconds = 1.0
)

// Comparison is how the latest outcomes differ from a baseline's.
type Comparison struct {
	// Changes is sorted with the most urgent first.
	Changes   []*Change
	Counts    map[ChangeKind]int
	Unchanged int
}

// Change is one experiment that differs from the baseline.
type Change struct {
	ID
	Kind   ChangeKind
	Target reports.Object
	// Before is nil for an experiment that is not in the baseline. After is nil for a Dropped one.
	Before, After *Standing
}

// Standing is an experiment's verdict, score and recovery time on one side of a comparison. Its name is also that of
// a schema in the dashboard's API.
type Standing struct {
	Verdict reports.Verdict `json:"verdict"`
	Score   *int            `json:"score"`
	// RecoverySeconds is the median.
	RecoverySeconds *float64 `json:"recoverySeconds"`
}

// Compare compares the report with a baseline. It sets Baseline, and the Change of each experiment.
func (agg *Report) Compare(baseline *Report) {
	comparison := &Comparison{Counts: map[ChangeKind]int{}}
	earlier := matchBaseline(agg.Experiments, baseline.Experiments)
	stillRun := map[*Experiment]bool{}
	for _, experiment := range agg.Experiments {
		var before *Outcome
		if old := earlier[experiment]; old != nil {
			stillRun[old] = true
			before = old.lastJudged()
		}
		comparison.compareExperiment(before, experiment)
	}
	for _, old := range baseline.Experiments {
		if !stillRun[old] && old.Worst.Type != stored.UnfinishedType {
			comparison.record(&Change{ID: old.ID, Kind: Dropped, Target: old.Worst.Target, Before: old.standing()})
		}
	}
	agg.Baseline = comparison.sorted()
	agg.Unreadable = slices.Concat(agg.Unreadable, baseline.Unreadable)
}

// CompareWithEarlierDays is like Compare, but uses each experiment's own earlier days as its baseline. It skips an
// experiment that ran on only one day.
func (agg *Report) CompareWithEarlierDays() {
	comparison := &Comparison{Counts: map[ChangeKind]int{}}
	for _, experiment := range agg.Experiments {
		if earlier := experiment.History[:len(experiment.History)-1]; len(earlier) > 0 {
			old := Experiment{History: earlier, Outcome: earlier[len(earlier)-1]}
			comparison.compareExperiment(old.lastJudged(), experiment)
		}
	}
	agg.Baseline = comparison.sorted()
}

func (c *Comparison) compareExperiment(before *Outcome, experiment *Experiment) {
	kind, changed := classify(before, experiment.Outcome)
	if !changed {
		c.Unchanged++
		return
	}
	experiment.Change = &Change{experiment.ID, kind, experiment.Worst.Target, before.standing(), experiment.standing()}
	c.record(experiment.Change)
}

func (c *Comparison) record(change *Change) {
	c.Changes = append(c.Changes, change)
	c.Counts[change.Kind]++
}

func (c *Comparison) sorted() *Comparison {
	slices.SortFunc(c.Changes, func(a, b *Change) int {
		return cmp.Or(slices.Index(ChangeKinds, a.Kind)-slices.Index(ChangeKinds, b.Kind), a.compare(b.ID))
	})
	return c
}

// matchBaseline finds each experiment's counterpart in the baseline. An experiment whose target has changed, for
// example because each CI job has its own namespace, is matched with the latest one of the same name, unless that is
// ambiguous.
func matchBaseline(current, baseline []*Experiment) map[*Experiment]*Experiment {
	unpaired := map[ID]*Experiment{}
	for _, old := range baseline {
		unpaired[old.ID] = old
	}
	pairs := map[*Experiment]*Experiment{}
	type candidates struct{ current, baseline []*Experiment }
	moved := map[ID]*candidates{}
	for _, experiment := range current {
		if old := unpaired[experiment.ID]; old != nil {
			pairs[experiment] = old
			delete(unpaired, experiment.ID)
			continue
		}
		name := experiment.WithoutTarget()
		moved[name] = cmp.Or(moved[name], &candidates{})
		moved[name].current = append(moved[name].current, experiment)
	}
	for id, old := range unpaired {
		if named := moved[id.WithoutTarget()]; named != nil {
			named.baseline = append(named.baseline, old)
		}
	}
	for _, named := range moved {
		if now, before := uniqueLatest(named.current), uniqueLatest(named.baseline); now != nil && before != nil {
			pairs[now] = before
		}
	}
	return pairs
}

// uniqueLatest returns the experiment that ran last, or nil if another one ran on the same day.
func uniqueLatest(experiments []*Experiment) *Experiment {
	slices.SortFunc(experiments, func(a, b *Experiment) int { return b.Day.Start.Compare(a.Day.Start) })
	if len(experiments) == 0 || (len(experiments) > 1 && experiments[0].Day == experiments[1].Day) {
		return nil
	}
	return experiments[0]
}

// lastJudged returns the latest outcome that judged the operator. It skips days that were only Inconclusive, Refused
// or Skipped, so that an outage in the baseline cannot hide a regression.
func (e *Experiment) lastJudged() *Outcome {
	for _, outcome := range slices.Backward(e.History) {
		if outcome.worstJudged != nil {
			return outcome
		}
	}
	return e.Outcome
}

func classify(before, after *Outcome) (kind ChangeKind, changed bool) {
	switch {
	case before == nil:
		return Added, true
	case before.worstJudged == nil:
		return Added, after.worstJudged != nil
	case after.worstJudged == nil:
		return Unjudged, true
	}
	switch worse := compareSeverity(after.worstJudged, before.worstJudged); {
	case worse > 0:
		return Regressed, true
	case worse < 0 && after.worstJudged.Verdict == reports.Resilient:
		return Fixed, true
	case worse < 0:
		return Improved, true
	}
	earlier, later := before.Repeat.RecoverySeconds, after.Repeat.RecoverySeconds
	return Slower, earlier != nil && later != nil && later.Median > earlier.Max &&
		later.Median >= earlier.Median*slowerByFactor && later.Median >= earlier.Median+slowerBySeconds
}

func (o *Outcome) standing() *Standing {
	if o == nil {
		return nil
	}
	run := cmp.Or(o.worstJudged, o.Worst)
	standing := &Standing{Verdict: run.Verdict, Score: run.Score}
	if spread := o.Repeat.RecoverySeconds; spread != nil {
		standing.RecoverySeconds = &spread.Median
	}
	return standing
}

// Describe returns the change as text, such as "Resilient → Failed (0)".
func (c *Change) Describe() string {
	switch {
	case c.Kind == Slower:
		return phrase.Seconds(*c.Before.RecoverySeconds) + " → " + phrase.Seconds(*c.After.RecoverySeconds)
	case c.Before == nil:
		return c.After.describe()
	case c.After == nil:
		return "was " + c.Before.describe()
	default:
		return c.Before.describe() + " → " + c.After.describe()
	}
}

func (s *Standing) describe() string {
	if s.Score == nil || s.Verdict == reports.Resilient {
		return string(s.Verdict)
	}
	return fmt.Sprintf("%s (%d)", s.Verdict, *s.Score)
}

// Describe counts the changes: "1 regressed, 2 fixed, 40 unchanged".
func (c *Comparison) Describe() string {
	var parts []string
	for _, kind := range ChangeKinds {
		if n := c.Counts[kind]; n > 0 || kind == Regressed {
			parts = append(parts, fmt.Sprintf("%d %s", n, kind.Describe()))
		}
	}
	return strings.Join(append(parts, fmt.Sprintf("%d unchanged", c.Unchanged)), ", ")
}

// Regressions counts the experiments that regressed.
func (c *Comparison) Regressions() int { return c.Counts[Regressed] }
