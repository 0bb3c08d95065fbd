package verify

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

var (
	target  = cluster.Ref{APIVersion: "v1", Kind: "Secret", Name: "web"}
	differs = []reports.Difference{{Path: "data.a"}}
)

// states are the words of a story. Each says how a sample differs from one in which all is right.
var states = map[string]func(*sample){
	"right":       func(*sample) {},
	"untouched":   func(s *sample) { s.target.presence = untouched },
	"missing":     func(s *sample) { s.target.presence = missing },
	"faulted":     func(s *sample) { s.target.presence = faulted },
	"leaving":     func(s *sample) { s.target.presence = terminating },
	"held":        func(s *sample) { s.target.presence, s.target.finalizers = terminating, []string{"f"} },
	"drifted":     func(s *sample) { s.target.drift.Content = differs },
	"regenerated": func(s *sample) { s.target.drift.Regenerated = differs },
	"renewed":     func(s *sample) { s.target.drift.Renewed = differs },
	"unlabelled":  func(s *sample) { s.target.drift.Lost = differs },
	"unready":     func(s *sample) { s.target.unready = "x" },
	"childless":   func(s *sample) { s.problems = []problem{{kind: dependentMissing}} },
	"unsliced":    func(s *sample) { s.problems = []problem{{kind: noEndpointSlice}} },
	"restarted":   func(s *sample) { s.operator.restarts = []string{"pod"} },
	"looping":     func(s *sample) { s.operator.restarts, s.operator.crashLoop = []string{"pod"}, &crashes{} },
	"itself":      func(s *sample) { s.checks[0].failure = trace.Missing.With() },
	"owner":       func(s *sample) { s.checks[1].failure = trace.Missing.With() },
	"bystander":   func(s *sample) { s.checks[2].failure = trace.Missing.With() },
	"throughout":  func(s *sample) { s.checks[3].failure = trace.Missing.With() },
}

// judged reads a story such as "0s:missing+owner 2s:right". The operator has 60 s, and 30 s are expected.
func judged(t *testing.T, story string, adjust func(*history)) reports.Result {
	t.Helper()
	baseline := trace.Baseline{Changes: change.Plan{{Action: injectors.Delete, Target: change.Item{Object: target.Stub()}}}, TTL: time.Minute}
	baseline.Hypothesis = experiments.Hypothesis{RecoveryTimeout: metav1.Duration{Duration: time.Minute}, ExpectedRecovery: metav1.Duration{Duration: 30 * time.Second}, MaxReconcileCycles: 10}
	h := &history{sampler: &sampler{Baseline: baseline, seen: &seenObjects{}}, limit: time.Minute, writes: 1, over: true, end: 2 * time.Minute}
	for step := range strings.FieldsSeq("0s:untouched " + story) {
		at, words, _ := strings.Cut(step, ":")
		s := sample{live: true, target: targetState{ref: target, presence: back}, checks: []checkState{
			{Check: trace.Check{Ref: target}, related: true}, {related: true}, {}, {Check: trace.Check{Throughout: true}, related: true},
		}}
		var err error
		s.at, err = time.ParseDuration(at)
		assert.NilError(t, err)
		for word := range strings.SplitSeq(words, "+") {
			states[word](&s)
		}
		h.samples = append(h.samples, s)
	}
	if adjust != nil {
		adjust(h)
	}
	var result reports.Result
	h.judge(&result)
	return result
}

func abort(t *history) { t.abortedBy = &checkState{} }

