package change

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
)

// Inject returns a copy of the object with the Patch's values.
// It returns false if the object was replaced, or one of the fields has changed, since the Patch was planned.
func (c Change) Inject(current *unstructured.Unstructured) (*unstructured.Unstructured, bool) {
	for _, edit := range c.Edits {
		if !fieldpath.Equal(edit.Path.Value(current.Object), edit.Path.Value(c.Target.Object.Object)) || edit.Path.Blocked(current.Object) {
			return nil, false
		}
	}
	return c.withEdits(current), current.GetUID() == c.Target.Object.GetUID()
}

// withEdits returns a copy of the object with the injected value in each of the Patch's fields.
func (c Change) withEdits(current *unstructured.Unstructured) *unstructured.Unstructured {
	result := current.DeepCopy()
	for _, edit := range c.Edits {
		edit.Path.Put(result.Object, edit.value(), c.Target.Object.Object)
		if list := edit.Path[:len(edit.Path)-1]; edit.dropsList && fieldpath.IsAbsent(list.Value(result.Object)) {
			list.Put(result.Object, nil, c.Target.Object.Object)
		}
	}
	return result
}

// Transformed returns a copy of the change with f applied to each of its objects and to its injected values,
// so that Undo and Reset work on transformed objects as they do on the originals. f must not modify its argument.
func (c Change) Transformed(f func(*unstructured.Unstructured) *unstructured.Unstructured) Change {
	result := c
	result.Target.Object = f(c.Target.Object)
	result.Cascade, result.Disturbed, result.Edits = slices.Clone(c.Cascade), slices.Clone(c.Disturbed), slices.Clone(c.Edits)
	for i, item := range c.Cascade {
		result.Cascade[i].Object = f(item.Object)
	}
	result.Family = slices.Clone(c.Family)
	for i, item := range c.Family {
		result.Family[i].Object = f(item.Object)
	}
	for i, pod := range c.Disturbed {
		result.Disturbed[i] = f(pod)
	}
	if len(c.Edits) == 0 {
		return result
	}
	injected := f(c.withEdits(c.Target.Object))
	for i, edit := range c.Edits {
		// The values of an unstructured object can always be encoded.
		result.Edits[i].Injected, _ = json.Marshal(edit.Path.Value(injected.Object))
	}
	return result
}

// Undo returns a copy of the object with the old value in each field that still has the injected one.
// It also reports whether there was such a field.
func (c Change) Undo(current *unstructured.Unstructured) (*unstructured.Unstructured, bool) {
	result := c.reset(current, func(edit Edit) bool {
		return fieldpath.Equal(edit.Path.Value(current.Object), edit.value()) && !edit.Path.Blocked(current.Object)
	})
	return result, !fieldpath.Equal(result.Object, current.Object)
}

// Reset returns a copy of the object with the old value in each of the Patch's fields, whatever their current values are.
func (c Change) Reset(current *unstructured.Unstructured) *unstructured.Unstructured {
	return c.reset(current, func(Edit) bool { return true })
}

func (c Change) reset(current *unstructured.Unstructured, selected func(Edit) bool) *unstructured.Unstructured {
	result, original := current.DeepCopy(), c.Target.Object.Object
	for _, edit := range c.Edits {
		if selected(edit) {
			edit.Path.Put(result.Object, edit.Path.Value(original), original)
		}
	}
	return result
}

// Touches reports whether the Patch changes the field with these keys.
func (c Change) Touches(keys ...string) bool {
	return slices.ContainsFunc(c.Edits, func(edit Edit) bool { return edit.Under(keys...) })
}

// Write patches an object from current to wanted. Unless it is a dry run, it fails with a conflict if the object has changed since current was read.
func Write(ctx context.Context, client *cluster.Client, current, wanted *unstructured.Unstructured, options metav1.PatchOptions) (*unstructured.Unstructured, error) {
	resource, err := client.Resolve(ctx, current.GetAPIVersion(), current.GetKind())
	if err != nil {
		return nil, err
	}
	from := current.DeepCopy()
	if len(options.DryRun) == 0 {
		// This puts the resourceVersion into the patch, as its precondition.
		from.SetResourceVersion("")
	}
	before, beforeErr := json.Marshal(from)
	after, afterErr := json.Marshal(wanted)
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(before, after)
	if err != nil {
		return nil, err
	}
	return client.Objects(resource, current.GetNamespace()).Patch(ctx, current.GetName(), types.MergePatchType, patch, options)
}

// readPatch sends the injector's edit as a dry run, and records the fields that the API server would change.
func (c *Change) readPatch(ctx context.Context, client *cluster.Client) error {
	target, ref := c.Target.Object, c.Target.Ref()
	edited := target.DeepCopy()
	if err := c.planned.Edit(edited); err != nil {
		return fmt.Errorf("%s: %w", ref, err)
	}
	wanted, err := asDecoded(edited.Object)
	if err != nil {
		return err
	}
	if cluster.RefOf(wanted) != ref || wanted.GetUID() != target.GetUID() {
		return fmt.Errorf("%s: a patch cannot change what names an object", ref)
	}
	stored, err := cluster.Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return Write(ctx, client, target, wanted, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	})
	if errors.As(err, new(apierrors.APIStatus)) && !cluster.IsTransient(err) {
		return fmt.Errorf("the API server rejected the write to %s, so there was no fault: %s", ref, compare.Scrub(compare.Scrub(err.Error(), target), wanted))
	} else if err != nil {
		return err
	}
	c.Edits, err = editsOf(target, wanted, stored)
	if err != nil || len(c.Edits) > 0 {
		return err
	}
	if fieldpath.Equal(target.Object, wanted.Object) {
		return fmt.Errorf("%s already has that value, so there was no fault", ref)
	}
	return fmt.Errorf("the API server would store %s as it is, so there was no fault: it drops, defaults or ignores that field", ref)
}

// asDecoded converts whatever Go values an injector used into the types that decoding JSON gives.
func asDecoded(fields map[string]any) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	encoded, err := json.Marshal(fields)
	if err == nil {
		err = utiljson.Unmarshal(encoded, &object.Object)
	}
	return object, err
}
