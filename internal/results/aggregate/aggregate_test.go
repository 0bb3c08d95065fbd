package aggregate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/internal/testing/sample"
	"github.com/operator-chaos/operator-chaos/reports"
)

type runs = []reports.Result

func of(results ...reports.Result) *Report { return New(stored.Collection{Results: results}) }

func against(results, baseline runs) *Report {
	// The samples of one night have the same uid.
	baseline = slices.Clone(baseline)
	for i := range baseline {
		baseline[i].UID += "-baseline"
	}
	return Against(stored.Collection{Results: results}, stored.Collection{Results: baseline})
}

func aimedAt(name string, run reports.Result) reports.Result {
	run.Target.Name = name
	return run
}

func web(night int, verdict reports.Verdict) reports.Result {
	return sample.Run(night, "web", "Service", verdict)
}

func in(namespace string, run reports.Result) reports.Result {
	run.Target.Namespace = namespace
	return run
}

func TestWhatSpeaksForAnExperiment(t *testing.T) {
	dryRun := web(1, reports.Skipped)
	dryRun.DryRun = true
	unselected := func(component string, night int) reports.Result {
		run := sample.Run(night, component, "Service", reports.Skipped)
		run.Reason = fmt.Sprintf("its component is %q, which was not asked for", component)
		return run
	}
	other := web(0, reports.Resilient)
	other.Operator = "other"
	for name, c := range map[string]struct {
		runs runs
		want string
	}{
		"the latest night":             {runs{web(1, reports.Resilient), web(0, reports.Failed)}, "Resilient"},
		"the worst of a night":         {runs{web(0, reports.Degraded), web(0, reports.Failed), web(0, reports.Resilient)}, "Failed"},
		"a doubt beats a pass":         {runs{web(0, reports.Inconclusive), web(0, reports.Resilient)}, "Inconclusive"},
		"a skipped night is no pass":   {runs{web(0, reports.Resilient), web(1, reports.Skipped)}, "Skipped"},
		"a dry run hides nothing":      {runs{web(0, reports.Failed), dryRun}, "Failed"},
		"a dry run alone":              {runs{dryRun}, "Skipped"},
		"another operator's namesake":  {runs{web(0, reports.Failed), other}, "Resilient Failed"},
		"two targets in one night":     {runs{aimedAt("a", web(0, reports.Failed)), aimedAt("b", web(0, reports.Failed)), aimedAt("b", web(1, reports.Resilient))}, "Failed Resilient"},
		"two namespaces in one night":  {runs{in("a", web(0, reports.Failed)), in("b", web(0, reports.Resilient))}, "Failed"},
		"a target renamed by night":    {runs{aimedAt("a", web(0, reports.Failed)), aimedAt("b", web(1, reports.Resilient))}, "Resilient"},
		"what was not selected":        {runs{web(0, reports.Failed), unselected("db", 0), unselected("web", 1)}, "Failed"},
		"a target that moves by night": {runs{in("a", web(0, reports.Failed)), in("b", web(1, reports.Resilient))}, "Resilient"},
	} {
		t.Run(name, func(t *testing.T) {
			var verdicts []string
			for _, experiment := range of(c.runs...).Experiments {
				verdicts = append(verdicts, string(experiment.Worst.Verdict))
			}
			assert.Equal(t, strings.Join(verdicts, " "), c.want)
		})
	}
}

func TestNights(t *testing.T) {
	midnight := sample.FirstDay.Truncate(24 * time.Hour)
	var nonstop []float64
	for hour := 0.0; hour < 72; hour += 0.5 {
		nonstop = append(nonstop, hour)
	}
	for name, c := range map[string]struct {
		hours []float64
		want  int
	}{
		"one day":                 {[]float64{2, 9, 17}, 1},
		"across midnight":         {[]float64{23.8, 24.3, 25}, 1},
		"evening and morning":     {[]float64{22, 26}, 2},
		"a job due at midnight":   {[]float64{0.1, 23.9}, 2},
		"three days with no rest": {nonstop, 3},
	} {
		t.Run(name, func(t *testing.T) {
			var all runs
			for _, hour := range c.hours {
				run := web(0, reports.Resilient)
				run.StartedAt = midnight.Add(time.Duration(hour * float64(time.Hour))).In(time.FixedZone("", -5*3600))
				all = append(all, run)
			}
			assert.Equal(t, len(of(all...).Days), c.want)
		})
	}
}

