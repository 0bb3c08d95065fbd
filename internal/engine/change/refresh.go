package change

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Refreshed returns a Delete with all that has been written to its terminating target, and to the dependents, since
// they were read. A dependent that has gone meanwhile stays in the cascade.
func (c Change) Refreshed(ctx context.Context, client *cluster.Client, terminating *unstructured.Unstructured) (Change, error) {
	target, stored := terminating.DeepCopy(), c.Target.Object
	target.SetDeletionTimestamp(nil)
	target.SetDeletionGracePeriodSeconds(nil)
	target.SetFinalizers(stored.GetFinalizers())
	target.SetManagedFields(stored.GetManagedFields())
	// The deletion itself counts as a generation.
	target.SetGeneration(stored.GetGeneration())
	if status, found := stored.Object["status"]; found && kinds.RunsOperatorCode(stored) {
		// By now its status describes the teardown.
		target.Object["status"] = status
	}
	now := Change{Action: c.Action, Target: Item{Object: target, Fate: c.Target.Fate}}
	view := client.OpenView(c.Namespace())
	defer view.Close()
	if err := now.readOwnership(ctx, client, view); err != nil {
		return c, err
	}
	if err := now.readCascade(ctx, client); err != nil {
		return c, err
	}
	c.Target.Object, c.Cascade = target, slices.Clone(c.Cascade)
	for _, item := range now.Cascade {
		switch i := slices.IndexFunc(c.Cascade, func(old Item) bool { return old.Ref().Same(item.Ref()) }); {
		case item.Object.GetDeletionTimestamp() != nil, isToken(item.Object):
		case i >= 0:
			c.Cascade[i] = item
		default:
			c.Cascade = append(c.Cascade, item)
		}
	}
	return c, nil
}
