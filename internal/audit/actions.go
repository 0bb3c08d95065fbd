package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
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
	err := c.do(ctx, step)
	if err != nil && c.wave.isOperatorStopped() && (strings.Contains(err.Error(), "failed calling webhook") || strings.Contains(err.Error(), "conversion webhook")) {
		return executor.Impossible("the API server needs the operator's webhook for this, so it cannot happen while the operator is stopped")
	}
	return err
}

func (c *resourceCopy) do(ctx context.Context, step scenario.Step) error {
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
	for _, need := range c.versions[len(c.versions)-1].Needs {
		if ref := cluster.RefOf(need.Unstructured); cmp.Or(ref.Namespace, c.home) == c.home {
			if kind, err := c.wave.client.Resolve(ctx, ref.APIVersion, ref.Kind); err == nil && kind.Namespaced {
				doomed = append(doomed, kind.Ref(c.namespace, ref.Name))
			}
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

// purge removes all of a copy, by force if the operator has not done so in time.
func (c *resourceCopy) purge(ctx context.Context, patience time.Duration) error {
	err := c.wave.delete(ctx, c.resource)
	forceAt := time.Now().Add(patience)
	ctx, cancel := cluster.WithNamedTimeout(ctx, "the time to remove a copy", patience+clusterTimeout)
	defer cancel()
	isGone := cluster.Poll(ctx, 10*time.Millisecond, 200*time.Millisecond, func() bool {
		state, force := c.State(), time.Now().After(forceAt)
		if state.Find(c.resource) != nil && !force {
			return false
		}
		err = nil
		for _, object := range state.Objects {
			err = errors.Join(err, c.wave.delete(ctx, cluster.RefOf(object)))
			if force && kinds.RunsOperatorCode(object) {
				err = errors.Join(err, c.wave.patch(ctx, cluster.RefOf(object), `{"metadata":{"finalizers":null}}`))
			}
		}
		return len(state.Objects) == 0 || force && err != nil && !apierrors.IsConflict(err)
	})
	if !isGone || err != nil {
		return fmt.Errorf("cannot remove the copy %s: %w", c.resource, cmp.Or(err, context.Cause(ctx)))
	}
	return nil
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
