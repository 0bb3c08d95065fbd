package runner_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// faultLog notes when each run's fault began and ended.
type faultLog struct {
	mu           sync.Mutex
	began, ended map[string]time.Time
	// onFault, if set, is called as each fault begins.
	onFault func()
}

func (f *faultLog) options() runner.Options {
	f.began, f.ended = map[string]time.Time{}, map[string]time.Time{}
	return runner.Options{Record: func(transition reports.Transition) {
		if transition.State == reports.FaultActive && f.onFault != nil {
			f.onFault()
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		switch transition.State {
		case reports.FaultActive:
			f.began[transition.UID] = time.Now()
		case reports.FaultDestroyed:
			f.ended[transition.UID] = time.Now()
		}
	}}
}

// gap is negative for faults that overlapped.
func (f *faultLog) gap(a, b reports.Result) time.Duration {
	return max(f.began[b.UID].Sub(f.ended[a.UID]), f.began[a.UID].Sub(f.ended[b.UID]))
}

// rendezvous returns a function that blocks until it has had n callers, or the test has surely failed.
func rendezvous(n int32) func() {
	var callers atomic.Int32
	met := make(chan struct{})
	return func() {
		if callers.Add(1) == n {
			close(met)
		}
		select {
		case <-met:
		case <-time.After(ample / 2):
		}
	}
}

func verdictsOf(report reports.Report) (verdicts []reports.Verdict) {
	for _, result := range report.Results {
		verdicts = append(verdicts, result.Verdict)
	}
	return verdicts
}

func assertVerdicts(t *testing.T, report reports.Report, want ...reports.Verdict) {
	t.Helper()
	assert.Assert(t, slices.Equal(verdictsOf(report), want), "got %v, want %v\n%+v", verdictsOf(report), want, report.Results)
}

func withBugs(bugs ...refoperator.Bug) refoperator.Spec { return refoperator.Spec{Bugs: bugs} }

func TestRunsOfOneRunnerWaitForEachOtherAndArePlannedOnceUnlessTheyDo(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", withBugs(refoperator.MissingWatch))
	var log faultLog
	var plans atomic.Int32
	injected := make(chan struct{})
	log.onFault = sync.OnceFunc(func() { close(injected) })
	options := log.options()
	options.Injectors = []injectors.Injector{custom{experiments.Repair, func(context.Context, injectors.Request) (injectors.Plan, error) {
		plans.Add(1)
		return only(injectors.Change{Action: injectors.Delete, Object: injectors.Object{Kind: "Service", Namespace: l.namespace, Name: "web"}}), nil
	}}}
	r, first := l.runner(options), make(chan reports.Result)

	go func() { first <- r.Run(t.Context(), fault("Custom", nil, brief)) }()
	<-injected
	second := r.Run(t.Context(), deletion("ConfigMap", "web-config", ample))

	missed := <-first
	assertVerdicts(t, reports.New(missed, second), reports.Failed, reports.Resilient)
	assert.Check(t, log.gap(missed, second) > 0)
	assert.Equal(t, plans.Load(), int32(1))
}

func TestSuiteRunsOneAtATimeUnderOneOwner(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", withBugs(refoperator.MissingWatch))
	var log faultLog
	// Side by side, the ConfigMap's deletion would bring the Service back.
	report := l.runner(log.options()).Suite(t.Context(), []experiments.Experiment{
		deletion("Service", "web", brief), deletion("ConfigMap", "web-config", ample),
	}, runner.SuiteOptions{Parallel: 2})

	assertVerdicts(t, report, reports.Failed, reports.Resilient)
	assert.Check(t, log.gap(report.Results[0], report.Results[1]) >= 3*time.Second, "no quiet after the restore")
}

func TestSuiteWaitsUntilTheOwnerIsQuiet(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", withBugs(refoperator.HotLoop))
	report := l.runner(runner.Options{}).Suite(t.Context(), []experiments.Experiment{
		deletion("ConfigMap", "web-config", 5*time.Second), deletion("Service", "web", ample),
	}, runner.SuiteOptions{})

	assert.Check(t, cmp.Contains(fmt.Sprint(report.Results[1].Notes), "still writing after 15s"))
}

func TestSuiteRunsOwnersSideBySide(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	var suite []experiments.Experiment
	for _, name := range []string{"a", "b", "c"} {
		l.deploy(name, refoperator.Spec{})
		suite = append(suite, deletion("Service", name, ample))
	}
	log := faultLog{onFault: rendezvous(3)}
	report := l.runner(log.options()).Suite(t.Context(), suite, runner.SuiteOptions{Parallel: 3})

	assertVerdicts(t, report, reports.Resilient, reports.Resilient, reports.Resilient)
	for i, result := range report.Results {
		assert.Equal(t, result.Target.Name, suite[i].Spec.Injection.Parameters["name"], "results keep the suite's order")
		assert.Check(t, log.gap(result, report.Results[(i+1)%3]) < 0)
	}
}

func TestSuiteKeepsApartWhatWouldSpoilAVerdict(t *testing.T) {
	t.Parallel()
	checking := deletion("Service", "a", brief)
	checking.Spec.SteadyState.Checks = []experiments.Check{{Type: experiments.ResourceExists, Kind: "cm", Name: "b-config"}}
	for name, test := range map[string]struct {
		bug         refoperator.Bug
		confined    bool
		first, then experiments.Experiment
	}{
		"a check on the other's target":       {bug: refoperator.CreateOnce, first: checking, then: deletion("ConfigMap", "b-config", ample)},
		"a Secret, which wakes every owner":   {bug: refoperator.WokenBySecrets, first: deletion("Service", "a", brief), then: deletion("Secret", "b-credentials", ample)},
		"a backup beside the other's targets": {bug: refoperator.WokenBySecrets, confined: true, first: deletion("Service", "a", brief), then: deletion("Service", "b", ample)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			l.deploy("a", withBugs(test.bug))
			l.deploy("b", refoperator.Spec{})
			if test.confined {
				l.config = sandboxtest.Confined(t, l.namespace)
			}
			var log faultLog
			report := l.runner(log.options()).Suite(t.Context(), []experiments.Experiment{test.first, test.then}, runner.SuiteOptions{Parallel: 2})

			assertVerdict(t, report.Results[0], reports.Failed, reports.NotRecreated)
			assertVerdict(t, report.Results[1], reports.Resilient)
			assert.Check(t, log.gap(report.Results[0], report.Results[1]) > 0)
		})
	}
}

