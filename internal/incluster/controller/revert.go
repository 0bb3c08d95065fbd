package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/engine/workflow"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

const (
	restartedMessage = "interrupted: the controller was restarted during the run"
	// recoveryTimeout stops an unreachable remote cluster from delaying every other run.
	recoveryTimeout = time.Minute
	// pauseAfterRecovery gives operators time to finish the reconciles that the reverts triggered.
	pauseAfterRecovery = 3 * time.Second
)

// waitForRecovery waits until the faults that the previous controller left active have been reverted. Until then, a
// new run could find its target locked.
func (c *controller) waitForRecovery(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, recoveryTimeout)
	defer cancel()
	needsRecovery := func(object *unstructured.Unstructured) bool {
		run, _ := api.Decode[api.Run](object)
		return run.Status.Verdict == "" && len(run.Status.Faults) > 0
	}
	var unrecovered []unstructured.Unstructured
	for _, kind := range faultKinds {
		// If the list fails, the worst outcome is that a new run is refused.
		if list, err := c.objects(kind, "").List(ctx, metav1.ListOptions{}); err == nil {
			unrecovered = append(unrecovered, slices.DeleteFunc(list.Items, func(object unstructured.Unstructured) bool { return !needsRecovery(&object) })...)
		}
	}
	for _, object := range unrecovered {
		for cluster.Sleep(ctx, progressInterval) {
			current, err := c.objects(api.Kind(object.GetKind()), object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{})
			if cluster.IsAbsent(err) || err == nil && !needsRecovery(current) {
				break
			}
		}
	}
	if len(unrecovered) > 0 {
		cluster.Sleep(ctx, pauseAfterRecovery)
	}
}

// recoverAfterRestart reverts and finishes a run whose controller died. The verdict is Inconclusive, because nothing
// observed the operator in the meantime.
func (r *activeRun) recoverAfterRestart() error {
	r.update(func(s *api.RunStatus) {
		s.Phase, s.Message = api.Reverting, restartedMessage
		for _, fault := range s.Faults {
			if resultOf(s, fault.UID) == nil {
				s.Results = append(s.Results, reports.Result{
					UID: fault.UID, Experiment: fault.Experiment, Type: fault.Type, Target: fault.Target, Cluster: fault.Server, StartedAt: s.StartedAt.Time,
					Verdict: reports.Inconclusive, Reason: restartedMessage, Interrupted: true, Revert: reports.Incomplete,
				})
			}
		}
		for i := range s.Steps {
			if step := &s.Steps[i]; step.Phase != api.Finished {
				step.Phase, step.Verdict, step.Message, step.FinishedAt = api.Finished, reports.Inconclusive, restartedMessage, metav1.Now()
			}
		}
	})
	if err := r.save(r.runCtx); err != nil {
		return err
	}
	// A fault that cannot be reverted now stays in the status, and revertUntilDone retries it.
	_ = r.revertAll()
	s := r.snapshot()
	state := workflow.State{Summary: api.Summary{Verdict: reports.Inconclusive, Message: restartedMessage}, Steps: s.Steps, Report: s.Report()}
	if api.Summarize(s.Results).Verdict != reports.Inconclusive {
		if r.kind == api.ExperimentKind && len(s.Results) == 1 {
			// The experiment was already judged and reverted. The controller died just before it stored the verdict.
			state.Summary = api.Summarize(s.Results)
		} else {
			state.Report.Results = append(state.Report.Results, r.stateWithVerdict(reports.Inconclusive, restartedMessage).Report.Results...)
		}
	}
	return r.storeVerdict(state)
}

// revertUntilDone retries with back-off until all of the run's faults are reverted.
func (r *activeRun) revertUntilDone() error {
	var lastReported string
	nextDelay := cluster.Backoff(time.Second, maxBackoff)
	for r.snapshot().Phase != api.Finished {
		if !cluster.Sleep(r.runCtx, nextDelay()) {
			return r.runCtx.Err()
		}
		var reason string
		if err := r.revertAll(); err != nil {
			reason = err.Error()
		}
		r.update(func(s *api.RunStatus) { setFinalPhase(s, reason) })
		if err := r.save(r.runCtx); err != nil {
			return err
		}
		reason = cmp.Or(reason, r.snapshot().Problem())
		if reason == "" {
			r.recordEvent(r.initial, false, api.RevertedCondition, "everything is back")
		} else if reason != lastReported {
			r.recordEvent(r.initial, true, "RevertIncomplete", reason)
		}
		lastReported = reason
	}
	return nil
}