func heldFor(d time.Duration) func(*history) {
	return func(t *history) { t.liftedAt, t.limit = d, d+time.Minute }
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		story  string
		change func(*history)
		want   string
	}{
		{"0s:missing+owner+itself 1s:right", nil, "Resilient 100 in 1s"},
		{"0s:missing 1s:drifted 2s:unready 3s:childless 4s:right", nil, "Resilient 100 in 4s"},
		{"0s:missing 1s:drifted 2s:missing 3s:right", nil, "Resilient 100 in 3s"},
		{"0s:missing 1s:right 2s:drifted 3s:right", nil, "Resilient 100 in 3s"},
		{"0s:missing 1s:renewed", nil, "Resilient 100 in 1s"},
		{"0s:missing+owner+itself", nil, "Failed 0 NotRecreated"},
		{"0s:leaving", nil, "Failed 0 NotRecreated"},
		{"0s:faulted+owner", nil, "Failed 0 NotRepaired"},
		{"0s:missing 1s:owner", nil, "Failed 0 NotRecovered"},
		{"0s:missing 1s:unready", nil, "Failed 0 NotRecovered"},
		{"0s:missing 1s:bystander", nil, "Failed 0 NotRecovered"},
		{"0s:missing 61s:right", nil, "Failed 0 NotRecovered"},
		{"0s:missing 1s:regenerated+owner", nil, "Failed 0 NotRecovered DataRegenerated"},
		{"0s:held+itself", nil, "Failed 0 StuckTerminating"},
		{"0s:missing 1s:drifted+owner", nil, "Failed 40 SpecDrift"},
		{"0s:missing+looping 9s:restarted", nil, "Failed 40 OperatorCrashLoop in 9s"},
		{"0s:missing 1s:childless+owner", nil, "Failed 50 DependentsNotRecovered"},
		{"0s:missing 1s:right 2s:missing", nil, "Failed 50 Unstable"},
		{"0s:missing 1s:right 2s:missing 3s:right", nil, "Failed 50 Unstable in 3s"},
		{"0s:faulted 1s:right 2s:drifted 3s:right 4s:drifted 5s:right 6s:drifted", nil, "Failed 50 Unstable"},
		{"0s:missing+bystander 1s:right", nil, "Degraded 75 CollateralDamage in 1s"},
		{"0s:missing 1s:restarted", nil, "Degraded 75 CollateralDamage in 1s"},
		{"0s:missing+throughout 1s:right", nil, "Degraded 75 CollateralDamage in 1s"},
		{"0s:missing+throughout", nil, "Failed 0 NotRecreated CollateralDamage"},
		{"0s:missing 1s:regenerated", nil, "Degraded 80 DataRegenerated in 1s"},
		{"0s:missing 1s:regenerated+itself", nil, "Degraded 80 DataRegenerated"},
		{"0s:missing 1s:unlabelled", nil, "Degraded 80 MetadataDrift in 1s"},
		{"0s:missing 1s:drifted+unlabelled", nil, "Failed 20 SpecDrift MetadataDrift"},
		{"0s:missing 30s:right", nil, "Resilient 100 in 30s"},
		{"0s:missing 60s:right", nil, "Degraded 85 SlowRecovery in 60s"},
		{"0s:missing 40s:right", func(t *history) { t.outage = true }, "Resilient 100 in 40s"},
		{"0s:missing 1s:right", func(t *history) { t.writes = 10 }, "Resilient 100 in 1s"},
		{"0s:missing 1s:right", func(t *history) { t.writes = 11 }, "Degraded 85 ExcessiveReconciles in 1s"},
		{"0s:missing 1s:right", func(t *history) { t.metered = new(11) }, "Degraded 85 ExcessiveReconciles in 1s"},
		{"0s:missing 1s:right", func(t *history) { t.writes, t.lastWrite, t.Settle = 3, t.end, time.Second }, "Degraded 85 ExcessiveReconciles in 1s"},
		{"0s:faulted+owner 102s:right", heldFor(100 * time.Second), "Resilient 100 in 2s"},
		{"0s:faulted 101s:owner", heldFor(100 * time.Second), "Failed 0 NotRecovered"},
		{"0s:missing+throughout+bystander", abort, "Degraded 75 CollateralDamage"},
		{"0s:untouched+throughout", abort, "Degraded 75 CollateralDamage"},
		{"0s:held+throughout", abort, "Degraded 75 CollateralDamage"},
		{"0s:missing 1s:drifted+throughout", abort, "Degraded 75 CollateralDamage"},
		{"0s:missing+looping+throughout", abort, "Failed 15 OperatorCrashLoop CollateralDamage"},
		{"0s:faulted+throughout 2s:throughout", func(t *history) { abort(t); heldFor(time.Second)(t) }, "Failed 0 NotRecovered"},
	} {
		result := judged(t, c.story, c.change)
		assert.Assert(t, result.Score != nil, "%s: %s", c.story, result.Reason)
		got := fmt.Sprint(result.Verdict, " ", *result.Score)
		for _, violation := range result.Violations {
			got += " " + string(violation.Code)
			assert.Check(t, violation.Hint != "", violation.Code)
		}
		if result.RecoverySeconds != nil {
			got += fmt.Sprintf(" in %vs", *result.RecoverySeconds)
		}
		assert.Check(t, is.Equal(got, c.want), c.story)
	}
}

func TestJudgeDoubts(t *testing.T) {
	for _, c := range []struct {
		story  string
		change func(*history)
		want   string
	}{
		{"0s:untouched", nil, "was not seen to change"},
		{"0s:missing 1s:unsliced", nil, "has no EndpointSlice"},
		{"0s:missing 1s:right", func(t *history) { t.blind = true }, "could not be reached when the time was up"},
		{"0s:missing", func(t *history) { t.outage = true }, "out of reach for a part"},
		{"0s:missing 61s:right", func(t *history) { t.untimed = true }, "whether it was so in time"},
		{"0s:missing", func(t *history) { t.limit, t.TTL = 5*time.Second, 5*time.Second }, "the ttl of 5s ended the fault before the recoveryTimeout of 60s"},
		{"0s:faulted", func(t *history) { t.Changes[0].Action = injectors.Exec }, "no steady-state check went false"},
	} {
		result := judged(t, c.story, c.change)
		assert.Check(t, result.Verdict == reports.Inconclusive && result.Score == nil && result.Violations == nil, c.story)
		assert.Check(t, is.Contains(result.Reason, c.want))
	}
}

func TestCyclesLeaveOutTheUsualRate(t *testing.T) {
	at := func(seconds, count float64) trace.Reading {
		return trace.Reading{At: time.Duration(seconds * float64(time.Second)), Count: count}
	}
	for title, c := range map[string]struct {
		readings trace.Readings
		inDoubt  bool
		want     int
	}{
		"an idle operator":         {trace.Readings{RateFrom: at(0, 5), RateTo: at(1, 5), Start: at(1, 5), End: at(3, 11)}, false, 6},
		"one that polls":           {trace.Readings{RateFrom: at(0, 0), RateTo: at(10, 20), Start: at(10, 20), End: at(1010, 2020)}, false, 1},
		"one that polls, unseen":   {trace.Readings{RateTo: at(0.2, 0), Start: at(0.2, 0), End: at(20.2, 40), Later: at(23.2, 46)}, true, 1},
		"a burst that has stopped": {trace.Readings{RateTo: at(0.2, 0), Start: at(0.2, 0), End: at(20.2, 40), Later: at(23.2, 40)}, true, 40},
		"a loop":                   {trace.Readings{RateTo: at(0.2, 0), Start: at(0.2, 0), End: at(2.2, 900)}, false, 900},
	} {
		assert.Check(t, is.Equal(RateInDoubt(c.readings, 10), c.inDoubt), title)
		assert.Check(t, is.Equal(meteredCycles(c.readings, 10), c.want), title)
	}
}
