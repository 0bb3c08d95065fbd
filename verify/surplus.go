package verify

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
	"github.com/operator-chaos/operator-chaos/reports"
)

// This file finds what is there but should not be.

// extraCopies finds an operator that made two objects where it needed one, which only a generated name allows.
func (s *sampler) extraCopies() (problems []problem) {
	var deleted []change.Item
	for _, f := range s.targets {
		deleted = append(deleted, slices.DeleteFunc(f.Doomed(), func(item change.Item) bool {
			return item.Fate != change.Restore || item.Excused || !compare.Generated(item.Object)
		})...)
	}
	for _, item := range deleted {
		replaces := func(other change.Item) bool {
			return other.Ref().GroupKind() == item.Ref().GroupKind() && compare.CanReplace(item.Object, other.Object)
		}
		wanted := len(slices.DeleteFunc(slices.Clone(deleted), func(other change.Item) bool { return !replaces(other) }))
		// The operator may have replaced an older sibling too.
		there := slices.DeleteFunc(s.seen.objects(trace.Successors, item.Ref()), isSpent)
		if wanted = max(wanted, len(item.Siblings)); len(there) > wanted {
			newest := slices.IndexFunc(there, func(o *unstructured.Unstructured) bool { return !slices.Contains(item.Siblings, o.GetUID()) })
			problems = append(problems, problem{kind: extraCopy, ref: cluster.RefOf(there[max(0, newest)]), detail: item.Ref().String()})
		}
	}
	// Of the rest of the family, only a twin of something that was unique counts. An operator may make backups and the like all the time.
	for _, watch := range s.seen.watchesOf(trace.Added) {
		added, peers := s.seen.object(watch), slices.DeleteFunc(s.seen.objects(trace.Added, watch.Of), isSpent)
		if len(peers) != 2 || !s.isOperatorsWork(added) {
			continue
		}
		older := peers[slices.IndexFunc(peers, func(o *unstructured.Unstructured) bool { return o != added })]
		if _, isNew := s.seen.versions[trace.Watch{Role: trace.Added, Of: cluster.RefOf(older)}]; !isNew && len(compare.Objects(older, added).Content) == 0 {
			problems = append(problems, problem{kind: extraCopy, ref: watch.Of, detail: cluster.RefOf(older).String()})
		}
	}
	return problems
}

func isSpent(object *unstructured.Unstructured) bool {
	return !compare.Alive(object) || compare.Finished(object)
}

func (s *sampler) isOperatorsWork(object *unstructured.Unstructured) bool {
	if !compare.Alive(object) || kinds.IsIssuedToOwner(object) {
		return false
	}
	creators := managers.Creators(object)
	return !creators.AreKubernetes() && !creators.AreTools() && !managers.Restored(object) && !creators.Excludes(s.targets[0].operator)
}

// noteLift remembers what the operator has made of a patch, before that is taken back.
func (s *sampler) noteLift() {
	if s.Changes.Primary().Action != injectors.Patch {
		return
	}
	s.atLift = map[trace.Watch]*unstructured.Unstructured{}
	for watch := range s.seen.versions {
		s.atLift[watch] = s.seen.object(watch)
	}
}

// leftBehind finds what the operator wrote while a patch was in force, and has not changed since the patch was taken back.
// A field that changes again, such as a counter, does not have to get its old value.
func (s *sampler) leftBehind() (problems []problem) {
	if s.atLift == nil {
		return nil
	}
	f := s.targets[0]
	for _, item := range s.Changes.Members() {
		watch := trace.Watch{Role: trace.Successors, Of: item.Ref()}
		during, current := s.atLift[watch], s.seen.object(watch)
		if during == nil || !compare.Alive(current) || during.GetResourceVersion() == item.Object.GetResourceVersion() || slices.Contains(s.leftToOthers, item.Ref()) {
			continue
		}
		ignore := slices.Concat(f.ignore, managers.OthersFields(item.Object, during, f.operator))
		since := compare.Changes(during, current, ignore...)
		kept := slices.DeleteFunc(compare.Changes(item.Object, during, ignore...), func(d reports.Difference) bool {
			return slices.ContainsFunc(since, func(later reports.Difference) bool {
				return isWithin(later.Path, d.Path) || isWithin(d.Path, later.Path)
			})
		})
		if len(kept) > 0 {
			problems = append(problems, problem{kind: keepsChange, ref: item.Ref(), diff: kept})
		}
	}
	for _, watch := range s.seen.watchesOf(trace.Added) {
		// Operators keep data and earlier versions on purpose.
		if added := s.seen.object(watch); s.atLift[watch] != nil && s.isOperatorsWork(added) &&
			!kinds.Of(added).Irreplaceable && kinds.ExternalData(added) == "" && !compare.Versioned(added) && !compare.Generated(added) {
			problems = append(problems, problem{kind: keepsObject, ref: watch.Of})
		}
	}
	return problems
}

// isWithin reports whether a printed path names the parent or a part of it.
func isWithin(path, parent string) bool {
	rest, found := strings.CutPrefix(path, parent)
	return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// brokenReferences finds what still refers to the object that was there before.
func (s *sampler) brokenReferences() (problems []problem) {
	for _, d := range s.seen.distrust {
		if !slices.ContainsFunc(problems, func(p problem) bool { return p.ref == d.Client }) {
			problems = append(problems, problem{kind: distrusted, ref: d.Client, detail: d.Key + " of " + d.Secret.String()})
		}
	}
	for _, watch := range s.seen.watchesOf(trace.TokenHolder) {
		if pod := s.seen.object(watch); !isSpent(pod) && slices.Contains(s.Disturbed, pod.GetUID()) {
			problems = append(problems, problem{kind: staleToken, ref: watch.Of})
		}
	}
	return problems
}
