package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// action says what a write does. All but the first seven are merge patches of the object.
type action string

const (
	create    action = "create"
	remove    action = "delete"
	recreate  action = "recreate from the backup"
	overwrite action = "overwrite from the backup"
	// mend is an overwrite of the revert's own work, or of an empty default, so nothing needs backing up first.
	mend          action = "write the backup again"
	restoreStatus action = "restore the status"
	// endExec is a call to the injector, not a request to the API server.
	endExec action = "end the fault"

	patch             action = "patch"
	undoPatch         action = "undo the patch"
	adopt             action = "update the owner references"
	link              action = "give a restored object its owners"
	returnFields      action = "return the fields to their managers"
	releaseFinalizers action = "release the finalizers"
)

// write is one change to one object. A fault, its rehearsal and its revert all consist of writes.
type write struct {
	action action
	// object is the wanted result, or the object to remove.
	object *unstructured.Unstructured
	// current is the object as it was read, which a patch and an overwrite need. If it is set, the
	// write fails when the object has changed since.
	current *unstructured.Unstructured
	dryRun  bool
	// orphan makes a removal leave the object's dependents in place.
	orphan bool
}

// verb returns the right that the write takes.
func (w write) verb() string {
	return cmp.Or(map[action]string{create: "create", recreate: "create", remove: "delete", overwrite: "update", mend: "update"}[w.action], "patch")
}

// send makes the write, and repeats it through a brief outage.
func (w write) send(ctx context.Context, client *cluster.Client) error {
	_, err := w.result(ctx, client)
	return err
}

// result is send, and returns the object as the server stored it.
func (w write) result(ctx context.Context, client *cluster.Client) (*unstructured.Unstructured, error) {
	return cluster.Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) { return w.sendOnce(ctx, client) })
}

func (w write) sendOnce(ctx context.Context, client *cluster.Client) (written *unstructured.Unstructured, err error) {
	resource, err := client.Resolve(ctx, w.object.GetAPIVersion(), w.object.GetKind())
	if err != nil {
		return nil, err
	}
	objects, manager := client.Objects(resource, w.object.GetNamespace()), managers.Fault
	var dryRun []string
	if w.dryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	if slices.Contains([]action{recreate, undoPatch, mend, link, restoreStatus}, w.action) {
		manager = managers.Restore
	}
	switch object := w.object; w.action {
	case create, recreate:
		if w.action == recreate {
			object = kinds.PrepareRestore(object, resource.HasStatus)
		}
		written, err = objects.Create(ctx, object, metav1.CreateOptions{FieldManager: manager, DryRun: dryRun})
	case restoreStatus:
		if !resource.HasStatus {
			return w.current, nil
		}
		// A map of decoded JSON always encodes.
		body, _ := json.Marshal(map[string]any{"metadata": map[string]any{"uid": w.current.GetUID()}, "status": missingStatus(object, w.current)})
		written, err = objects.Patch(ctx, object.GetName(), types.MergePatchType, body, metav1.PatchOptions{FieldManager: manager, DryRun: dryRun}, "status")
	case overwrite, mend:
		object = kinds.PrepareRestore(object, resource.HasStatus)
		object.SetName(w.current.GetName())
		object.SetResourceVersion(w.current.GetResourceVersion())
		object.SetFinalizers(appendNew(object.GetFinalizers(), w.current.GetFinalizers()...))
		// An update that leaves out addresses and ports keeps the ones in use.
		kinds.ReleaseAll(object)
		written, err = objects.Update(ctx, object, metav1.UpdateOptions{FieldManager: manager, DryRun: dryRun})
	case remove:
		// Some kinds, such as Job, orphan their dependents unless the request names a policy.
		options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground), DryRun: dryRun}
		// A policy that disagrees with the object's own finalizer makes the server update it first, and then fail the precondition.
		if w.orphan || slices.Contains(object.GetFinalizers(), metav1.FinalizerOrphanDependents) {
			options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
		} else if slices.Contains(object.GetFinalizers(), metav1.FinalizerDeleteDependents) {
			options.PropagationPolicy = new(metav1.DeletePropagationForeground)
		}
		if uid := object.GetUID(); !w.dryRun {
			options.Preconditions = &metav1.Preconditions{UID: &uid}
			if w.current != nil {
				options.Preconditions.ResourceVersion = new(w.current.GetResourceVersion())
			}
		}
		err = objects.Delete(ctx, object.GetName(), options)
	default:
		written, err = change.Write(ctx, client, w.current, object, metav1.PatchOptions{FieldManager: manager, DryRun: dryRun})
	}
	return written, scrub(scrub(err, w.current), w.object)
}

// scrub hides a Secret's values in an error, since the server's answer to a write may quote the object.
func scrub(err error, object *unstructured.Unstructured) error {
	if err == nil || object == nil {
		return err
	}
	return scrubbed{err, object}
}

type scrubbed struct {
	error
	object *unstructured.Unstructured
}

func (s scrubbed) Error() string { return compare.Scrub(s.error.Error(), s.object) }
func (s scrubbed) Unwrap() error { return s.error }
