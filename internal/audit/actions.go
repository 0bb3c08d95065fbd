package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// Go walks a map of two entries in the same order seven times out of eight, so one reconcile is not enough to show that.
const (
	touches     = 30
	touchPeriod = 50 * time.Millisecond
)

func (c *resourceCopy) Do(ctx context.Context, step scenario.Step) error {
	switch step.Do {
	case scenario.Create:
		_, err := c.wave.lab.CreateSample(ctx, c.versions[0], c.namespace)
		return err
	case scenario.Update:
		return c.wave.lab.UpdateSample(ctx, c.versions[step.Stage-1], c.versions[step.Stage], c.namespace)
	case scenario.Delete:
		return c.wave.delete(ctx, c.resource)
	case scenario.DeleteNamespace:
		return c.deleteNamespace(ctx)
	case scenario.Touch:
		return c.touch(ctx)
	}
	return c.wave.gather(ctx, step.Do)
}

// deleteNamespace empties the namespace too. Kubernetes would wait for seconds first, and then go in any order.
// The resource comes last here, which is the hardest order for its finalizer.
func (c *resourceCopy) deleteNamespace(ctx context.Context) error {
	doomed := []cluster.Ref{cluster.RefTo(kinds.Namespace, "", c.namespace)}
	for _, ref := range c.neededRefs(ctx) {
		if ref.Namespace == c.namespace {
			doomed = append(doomed, ref)
		}
	}
	for _, object := range c.State().Objects {
		if ref := cluster.RefOf(object); ref.Namespace == c.namespace && !ref.Same(c.resource) {
			doomed = append(doomed, ref)
		}
	}
	for _, ref := range doomed {
		// A webhook may protect an object for as long as its resource exists. Kubernetes tries those again.
		if err := c.wave.delete(ctx, ref); err != nil && ref.Namespace == "" {
			return err
		}
	}
	return c.wave.delete(ctx, c.resource)
}

func (c *resourceCopy) touch(ctx context.Context) error {
	annotate := func(value string) error {
		return c.wave.patch(ctx, c.resource, fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, compare.ProbeAnnotation, value))
	}
	for i := range touches {
		if err := annotate(strconv.Quote("touch " + strconv.Itoa(i))); err != nil {
			return err
		}
		cluster.Sleep(ctx, touchPeriod)
	}
	return annotate("null")
}

// neededRefs names what came with the sample, apart from namespaces.
func (c *resourceCopy) neededRefs(ctx context.Context) (refs []cluster.Ref) {
	for _, version := range c.versions {
		for _, need := range version.Needs {
			// The lab has created each of them, so its kind is known.
			if kind, err := c.wave.client.Resolve(ctx, need.GetAPIVersion(), need.GetKind()); err == nil && !kinds.Namespace.Is(need.Unstructured) {
				refs = append(refs, kind.Ref(version.PlaceOf(need, c.namespace), need.GetName()))
			}
		}
	}
	return refs
}

// purge removes all of a copy, by force if the operator has not done so in time. What it needed goes too, since that may be another sample.
func (c *resourceCopy) purge(ctx context.Context, patience time.Duration) error {
	forceAt := time.Now().Add(patience)
	ctx, cancel := cluster.WithNamedTimeout(ctx, "the time to remove a copy", patience+clusterTimeout)
	defer cancel()
	err := c.wave.remove(ctx, forceAt, []cluster.Ref{c.resource})
	var made []cluster.Ref
	for _, object := range c.State().Objects {
		made = append(made, cluster.RefOf(object))
	}
	if err = cmp.Or(err, c.wave.remove(ctx, forceAt, append(made, c.neededRefs(ctx)...))); err != nil {
		return fmt.Errorf("cannot remove the copy %s: %w", c.resource, err)
	}
	return nil
}

// remove returns when each object has been gone once. Kubernetes, or the operator, may make one again.
func (a *auditor) remove(ctx context.Context, forceAt time.Time, refs []cluster.Ref) (err error) {
	uids := map[cluster.Ref]types.UID{}
	cluster.Poll(ctx, 10*time.Millisecond, 200*time.Millisecond, func() bool {
		err = nil
		force := time.Now().After(forceAt)
		refs = slices.DeleteFunc(refs, func(ref cluster.Ref) bool {
			object, findErr := a.client.Find(ctx, ref)
			if err = errors.Join(err, findErr); object == nil {
				return findErr == nil
			}
			if uids[ref] = cmp.Or(uids[ref], object.GetUID()); uids[ref] != object.GetUID() {
				return true
			}
			err = errors.Join(err, a.delete(ctx, ref))
			if force && len(object.GetFinalizers()) > 0 {
				err = errors.Join(err, a.patch(ctx, ref, `{"metadata":{"finalizers":null}}`))
			}
			return false
		})
		return len(refs) == 0 || force && err != nil
	})
	return cmp.Or(err, context.Cause(ctx))
}

func (a *auditor) objectsLike(ctx context.Context, ref cluster.Ref) (dynamic.ResourceInterface, error) {
	kind, err := a.client.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return nil, err
	}
	return a.client.Objects(kind, ref.Namespace), nil
}

func (a *auditor) delete(ctx context.Context, ref cluster.Ref) error {
	objects, err := a.objectsLike(ctx, ref)
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(objects.Delete(ctx, ref.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}))
}

func (a *auditor) patch(ctx context.Context, ref cluster.Ref, patch string) error {
	objects, err := a.objectsLike(ctx, ref)
	if err == nil {
		_, err = objects.Patch(ctx, ref.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: managers.Fault})
	}
	return client.IgnoreNotFound(err)
}