func TestWideFaultRunsAlone(t *testing.T) {
	t.Parallel()
	l, elsewhere := newLab(t), newLab(t)
	l.deploy("web", refoperator.Spec{})
	elsewhere.deploy("web", refoperator.Spec{})
	quota := planned(experiments.Recover, only(injectors.Change{
		Action: injectors.Create, Object: injectors.Object{Kind: "ResourceQuota", Namespace: l.namespace, Name: "full"},
		Content: map[string]any{"spec": map[string]any{"hard": map[string]any{"services": "0"}}},
	}))
	far := deletion("Service", "web", ample)
	far.Spec.Injection.Parameters["namespace"] = elsewhere.namespace
	log := faultLog{onFault: rendezvous(2)}
	options := log.options()
	options.Injectors = []injectors.Injector{quota}
	report := l.runner(options).Suite(t.Context(), []experiments.Experiment{fault("Custom", nil, ample), deletion("Service", "web", ample), far}, runner.SuiteOptions{Parallel: 3})

	assertVerdicts(t, report, reports.Resilient, reports.Resilient, reports.Resilient)
	assert.Check(t, log.gap(report.Results[0], report.Results[1]) > 0)
	assert.Check(t, log.gap(report.Results[0], report.Results[2]) < 0)
}

func TestSuiteCoolsDown(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("a", refoperator.Spec{})
	l.deploy("b", refoperator.Spec{})
	var log faultLog
	report := l.runner(log.options()).Suite(t.Context(), []experiments.Experiment{
		deletion("Service", "a", ample), deletion("Service", "b", ample),
	}, runner.SuiteOptions{Cooldown: 2 * time.Second})

	assertVerdicts(t, report, reports.Resilient, reports.Resilient)
	assert.Check(t, log.gap(report.Results[0], report.Results[1]) >= 2*time.Second)
}

