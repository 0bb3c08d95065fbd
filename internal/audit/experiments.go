package audit

import (
	"context"
	"errors"
	"fmt"

	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// runExperiments puts each sample where its author would, since experiment files name their targets.
func (a *auditor) runExperiments(ctx context.Context, subjects []*subject) ([]reports.Result, error) {
	if len(subjects) == 0 {
		return nil, errors.New("the experiments were not run, because no sample could be tested")
	}
	a.Status("running " + phrase.Count(len(a.Experiments), "experiment"))
	w, err := a.newWave(ctx, 1)
	if err != nil {
		return nil, err
	}
	for _, s := range subjects {
		// Another sample may have needed it.
		if existing, _ := a.client.Find(ctx, cluster.Ref(s.target())); existing != nil {
			continue
		}
		s.staysHome = true
		result := a.quiet.RunTrial(ctx, runner.Trial{
			Run: a.newResult(s, s.name), Copy: w.newCopy(s),
			Steps: scenario.Undisturbed(s.lifecycle()[0], scenario.Await(scenario.Prepared, 0, a.referenceLimit(), executor.QuietPeriod)),
		})
		a.hide(result)
		if result.Verdict != reports.Resilient {
			return nil, fmt.Errorf("%s: %s", s.target(), unprepared(result, result, false).Reason)
		}
	}
	options := a.Runner
	options.DefaultNamespace, options.AllowRisks = subjects[0].home, nil
	options.Progress = func(update reports.Progress) {
		if a.Runner.Progress(update); update.Result != nil {
			a.Finished(*update.Result)
		}
	}
	return a.quiet.With(options).Suite(ctx, a.Experiments, runner.SuiteOptions{}).Results, nil
}
