// Package audit finds an operator's bugs in a lab. It learns from reference runs what the operator does with no
// fault, derives trials from that, and runs each on a copy of the custom resource of its own.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

const (
	// DefaultParallel and DefaultBudget are the defaults of the flags.
	DefaultParallel = 64
	DefaultBudget   = 10 * time.Minute

	shortestTimeout = 10 * time.Second
	// clusterTimeout limits each wait for Kubernetes itself.
	clusterTimeout = time.Minute
	// startQuiet lets the operator finish what it makes for itself, so that no copy is taken for the cause of that.
	startQuiet       = 500 * time.Millisecond
	journalNamespace = backup.SystemNamespace
	longestName      = 100
)

// ErrInvalid marks the error of an audit that is asked for wrongly.
var ErrInvalid = errors.New("cannot audit")

// Options says what an audit does. The zero value runs all trials.
type Options struct {
	// Later holds later versions of the samples, in order.
	Later []project.Sample
	// Only and Skip choose among reports.AuditFaults. Replay, if set, names the one trial to run.
	Only, Skip []string
	Replay     string
	// Experiments are run after the trials, with each sample in its own namespace.
	Experiments []experiments.Experiment

	Parallel int
	Budget   time.Duration
	// RecoveryTimeout is the operator's time in each trial. By default it follows from the reference runs.
	RecoveryTimeout time.Duration
	// Keep says that the user will look at the lab afterwards.
	Keep bool
	// Runner gives Settle, TraceDir, Job, Build, Injectors, Accept and Progress.
	Runner runner.Options

	// Status is told what the audit turns to, and Finished of each result that stands.
	Status   func(string)
	Finished func(reports.Result)
	// ReplayCommand returns the command line that runs one trial.
	ReplayCommand func(name string) string
}

// auditor is the state of one audit. Only the trials of a wave run at the same time.
type auditor struct {
	Options
	Settle   time.Duration
	Accept   func(*reports.Result)
	Progress func(reports.Progress)

	lab    *lab.Lab
	client *cluster.Client
	census *census
	// quiet saves no traces. It is for what comes before a fault.
	quiet *runner.Runner
	// inUse holds the copies of the latest wave.
	inUse []*resourceCopy
	names map[string]int
	notes []string
}

// Check finds what is wrong with the options before a lab is started.
func (o Options) Check(p *project.Project) error {
	if len(o.faults()) == 0 && len(o.Experiments) == 0 {
		return fmt.Errorf("%w: every fault is skipped", ErrInvalid)
	}
	_, err := versionsOf(p.Samples, o.Later)
	return err
}

func (o Options) faults() []string {
	return slices.DeleteFunc(reports.AuditFaults(), func(word string) bool {
		return len(o.Only) > 0 && !slices.Contains(o.Only, word) || slices.Contains(o.Skip, word)
	})
}

// Run audits the operator of a lab, which it leaves running. If the operator fails with no fault at all, the error is a *lab.Failure.
func Run(ctx context.Context, l *lab.Lab, options Options) (reports.Report, error) {
	deadline := time.Now().Add(cmp.Or(options.Budget, DefaultBudget))
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a, err := newAuditor(ctx, l, options)
	if err != nil {
		return reports.New(), err
	}
	subjects, trials, err := a.plan(ctx)
	if err != nil {
		return reports.New(), err
	}
	var runnable []*trial
	for _, t := range trials {
		if t.result.Verdict == "" {
			runnable = append(runnable, t)
		} else {
			a.Finished(t.result)
		}
	}
	a.runAll(ctx, runnable, deadline)
	report := reports.New()
	for _, t := range trials {
		report.Results = append(report.Results, t.result)
	}
	if count := len(slices.DeleteFunc(runnable, func(t *trial) bool { return t.result.Reason != untried })); count > 0 {
		a.notes = append(a.notes, fmt.Sprintf("%d of %s did not fit into the budget of %s", count, phrase.Count(len(trials), "trial"), phrase.Duration(a.Budget)))
	}
	if len(a.Experiments) > 0 && a.Replay == "" && ctx.Err() == nil {
		var results []reports.Result
		results, err = a.runExperiments(ctx, subjects)
		report.Results = append(report.Results, results...)
	}
	report.Notes = append(l.Notes(), a.notes...)
	return report, err
}

func newAuditor(ctx context.Context, l *lab.Lab, o Options) (a *auditor, err error) {
	o.Parallel, o.Budget, o.Runner.Settle = cmp.Or(o.Parallel, DefaultParallel), cmp.Or(o.Budget, DefaultBudget), cmp.Or(o.Runner.Settle, runner.DefaultSettle)
	for _, risk := range experiments.Risks() {
		o.Runner.AllowRisks = append(o.Runner.AllowRisks, experiments.Risk(risk))
	}
	a = &auditor{Options: o, Settle: o.Runner.Settle, Accept: o.Runner.Accept, Progress: o.Runner.Progress, lab: l, names: map[string]int{}}
	if a.client, err = cluster.New(l.Config()); err != nil {
		return nil, err
	}
	o.Runner.TraceDir = ""
	if a.quiet, err = runner.New(l.Config(), o.Runner); err != nil {
		return nil, err
	}
	if err := l.Operator().AwaitQuiet(ctx, startQuiet, a.referenceLimit()); err != nil {
		return nil, err
	}
	a.census, err = startCensus(ctx, a.client)
	return a, err
}

