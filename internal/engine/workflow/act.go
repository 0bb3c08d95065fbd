package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// act runs a step that holds no others. The runner makes scenarios of it, and admits their faults through the queue.
func (r *run) act(ctx context.Context, n *node, g executor.Guard) (report reports.Report) {
	// The runner reverts as a panic passes, and other runs share this process.
	defer func() {
		if value := recover(); value != nil {
			report = reports.New(r.result(n, reports.Inconclusive, fmt.Sprint("internal error: ", value)))
		}
	}()
	var own api.Placement
	switch {
	case r.DryRun && n.Experiment == nil && n.Scan == nil:
		return reports.New()
	case n.Experiment != nil:
		own = n.Experiment.Placement
	case n.Scan != nil:
		own = n.Scan.Placement
	case n.StatusCheck != nil:
		own = n.StatusCheck.Placement
	case cluster.Sleep(ctx, n.Pause.Duration), aborted(ctx):
		return reports.New()
	default:
		return r.unfinished(ctx, n, nil)
	}
	target, err := r.Connect(ctx, own.Within(*api.PlacementOf(r.document.Spec)))
	if err != nil {
		return r.unfinished(ctx, n, err)
	}
	ticket := runner.Ticket{Queue: r.Queue, Group: r.uid, UID: r.resultUID(), Step: r.stepName(n)}
	switch {
	case n.Experiment != nil:
		return reports.New(target.RunQueued(ctx, ticket, r.experiment(n, n.Experiment.Spec)))
	case n.StatusCheck != nil:
		return reports.New(r.statusCheck(ctx, n, target, g))
	}
	s := n.Scan
	report, err = target.ScanQueued(ctx, ticket, runner.ScanOptions{
		Kind: s.Kind, Name: s.Name, Namespace: cmp.Or(s.Namespace, r.Namespace, r.document.Metadata.Namespace),
		Depth: s.Depth, Selector: s.Selector, Include: s.Include, Exclude: s.Exclude,
		RecoveryTimeout: s.RecoveryTimeout.Duration, Faults: s.Faults, Only: s.Only, Skip: s.Skip,
		AllowDangerous: s.AllowDangerous, AllowRisks: s.AllowRisks,
	})
	if err != nil {
		return r.unfinished(ctx, n, err)
	}
	return report
}

func (r *run) statusCheck(ctx context.Context, n *node, target Cluster, g executor.Guard) reports.Result {
	spec, result := n.StatusCheck, r.result(n, "", "")
	placed, namespace := r.experiment(n, experiments.Spec{SteadyState: experiments.SteadyState{Checks: spec.Checks}}).InNamespace(r.Namespace, r.DefaultNamespace)
	result.Target = reports.Object{APIVersion: experiments.APIVersion, Kind: string(api.StatusCheckKind), Namespace: namespace, Name: n.title}
	return target.StatusCheck(ctx, result, placed, scenario.Step{Do: scenario.Probe, For: spec.Duration.Duration, Probing: scenario.Probing{
		Interval: cmp.Or(spec.Interval.Duration, api.DefaultInterval), Continuous: spec.Mode == api.Continuous,
		SuccessThreshold: max(1, spec.SuccessThreshold), FailureThreshold: max(1, spec.FailureThreshold),
	}}, g)
}

func (r *run) experiment(n *node, spec experiments.Spec) experiments.Experiment {
	return experiments.Experiment{Metadata: experiments.Metadata{Name: n.title, Namespace: r.document.Metadata.Namespace}, Spec: spec, Source: r.document.Source}
}

func (r *run) stepName(n *node) string {
	if r.isWorkflow() {
		return n.Name
	}
	return ""
}

func (r *run) resultUID() string {
	if r.isWorkflow() {
		return runid.New()
	}
	return r.uid
}

// Unjudged returns the result of a run for which the runner gives none.
func Unjudged(uid, name, kind string, verdict reports.Verdict, reason string) reports.Result {
	return reports.Result{UID: uid, Experiment: name, Type: kind, Verdict: verdict, Reason: reason, Revert: reports.NotNeeded, StartedAt: time.Now().UTC()}
}

func (r *run) result(n *node, verdict reports.Verdict, reason string) reports.Result {
	kind := map[string]string{api.ScanStep: string(api.ScanKind), api.StatusCheckStep: string(api.StatusCheckKind), api.PauseStep: "Pause"}[n.Type()]
	result := Unjudged(r.resultUID(), n.title, kind, verdict, reason)
	result.Source, result.Step = r.document.Source, r.stepName(n)
	if e := n.Experiment; e != nil {
		result.Type, result.Operator, result.Component = e.Injection.Type, e.Target.Operator, e.Target.Component
	}
	return result
}

// unfinished reports a step that an error, or the context's end, stopped.
func (r *run) unfinished(ctx context.Context, n *node, err error) reports.Report {
	var result reports.Result
	switch {
	case ctx.Err() != nil:
		result = r.result(n, reports.Inconclusive, "interrupted: "+context.Cause(ctx).Error())
		result.Interrupted = true
	case errors.Is(err, ErrRefused), errors.Is(err, runner.ErrInvalidScan):
		result = r.result(n, reports.Refused, err.Error())
	default:
		result = r.result(n, reports.Inconclusive, err.Error())
	}
	return reports.New(result)
}
