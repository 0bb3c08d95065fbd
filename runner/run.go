package runner

import (
	"cmp"
	"context"
	"time"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/fault"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Ticket sends a run through a queue that several Runners share. It is for this module's workflows.
type Ticket struct {
	Queue *scheduler.Queue
	// Group, if set, names runs that are meant to overlap, and so do not wait for each other.
	Group string
	// UID, if set, is the run's, in place of a new one.
	UID string
	// Step, if set, names the step of a workflow in each result.
	Step string
}

func (r *Runner) ownTicket() Ticket { return Ticket{Queue: r.scheduler.NewQueue(1)} }

// Run runs one experiment. Whatever goes wrong is in the Result.
// If the context ends first, Run reverts the fault before it returns.
func (r *Runner) Run(ctx context.Context, experiment experiments.Experiment) reports.Result {
	return r.RunQueued(ctx, r.ownTicket(), experiment)
}

// RunQueued is Run for a caller with a queue of its own. It reports no progress until it is the experiment's turn.
func (r *Runner) RunQueued(ctx context.Context, ticket Ticket, experiment experiments.Experiment) reports.Result {
	return r.newJob(experiment).runAlone(ctx, ticket)
}

// StatusCheck probes the experiment's checks with no fault, and so waits for no other run. Run holds the fields that name its result.
func (r *Runner) StatusCheck(ctx context.Context, run reports.Result, checks experiments.Experiment, probe scenario.Step, guard executor.Guard) reports.Result {
	config := r.executorConfig(run, fault.Fault{Request: fault.Request{Client: r.client, Experiment: checks}})
	config.Guard = guard
	e := executor.New(config)
	defer e.Close()
	_ = e.Do(ctx, probe)
	return e.Finish("")
}

func (j *job) runAlone(ctx context.Context, ticket Ticket) reports.Result {
	j.result.UID, j.result.Step, j.announced = cmp.Or(ticket.UID, j.result.UID), ticket.Step, true
	turn := ticket.Queue.Join(ticket.Group, scheduler.Claim{})
	var lastWrite time.Time
	defer func() { turn.End(lastWrite) }()
	defer j.closeView()
	lastWrite, started := j.run(ctx, ctx, turn, SuiteOptions{})
	if !started {
		j.neverStarted(reports.Inconclusive, executor.Interruption(ctx), true)
	}
	return j.result
}

// run waits for the job's turn, as long as admission lasts, and then executes it.
// A job is planned once, unless others went first, since they may have replaced the objects that it chose.
func (j *job) run(ctx, admission context.Context, turn *scheduler.Turn, options SuiteOptions) (lastWrite time.Time, started bool) {
	waited, err := turn.Wait(admission)
	if err != nil || !j.coolDown(admission, turn.Ended.Add(options.Cooldown)) {
		return lastWrite, false
	}
	bounded, cancel := cluster.WithNamedTimeout(ctx, "the experiment's timeout", options.Timeout)
	defer cancel()
	if j.planned == nil || waited {
		j.replan(bounded)
		if !j.claimed && !turn.Reclaim(j.claim(bounded)) {
			// Many runs may be waiting, so none keeps its namespace watched meanwhile.
			j.closeView()
			return j.run(ctx, admission, turn, options)
		}
	}
	result, lastWrite := j.execute(bounded, turn, turn.Written)
	if j.inSuite && !turn.Written.IsZero() && needsConfirming(result) {
		result, lastWrite = j.confirm(ctx, turn, options, result, lastWrite)
	}
	j.result = result
	j.announceResult()
	return lastWrite, true
}

func (j *job) replan(ctx context.Context) {
	if j.locate != nil {
		j.request.Experiment = j.newJob(j.locate(ctx)).request.Experiment
	}
	j.plan(ctx)
}

// coolDown reports whether the job may still start.
func (j *job) coolDown(admission context.Context, until time.Time) bool {
	if j.result.DryRun || !time.Now().Before(until) {
		return true
	}
	j.announced = true
	j.options.Progress(reports.Progress{UID: j.result.UID, Experiment: j.result.Experiment, Message: "cooling down", Deadline: until})
	return cluster.Sleep(admission, time.Until(until))
}
