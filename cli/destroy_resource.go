package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/incluster"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// forceRemoveGracePeriod is how long --force-remove waits for the controller to revert the run itself.
const forceRemoveGracePeriod = 5 * time.Second

// destroyResource deletes the run with the UID, if there is one, and waits for the controller's revert.
func (a *app) destroyResource(ctx context.Context, r *runner.Runner, uid string, options runner.DestroyOptions, output output) (found bool, err error) {
	client, runs, err := a.clusterRuns(ctx, "")
	i := slices.IndexFunc(runs, func(run api.Run) bool { return incluster.HasUID(run, uid) })
	if err != nil || i < 0 {
		// The caller goes on to look for a journal, and reports any connection error then.
		return false, nil
	}
	run, force := runs[i], options.ForceInto != ""
	if err := client.Delete(ctx, run); err != nil {
		return true, asClusterError(fmt.Errorf("cannot delete %s: %w", incluster.Name(run), err))
	}
	a.printStatus("deleted " + incluster.Name(run) + "; waiting for its revert")
	waitCtx, cancel := context.WithCancel(ctx)
	if force {
		waitCtx, cancel = context.WithTimeoutCause(ctx, forceRemoveGracePeriod, errors.New("the controller did not release it"))
	}
	defer cancel()
	run, err = client.Follow(waitCtx, run, func(run api.Run) bool {
		return run.Status.Phase == api.Reverting && run.Status.Verdict != "" || !slices.Contains(run.Finalizers, api.Finalizer)
	})
	if ctx.Err() != nil {
		return true, context.Cause(ctx)
	}
	finding := findingFromRun(run)
	if errors.Is(err, incluster.ErrGone) || !slices.Contains(run.Finalizers, api.Finalizer) {
		finding.Notes = append(finding.Notes, incluster.Name(run)+" is deleted")
		// Recording it in the history makes destroy safe to repeat.
		a.record(reports.Transition{UID: uid, Experiment: run.Name, Type: run.Kind, Target: finding.Target, Server: a.connection.server(), State: reports.FaultDestroyed})
		if i := slices.IndexFunc(run.Status.Results, func(result reports.Result) bool { return result.AwaitsRestore() }); i >= 0 {
			kept := run.Status.Results[i]
			finding.UID, finding.Target, finding.Action, finding.Command = kept.UID, kept.Target, backup.Incomplete, kept.Backup.Command
			finding.Notes = append(finding.Notes, run.Status.Problem())
		}
		return true, a.printFinding(finding, output, "destroy "+shellQuote(uid))
	}

	stuckErr := cmp.Or(err, errors.New("the controller cannot revert it"))
	unreverted := a.revertInsteadOfController(ctx, r, run, options, &finding)
	if force {
		if err := client.Release(ctx, run); err != nil {
			return true, asClusterError(fmt.Errorf("cannot release the finalizer of %s: %w", incluster.Name(run), err))
		}
		finding.Notes = append(finding.Notes, "released the finalizer of "+incluster.Name(run))
		stuckErr = nil
	} else {
		stuckErr = fmt.Errorf("%w\nits finalizer holds %s until a controller has seen to it; to release it: %s", stuckErr, incluster.Name(run), a.connection.command("destroy", shellQuote(uid), "--force-remove"))
	}
	if len(unreverted) == 0 {
		return true, cmp.Or(a.printFinding(finding, output, ""), asClusterError(stuckErr))
	}
	finding.Action = backup.Incomplete
	// Ignore printFinding's advice, which assumes one journal in this cluster. The errors in unreverted have the
	// right advice for each fault.
	_ = a.printFinding(finding, output, "")
	return true, &exitError{reports.ExitIncomplete, errors.Join(append(unreverted, stuckErr)...)}
}

// findingFromRun describes what the controller reverted, in the form that destroy prints.
func findingFromRun(run api.Run) backup.Finding {
	finding := backup.Finding{
		UID: newResource(run).UID, Experiment: run.Name, Type: run.Kind, Namespace: run.Namespace, Name: run.Name, CreatedAt: run.CreationTimestamp.UTC(),
		Target: reports.Object{APIVersion: run.APIVersion, Kind: run.Kind, Namespace: run.Namespace, Name: run.Name}, Action: backup.Removed,
	}
	for _, result := range run.Status.Results {
		if result.Interrupted && result.Revert == reports.Restored {
			finding.Action, finding.Restored = backup.Restored, append(finding.Restored, result.Target)
		}
	}
	return finding
}

// revertInsteadOfController reverts the run's faults with the user's own credentials. It returns an error for each
// fault that may still be active.
func (a *app) revertInsteadOfController(ctx context.Context, r *runner.Runner, run api.Run, options runner.DestroyOptions, total *backup.Finding) (unreverted []error) {
	for _, fault := range run.Status.Faults {
		if fault.RemoteCluster != "" {
			unreverted = append(unreverted, fmt.Errorf("NOT BACK AS IT WAS: %s on %s, where its backup is kept; with that cluster's kubeconfig, run: operator-chaos destroy %s", fault.Target, fault.Server, fault.UID))
			continue
		}
		finding, err := r.Destroy(ctx, fault.UID, options)
		total.Notes, total.Restored = append(total.Notes, finding.Notes...), append(total.Restored, finding.Restored...)
		if errors.Is(err, backup.ErrNoJournal) && a.canListAllJournals(ctx, r) {
			continue
		}
		if err != nil || finding.Unfinished() {
			unreverted = append(unreverted, errors.Join(err, fmt.Errorf("NOT BACK AS IT WAS: %s; its backup is kept in %s, and someone with rights there can run: operator-chaos clean", fault.Target, backup.SystemNamespace)))
		} else if finding.Action == backup.Restored {
			total.Action = backup.Restored
		}
	}
	return unreverted
}

func (a *app) canListAllJournals(ctx context.Context, r *runner.Runner) bool {
	survey, err := r.Journals(ctx)
	return err == nil && len(survey.Notes) == 0
}
