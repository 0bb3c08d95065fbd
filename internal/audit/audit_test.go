package audit

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
	"github.com/operator-chaos/operator-chaos/verify"
)

func withBugs(bugs ...refoperator.Bug) setup {
	return setup{spec: refoperator.Spec{Bugs: bugs, Replicas: new(int32(1))}}
}

func TestTheSoundOperatorPassesEveryTrial(t *testing.T) {
	t.Parallel()
	later := withBugs()
	later.spec.ExtraConfigMaps = 1
	traces, l := t.TempDir(), withBugs().start(t)
	report, err := Run(t.Context(), l, Options{Later: later.load(t).Samples, Runner: runner.Options{TraceDir: traces}})
	assert.NilError(t, err)
	assert.DeepEqual(t, findings(t, report), map[string]string{})
	var faults []string
	for _, result := range report.Results {
		faults = append(faults, result.ScanFault)
		assert.Check(t, cmp.Equal(result.Target.Namespace, "default"))
	}
	assert.DeepEqual(t, slices.Compact(slices.Sorted(slices.Values(faults))), slices.Sorted(slices.Values(reports.AuditFaults())))
	named(t, report, "delete-configmap-web-extra-0")
	named(t, report, "offline-version-2")

	// The last wave's copies are still there.
	secrets, err := sandboxtest.Client(t, l.Config()).CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=webapp"})
	assert.NilError(t, err)
	assert.Assert(t, len(secrets.Items) > 0)
	for _, result := range report.Results {
		events, err := trace.ReadFile(trace.Path(traces, result))
		assert.NilError(t, err)
		assert.DeepEqual(t, verify.Judge(events), result)
		saved, _ := os.ReadFile(trace.Path(traces, result))
		for _, secret := range secrets.Items {
			assert.Check(t, !strings.Contains(string(saved), base64.StdEncoding.EncodeToString(secret.Data["password"])), result.Experiment)
		}
	}
}

func TestEachBugIsFoundByItsTrial(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setup
		only []string
		want map[string]string
	}{
		"running": {withBugs(refoperator.MissingWatch, refoperator.StrayRole, refoperator.HangingFinalizer), []string{"delete", "selector", "teardown"}, map[string]string{
			"delete-clusterrole-default-web": "NotRecreated", "delete-service-web": "NotRecreated",
			"selector-service-web": "NotRepaired", "teardown": "NotCleanedUp", "teardown-namespace": "StuckTerminating",
		}},
		"created again": {withBugs(refoperator.RefusesLeftovers), []string{"teardown"}, map[string]string{"teardown": "NotCleanedUp", "teardown-create-again": "NotRecovered"}},
		"restarted":     {withBugs(refoperator.ShuffledEnv, refoperator.PasswordInMemory), []string{"restart"}, map[string]string{"restart": "Destroyed NeedlessRollout"}},
		"stopped": {setup{spec: refoperator.Spec{Bugs: []refoperator.Bug{refoperator.EventDriven, refoperator.PanicOnce}}}, []string{"delete", "offline"}, map[string]string{
			"offline-service-web": "NotRecreated", "delete-secret-web-credentials": "OperatorCrashLoop",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report := c.audit(t, Options{Only: c.only, RecoveryTimeout: timeout})
			assert.DeepEqual(t, findings(t, report), c.want)
			for name := range c.want {
				result := named(t, report, name)
				assert.Check(t, result.SecondTry && result.Violations[0].Cause != "" && result.Trial.Did != "" && result.Trial.Expected != "", name)
			}
		})
	}
}

func TestACrashIsHeldAgainstOneTrial(t *testing.T) {
	t.Parallel()
	report := setup{spec: refoperator.Spec{Bugs: []refoperator.Bug{refoperator.Crash}}}.audit(t, Options{Only: []string{"delete"}})
	assert.DeepEqual(t, findings(t, report), map[string]string{"delete-service-web": "OperatorCrashLoop"})
	assert.Check(t, cmp.Contains(named(t, report, "delete-service-web").Violations[0].Message, "crashing: the Service is missing"))
}

