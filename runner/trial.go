package runner

import (
	"context"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/fault"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Trial is a run on a copy of a custom resource in a lab. It is for this module's audit.
type Trial struct {
	// Run holds the fields that name its result.
	Run      reports.Result
	Copy     executor.Copy
	Aliases  []string
	FirstTry *reports.Violation

	// Steps act on the copy as a whole. If there are none, the Experiment's fault is made in one of its objects.
	Steps      []scenario.Step
	Experiment experiments.Experiment
	// Offline makes that fault while the operator is stopped.
	Offline bool
}

// RunTrial waits for no turn, since nothing else uses the trial's copy.
func (r *Runner) RunTrial(ctx context.Context, trial Trial) reports.Result {
	planned := fault.Fault{Request: fault.Request{Client: r.client}}
	if len(trial.Steps) == 0 {
		j := r.newJob(trial.Experiment)
		j.result.UID, j.result.Scanned, j.request.InLab = trial.Run.UID, true, true
		j.plan(ctx)
		planned, trial.Run.Type = *j.planned, j.result.Type
		trial.Steps = scenario.InLab(append(scenario.Inspection(), scenario.Repair(planned.Experiment.Spec, r.options.Settle)...), trial.Offline)
	}
	config := r.executorConfig(trial.Run, planned)
	config.Run.Cluster, config.Diagnose = "", true
	config.Copy, config.Aliases, config.FirstTry = trial.Copy, trial.Aliases, trial.FirstTry
	e := executor.New(config)
	defer e.Close()
	_ = e.Do(ctx, trial.Steps...)
	return e.Finish("")
}
