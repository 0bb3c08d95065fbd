package managers

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
)

// fieldSet is the tree in which the API server stores a manager's fields.
type fieldSet map[string]fieldSet

// fieldsOf returns the entry's single values and list entries. An atomic list is a single value.
func fieldsOf(entry metav1.ManagedFieldsEntry) []fieldpath.Path {
	var set fieldSet
	if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &set) != nil {
		return nil
	}
	return set.paths(nil)
}

func (s fieldSet) paths(at fieldpath.Path) (paths []fieldpath.Path) {
	if _, itself := s["."]; len(at) > 0 && (len(s) == 0 || itself && at.Last().Kind == fieldpath.Match) {
		paths = append(paths, at)
	}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if step, ok := stepOf(key); ok {
			paths = append(paths, s[key].paths(append(slices.Clip(at), step))...)
		}
	}
	return paths
}

func stepOf(key string) (fieldpath.Step, bool) {
	prefix, rest, _ := strings.Cut(key, ":")
	switch prefix {
	case "f":
		return fieldpath.Step{Kind: fieldpath.Quoted, Key: rest}, true
	case "v":
		var value string
		err := json.Unmarshal([]byte(rest), &value)
		return fieldpath.Step{Kind: fieldpath.Named, Value: value}, err == nil
	case "k":
		var fields map[string]any
		if json.Unmarshal([]byte(rest), &fields) == nil && len(fields) > 0 {
			// Of a port's two keys, its number sorts before its protocol.
			first := slices.Min(slices.Collect(maps.Keys(fields)))
			return fieldpath.Step{Kind: fieldpath.Match, Key: first, Value: fmt.Sprint(fields[first])}, true
		}
	}
	return fieldpath.Step{}, false
}

func manages(entry metav1.ManagedFieldsEntry, field fieldpath.Path) bool {
	return slices.ContainsFunc(fieldsOf(entry), func(path fieldpath.Path) bool { return isUnder(path, field) })
}

func isUnder(path, parent fieldpath.Path) bool {
	return len(path) >= len(parent) && path.Overlaps(parent)
}

// OthersFields returns the fields that only other managers than the operator have set, in two versions of an object.
// Whoever created either version counts as the operator.
func OthersFields(before, after *unstructured.Unstructured, operator Names) []fieldpath.Path {
	operator = operator.With(Creators(before)).With(Creators(after)).With(Names{Fault, Restore})
	entries := slices.Concat(before.GetManagedFields(), after.GetManagedFields())
	isOthers := func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && !slices.Contains(operator, nameOf(entry))
	}
	if !slices.ContainsFunc(entries, isOthers) {
		return nil
	}
	var own, others []fieldpath.Path
	for _, entry := range entries {
		if isOthers(entry) {
			others = append(others, fieldsOf(entry)...)
		} else {
			own = append(own, fieldsOf(entry)...)
		}
	}
	return slices.DeleteFunc(others, func(field fieldpath.Path) bool {
		// Whoever adds to an atomic list takes all of it over, so only its length shows what the operator left out.
		was, _ := field.Value(before.Object).([]any)
		is, _ := field.Value(after.Object).([]any)
		return len(is) > 0 && len(is) < len(was) || slices.ContainsFunc(own, func(path fieldpath.Path) bool { return isUnder(path, field) })
	})
}
