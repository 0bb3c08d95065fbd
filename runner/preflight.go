package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/fault"
	"github.com/operator-chaos/operator-chaos/internal/engine/observe"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Readiness says what stands between an experiment and a verdict.
type Readiness struct {
	Experiment string         `json:"experiment"`
	Target     reports.Object `json:"target"`
	// MissingRights lists what the caller may not do, and Unsteady the checks that fail now.
	MissingRights []string `json:"missingRights"`
	Unsteady      []string `json:"unsteady"`
	// Refusal is the safety check's answer, and Problem any other reason why the run would not start.
	Refusal string   `json:"refusal,omitempty"`
	Problem string   `json:"problem,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// Ready reports whether the experiment could run now.
func (r Readiness) Ready() bool {
	return len(r.MissingRights)+len(r.Unsteady) == 0 && r.Refusal == "" && r.Problem == ""
}

// Preflight is the Readiness of some experiments, and the smallest roles that run them all.
type Preflight struct {
	Experiments []Readiness   `json:"experiments"`
	Roles       []rbacv1.Role `json:"roles"`
	// ClusterRole is set if they read cluster-scoped objects.
	ClusterRole *rbacv1.ClusterRole `json:"clusterRole,omitempty"`
}

// Preflight looks at the cluster as a run would, and changes nothing. The error is for a cluster that cannot be used.
func (r *Runner) Preflight(ctx context.Context, suite []experiments.Experiment) (Preflight, error) {
	var preflight Preflight
	if _, err := r.client.Resolve(ctx, "v1", "Secret"); err != nil {
		return preflight, err
	}
	var all []cluster.Right
	for _, experiment := range suite {
		readiness, rights, err := r.newJob(experiment).preflight(ctx)
		if err != nil {
			return preflight, err
		}
		preflight.Experiments, all = append(preflight.Experiments, readiness), append(all, rights...)
	}
	preflight.Roles, preflight.ClusterRole = roles(all)
	return preflight, nil
}

func (j *job) preflight(ctx context.Context) (Readiness, []cluster.Right, error) {
	j.plan(ctx)
	config := j.executorConfig(j.result, *j.planned)
	config.TraceDir = ""
	e := executor.New(config)
	defer e.Close()
	planErr := e.Do(ctx, scenario.DryRun()...)
	readiness := Readiness{Experiment: j.result.Experiment, Target: j.result.Target, MissingRights: []string{}, Unsteady: []string{}, Notes: e.Finish("").Notes}
	if fault.IsRefusal(planErr) {
		readiness.Refusal = planErr.Error()
	} else if planErr != nil {
		readiness.Problem = planErr.Error()
	}
	changes := e.Fault.Changes
	if len(changes) == 0 {
		return readiness, nil, context.Cause(ctx)
	}
	rights, notes := j.rights(ctx, &e.Fault)
	// The Role serves a caller confined to the target's namespace. This caller may have a better place for backups.
	place, _ := j.store.NamespaceFor(ctx, changes.Namespace())
	confined := cmp.Or(j.options.BackupNamespace, changes.Target().Namespace, backup.SystemNamespace)
	lacking, err := j.client.MissingRights(ctx, slices.Concat(backup.JournalRights(cmp.Or(place, confined)), backup.AmendRights(cmp.Or(place, confined), changes), rights))
	for _, right := range lacking {
		readiness.MissingRights = append(readiness.MissingRights, right.String()+" in "+cmp.Or(right.Namespace, "the cluster"))
	}
	slices.Sort(readiness.MissingRights)
	readiness.MissingRights, readiness.Notes = slices.Compact(readiness.MissingRights), append(readiness.Notes, notes...)
	unsteady, unchecked := e.Unsteady(ctx)
	if unchecked != nil {
		unsteady = []string{unchecked.Error()}
	}
	readiness.Unsteady = append(readiness.Unsteady, unsteady...)
	return readiness, slices.Concat(rights, backup.JournalRights(confined), backup.AmendRights(confined, changes)), cmp.Or(err, context.Cause(ctx))
}

// rights returns what the run needs outside its journal: for its injector, its watches, its writes and their revert.
func (j *job) rights(ctx context.Context, f *fault.Fault) ([]cluster.Right, []string) {
	observer, unresolved := observe.New(ctx, j.client, f.Experiment, f.Namespace, f.Changes)
	rights, primary := observer.Rights(ctx), f.Changes.Primary()
	for _, a := range f.Injection.Needs {
		rights = append(rights, cluster.Right{Namespace: a.Namespace, Group: a.Group, Resource: a.Resource, Subresource: a.Subresource, Name: a.Name, Verb: a.Verb})
	}
	var probe *cluster.Ref
	if j.options.Diagnose {
		probe = f.Owner(ctx, primary.Target.Object)
	}
	rights, notes := backup.PlanRights(ctx, j.client, f.Changes, probe, rights...)
	if kind, ok := errors.AsType[*cluster.KindError](unresolved); ok {
		notes = append(notes, "the Role lacks a kind that is to be watched: "+kind.Error())
	}
	if primary.NeedsTarget() && !primary.Target.Exists() {
		notes = append(notes, "the target could not be read, so the Role lacks what its owners and dependents need")
	}
	return rights, notes
}
