package backup

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// finishRestore plans the next write to an object that a revert has created. Its field manager marks it until the
// last of these writes, so after a crash the next revert goes on from where this one stopped.
func (p *planner) finishRestore(s *step, current *unstructured.Unstructured) error {
	stored, ref := s.item.Object, s.item.Ref()
	s.restored = true
	wanted, _, err := p.withCurrentOwners(s, stored)
	if err != nil {
		return err
	}
	if status := missingStatus(stored, current); len(status) > 0 && p.attempts[attempt{ref, restoreStatus}] == 0 {
		s.write = statusWrite(stored, current, p.lifting)
		return nil
	}
	if !reflect.DeepEqual(wanted.GetOwnerReferences(), current.GetOwnerReferences()) && isOnlyOurs(current) && p.attempts[attempt{ref, link}] < maxRestores {
		s.write = write{action: link, object: current.DeepCopy(), current: current}
		s.object.SetOwnerReferences(wanted.GetOwnerReferences())
		return nil
	}
	// If nobody else has written to it, any difference comes from admission. A webhook that changes only new objects lets an update pass.
	s.exact = isOnlyOurs(current) && len(compare.Unequal(wanted, current, true)) > 0
	if s.exact && p.attempts[attempt{ref, mend}] == 0 {
		s.write = write{action: mend, object: wanted, current: current}
		return nil
	}
	if err := p.adopt(s, stored, current); err != nil || s.action != "" {
		return err
	}
	s.write = fieldsReturned(stored, current)
	p.compareContent(s, wanted, current)
	return nil
}

func isOnlyOurs(object *unstructured.Unstructured) bool {
	return !slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return !isRestoreManager(entry) && entry.Subresource != "status"
	})
}

// statusWrite leaves it to the operator to say that the object is ready, if that recovery is yet to be judged.
func statusWrite(stored, current *unstructured.Unstructured, judged bool) write {
	if judged {
		stored = kinds.Unreconciled(stored)
	}
	return write{action: restoreStatus, object: stored, current: current}
}

// missingStatus returns the stored fields of a status that the object lacks. What its operator has written since is newer, and stays.
func missingStatus(stored, current *unstructured.Unstructured) map[string]any {
	status := kinds.RestoredStatus(stored, current.GetGeneration())
	present, _ := current.Object["status"].(map[string]any)
	maps.DeleteFunc(status, func(key string, _ any) bool { return present[key] != nil })
	return status
}

// compareContent notes in the step how an object that is back differs from its backup.
func (p *planner) compareContent(s *step, wanted, current *unstructured.Unstructured) {
	ref, exact := s.item.Ref(), s.exact || p.exact[s.item.Ref()]
	if len(compare.Unequal(wanted, current, exact)) > 0 {
		s.differs = cluster.RefOf(current).String()
	}
	var paths []string
	// What other controllers keep up to date is theirs to change again, so only admission's work counts there.
	if exact {
		paths = compare.Unequal(wanted, current, true, p.record.ignored()...)
	} else if !s.item.Excused || kinds.Of(wanted).HoldsData {
		paths = compare.Unequal(wanted, current, false, slices.Concat(p.record.ignored(), rewrittenByOthers(wanted, current))...)
	}
	if repeated := repeatedSteps(wanted, current); len(repeated) > 0 {
		s.differs, paths = ref.String(), append(paths, repeated...)
	}
	if slices.Sort(paths); len(paths) > 0 {
		s.unequal = fmt.Sprintf("%s differs from its backup in %s", s.differs, phrase.Abridge(paths))
	}
}

// rewrittenByOthers returns the fields that other controllers had set, and have set again.
func rewrittenByOthers(stored, current *unstructured.Unstructured) []fieldpath.Path {
	return slices.DeleteFunc(managers.OthersFields(stored, current, nil), func(path fieldpath.Path) bool {
		return path.Value(current.Object) == nil || kinds.Of(stored).HoldsData && path.Overlaps(fieldpath.Keys("data"))
	})
}

// repeatedSteps returns the one-time steps of which a replacement has another record than the stored object had.
func repeatedSteps(stored, current *unstructured.Unstructured) (paths []string) {
	now := kinds.OneTimeSteps(current)
	for path, value := range kinds.OneTimeSteps(stored) {
		if stored.GetUID() != current.GetUID() && !reflect.DeepEqual(value, now[path]) {
			paths = append(paths, path)
		}
	}
	return paths
}
