package backup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// withCurrentOwners returns a copy of the object with the current uids of its owners, since a stale
// uid would get it garbage collected at once. It leaves out the owners that are gone, and names them.
func (p *planner) withCurrentOwners(s *step, object *unstructured.Unstructured) (*unstructured.Unstructured, string, error) {
	var owners []metav1.OwnerReference
	var gone []string
	for _, owner := range object.GetOwnerReferences() {
		switch exists, err := p.updateOwner(s, &owner); {
		case err != nil:
			return nil, "", err
		case exists:
			owners = append(owners, owner)
		default:
			gone = append(gone, owner.Kind+" "+owner.Name)
		}
	}
	object = object.DeepCopy()
	object.SetOwnerReferences(owners)
	return object, strings.Join(gone, ", "), nil
}

// updateOwner points the reference at the object that now has the owner's name, and reports whether there is one.
func (p *planner) updateOwner(s *step, owner *metav1.OwnerReference) (bool, error) {
	earlier, notBack := p.earlier[owner.UID], patientError{error: fmt.Errorf("its owner %s %s is not back", owner.Kind, owner.Name)}
	if earlier.blocked != nil && earlier.change.Action == injectors.Delete {
		return false, notBack
	}
	switch found, err := p.live.owner(*owner, s.item.Object.GetNamespace()); {
	case errors.As(err, new(*cluster.KindError)):
		// The garbage collector cannot look the owner up either, so it leaves the object alone.
	case apierrors.IsForbidden(err):
		s.keep = fmt.Sprintf("the caller may not read the owner %s %s; if that is gone, the restored object will be collected", owner.Kind, owner.Name)
	case err != nil:
		return false, err
	case compare.Alive(found):
		owner.UID = found.GetUID()
	case earlier.action == recreate:
		s.awaits = notBack
	default:
		return false, nil
	}
	return true, nil
}

// adopt plans to point an existing dependent at the successors of its deleted owners.
// Otherwise the garbage collector is about to delete it, or has removed those owners from its list.
func (p *planner) adopt(s *step, stored, current *unstructured.Unstructured) error {
	owners := current.GetOwnerReferences()
	index := func(owner metav1.OwnerReference) int {
		return slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.UID == owner.UID })
	}
	for _, owner := range stored.GetOwnerReferences() {
		if !p.earlier[owner.UID].replaced && !slices.ContainsFunc(s.change.Doomed(), func(item change.Item) bool { return item.Object.GetUID() == owner.UID }) {
			continue
		}
		stale := index(owner)
		switch exists, err := p.updateOwner(s, &owner); {
		case err != nil:
			return err
		case !exists || index(owner) >= 0:
			continue
		case stale >= 0:
			owners[stale] = owner
		default:
			owners = append(owners, owner)
		}
		s.write = write{action: adopt, object: current.DeepCopy(), current: current}
		s.object.SetOwnerReferences(owners)
	}
	return nil
}

func isRestoreManager(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == managers.Restore }

// fieldsReturned is the write that gives a restored object's fields back to their managers.
// Without it the fields would be ours, and the operator's next server-side apply would conflict.
func fieldsReturned(stored, current *unstructured.Unstructured) write {
	entries := slices.DeleteFunc(current.GetManagedFields(), isRestoreManager)
	for _, old := range stored.GetManagedFields() {
		at := slices.IndexFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Manager == old.Manager && entry.Operation == old.Operation && entry.Subresource == old.Subresource && entry.APIVersion == old.APIVersion
		})
		switch {
		case old.Subresource == "status" && !kinds.IsCustom(stored), isRestoreManager(old), old.FieldsV1 == nil:
		case at < 0:
			entries = append(entries, old)
		case entries[at].FieldsV1 != nil:
			// A set of fields is a tree of empty objects, so merging two gives their union.
			if union, err := jsonpatch.MergePatch(entries[at].FieldsV1.GetRawBytes(), old.FieldsV1.GetRawBytes()); err == nil {
				entries[at].FieldsV1 = metav1.NewFieldsV1(string(union))
			}
		}
	}
	if len(entries) == 0 {
		// The server takes an empty list to mean "leave them as they are".
		entries = []metav1.ManagedFieldsEntry{{}}
	}
	object := current.DeepCopy()
	object.SetManagedFields(entries)
	return write{action: returnFields, object: object, current: current}
}
