package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/fault"
	"github.com/operator-chaos/operator-chaos/internal/engine/observe"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

// job is one run of one experiment, on its way to the executor.
type job struct {
	*Runner
	request fault.Request
	// invalid is why the experiment cannot be planned at all.
	invalid error
	// result names the run until it is over, and is then the whole result.
	result      reports.Result
	activeUntil time.Time

	// A scan sets these. Family names the target's owners, and locate returns the experiment with its target as that is named now.
	family []string
	locate func(context.Context) experiments.Experiment

	// images is shared by the jobs of a suite, and only their failures are confirmed.
	images  *observe.Images
	inSuite bool
	// firstTry is what the job is being run again to confirm.
	firstTry *reports.Violation

	// planned is nil until the job has been planned. view keeps its namespace watched from then on.
	planned *fault.Fault
	view    *cluster.View
	// claimed says that its claim came from a plan with no error, and announced that its caller expects its result as progress.
	claimed, announced bool
}

// newJob makes no request, so that an experiment that never starts still has a result.
func (r *Runner) newJob(experiment experiments.Experiment) *job {
	j := &job{Runner: r, images: new(observe.Images), request: fault.Request{Client: r.client, AllowNamespaces: r.options.AllowNamespaces}}
	experiment.Spec.BlastRadius.AllowRisks = slices.Concat(experiment.Spec.BlastRadius.AllowRisks, r.options.AllowRisks)
	if err := experiment.Validate(injectors.Types(r.injectors)); err != nil {
		j.invalid = fault.Refuse(strings.Split(err.Error(), "\n")...)
	} else {
		j.request.Injector = r.injectors[slices.IndexFunc(r.injectors, func(i injectors.Injector) bool { return i.Type().Name == experiment.Spec.Injection.Type })]
		experiment = experiment.WithDefaults(j.request.Injector.Type())
	}
	j.request.Experiment, j.request.Namespace = experiment.InNamespace(r.options.Namespace, r.options.DefaultNamespace)
	spec := j.request.Experiment.Spec
	parameters := spec.Injection.Parameters
	j.result = reports.Result{
		UID: runid.New(), Experiment: experiment.Metadata.Name, Source: experiment.Source,
		Operator: spec.Target.Operator, Component: spec.Target.Component, Type: spec.Injection.Type,
		Target: reports.Object{APIVersion: parameters["apiVersion"], Kind: parameters["kind"], Namespace: cmp.Or(parameters["namespace"], j.request.Namespace), Name: parameters["name"]},
		Job:    r.options.Job, Build: r.options.Build,
		DryRun: r.options.DryRun || spec.BlastRadius.DryRun,
		Revert: reports.NotNeeded, StartedAt: time.Now().UTC(),
	}
	if allowed := experiment.Spec.BlastRadius.AllowedNamespaces; !slices.Equal(allowed, spec.BlastRadius.AllowedNamespaces) {
		j.result.Notes = []string{fmt.Sprintf("--namespace moved blastRadius.allowedNamespaces from %s to %s", strings.Join(allowed, ", "), strings.Join(spec.BlastRadius.AllowedNamespaces, ", "))}
	}
	return j
}

// plan leaves whatever goes wrong in the plan, for the run to report.
func (j *job) plan(ctx context.Context) {
	j.request.UID, j.request.Scanned = j.result.UID, j.result.Scanned
	if j.invalid != nil {
		j.planned = &fault.Fault{Request: j.request, Err: j.invalid}
		return
	}
	j.planned = new(fault.Plan(ctx, j.request))
	if len(j.planned.Changes) > 0 {
		j.result.Target = reports.Object(j.planned.Changes.Target())
	}
}

// claim says what other runs must leave alone.
func (j *job) claim(ctx context.Context) (claim scheduler.Claim) {
	f := j.planned
	j.claimed = f.Err == nil
	if f.Err == nil && j.view == nil {
		j.view = j.client.OpenView(f.Changes.Namespace())
	}
	switch {
	case j.result.DryRun, j.invalid != nil, fault.IsRefusal(f.Err):
		return claim
	case f.Err != nil:
		// Another fault may be hiding its targets, and there is no telling whose they will be.
		claim = fault.NamespaceClaim(j.result.Target.Namespace)
	default:
		namespace, family := f.Changes.Namespace(), j.family
		if namespace != "" {
			_, _ = j.view.Index(ctx)
		}
		if place, err := j.store.NamespaceFor(ctx, namespace); err == nil && place == namespace {
			// Each journal's Secret may wake the operators of the whole namespace.
			family = append(slices.Clip(family), "backups in "+place)
		}
		// A scan checks only the target's own family.
		claim = f.Claim(ctx, j.view, family, !j.result.Scanned)
	}
	claim.Experiment, claim.Server = j.result.Experiment, j.client.Server()
	return claim
}

func (j *job) closeView() {
	if j.view != nil {
		j.view.Close()
		j.view = nil
	}
}

// execute runs the job's scenario once. Whatever goes wrong is in the result.
func (j *job) execute(ctx context.Context, turn *scheduler.Turn, quietSince time.Time) (result reports.Result, lastWrite time.Time) {
	config := j.executorConfig(j.result, *j.planned)
	config.QuietSince, config.Images, config.FirstTry = quietSince, j.images, j.firstTry
	e := executor.New(config)
	defer e.Close()
	switch {
	case j.result.DryRun:
		_ = e.Do(ctx, scenario.DryRun()...)
	case j.request.OutlivesProcess:
		_ = e.Do(ctx, scenario.ActiveFault(e.Fault.Experiment.Spec)...)
	case e.Do(ctx, scenario.Inspection()...) != nil:
	case e.Fault.Expectation() == experiments.Repair:
		_ = e.Do(ctx, scenario.Repair(e.Fault.Experiment.Spec, j.options.Settle)...)
	case e.Fault.Expectation() == experiments.Cleanup:
		_ = e.Do(ctx, scenario.Cleanup(e.Fault.Experiment.Spec)...)
	default:
		_ = e.Do(ctx, scenario.Recover(e.Fault.Experiment.Spec)...)
	}
	result, j.activeUntil = e.Finish(turn.Beside()), e.ActiveUntil
	j.options.Accept(&result)
	// A suite keeps the result, and need not keep the objects.
	j.planned = nil
	return result, e.LastWrite()
}

// neverStarted gives the job a trace too, so that the traces of a suite earn the suite's exit code.
func (j *job) neverStarted(verdict reports.Verdict, reason string, interrupted bool) {
	j.result.DryRun = false
	e := executor.New(j.executorConfig(j.result, fault.Fault{}))
	e.Stop(verdict, trace.Quoted.With(reason), interrupted)
	j.result = e.Finish("")
	if j.announced {
		j.announceResult()
	}
}

func (j *job) announceResult() {
	j.options.Progress(reports.Progress{UID: j.result.UID, Experiment: j.result.Experiment, Result: new(j.result)})
}

func (r *Runner) executorConfig(run reports.Result, planned fault.Fault) executor.Config {
	o := r.options
	run.Cluster, run.Job, run.Build = r.client.Server(), o.Job, o.Build
	return executor.Config{
		Run: run, Fault: planned, Store: r.store, Actor: o.Custody.Actor, JournalElsewhere: o.Custody.Elsewhere,
		Settle: o.Settle, Diagnose: o.Diagnose, Progress: o.Progress, Record: o.Record, TraceDir: o.TraceDir,
	}
}
