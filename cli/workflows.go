package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/engine/workflow"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// localWorkflows returns the documents that are not plain experiments. It fails if any document uses a feature that
// only the controller has.
func localWorkflows(cmd *cobra.Command, documents []experiments.Document) ([]experiments.Document, error) {
	var errs []error
	for _, d := range documents {
		for path, part := range api.AllSpecs(d.Spec) {
			if api.PlacementOf(part).RemoteCluster != "" {
				errs = append(errs, fmt.Errorf("%s: only the controller reaches %s.remoteCluster; use --in-cluster, or remove it", d.Source, path))
			}
			if check, ok := part.(*api.StatusCheckSpec); ok && check.AbortWorkflow != "" {
				errs = append(errs, fmt.Errorf("%s: only the controller acts on %s.abortWorkflow; use --in-cluster, or remove it", d.Source, path))
			}
		}
	}
	others := slices.DeleteFunc(slices.Clone(documents), func(d experiments.Document) bool { return d.Kind == experiments.Kind })
	if len(others) > 0 {
		errs = append(errs, refuseSuiteFlags(cmd, "the "+others[0].Kind+" in "+others[0].Source))
	}
	return others, errors.Join(errs...)
}

// refuseSuiteFlags rejects the flags that only apply to a local suite of plain experiments.
func refuseSuiteFlags(cmd *cobra.Command, with string) error {
	return refuseFlags(cmd, with, "repeat", "cooldown")
}

func refuseFlags(cmd *cobra.Command, with string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s cannot go with %s", name, with)
		}
	}
	return nil
}

// skipIfStopped returns a Skipped result if the suite was interrupted or has failed fast, and nil if the document
// may start.
func skipIfStopped(ctx context.Context, flags *suiteFlags, d experiments.Document, earlier reports.Report) []reports.Result {
	result := resultWithVerdict(d, reports.Skipped, "never started: an earlier run did not pass, and the suite fails fast")
	if ctx.Err() != nil {
		result.Reason, result.Interrupted = "never started: "+context.Cause(ctx).Error(), true
	} else if !flags.suite.FailFast || earlier.ExitCode(flags.suite.FailOn) == reports.ExitOK {
		return nil
	}
	return []reports.Result{result}
}

func resultWithVerdict(d experiments.Document, verdict reports.Verdict, reason string) reports.Result {
	result := workflow.Unjudged(runid.New(), d.Metadata.Name, d.Kind, verdict, reason)
	result.Source = d.Source
	return result
}

// runLocally runs the experiments as a suite, and then each workflow with the engine that the controller uses.
func (a *app) runLocally(ctx context.Context, r *runner.Runner, flags *suiteFlags, suite []experiments.Experiment, workflows []experiments.Document) reports.Report {
	if len(workflows) == 0 {
		return r.Suite(ctx, suite, flags.suite)
	}
	ctx, cancel := cluster.WithNamedTimeout(ctx, "the suite's timeout", flags.suite.SuiteTimeout)
	defer cancel()
	report := r.Suite(ctx, suite, flags.suite)
	engine := workflow.Engine{
		Connect: func(context.Context, api.Placement) (workflow.Cluster, error) { return r, nil },
		Queue:   scheduler.NewQueue(api.MaxSteps), DryRun: flags.runner.DryRun,
		Namespace: a.connection.namespace(), DefaultNamespace: a.connection.resolved.Load().defaultNamespace,
	}
	for _, d := range workflows {
		if skipped := skipIfStopped(ctx, flags, d, report); skipped != nil {
			report.Results = append(report.Results, skipped...)
			continue
		}
		bounded, cancel := cluster.WithNamedTimeout(ctx, "the --timeout", flags.suite.Timeout)
		announce := a.stepAnnouncer(d, flags.runner.DryRun)
		engine.Changed = func(state workflow.State) {
			// The runner does not announce the results of status checks and of skipped steps.
			a.storeResults(state.Report.Results...)
			announce(state)
		}
		state := engine.Run(bounded, d, "")
		cancel()
		report.Results, report.Notes = append(report.Results, state.Report.Results...), append(report.Notes, state.Report.Notes...)
	}
	return report
}

// stepAnnouncer prints a line when a pause or a status check starts. The runner reports no progress for these steps,
// so the command would seem to hang.
func (a *app) stepAnnouncer(d experiments.Document, dryRun bool) func(workflow.State) {
	announced := map[string]bool{}
	return func(state workflow.State) {
		for _, step := range state.Steps {
			doing := map[string]string{api.PauseStep: "pausing", api.StatusCheckStep: "checking"}[step.Type]
			if doing != "" && !dryRun && step.Phase == api.Running && !announced[step.Name] {
				announced[step.Name] = true
				a.printStatus(d.Metadata.Name + "." + step.Name + ": " + doing)
			}
		}
	}
}