func TestAnOperatorOfOneNamespaceHasItsTrialsOneAtATime(t *testing.T) {
	t.Parallel()
	lone := setup{spec: refoperator.Spec{Bugs: []refoperator.Bug{refoperator.Leak}}, arguments: []string{"--namespace=webapp-system"}}
	// What the operator makes for this one has no trial, and is no leak.
	lone.needs = `{apiVersion: demo.operatorchaos.io/v1, kind: WebApp, metadata: {name: web-backend}, spec: {}}`
	report := lone.audit(t, Options{Only: []string{"selector", "teardown"}, RecoveryTimeout: timeout})
	assert.DeepEqual(t, findings(t, report), map[string]string{"teardown": "NotCleanedUp"})
	assert.Equal(t, len(report.Results), 2)
	assert.Check(t, cmp.Contains(report.Notes, "the trials of WebApp webapp-system/web ran one at a time, because the operator watches only webapp-system"))
}

func TestWhatTheBudgetLeavesOutIsCounted(t *testing.T) {
	t.Parallel()
	report := setup{}.audit(t, Options{Only: []string{"delete"}, Budget: time.Second})
	assert.DeepEqual(t, findings(t, report), map[string]string{"delete-configmap-web-config": "Skipped", "delete-secret-web-credentials": "Skipped", "delete-service-web": "Skipped"})
	assert.Check(t, cmp.Contains(report.Notes, "3 of 3 trials did not fit into the budget of 1s"))
}

func TestAnOperatorThatFailsWithNoFault(t *testing.T) {
	t.Parallel()
	for want, s := range map[string]setup{
		"create deployments.apps":    {spec: withBugs().spec, edit: [2]string{"[deployments], verbs: [get, list, watch, create,", "[deployments], verbs: [get, list, watch,"}},
		"the operator never settles": withBugs(refoperator.Restless),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			_, err := Run(t.Context(), s.start(t), Options{RecoveryTimeout: time.Second})
			report, isFinding := BadStart(err, runner.Options{})
			assert.Assert(t, isFinding, err)
			assert.Equal(t, report.ExitCode(reports.Degraded), reports.ExitFailed)
			assert.Check(t, cmp.Contains(report.Results[0].Violations[0].Message, want))
			assert.Check(t, cmp.Contains(report.Results[0].Violations[0].Message, "Its log ends:"))
		})
	}
}

func TestNoTrialPassesForAResourceThatIsNeverHealthy(t *testing.T) {
	t.Parallel()
	report := withBugs(refoperator.NeedsApplication).audit(t, Options{RecoveryTimeout: time.Second})
	assert.Equal(t, len(report.Results), 1)
	assert.Equal(t, report.Results[0].Verdict, reports.Inconclusive)
	assert.Check(t, cmp.Contains(report.Results[0].Reason, "does not become healthy even with no fault"))
}

func TestTheSoundOperatorPassesTwentyTimes(t *testing.T) {
	if os.Getenv("OPERATOR_CHAOS_SLOW") != "1" {
		t.Skip("takes minutes: run `make slow`")
	}
	for i := range 20 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			report := withBugs().audit(t, Options{})
			assert.DeepEqual(t, findings(t, report), map[string]string{})
			assert.Check(t, !slices.ContainsFunc(report.Results, func(r reports.Result) bool { return r.SecondTry }), "a first try failed")
		})
	}
}

// BenchmarkTrials includes the reference runs, and leaves out the start of the lab.
func BenchmarkTrials(b *testing.B) {
	tenChildren := withBugs()
	tenChildren.spec.ExtraConfigMaps = 6
	for b.Loop() {
		var took []float64
		for _, parallel := range []int{DefaultParallel, 1} {
			l := tenChildren.start(b)
			began := time.Now()
			report, err := Run(b.Context(), l, Options{Parallel: parallel, Budget: time.Hour})
			took = append(took, time.Since(began).Seconds())
			assert.NilError(b, err)
			assert.DeepEqual(b, findings(b, report), map[string]string{})
			assert.NilError(b, l.Close())
			b.ReportMetric(float64(len(report.Results)), "trials")
		}
		b.ReportMetric(took[0], "s")
		b.ReportMetric(took[1]/took[0], "x-faster-than-one-at-a-time")
	}
}