func (r *activeRun) revertAll() error {
	faults := r.snapshot().Faults
	errs := make([]error, len(faults))
	var group sync.WaitGroup
	for i, fault := range faults {
		group.Go(func() { errs[i] = r.revert(fault) })
	}
	group.Wait()
	return errors.Join(errs...)
}

func (r *activeRun) revert(fault api.Fault) error {
	finding, err := r.destroy(fault)
	if err == nil && finding.Command != "" {
		// That finding describes the journal, which a kept backup has just replaced.
		finding, err = r.destroy(fault)
	}
	switch {
	case errors.Is(err, backup.ErrNoJournal):
		finding.Notes = []string{"its backup is gone, so the fault had already been ended"}
	case err != nil:
		return fmt.Errorf("%s may still be in force on %s: %w", fault.UID, fault.Target, err)
	case finding.Unfinished():
		return fmt.Errorf("%s is still in force on %s: %s", fault.UID, fault.Target, strings.Join(finding.Notes, "; "))
	}
	r.update(func(s *api.RunStatus) {
		dropFault(s, fault.UID)
		if result := resultOf(s, fault.UID); result != nil && finding.State == backup.Kept {
			result.Revert, result.Backup = reports.Incomplete, keptBackup(fault, finding)
		} else if result != nil {
			result.Revert, result.Backup, result.Notes = reports.NotNeeded, nil, slices.Concat(result.Notes, finding.Notes)
			if finding.Action == backup.Restored {
				result.Revert = reports.Restored
			}
		}
	})
	return nil
}

func (r *activeRun) destroy(fault api.Fault) (backup.Finding, error) {
	if fault.RemoteCluster == "" {
		return r.reverter.Destroy(r.runCtx, fault.UID, runner.DestroyOptions{})
	}
	target, err := r.remote(r.runCtx, r.namespace, fault.Placement)
	if err != nil {
		return backup.Finding{}, fmt.Errorf("%w; to revert it yourself, run with a kubeconfig for %s: operator-chaos destroy %s", err, fault.Server, fault.UID)
	}
	if cluster.Address(target.config) != fault.Server {
		return backup.Finding{}, fmt.Errorf("its journal is on %s, but the RemoteCluster %s now leads to %s", fault.Server, fault.RemoteCluster, target.config.Host)
	}
	return target.destroy(r.runCtx, fault)
}

// destroy reverts a fault on the remote cluster. It returns backup.ErrNoJournal only if it could read the namespace
// where the journal was written, so that a failed read is never mistaken for a finished revert.
func (r remote) destroy(ctx context.Context, fault api.Fault) (backup.Finding, error) {
	namespace := cmp.Or(fault.BackupNamespace, backup.SystemNamespace)
	reverter, err := runner.New(r.config, runner.Options{DefaultNamespace: namespace, Custody: runner.Custody{ActAs: r.actAs(ctx, namespace), Untrusted: true}})
	if err != nil {
		return backup.Finding{}, err
	}
	finding, err := reverter.Destroy(ctx, fault.UID, runner.DestroyOptions{})
	if !errors.Is(err, backup.ErrNoJournal) {
		return finding, err
	}
	// This Runner has no other namespace to fall back on, so it fails unless it can read the journal's namespace.
	survey, readErr := reverter.With(runner.Options{BackupNamespace: namespace, DefaultNamespace: namespace, Custody: runner.Custody{Untrusted: true}}).Journals(ctx)
	if readErr != nil {
		return finding, fmt.Errorf("cannot look for its backup in %s: %w", namespace, readErr)
	}
	if slices.ContainsFunc(survey.Findings, func(found backup.Finding) bool { return found.UID == fault.UID }) {
		return finding, fmt.Errorf("its backup in %s could not be read just now", namespace)
	}
	return finding, err
}
