package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/observe"
	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/reports"
)

// SuiteOptions configures a Suite. The zero value runs everything once, one at a time.
type SuiteOptions struct {
	// Parallel is how many experiments may run at once. Those under one owner never do.
	Parallel int
	// Cooldown is a pause between one experiment and the next that takes its place.
	Cooldown time.Duration
	// Timeout bounds each experiment; SuiteTimeout bounds them all. Neither cuts a revert short.
	Timeout, SuiteTimeout time.Duration
	// Repeat runs each experiment that many times.
	Repeat int
	// FailFast starts no more experiments once one has not passed.
	FailFast bool
	// FailOn is the mildest verdict that does not pass: Degraded, which is the default, or Failed.
	FailOn reports.Verdict
}

// Suite runs the experiments, and returns a result for each, in their order.
// One that never ran is Skipped. A failure that follows another experiment under the same owner is confirmed by a second try.
func (r *Runner) Suite(ctx context.Context, suite []experiments.Experiment, options SuiteOptions) reports.Report {
	var jobs []*job
	for _, experiment := range suite {
		jobs = append(jobs, r.repeated(experiment, options)...)
	}
	return r.runJobs(ctx, jobs, options)
}

func (r *Runner) repeated(experiment experiments.Experiment, options SuiteOptions) []*job {
	first := r.newJob(experiment)
	if first.result.DryRun || options.Repeat < 2 {
		return []*job{first}
	}
	var jobs []*job
	for repetition := 1; repetition <= options.Repeat; repetition++ {
		next := r.newJob(experiment)
		next.result.Repetition = repetition
		jobs = append(jobs, next)
	}
	return jobs
}

func (j *job) skip(reason string) {
	j.result.Verdict, j.result.Reason, j.result.DryRun = reports.Skipped, reason, false
}

func (r *Runner) runJobs(ctx context.Context, jobs []*job, options SuiteOptions) reports.Report {
	ctx, cancel := cluster.WithNamedTimeout(ctx, "the suite's timeout", options.SuiteTimeout)
	defer cancel()
	// Jobs start while admission lasts. Only ctx ends those that have started.
	admission, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	waiting := slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.result.Verdict != "" })
	images := new(observe.Images)
	for _, j := range waiting {
		j.images, j.inSuite = images, true
	}
	claims := r.planAll(ctx, waiting)
	// All join the queue before any starts, so that they keep their order.
	queue, turns := r.scheduler.NewQueue(min(max(1, options.Parallel), len(waiting))), make([]*scheduler.Turn, len(waiting))
	for i := range waiting {
		turns[i] = queue.Join("", claims[i])
	}
	var running sync.WaitGroup
	for i, j := range waiting {
		running.Go(func() {
			lastWrite, started := j.run(ctx, admission, turns[i], options)
			switch cause, failed := errors.AsType[*failedFast](context.Cause(admission)); {
			case !started && failed:
				j.neverStarted(reports.Skipped, "never started: "+cause.Error(), false)
			case !started:
				j.neverStarted(reports.Skipped, "never started: "+executor.Interruption(admission), true)
			case options.FailFast && reports.New(j.result).ExitCode(options.FailOn) != reports.ExitOK:
				stop(&failedFast{j.result})
			}
			turns[i].End(lastWrite)
		})
	}
	running.Wait()
	report := reports.New()
	for _, j := range jobs {
		j.closeView()
		report.Results = append(report.Results, j.result)
	}
	return report
}

// planAll plans the jobs before any starts, since a fault that is in force can hide who owns what. A lone job is planned in its turn.
func (r *Runner) planAll(ctx context.Context, jobs []*job) []scheduler.Claim {
	claims := make([]scheduler.Claim, len(jobs))
	if len(jobs) < 2 {
		return claims
	}
	// A cluster that is down is found out once, not once for each job.
	_, down := r.client.Resolve(ctx, kinds.Secret.APIVersion, kinds.Secret.Name)
	var group errgroup.Group
	group.SetLimit(16)
	for i, j := range jobs {
		group.Go(func() error {
			j.invalid = cmp.Or(j.invalid, down)
			j.plan(ctx)
			claims[i] = j.claim(ctx)
			return nil
		})
	}
	_ = group.Wait()
	return claims
}

// failedFast is why no more jobs start, after one that did not pass.
type failedFast struct{ result reports.Result }

func (f *failedFast) Error() string {
	return fmt.Sprintf("%s was %s, and the suite fails fast", f.result.Experiment, f.result.Verdict)
}
