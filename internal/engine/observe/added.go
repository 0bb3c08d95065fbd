package observe

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// mostAdded bounds the requests for a family that grows all the time.
const mostAdded = 50

// newMembers returns the lasting dependents of the family's owners that it has not returned before.
func (o *Observer) newMembers() (added []cluster.Owned) {
	if len(o.plan) == 0 {
		return nil
	}
	view := o.client.OpenView(o.plan.Namespace())
	defer view.Close()
	for _, owned := range o.plan.MembersIn(&view.Ownership) {
		if !o.known[owned.UID] {
			o.known[owned.UID], added = true, append(added, owned)
		}
	}
	return added
}

// watchNewMembers follows what has joined the family since the fault, other than in the place of a watched object.
func (o *Observer) watchNewMembers(ctx context.Context) error {
	added := slices.DeleteFunc(o.newMembers(), func(owned cluster.Owned) bool {
		return slices.ContainsFunc(o.watches, func(w *watch) bool {
			return w.Role == trace.Successors && w.Of.GroupKind() == owned.Ref().GroupKind() && (w.Of.Name == owned.Name || w.recorded[owned.Name] != nil)
		})
	})
	for _, owned := range added[:min(len(added), mostAdded)] {
		ref := owned.Ref()
		object, err := o.client.Find(ctx, ref)
		if err != nil && !apierrors.IsForbidden(err) {
			return err
		} else if object == nil {
			continue
		}
		selection, err := change.Item{Object: object}.Candidates(ctx, o.client)
		if err != nil {
			return err
		}
		o.watches = append(o.watches, &watch{Watch: trace.Watch{Role: trace.Added, Of: ref}, selection: selection, set: o.mirror.Add(selection)})
	}
	return o.mirror.Start(ctx)
}
