package fault

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/observe"
	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// NamespaceClaim keeps every other run out of a namespace.
func NamespaceClaim(namespace string) scheduler.Claim {
	return scheduler.Claim{ReliesOn: []string{everythingIn(""), everythingIn(namespace)}, Disturbs: []string{everythingIn(namespace)}}
}

func everythingIn(namespace string) string {
	return "everything in " + cmp.Or(namespace, "the cluster")
}

// ClaimName goes by the object's name, because uids change as objects are recreated.
func ClaimName(ref cluster.Ref) string {
	return ref.GroupKind().String() + "/" + ref.Namespace + "/" + ref.Name
}

// Claim says what other runs must leave alone while this fault is tested. Family
// names more that the run both relies on and disturbs. The view must have been indexed.
func (f *Fault) Claim(ctx context.Context, view *cluster.View, family []string, withChecks bool) scheduler.Claim {
	family, runsFinalizer := slices.Clone(family), false
	for i, c := range f.Changes {
		ref := c.Target.Ref()
		var target *unstructured.Unstructured
		if !c.IsExternal() {
			target, _ = f.Client.Find(ctx, ref)
		}
		family = append(family, f.withOwners(ctx, view, ref, target)...)
		if target != nil {
			// A dependent may have another owner too.
			for _, owned := range view.Descendants(target.GetUID(), 0) {
				family = append(family, ClaimName(owned.Ref()))
			}
			runsFinalizer = runsFinalizer || c.Action == injectors.Delete && kinds.RunsOperatorCode(target)
		}
		if target == nil || len(target.GetOwnerReferences()) == 0 {
			// With nothing to go by, all such targets of a namespace may be one operator's.
			family = append(family, "unowned in "+ref.Namespace)
		}
		if owner := f.Owner(ctx, cmp.Or(target, ref.Stub())); i == 0 && owner != nil {
			family = append(family, ClaimName(*owner))
		}
	}
	namespace, action, target := f.Changes.Namespace(), f.Changes.Primary().Action, f.Changes.Target()
	claim := scheduler.Claim{ReliesOn: slices.Concat(family, NamespaceClaim(namespace).ReliesOn), Disturbs: family}
	// A quota, a policy, a webhook or a finalizer affects its neighbours too.
	if action == injectors.Create || action == injectors.Exec || target.Namespace == "" || runsFinalizer {
		claim.Disturbs = append(claim.Disturbs, everythingIn(namespace))
	}
	// Some operators wake for any Secret of the namespace, whoever owns it.
	if kinds.Secret.Matches(target.GroupKind()) {
		claim.Disturbs = append(claim.Disturbs, "Secrets in "+namespace)
	} else {
		claim.ReliesOn = append(claim.ReliesOn, "Secrets in "+namespace)
	}
	if withChecks {
		// A check that cannot be resolved is for the run itself to report.
		observer, _ := observe.New(ctx, f.Client, f.Experiment, f.Namespace, nil)
		for _, ref := range observer.Checked() {
			object, _ := f.Client.Find(ctx, ref)
			claim.ReliesOn = append(append(claim.ReliesOn, everythingIn(ref.Namespace)), f.withOwners(ctx, view, ref, object)...)
		}
	}
	return claim
}

// withOwners names an object and, unless it is nil, its owners and theirs.
func (f *Fault) withOwners(ctx context.Context, view *cluster.View, ref cluster.Ref, object *unstructured.Unstructured) []string {
	names := []string{ClaimName(ref)}
	for _, owner := range view.Ancestors(cmp.Or(object, ref.Stub()).GetOwnerReferences()) {
		if resolved, err := f.Client.ResolveOwner(ctx, owner, ref.Namespace); err == nil {
			names = append(names, ClaimName(resolved))
		}
	}
	return names
}
