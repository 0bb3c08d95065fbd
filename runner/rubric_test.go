package runner_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// lenient is waited out in full, for an operator that must act and is expected to get it wrong.
const lenient = 15 * time.Second

// together gives each case a lab, and runs them all at once whatever -parallel says: they mostly wait.
func together(t *testing.T, cases map[string]func(l *lab)) {
	var group sync.WaitGroup
	for name, run := range cases {
		group.Go(func() { t.Run(name, func(t *testing.T) { run(newLab(t)) }) })
	}
	group.Wait()
}

func (l *lab) deployBug(bug refoperator.Bug) {
	l.Helper()
	spec := refoperator.Spec{Bugs: []refoperator.Bug{bug}}
	spec.Delay.Duration = time.Second
	l.deploy("web", spec)
}

var webIsReady = experiments.Check{Type: experiments.ConditionTrue, Kind: "WebApp", Name: "web", ConditionType: "Ready"}

func (l *lab) metered(e experiments.Experiment) experiments.Experiment {
	e.Spec.Target.Metrics = &experiments.Metrics{URL: l.operator.MetricsURL(), Name: "webapp_reconciles_total"}
	return e
}

// assertHides looks for the Secrets' values in the result and in its trace.
func (l *lab) assertHides(result reports.Result, secrets ...*unstructured.Unstructured) {
	l.Helper()
	text := asJSON(l, result) + l.traceOf(result)
	for _, secret := range secrets {
		data, _, _ := unstructured.NestedStringMap(secret.Object, "data")
		assert.Assert(l, len(data) > 0)
		for _, encoded := range data {
			plain, _ := base64.StdEncoding.DecodeString(encoded)
			assert.Assert(l, !strings.Contains(text, encoded) && !strings.Contains(text, string(plain)), text)
		}
	}
}

// The verdicts that leave the revert nothing special to do are tested on saved traces, in package verify.
func TestEachVerdictGetsItsRevert(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*lab){
		"NotRecreated": func(l *lab) {
			l.deployBug(refoperator.MissingWatch)
			result := l.run(deletion("Service", "web", brief))
			assertVerdict(l, result, reports.Failed, reports.NotRecreated)
			assert.Check(l, *result.Score == 0 && result.RecoverySeconds == nil && result.Revert == reports.Restored)
		},
		"StuckTerminating": func(l *lab) {
			l.deployBug(refoperator.StuckFinalizer)
			result := l.run(deletion("ConfigMap", "web-config", brief))
			assertVerdict(l, result, reports.Failed, reports.StuckTerminating)
			assert.Check(l, result.Revert == reports.Incomplete && result.Backup != nil)
		},
		"Unstable": func(l *lab) {
			l.deployBug(refoperator.Flapping)
			result := l.runner(runner.Options{Settle: ample}).Run(l.Context(), deletion("ConfigMap", "web-config", ample))
			assertVerdict(l, result, reports.Failed, reports.Unstable)
			assert.Check(l, is.Contains(result.Violations[0].Message, "3 times"))
			assert.Check(l, result.Backup != nil)
		},
		"DataRegenerated": func(l *lab) {
			l.deployBug(refoperator.RegenerateSecret)
			before := l.find("Secret", "web-credentials")
			result := l.run(deletion("Secret", "web-credentials", lenient))
			assertVerdict(l, result, reports.Degraded, reports.DataRegenerated)
			assert.Check(l, result.Backup != nil && result.Revert == reports.NotNeeded)
			l.assertHides(result, before, l.find("Secret", "web-credentials"))
		},
	})
}

// It is not parallel: the operators of all tests share this process, whose metrics then take longer than a run waits for them.
func TestExcessiveReconcilesByMetrics(t *testing.T) {
	together(t, map[string]func(*lab){
		"earned": func(l *lab) {
			l.deployBug(refoperator.BusyLoop)
			e := l.metered(deletion("ConfigMap", "web-config", ample))
			e.Spec.Hypothesis.MaxReconcileCycles = 3
			result := l.runner(runner.Options{Settle: 8 * time.Second}).Run(l.Context(), e)
			assertVerdict(l, result, reports.Degraded, reports.ExcessiveReconciles)
			assert.Equal(l, result.CyclesFrom, "metrics")
		},
		"a near miss": func(l *lab) {
			l.deploy("web", refoperator.Spec{})
			result := l.run(l.metered(deletion("Service", "web", ample)))
			assertVerdict(l, result, reports.Resilient)
			assert.Check(l, result.CyclesFrom == "metrics" && *result.ReconcileCycles >= 1, result.Notes)
		},
		"with no metrics to read": func(l *lab) {
			l.deployBug(refoperator.BusyLoop)
			e := l.metered(deletion("Service", "web", ample))
			e.Spec.Target.Metrics.URL += "/elsewhere"
			result := l.run(e)
			assertVerdict(l, result, reports.Resilient)
			assert.Check(l, result.CyclesFrom == "writes" && *result.ReconcileCycles == 1)
			assert.Check(l, is.Contains(fmt.Sprint(result.Notes), "answered 404"))
		},
	})
}

