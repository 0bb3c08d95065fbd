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
// Of each status check, only the metadata and the steady state are used.
func (r *Runner) Preflight(ctx context.Context, suite []experiments.Experiment, statusChecks ...experiments.Experiment) (Preflight, error) {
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
	for _, check := range statusChecks {
		readiness, rights, err := r.preflightStatusCheck(ctx, check)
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
	if j.invalid != nil {
		return readiness, nil, context.Cause(ctx)
	} else if len(changes) == 0 {
		readiness.Notes = append(readiness.Notes, "the fault could not be planned, so the Role has only what the checks need")
		rights := readiness.watchRights(ctx, &e.Fault)
		err := readiness.inspect(ctx, e, rights)
		return readiness, rights, err
	}
	rights := j.rights(ctx, &e.Fault, &readiness)
	// The Role serves a caller confined to the target's namespace. This caller may have a better place for backups.
	place, _ := j.store.NamespaceFor(ctx, changes.Namespace())
	confined := cmp.Or(j.options.BackupNamespace, changes.Target().Namespace, backup.SystemNamespace)
	err := readiness.inspect(ctx, e, slices.Concat(backup.JournalRights(cmp.Or(place, confined)), backup.AmendRights(cmp.Or(place, confined), changes), rights))
	return readiness, slices.Concat(rights, backup.JournalRights(confined), backup.AmendRights(confined, changes)), err
}

func (r *Runner) preflightStatusCheck(ctx context.Context, check experiments.Experiment) (Readiness, []cluster.Right, error) {
	check, namespace := check.InNamespace(r.options.Namespace, r.options.DefaultNamespace)
	name := check.Metadata.Name
	readiness := Readiness{
		Experiment: name, MissingRights: []string{}, Unsteady: []string{},
		Target: reports.Object{APIVersion: experiments.APIVersion, Kind: "StatusCheck", Namespace: namespace, Name: name},
	}
	config := r.executorConfig(reports.Result{Experiment: name}, fault.Fault{Request: fault.Request{Client: r.client, Experiment: check}})
	config.TraceDir = ""
	e := executor.New(config)
	defer e.Close()
	rights := readiness.watchRights(ctx, &e.Fault)
	err := readiness.inspect(ctx, e, rights)
	// A status check may be there to wait for what earlier steps bring about.
	for _, failure := range readiness.Unsteady {
		readiness.Notes = append(readiness.Notes, "it does not pass now: "+failure)
	}
	readiness.Unsteady = []string{}
	return readiness, rights, err
}

// inspect fills in which of the rights the caller lacks, and which checks fail now.
func (r *Readiness) inspect(ctx context.Context, e *executor.Executor, rights []cluster.Right) error {
	lacking, err := e.Fault.Client.MissingRights(ctx, rights)
	for _, right := range lacking {
		r.MissingRights = append(r.MissingRights, right.String()+" in "+cmp.Or(right.Namespace, "the cluster"))
	}
	slices.Sort(r.MissingRights)
	r.MissingRights = slices.Compact(r.MissingRights)
	unsteady, unchecked := e.Unsteady(ctx)
	if unchecked != nil {
		unsteady = []string{unchecked.Error()}
	}
	r.Unsteady = append(r.Unsteady, unsteady...)
	return cmp.Or(err, context.Cause(ctx))
}

// watchRights returns what it takes to follow the checks and the changes.
func (r *Readiness) watchRights(ctx context.Context, f *fault.Fault) []cluster.Right {
	observer, unresolved := observe.New(ctx, f.Client, f.Experiment, f.Namespace, f.Changes)
	if kind, ok := errors.AsType[*cluster.KindError](unresolved); ok {
		r.Notes = append(r.Notes, "the Role lacks a kind that is to be watched: "+kind.Error())
	}
	return observer.Rights(ctx)
}

// rights returns what the run needs outside its journal: for its injector, its watches, its writes and their revert.
func (j *job) rights(ctx context.Context, f *fault.Fault, readiness *Readiness) []cluster.Right {
	rights, primary := readiness.watchRights(ctx, f), f.Changes.Primary()
	for _, a := range f.Injection.Needs {
		rights = append(rights, cluster.Right{Namespace: a.Namespace, Group: a.Group, Resource: a.Resource, Subresource: a.Subresource, Name: a.Name, Verb: a.Verb})
	}
	var probe *cluster.Ref
	if j.options.Diagnose {
		probe = f.Owner(ctx, primary.Target.Object)
	}
	rights, notes := backup.PlanRights(ctx, j.client, f.Changes, probe, rights...)
	// The revert reads each of the owner's dependents that it can list, to see whether the diagnosis was copied to it.
	for _, right := range rights {
		if probe != nil && right.Verb == "list" && right.Namespace == f.Changes.Namespace() {
			right.Verb = "get"
			rights = append(rights, right)
		}
	}
	if primary.NeedsTarget() && !primary.Target.Exists() {
		notes = append(notes, "the target could not be read, so the Role lacks what its owners and dependents need")
	}
	readiness.Notes = append(readiness.Notes, notes...)
	return rights
}