func TestScoreCountsOnlyWhatWasJudged(t *testing.T) {
	agg := of(web(0, reports.Resilient), sample.Run(0, "db", "Secret", reports.Degraded), sample.Run(0, "db", "Role", reports.Skipped))
	assert.Equal(t, *agg.Score(), 90)
	assert.Assert(t, of(web(0, reports.Skipped)).Score() == nil)
}

func TestCompare(t *testing.T) {
	took := func(seconds ...float64) (all runs) {
		for _, s := range seconds {
			run := web(0, reports.Resilient)
			run.RecoverySeconds = &s
			all = append(all, run)
		}
		return all
	}
	one := func(verdict reports.Verdict) runs { return runs{web(0, verdict)} }
	drifted := web(0, reports.Failed)
	drifted.Score = new(40)
	for name, c := range map[string]struct {
		before, after runs
		want          string
	}{
		"a known gap":             {one(reports.Failed), one(reports.Failed), "[]"},
		"a worse verdict":         {one(reports.Resilient), one(reports.Degraded), "[regressed]"},
		"a lower score":           {runs{drifted}, one(reports.Failed), "[regressed]"},
		"one bad repetition":      {one(reports.Resilient), runs{web(0, reports.Failed), web(0, reports.Resilient)}, "[regressed]"},
		"past an outage":          {runs{web(0, reports.Resilient), web(1, reports.Inconclusive)}, one(reports.Failed), "[regressed]"},
		"in another namespace":    {runs{in("a", web(0, reports.Resilient))}, one(reports.Failed), "[regressed]"},
		"unclear which moved":     {runs{aimedAt("a", web(0, reports.Resilient)), aimedAt("b", web(0, reports.Failed))}, one(reports.Failed), "[new dropped dropped]"},
		"one of two namesakes":    {runs{aimedAt("a", web(0, reports.Resilient)), aimedAt("b", web(0, reports.Failed))}, runs{aimedAt("a", web(0, reports.Failed))}, "[regressed dropped]"},
		"no longer accepted":      {runs{accepted(web(0, reports.Failed))}, one(reports.Failed), "[regressed]"},
		"accepted since":          {one(reports.Failed), runs{accepted(web(0, reports.Failed))}, "[]"},
		"fixed":                   {one(reports.Failed), one(reports.Resilient), "[fixed]"},
		"better but not fixed":    {one(reports.Failed), one(reports.Degraded), "[improved]"},
		"skipped is not fixed":    {one(reports.Failed), one(reports.Skipped), "[unjudged]"},
		"never judged":            {one(reports.Refused), one(reports.Refused), "[]"},
		"judged at last":          {one(reports.Inconclusive), one(reports.Failed), "[new]"},
		"another experiment":      {runs{sample.Run(0, "db", "Role", reports.Resilient)}, one(reports.Failed), "[new dropped]"},
		"slower":                  {took(2), took(3), "[slower]"},
		"jitter of a quick one":   {took(0.02), took(0.9), "[]"},
		"jitter of a slow one":    {took(30), took(44), "[]"},
		"one slow repetition":     {took(2), took(2, 2, 20), "[]"},
		"within the known spread": {took(2, 2, 9), took(8), "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			agg := against(c.after, c.before)
			var kinds []ChangeKind
			for _, change := range agg.Baseline.Changes {
				kinds = append(kinds, change.Kind)
			}
			assert.Equal(t, fmt.Sprint(kinds), c.want)
		})
	}
}

func TestAScannedObjectIsOneExperimentWhateverItsGeneratedName(t *testing.T) {
	pod := func(night int, name string, verdict reports.Verdict) reports.Result {
		run := web(night, verdict)
		run.Scanned, run.Target.Name = true, name
		return run
	}
	now := against(runs{pod(1, "web-c", reports.Resilient), pod(1, "web-d", reports.Failed)}, runs{pod(0, "web-a", reports.Resilient), pod(0, "web-b", reports.Resilient)})
	assert.Equal(t, len(now.Experiments), 1)
	assert.Assert(t, now.Experiments[0].Repeat.Flaky)
	assert.Equal(t, now.Baseline.Describe(), "1 regressed, 0 unchanged")
}

