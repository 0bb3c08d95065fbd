package aggregate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	// NewFailures counts the failing experiments with a violation that they do not have in the baseline, or that are not in it.
	NewFailures int
	// MissingJobs names what the baseline's latest day ran, and of which the results have nothing.
	MissingJobs []string
}

// Change is one experiment that differs from the baseline.
type Change struct {
	ID
	Kind ChangeKind
	// Before is nil for an experiment that is not in the baseline. After is nil for a Dropped one.
	Before, After *Standing
	// Run is the worst run of the experiment's latest day, which for a Dropped one is in the baseline.
	Run *reports.Result
	// BroughtBy is the first build that showed a regression, and LastGood the one that the baseline tested.
	BroughtBy, LastGood reports.Build
}

// Standing is an experiment's verdict, score and recovery time on one side of a comparison. Its name is also that of
// a schema in the dashboard's API.
type Standing struct {
	Verdict reports.Verdict `json:"verdict"`
	Score   *int            `json:"score"`
	// RecoverySeconds is the median.
	RecoverySeconds *float64 `json:"recoverySeconds"`
}

// CompareWithEarlierDays sets Baseline and the Change of each experiment, and uses each experiment's own earlier days as its baseline. It skips an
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
	if experiment.failsInNewWay(before) {
		c.NewFailures++
	}
	kind, changed := classify(before, experiment.Outcome)
	if !changed {
		c.Unchanged++
		return
	}
	change := &Change{ID: experiment.ID, Kind: kind, Run: experiment.Worst, Before: before.standing(), After: experiment.standing()}
	if kind == Regressed {
		change.BroughtBy, change.LastGood = experiment.firstWorseThan(before).Build, before.worstJudged.Build
	}
	experiment.Change = change
	c.record(change)
}

// firstWorseThan returns the run with which the latest stretch of worse days began. The baseline may be older than the day before.
func (e *Experiment) firstWorseThan(before *Outcome) (first *reports.Result) {
	for _, outcome := range slices.Backward(e.History) {
		if kind, _ := classify(before, outcome); kind == Unjudged {
			continue
		} else if first != nil && (kind != Regressed || outcome == before) {
			break
		}
		first = outcome.worstJudged
	}
	return first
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
	switch worse := compareVerdicts(after.worstJudged, before.worstJudged); {
	case worse > 0, after.fails() && !before.fails():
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

// fails is false if all that is wrong is accepted, or is an advisory.
func (o *Outcome) fails() bool { return o.Worst.CountsAs().Fails() }

func (o *Outcome) failsInNewWay(before *Outcome) bool {
	if before == nil || before.worstJudged == nil {
		return o.fails()
	}
	known := before.Codes()
	return slices.ContainsFunc(o.Runs, func(run *reports.Result) bool {
		return slices.ContainsFunc(run.Violations, func(v reports.Violation) bool { return v.Counts() && !slices.Contains(known, string(v.Code)) })
	})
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
	if standing := c.Run.CountsAs(); c.After != nil && (standing == reports.Accepted || standing == reports.Advisory) {
		return c.describe() + ", " + strings.ToLower(string(standing))
	}
	return c.describe()
}

// Blame names the build that brought a regression, if that is known.
func (c *Change) Blame() string {
	if c.BroughtBy == (reports.Build{}) {
		return ""
	}
	text := "first seen with " + c.BroughtBy.String()
	if good := (reports.Build{Image: c.LastGood.Image, Commit: c.LastGood.Commit}).String(); good != "" {
		text += "; the baseline had " + good
	}
	return text
}

func (c *Change) describe() string {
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

// FailingRegressions leaves out the regressions that are accepted, or are advisories.
func (c *Comparison) FailingRegressions() (count int) {
	for _, change := range c.Changes {
		if change.Kind == Regressed && change.Run.CountsAs().Fails() {
			count++
		}
	}
	return count
}

// Regressions counts the experiments that regressed.
func (c *Comparison) Regressions() int { return c.Counts[Regressed] }