func TestSuiteRepeatsAndFindsFlakiness(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", withBugs(refoperator.MissingWatch))
	// The operator is woken by chance during the second fault only.
	var faults atomic.Int32
	wake := func(transition reports.Transition) {
		if transition.State == reports.FaultActive && faults.Add(1) == 2 {
			sandboxtest.Apply(t, l.namespace, fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: wake,
  ownerReferences: [{apiVersion: demo.operatorchaos.io/v1, kind: WebApp, name: web, uid: %q, controller: true}]}}`, l.find("WebApp", "web").GetUID()))
		}
	}
	report := l.runner(runner.Options{Record: wake}).Suite(t.Context(), []experiments.Experiment{deletion("Service", "web", 5*time.Second)}, runner.SuiteOptions{Repeat: 2, Parallel: 2})

	assertVerdicts(t, report, reports.Failed, reports.Resilient)
	first, second := report.Results[0], report.Results[1]
	assert.Check(t, first.Repetition == 1 && second.Repetition == 2 && first.UID != second.UID)
	repeat := reports.NewRepeat(report.Results...)
	assert.Check(t, repeat.Flaky && repeat.RecoverySeconds != nil)
}

func TestSuiteFailsFast(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("a", withBugs(refoperator.RegenerateSecret))
	l.deploy("b", withBugs(refoperator.CreateOnce))
	before := l.find("ConfigMap", "b-config").GetUID()
	report := l.runner(runner.Options{}).Suite(t.Context(), []experiments.Experiment{
		deletion("Secret", "a-credentials", 5*time.Second), deletion("Service", "b", brief), deletion("ConfigMap", "b-config", ample),
	}, runner.SuiteOptions{FailFast: true, FailOn: reports.Failed})

	assertVerdicts(t, report, reports.Degraded, reports.Failed, reports.Skipped)
	assert.Check(t, cmp.Contains(report.Results[2].Reason, "fails fast"))
	assert.Equal(t, report.ExitCode(reports.Failed), reports.ExitFailed)
	assert.Equal(t, l.find("ConfigMap", "b-config").GetUID(), before)
}

func TestFailingFastEndsACooldown(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("a", withBugs(refoperator.CreateOnce))
	l.deploy("b", refoperator.Spec{})
	cooling := make(chan struct{})
	log := faultLog{}
	options := log.options()
	options.Progress = func(progress reports.Progress) {
		switch {
		case progress.Message == "cooling down":
			close(cooling)
		case progress.Result != nil && progress.Result.Verdict == reports.Failed:
			<-cooling
		}
	}
	report := l.runner(options).Suite(t.Context(), []experiments.Experiment{
		deletion("Service", "a", brief), deletion("Service", "b", ample), deletion("ConfigMap", "b-config", ample),
	}, runner.SuiteOptions{FailFast: true, Parallel: 2, Cooldown: ample})

	assertVerdicts(t, report, reports.Failed, reports.Resilient, reports.Skipped)
	assert.Equal(t, report.ExitCode(reports.Degraded), reports.ExitFailed)
}

func TestSuiteGoesOnPastWhatItCannotJudge(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", refoperator.Spec{})
	report := l.runner(runner.Options{}).Suite(t.Context(), []experiments.Experiment{
		deletion("ServiceAccount", "default", ample), deletion("ConfigMap", "absent", ample), deletion("Service", "web", ample),
	}, runner.SuiteOptions{})

	assertVerdicts(t, report, reports.Refused, reports.Inconclusive, reports.Resilient)
}

func TestTimeoutEndsOneExperiment(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("a", withBugs(refoperator.CreateOnce))
	report := l.runner(runner.Options{}).Suite(t.Context(), []experiments.Experiment{
		deletion("Service", "a", time.Hour), deletion("ServiceAccount", "default", ample),
	}, runner.SuiteOptions{Timeout: 8 * time.Second})

	assertVerdicts(t, report, reports.Inconclusive, reports.Refused)
	assert.Check(t, cmp.Contains(report.Results[0].Reason, "the experiment's timeout of 8s passed"))
	assert.Check(t, l.find("Service", "a") != nil)
}

func TestSuiteThatEndsEarlySkipsTheRest(t *testing.T) {
	t.Parallel()
	for reason, options := range map[string]runner.SuiteOptions{"interrupted": {}, "the suite's timeout of 15s passed": {SuiteTimeout: 15 * time.Second}} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			l.deploy("web", withBugs(refoperator.CreateOnce))
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			var log faultLog
			if options.SuiteTimeout == 0 {
				log.onFault = interrupt
			}
			report := l.runner(log.options()).Suite(ctx, []experiments.Experiment{
				deletion("Service", "web", time.Hour), deletion("ConfigMap", "web-config", ample),
			}, options)

			assertVerdicts(t, report, reports.Inconclusive, reports.Skipped)
			assert.Check(t, cmp.Contains(report.Results[1].Reason, reason))
			assert.Check(t, report.Results[1].Interrupted)
			assert.Equal(t, report.ExitCode(reports.Degraded), reports.ExitInconclusive)
			assert.Check(t, l.find("Service", "web") != nil)
		})
	}
}
