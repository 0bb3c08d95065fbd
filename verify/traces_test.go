package verify_test

import (
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"pgregory.net/rapid"

	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/verify"
)

// savedTraces has a row for each file in testdata/traces: its verdict, score and violations, and something that its text must say.
var savedTraces = map[string]struct{ verdict, says string }{
	"autoscaled":              {"Resilient 100", "it came back"},
	"policy-report":           {"Resilient 100", "it came back"},
	"injected-pull-secret":    {"Resilient 100", "not expected back"},
	"slow-cloud":              {"Resilient 100", "does not count as the operator's time"},
	"stamped":                 {"Resilient 100", "it came back"},
	"cleaned-up":              {"Resilient 100", "it is gone"},
	"not-cleaned-up":          {"Failed 0 NotCleanedUp", "/root is still there"},
	"stale-ca-bundle":         {"Failed 40 BrokenReference", "does not trust the new certificate in tls.crt"},
	"two-successors":          {"Failed 50 Duplicated", "one copy too many"},
	"key-stays":               {"Failed 50 LeftBehind", `data.extra: `},
	"swapping-environment":    {"Failed 50 Unstable", "each change is a rollout"},
	"restored-by-another-run": {"Inconclusive", "by another run"},
	"repaired-by-kubernetes":  {"Inconclusive", "Kubernetes, not the operator"},
	"owner-deleted":           {"Inconclusive", "was deleted during the run"},
	"frozen-server":           {"Inconclusive", "out of reach"},
	"still-wrong":             {"Failed 40 SpecDrift", "still as wrong as an earlier run left it"},
	"prompt":                  {"Resilient 100", "everything stayed right"},
	"same-secret":             {"Resilient 100", "it came back"},
	"held":                    {"Resilient 100", "the fault has been held, and is reverted"},
	"late-selector":           {"Resilient 100", "its content is as it was"},
	"slow-but-in-time":        {"Resilient 100", "check 2 holds again"},
	"slow-finalizer":          {"Resilient 100", "it is gone"},
	"ignored-selector":        {"Resilient 100", "1 reconcile cycle"},
	"ignored-password":        {"Resilient 100", "1 reconcile cycle"},
	"ignored-label":           {"Resilient 100", "1 reconcile cycle"},
	"missing-watch":           {"Failed 0 NotRecreated", "can rebuild it but does not watch it"},
	"never-ready":             {"Failed 0 NotRecovered", "has the condition Ready=False"},
	"wrong-selector":          {"Failed 40 SpecDrift", `spec.selector.app: "web" → "web-old"`},
	"forgotten-dependent":     {"Failed 50 DependentsNotRecovered", "web-routes is missing"},
	"flapping":                {"Failed 50 Unstable", "3 times"},
	"collateral":              {"Degraded 75 CollateralDamage", "web-config does not exist"},
	"new-password":            {"Degraded 80 DataRegenerated", `data.password: "(hidden)" → "(changed)"`},
	"lost-label":              {"Degraded 80 MetadataDrift", `lost labels["app.kubernetes.io/name"]`},
	"lost-owner":              {"Degraded 80 MetadataDrift", "lost ownerReferences[name=web]"},
	"slow":                    {"Degraded 85 SlowRecovery", "1ms is expected"},
	"hot-loop":                {"Degraded 85 ExcessiveReconciles", "by its writes, and 10 are allowed"},
}

func read(t *testing.T, path string) []trace.Event {
	t.Helper()
	events, err := trace.ReadFile(path)
	assert.NilError(t, err)
	return events
}

func savedFiles(t *testing.T) []string {
	files, err := filepath.Glob("../testdata/traces/*" + trace.Extension)
	assert.NilError(t, err)
	assert.Equal(t, len(files), len(savedTraces), "each saved trace needs a row")
	return files
}

func TestSavedTraces(t *testing.T) {
	for _, file := range savedFiles(t) {
		want, result := savedTraces[strings.TrimSuffix(filepath.Base(file), trace.Extension)], verify.Judge(read(t, file))
		got := string(result.Verdict)
		if result.Score != nil {
			got += fmt.Sprint(" ", *result.Score)
		}
		for _, violation := range result.Violations {
			got += " " + string(violation.Code)
		}
		var text strings.Builder
		assert.NilError(t, reports.New(result).WriteText(&text, reports.TextOptions{Verbose: true}))
		assert.Check(t, is.Equal(got, want.verdict), file)
		assert.Check(t, is.Contains(text.String(), want.says), file)
	}
}

func TestFormat1KeepsOpening(t *testing.T) {
	result := verify.Judge(read(t, "../testdata/formats/trace-v1.jsonl"))

	assert.Equal(t, result.Target.String(), "Service test-pwlp4/web")
	assert.Assert(t, result.Verdict == reports.Failed && *result.Score == 0 && result.Revert == reports.NotNeeded)
	assert.Equal(t, result.Violations[0].Message, "still missing after 15s")
	assert.Check(t, is.Contains(result.Violations[0].Hint, "it came back 92ms after its owner was touched"))
	assert.Check(t, len(result.Plan) == 3 && len(result.Timeline) == 3 && result.DurationSeconds > 15, "%+v", result)
}

// People cut and edit the traces that they attach to a report.
func TestAnEditedTraceStillGetsAVerdict(t *testing.T) {
	assert.NilError(t, errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "500"), flag.Set("rapid.nofailfile", "true")))
	var pool []trace.Event
	var traces [][]trace.Event
	for _, file := range savedFiles(t) {
		traces = append(traces, read(t, file))
		pool = append(pool, traces[len(traces)-1]...)
	}
	rapid.Check(t, func(t *rapid.T) {
		events := slices.Clone(traces[rapid.IntRange(0, len(traces)-1).Draw(t, "trace")])
		for range rapid.IntRange(1, 8).Draw(t, "edits") {
			at := rapid.IntRange(1, len(events)-2).Draw(t, "at")
			if rapid.Bool().Draw(t, "delete") {
				events = slices.Delete(events, at, at+1)
			} else {
				events = slices.Insert(events, at, pool[rapid.IntRange(0, len(pool)-1).Draw(t, "event")])
			}
		}
		result := verify.Judge(events)
		assert.Assert(t, result.Verdict != "" && (result.Score == nil) == (result.Verdict == reports.Inconclusive || result.Verdict == reports.Skipped))
	})
}
