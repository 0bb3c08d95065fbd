package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/engine/workflow"
	"github.com/operator-chaos/operator-chaos/internal/incluster/accountpolicy"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// shutdownWriteTimeout is how long a controller that is shutting down keeps trying to store a run's outcome.
const shutdownWriteTimeout = 10 * time.Second

// activeRun drives one run resource from its current phase to Finished.
type activeRun struct {
	*statusWriter
	// initial is the resource as it was when the run started. It supplies the spec, and Events refer to it.
	initial *unstructured.Unstructured
	// runCtx ends when the controller stops or the resource is gone. workCtx also ends when the run is aborted or
	// marked for deletion, which leaves runCtx to revert and store the result.
	runCtx, workCtx       context.Context
	cancelRun, cancelWork context.CancelCauseFunc
}

func newActiveRun(ctx context.Context, c *controller, object *unstructured.Unstructured, status api.RunStatus) *activeRun {
	r := &activeRun{initial: object, statusWriter: &statusWriter{
		controller: c, kind: api.Kind(object.GetKind()), namespace: object.GetNamespace(), name: object.GetName(), uid: object.GetUID(),
		changed: make(chan struct{}, 1), status: status, object: object.DeepCopy(),
	}}
	r.runCtx, r.cancelRun = context.WithCancelCause(ctx)
	r.workCtx, r.cancelWork = context.WithCancelCause(r.runCtx)
	return r
}

func (r *activeRun) stopIfRequested(object metav1.Object) {
	if reason, aborted := object.GetAnnotations()[api.AbortAnnotation]; aborted {
		r.cancelWork(fmt.Errorf("aborted: %s", truncate(cmp.Or(reason, "no reason was given"), maxMessage/10)))
	} else if object.GetDeletionTimestamp() != nil {
		r.cancelWork(errDeleted)
	}
}

func (r *activeRun) run() {
	defer r.cancelRun(nil)
	// A StatusCheck injects no fault, so it needs no finalizer and can safely start over after a restart.
	isStatusCheck, status := r.kind == api.StatusCheckKind, r.snapshot()
	var err error
	switch {
	case status.Verdict != "":
	case status.Phase == "", status.Phase == api.Pending, isStatusCheck:
		err = r.execute(isStatusCheck)
	default:
		err = r.recoverAfterRestart()
	}
	if err == nil {
		err = r.revertUntilDone()
	}
	if err == nil {
		err = r.writeEvenOnShutdown(func(ctx context.Context) error { return r.setFinalizer(ctx, false) })
	}
	if err != nil && r.runCtx.Err() == nil && !errors.Is(err, errGone) {
		r.Log.Error(err, "left the run", "kind", r.kind, "namespace", r.namespace, "name", r.name)
	}
}

// writeEvenOnShutdown calls write. If that fails because the controller is shutting down, it tries once more with a
// short timeout of its own, so that the run's outcome is not lost.
func (r *activeRun) writeEvenOnShutdown(write func(context.Context) error) error {
	if err := write(r.runCtx); err == nil || r.runCtx.Err() == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.runCtx), shutdownWriteTimeout)
	defer cancel()
	return write(ctx)
}

func (r *activeRun) execute(isStatusCheck bool) error {
	if err := r.setFinalizer(r.runCtx, !isStatusCheck); err != nil {
		return err
	}
	r.update(func(s *api.RunStatus) {
		s.ObservedGeneration, s.UID, s.Phase, s.Message = r.initial.GetGeneration(), cmp.Or(s.UID, runid.New()), api.Pending, "waiting for its turn"
	})
	uid := r.snapshot().UID
	document, err := api.Parse(r.initial, r.types)
	if err != nil {
		return r.storeVerdict(r.stateWithVerdict(reports.Refused, err.Error()))
	}
	switch err := r.checkAuthor(r.runCtx, r.initial); {
	case r.runCtx.Err() != nil:
		return context.Cause(r.runCtx)
	case errors.Is(err, accountpolicy.ErrUnchecked):
		return r.storeVerdict(r.stateWithVerdict(reports.Refused, err.Error()))
	case err != nil:
		return r.storeVerdict(r.stateWithVerdict(reports.Inconclusive, err.Error()))
	}
	if r.kind == api.WorkflowKind || isStatusCheck {
		r.markStarted(r.runCtx)
	}
	if err := r.save(r.runCtx); err != nil {
		return err
	}

	var saver sync.WaitGroup
	saving, stopSaving := context.WithCancel(r.runCtx)
	saver.Go(func() { r.saveProgress(saving) })
	state := workflow.Engine{Connect: r.connectStep, Queue: r.queue, DefaultNamespace: r.namespace, Changed: r.onStepChange}.Run(r.workCtx, document, uid)
	stopSaving()
	saver.Wait()

	if r.runCtx.Err() != nil && (isStatusCheck || r.snapshot().Phase == api.Pending) {
		// The controller is stopping and nothing was injected, so the next controller can run it from the start.
		return context.Cause(r.runCtx)
	}
	if check, ok := document.Spec.(*api.StatusCheckSpec); ok && check.AbortWorkflow != "" && state.Verdict != reports.Resilient && r.workCtx.Err() == nil {
		state.Report.Notes = append(state.Report.Notes, r.abortWorkflow(check, state.Verdict))
	}
	return r.storeVerdict(state)
}

