// Package fault plans an experiment's fault: it asks the injector, reads the objects
// that the changes reach, and puts them through the safety check. It never writes.
package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/observe"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/safety"
)

// Request is a valid experiment, with its defaults filled in and its namespace settled.
type Request struct {
	Client         *cluster.Client
	UID, Namespace string
	Experiment     experiments.Experiment
	Injector       injectors.Injector
	// AllowNamespaces lifts the protection of these namespaces.
	AllowNamespaces []string
	// OutlivesProcess says that the fault is to be left in force, and Scanned that a scan wrote the experiment.
	OutlivesProcess, Scanned bool
	// InLab is as in safety.Policy.
	InLab bool
}

// Fault is a Request that has been planned.
type Fault struct {
	Request
	// Err is why the fault cannot be injected. Changes may be empty then.
	Err       error
	Injection injectors.Plan
	Changes   change.Plan
	Policy    safety.Policy
	// disturbed holds the pods that Injection.Disturbs names.
	disturbed []*unstructured.Unstructured
}

// Refuse returns the error for an experiment that is invalid or unsafe, or nil if there is no reason.
func Refuse(reasons ...string) error {
	const shown = 3
	if len(reasons) == 0 {
		return nil
	}
	if len(reasons) > shown {
		reasons = append(reasons[:shown:shown], fmt.Sprintf("and %d more", len(reasons)-shown))
	}
	return injectors.Refusal(strings.Join(reasons, "; "))
}

// IsRefusal reports whether an error makes a run Refused, and not Inconclusive.
func IsRefusal(err error) bool {
	return errors.As(err, new(injectors.Refusal)) || errors.As(err, new(*backup.Refusal))
}

// Plan asks the injector for its changes. What their names alone rule out is refused, whether or not the objects exist.
func Plan(ctx context.Context, request Request) Fault {
	f := Fault{Request: request, Policy: safety.Policy{Type: request.Injector.Type(), BlastRadius: request.Experiment.Spec.BlastRadius, Lifted: request.AllowNamespaces, Scanned: request.Scanned, InLab: request.InLab}}
	for _, stage := range []func(context.Context) error{f.check, f.askInjector, f.resolveForbidden, f.check} {
		if f.Err = stage(ctx); f.Err != nil {
			break
		}
	}
	if kind, ok := errors.AsType[*cluster.KindError](f.Err); ok && !kind.Uninstalled {
		f.Err = Refuse(strings.TrimPrefix(f.Experiment.Source+": "+f.Err.Error(), ": "))
	}
	return f
}

func (f *Fault) check(context.Context) error {
	spec := f.Experiment.Spec
	if spec.Hypothesis.Expect == experiments.Cleanup && slices.ContainsFunc(f.Changes.Targets(), func(c change.Change) bool { return c.Action != injectors.Delete }) {
		return Refuse("hypothesis.expect is Cleanup, which needs a fault that only deletes, such as ResourceDeletion, and not " + spec.Injection.Type)
	}
	return Refuse(f.Policy.Refusals(f.Changes)...)
}

func (f *Fault) resolveForbidden(ctx context.Context) (err error) {
	f.Policy.Forbidden, err = f.Client.ParsePatterns(ctx, f.Policy.BlastRadius.ForbiddenResources)
	if errors.As(err, new(*cluster.PatternError)) {
		return Refuse(strings.TrimPrefix(f.Experiment.Source+": blastRadius.forbiddenResources: "+err.Error(), ": "))
	}
	return err
}