// plan makes the reference runs, and returns the samples that can be tested, and the trials that were asked for.
func (a *auditor) plan(ctx context.Context) (subjects []*subject, trials []*trial, err error) {
	// The lab has left out the samples that the cluster rejects.
	later := slices.DeleteFunc(slices.Clone(a.Later), func(version project.Sample) bool {
		return !slices.ContainsFunc(a.lab.Samples(), func(sample project.Sample) bool { return sample.Resource.IsSameAs(version.Resource) })
	})
	samples, _ := versionsOf(a.lab.Samples(), later)
	var known []string
	for _, versions := range samples {
		s, err := a.newSubject(ctx, versions)
		if err != nil {
			return nil, nil, err
		}
		if known = append(known, s.name+".*"); a.Replay != "" && !strings.HasPrefix(a.Replay, s.name+".") {
			continue
		}
		a.Status("learning what the operator does for " + s.target().String() + " with no fault")
		err = a.learn(ctx, s)
		if why, ok := errors.AsType[untestable](err); ok {
			result := a.newResult(s, s.name+".reference")
			result.Verdict, result.Reason = why.verdict, why.reason
			trials = append(trials, &trial{result: result})
			continue
		} else if err != nil {
			return nil, nil, err
		}
		if s.whyAlone != "" && a.Replay == "" {
			a.notes = append(a.notes, fmt.Sprintf("the trials of %s ran one at a time, because %s", s.target(), s.whyAlone))
		}
		subjects, known = append(subjects, s), nil
		for _, t := range a.trialsOf(s) {
			if known = append(known, t.result.Experiment); t.result.Experiment == a.Replay || a.Replay == "" && slices.Contains(a.faults(), t.result.ScanFault) {
				trials = append(trials, t)
			}
		}
		if a.Replay != "" {
			break
		}
	}
	switch {
	case len(trials) == 0 && a.Replay != "":
		err = fmt.Errorf("%w: no trial has the name %.200q; there are:\n  %s", ErrInvalid, a.Replay, strings.Join(known, "\n  "))
	case len(trials) == 0 && len(a.Experiments) == 0:
		err = fmt.Errorf("%w: the faults %s fit nothing that the operator makes", ErrInvalid, strings.Join(a.faults(), ", "))
	}
	return subjects, trials, err
}

// runExperiments puts each sample where its author would, since experiment files name their targets.
func (a *auditor) runExperiments(ctx context.Context, subjects []*subject) ([]reports.Result, error) {
	if len(subjects) == 0 {
		return nil, nil
	}
	a.Status("running " + phrase.Count(len(a.Experiments), "experiment"))
	w, err := a.newWave(ctx, 1, true)
	if err != nil {
		return nil, err
	}
	for _, s := range subjects {
		s.staysHome = true
		result := a.quiet.RunTrial(ctx, runner.Trial{
			Run: a.newResult(s, s.name), Copy: w.newCopy(s),
			Steps: scenario.Undisturbed(s.lifecycle()[0], scenario.Await(scenario.Prepared, 0, a.referenceLimit(), executor.QuietPeriod)),
		})
		a.Progress(reports.Progress{UID: result.UID, Experiment: result.Experiment, Result: &reports.Result{}})
		if result.Verdict != reports.Resilient {
			return nil, fmt.Errorf("%s: %s", s.target(), unprepared(result, result, false).Reason)
		}
	}
	options := a.Options.Runner
	options.DefaultNamespace, options.AllowRisks = subjects[0].home, nil
	options.Progress = func(update reports.Progress) {
		if a.Progress(update); update.Result != nil {
			a.Finished(*update.Result)
		}
	}
	return a.quiet.With(options).Suite(ctx, a.Experiments, runner.SuiteOptions{}).Results, nil
}

func (a *auditor) newResult(s *subject, name string) reports.Result {
	target := s.target()
	return reports.Result{
		UID: runid.New(), Experiment: name, Operator: s.kind.Group, Component: target.Kind + "/" + target.Name, Target: target, Scanned: true,
		Job: a.Options.Runner.Job, Build: a.Options.Runner.Build, Revert: reports.NotNeeded, StartedAt: time.Now().UTC(),
	}
}

// uniqueName is the same on every run, so that one report can be compared with the next.
func (a *auditor) uniqueName(name string) string {
	name = strings.ToLower(name)
	if a.names[name]++; a.names[name] > 1 {
		return name + "-" + strconv.Itoa(a.names[name])
	}
	return name
}

func (a *auditor) timeoutFor(s *subject) time.Duration {
	return cmp.Or(a.RecoveryTimeout, max(shortestTimeout, (3*s.slowest).Round(time.Second)))
}

// referenceLimit is longer than a trial's timeout, since nothing is known yet of how long the operator takes.
func (a *auditor) referenceLimit() time.Duration {
	return max(shortestTimeout, 6*cmp.Or(a.RecoveryTimeout, shortestTimeout))
}

// BadStart returns the one finding of an audit whose operator fails with no fault at all. It is false if the input is at fault.
func BadStart(err error, options runner.Options) (reports.Report, bool) {
	failure, ok := errors.AsType[*lab.Failure](err)
	if !ok || !slices.Contains([]lab.Reason{lab.Exited, lab.Denied, lab.NotReady, lab.NeverSettles}, failure.Reason) {
		return reports.New(), false
	}
	report := reports.New(reports.Result{
		UID: runid.New(), Experiment: "start", Verdict: reports.Failed, Score: new(0), Scanned: true, ScanFault: "start",
		Violations: []reports.Violation{{Code: reports.BadStart, Message: failure.Error()}},
		Trial:      &reports.Trial{Did: "started the operator as its manifests describe it, with no fault", Expected: "it runs, has the rights that it uses, and settles"},
		Job:        options.Job, Build: options.Build, Revert: reports.NotNeeded, StartedAt: time.Now().UTC(),
	})
	report.Notes = failure.Notes
	return report, true
}