func (r *activeRun) abortWorkflow(check *api.StatusCheckSpec, verdict reports.Verdict) (note string) {
	err := r.checkAccount(r.runCtx, r.namespace, check.ServiceAccountName)
	var account dynamic.Interface
	if err == nil {
		account, err = dynamic.NewForConfig(cluster.WithTimeLimits(impersonating(r.config, accountUser(r.namespace, check.ServiceAccountName))))
	}
	if err == nil {
		err = cluster.Do(r.runCtx, func(ctx context.Context) error {
			return api.Abort(ctx, account.Resource(api.WorkflowKind.Resource()).Namespace(r.namespace), check.AbortWorkflow, fmt.Sprintf("the StatusCheck %s was %s", r.name, verdict))
		})
	}
	if err != nil {
		note = fmt.Sprintf("could not abort the Workflow %s: %v", check.AbortWorkflow, err)
		r.recordEvent(r.initial, true, "AbortFailed", note)
		return note
	}
	return "aborted the Workflow " + check.AbortWorkflow
}

// markStarted stores the Running phase. From then on, no controller starts the run again.
func (r *activeRun) markStarted(ctx context.Context) {
	first := false
	r.update(func(s *api.RunStatus) {
		first = s.Phase == api.Pending
		if first {
			s.Phase, s.StartedAt, s.Message = api.Running, metav1.Now(), ""
		}
	})
	if first {
		r.recordEvent(r.initial, false, "Started", "started as "+r.snapshot().UID)
		r.saveOrStop(ctx)
	}
}

// saveOrStop stores the status. If it cannot, the step's context has ended by the time it returns.
func (r *activeRun) saveOrStop(step context.Context) {
	if err := r.save(step); err != nil && step.Err() == nil {
		r.cancelRun(err)
	}
}