// Read brings the changes up to date with the cluster, and checks them. If a target cannot be read, explain may give a better reason.
func (f *Fault) Read(ctx context.Context, explain func(context.Context, change.Plan) error) error {
	var changes change.Plan
	for _, c := range f.Changes {
		read, err := change.Read(ctx, f.Client, c)
		if err == nil && read.NeedsTarget() && !read.Target.Exists() {
			err = fmt.Errorf("%s does not exist", c.Target.Ref())
		}
		if err != nil {
			return cmp.Or(explain(ctx, change.Plan{c}), err)
		}
		read.Orphans = read.CanOrphan() && len(read.Gaps.Forbidden) > 0 && !f.Policy.Allows(experiments.UnlistedDependents)
		// As with kubectl, the dependents go too, whatever the object's own finalizer says.
		read.Orphans = read.Orphans || read.CanOrphan() && slices.Contains(read.Target.Object.GetFinalizers(), metav1.FinalizerOrphanDependents)
		changes = append(changes, read)
	}
	f.Changes = changes.Disturbing(f.disturbed)
	return f.check(ctx)
}

// ReadFamily comes after Read. It leaves out the objects that are locked.
func (f *Fault) ReadFamily(ctx context.Context, store *backup.Store, locked func(cluster.Ref) bool) error {
	query := change.FamilyQuery{Locked: locked, MayWriteIn: f.Policy.AllowsNamespace, Confined: store.Confines(ctx, f.Changes), Managed: f.Managed(ctx)}
	if query.Cleanup = f.Expectation() == experiments.Cleanup; query.Cleanup {
		query.Absent = observe.ToBeRemoved(ctx, f.Client, f.Experiment)
	}
	if target := f.Changes.Primary().Target.Object; len(target.GetOwnerReferences()) == 0 {
		query.Named = f.Owner(ctx, target)
	}
	family, err := change.ReadFamily(ctx, f.Client, f.Changes, query)
	if err != nil {
		return fmt.Errorf("cannot read the family of %s: %w", f.Changes.Target(), err)
	}
	f.Changes = f.Changes.WithFamily(family)
	return f.check(ctx)
}

// Managed resolves target.managedResources. It leaves out the kinds that the cluster does not have.
func (f *Fault) Managed(ctx context.Context) (refs []cluster.Ref) {
	for _, managed := range f.Experiment.Spec.Target.ManagedResources {
		if resource, err := f.Client.Resolve(ctx, managed.APIVersion, managed.Kind); err == nil {
			refs = append(refs, resource.Ref(managed.Namespace, managed.Name))
		}
	}
	return refs
}

// Rehearse finds out whether the changes could be reverted, and checks them again.
func (f *Fault) Rehearse(ctx context.Context) error {
	if err := backup.Rehearse(ctx, f.Client, f.Changes); err != nil {
		return err
	}
	hazards, err := backup.StatusHazards(ctx, f.Client, f.Changes)
	if err != nil {
		return err
	}
	return Refuse(f.Policy.Refusals(f.Changes, hazards...)...)
}

// Expectation returns hypothesis.expect. By default, an operator is to repair an object that has an owner.
func (f *Fault) Expectation() experiments.Expectation {
	byDefault := experiments.Recover
	if primary := f.Changes.Primary(); primary.NeedsTarget() && len(primary.Target.Object.GetOwnerReferences()) > 0 {
		byDefault = experiments.Repair
	}
	return cmp.Or(f.Experiment.Spec.Hypothesis.Expect, byDefault)
}

// Owner returns the object whose operator should repair the target: its controller,
// any other owner, or what the experiment names. It may be nil.
func (f *Fault) Owner(ctx context.Context, target *unstructured.Unstructured) *cluster.Ref {
	if owners := target.GetOwnerReferences(); len(owners) > 0 {
		ref, err := f.Client.ResolveOwner(ctx, *cmp.Or(metav1.GetControllerOf(target), &owners[0]), target.GetNamespace())
		if err != nil {
			return nil
		}
		return &ref
	}
	ref, _ := observe.TargetResource(ctx, f.Client, f.Experiment, f.Namespace)
	if ref.Name == "" || kinds.For(ref.GroupKind()).RunsPods || ref.Same(f.Changes.Target()) {
		return nil
	}
	return &ref
}