func TestNearMissesEarnNothing(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*lab){
		"ExcessiveReconciles: retries while a fault is held": func(l *lab) {
			var reconciles atomic.Int64
			options := atFault(func() { reconciles.Add(100) })
			options.Injectors = []injectors.Injector{planned(experiments.Recover, only(l.createConfigMap("made")))}
			e := fault("Custom", nil, ample)
			e.Spec.Target.Metrics = &experiments.Metrics{Service: "operator"}
			l.answerProxy(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintln(w, "controller_runtime_reconcile_total", reconciles.Load())
			})
			result := l.runner(options).Run(l.Context(), e)
			assertVerdict(l, result, reports.Resilient)
			assert.Equal(l, result.CyclesFrom, "metrics")
		},
		"DataRegenerated, MetadataDrift: a new certificate and annotation": func(l *lab) {
			secret := func(serial string) string {
				return fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: tls, annotations: {serial: %[1]s}}, stringData: {
					tls.crt: "-----BEGIN CERTIFICATE-----\n%[1]s\n-----END CERTIFICATE-----\n", tls.key: "-----BEGIN PRIVATE KEY-----\n%[1]s\n-----END PRIVATE KEY-----\n"}}`, serial)
			}
			before := l.apply(secret("AAAA"))[0]
			result := l.runner(atFault(func() { l.apply(secret("BBBB")) })).Run(l.Context(), deletion("Secret", "tls", ample))
			assertVerdict(l, result, reports.Resilient)
			assert.Check(l, is.Contains(fmt.Sprint(result.Notes), "has a new certificate"))
			assert.Check(l, is.Contains(fmt.Sprint(result.Notes), "new values in the annotations serial"))
			l.assertHides(result, before, l.find("Secret", "tls"))
		},
	})
}

func TestSteadyPollingIsNoExcess(t *testing.T) {
	if os.Getenv("OPERATOR_CHAOS_SLOW") != "1" {
		t.Skip("it measures a rate, so it needs an idle machine: set OPERATOR_CHAOS_SLOW=1")
	}
	l := newLab(t)
	l.deployBug(refoperator.Polling)

	result := l.runner(runner.Options{Settle: runner.DefaultSettle}).Run(t.Context(), l.metered(deletion("Service", "web", ample)))

	assertVerdict(t, result, reports.Resilient)
	assert.Equal(t, result.CyclesFrom, "metrics")
}

func TestBackupDoesNotWakeTheOperator(t *testing.T) {
	t.Parallel()
	missed := func(l *lab) {
		result := l.run(deletion("Service", "web", brief))
		assertVerdict(l, result, reports.Failed, reports.NotRecreated)
		assert.Equal(l, result.Revert, reports.Restored, "%+v", result.Backup)
	}
	together(t, map[string]func(*lab){
		"administrator": func(l *lab) {
			l.deployBug(refoperator.WokenBySecrets)
			missed(l)
		},
		"confined": func(l *lab) {
			l.deployBug(refoperator.WokenBySecrets)
			l.config = sandboxtest.Confined(l, l.namespace)
			missed(l)
		},
		"another Secret would have": func(l *lab) {
			l.deployBug(refoperator.WokenBySecrets)
			options := atFault(func() { l.apply("{apiVersion: v1, kind: Secret, metadata: {name: other}}") })
			assertVerdict(l, l.runner(options).Run(l.Context(), deletion("Service", "web", ample)), reports.Resilient)
		},
	})
}

func TestDriftedSecretShowsNoValue(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deployBug(refoperator.NoRepair)
	before, drifted := l.find("Secret", "web-credentials"), l.find("Secret", "web-credentials")
	drift := l.setField("Secret", "web-credentials", base64.StdEncoding.EncodeToString([]byte("hunter2")), "data", "password")
	assert.NilError(t, drift.Edit(drifted))
	password, _, _ := unstructured.NestedString(before.Object, "data", "password")
	check := experiments.Check{Type: experiments.FieldEquals, Kind: "Secret", Name: "web-credentials", FieldPath: "data.password", ExpectedValue: password}

	result := l.runner(runner.Options{Injectors: []injectors.Injector{planned("", only(drift))}}).Run(t.Context(), checking(fault("Custom", nil, brief), check))

	assertVerdict(t, result, reports.Failed, reports.NotRepaired)
	assert.Equal(t, result.Violations[0].Diff[0].Path, "data.password")
	l.assertHides(result, before, drifted)
}