func (r *activeRun) connectStep(ctx context.Context, placement api.Placement) (workflow.Cluster, error) {
	select {
	case <-r.recoveryDone:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	stepRunner, err := r.connect(ctx, r.namespace, placement, runner.Options{
		Progress: func(update reports.Progress) { r.onProgress(ctx, update) },
		Record: func(t reports.Transition) {
			switch t.State {
			case reports.FaultCreated:
				fault := api.Fault{UID: t.UID, Experiment: t.Experiment, Type: t.Type, Target: t.Target, Placement: placement}
				if placement.RemoteCluster != "" {
					fault.Server, fault.BackupNamespace = t.Server, t.BackupNamespace
				}
				r.update(func(s *api.RunStatus) { s.Faults = append(s.Faults, fault) })
				// The runner waits for this callback, so every fault is in the stored status before it is injected.
				r.saveOrStop(ctx)
			case reports.FaultActive:
				r.update(func(s *api.RunStatus) {
					if fault := faultOf(s, t.UID); fault != nil {
						fault.InjectedAt = metav1.Now()
					}
				})
				r.recordEvent(r.initial, false, "Injected", fmt.Sprintf("%s on %s (%s)", t.Type, t.Target, t.UID))
			}
		},
	})
	if err != nil || placement.RemoteCluster != "" {
		return stepRunner, err
	}
	return selfProtectingRunner{stepRunner, fmt.Sprintf("%s.%s/%s", r.kind, api.Group, r.name)}, nil
}

// selfProtectingRunner stops a run from deleting its own resource, whether directly or by deleting its Schedule or
// namespace. That would deadlock: the revert would wait for the finalizer, and the finalizer for the revert.
type selfProtectingRunner struct {
	*runner.Runner
	self string
}

func (s selfProtectingRunner) RunQueued(ctx context.Context, ticket runner.Ticket, e experiments.Experiment) reports.Result {
	e.Spec.BlastRadius.ForbiddenResources = append(slices.Clip(e.Spec.BlastRadius.ForbiddenResources), s.self)
	return s.Runner.RunQueued(ctx, ticket, e)
}

func (s selfProtectingRunner) ScanQueued(ctx context.Context, ticket runner.Ticket, options runner.ScanOptions) (reports.Report, error) {
	options.Forbid = []string{s.self}
	return s.Runner.ScanQueued(ctx, ticket, options)
}

func (r *activeRun) onProgress(ctx context.Context, update reports.Progress) {
	if update.Result == nil {
		r.markStarted(ctx)
	}
	r.update(func(s *api.RunStatus) {
		if fault := faultOf(s, update.UID); fault != nil && len(update.Timeline) > 0 {
			fault.Timeline = update.Timeline[max(0, len(update.Timeline)-maxLiveEvents):]
		}
		switch {
		case update.Result != nil:
			s.Results = append(s.Results, *update.Result)
			if update.Result.Revert != reports.Incomplete || update.Result.AwaitsRestore() {
				dropFault(s, update.UID)
			}
		case r.kind == api.ExperimentKind:
			s.Message = update.Message
		default:
			s.Message = update.Experiment + ": " + update.Message
		}
	})
}

func faultOf(s *api.RunStatus, uid string) *api.Fault {
	if i := slices.IndexFunc(s.Faults, func(fault api.Fault) bool { return fault.UID == uid }); i >= 0 {
		return &s.Faults[i]
	}
	return nil
}

func dropFault(s *api.RunStatus, uid string) {
	s.Faults = slices.DeleteFunc(s.Faults, func(fault api.Fault) bool { return fault.UID == uid })
}

// onStepChange merges the workflow's results into the status. It does not replace them, because a step such as a
// scan reports results through onProgress before the step ends.
func (r *activeRun) onStepChange(state workflow.State) {
	r.update(func(s *api.RunStatus) {
		s.Steps = state.Steps
		for _, result := range state.Report.Results {
			if resultOf(s, result.UID) == nil {
				s.Results = append(s.Results, result)
			}
		}
	})
}

func resultOf(s *api.RunStatus, uid string) *reports.Result {
	if i := slices.IndexFunc(s.Results, func(result reports.Result) bool { return result.UID == uid }); i >= 0 {
		return &s.Results[i]
	}
	return nil
}

// stateWithVerdict builds the final state of a run that the workflow engine did not finish.
func (r *activeRun) stateWithVerdict(verdict reports.Verdict, reason string) workflow.State {
	result := workflow.Unjudged(r.snapshot().UID, r.name, string(r.kind), verdict, reason)
	return workflow.State{Summary: api.Summary{Verdict: verdict, Message: reason}, Report: reports.New(result)}
}

func (r *activeRun) storeVerdict(state workflow.State) error {
	r.update(func(s *api.RunStatus) {
		s.Verdict, s.Message, s.FinishedAt = state.Verdict, state.Message, metav1.Now()
		s.Steps, s.Results, s.Notes = state.Steps, state.Report.Results, state.Report.Notes
		setFinalPhase(s, "the revert did not finish, and is being tried again")
	})
	if err := r.writeEvenOnShutdown(r.save); err != nil {
		return err
	}
	r.metrics.runs.WithLabelValues(r.namespace, string(r.kind), string(state.Verdict)).Inc()
	r.metrics.countResults(r.namespace, state.Report.Results)
	r.recordEvent(r.initial, state.Report.ExitCode(reports.Degraded) != reports.ExitOK, string(state.Verdict), cmp.Or(state.Message, "the verdict is "+string(state.Verdict)))
	if status := r.snapshot(); status.Phase == api.Finished && status.Problem() != "" {
		r.recordEvent(r.initial, true, "RevertIncomplete", status.Problem())
	}
	return nil
}

// setFinalPhase sets the phase of a run that has a verdict: Finished, or Reverting if a fault is still active. The
// reason explains why that fault could not be reverted.
func setFinalPhase(s *api.RunStatus, reason string) {
	s.Phase = api.Finished
	if len(s.Faults) > 0 {
		s.Phase = api.Reverting
		setCondition(&s.Conditions, api.RevertedCondition, false, string(reports.Incomplete), reason)
	}
}