func TestAKilledCommandCountsOnlyUntilTheNextNight(t *testing.T) {
	unfinished := web(0, reports.Inconclusive)
	unfinished.Experiment, unfinished.Type = "unfinished-command", stored.UnfinishedType
	killed := of(web(0, reports.Resilient), unfinished)
	assert.Equal(t, killed.ExitCode(reports.Failed), reports.ExitInconclusive)

	later := of(web(0, reports.Resilient), unfinished, web(1, reports.Resilient))
	assert.Equal(t, later.ExitCode(reports.Failed), reports.ExitOK)
	assert.Assert(t, strings.Contains(strings.Join(later.Notes, ""), "did not finish on "+killed.LastDay().Date()))
	compared := against(later.Results, killed.Results).Baseline
	assert.Equal(t, len(compared.Changes), 0)
	assert.Equal(t, compared.Missing(), "")
}

func accepted(run reports.Result) reports.Result {
	run.Violations[0].Accepted = &reports.Acceptance{}
	return run
}

func TestPodKillsAreOneSeries(t *testing.T) {
	week := sample.PodKills(7)
	agg := of(week...)
	assert.Equal(t, len(agg.Experiments), 1)
	assert.Equal(t, len(agg.Experiments[0].History), 7)

	last := &week[len(week)-1]
	last.Verdict, last.Score = reports.Failed, new(0)
	agg = against(week[len(week)-3:], week[:len(week)-3])
	assert.Equal(t, agg.Baseline.Describe(), "1 regressed, 0 unchanged")
	assert.Equal(t, len(agg.Experiments[0].History), 7)
}

func TestARegressionNamesTheFirstBuildThatShowedIt(t *testing.T) {
	var nights runs
	for night, verdict := range []reports.Verdict{reports.Resilient, reports.Failed, reports.Resilient, reports.Failed, reports.Inconclusive, reports.Failed} {
		nights = append(nights, web(night, verdict))
		nights[night].Build = reports.Build{Image: fmt.Sprint("shop:v", night)}
	}
	assert.Equal(t, against(nights[1:], nights[:1]).Baseline.Changes[0].Blame(), "first seen with image shop:v3; the baseline had image shop:v0")
}

func TestMissingJobs(t *testing.T) {
	ran := func(job, component, kind string, night int) reports.Result {
		run := sample.Run(night, component, kind, reports.Resilient)
		run.Job = job
		return run
	}
	in := func(pipeline string, run reports.Result) reports.Result {
		run.Build.JobURL, run.UID = pipeline, run.Job
		return run
	}
	rerun := runs{in("1", ran("a", "web", "Service", 1)), in("2", ran("b", "web", "Service", 1))}
	assert.Equal(t, against(runs{ran("x", "web", "Service", 2)}, rerun).Baseline.Missing(), "")
	tonight := runs{ran("x", "web", "Service", 2)}
	for want, baseline := range map[string]runs{
		"[the component shop/db]":      {ran("a", "web", "Service", 1), ran("a", "db", "Service", 1)},
		"[a job that ran web-secret]":  {ran("a", "web", "Service", 1), ran("b", "web", "Secret", 1)},
		"[a job that ran web-service]": {in("1", ran("a", "web", "Service", 1)), in("1", ran("b", "web", "Service", 1))},
		// One experiment may be dropped from a job, and a job may have been gone for a while.
		"[]": {ran("old", "db", "Service", 0), ran("a", "web", "Service", 1), ran("a", "web", "Secret", 1)},
	} {
		assert.Equal(t, fmt.Sprint(against(tonight, baseline).Baseline.MissingJobs), want)
	}
}

func TestAnotherViolationIsANewFailure(t *testing.T) {
	before := runs{web(0, reports.Failed)}
	assert.Equal(t, against(runs{web(1, reports.Failed)}, before).Baseline.NewFailures, 0)
	assert.Equal(t, against(runs{web(1, reports.Degraded)}, before).Baseline.NewFailures, 1)
	assert.Equal(t, against(runs{accepted(web(1, reports.Degraded))}, before).Baseline.NewFailures, 0)
}
