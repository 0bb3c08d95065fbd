// Package endstate compares one copy of a custom resource with others. It learns from copies that had no fault what
// an operator makes, and which names and values differ by chance. It needs no cluster.
package endstate

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// State is one copy at one time.
type State struct {
	Resource cluster.Ref `json:"resource"`
	// Namespace is the copy's, and Home the one that the sample would be in. All that differs only in that counts as equal.
	Namespace string `json:"namespace"`
	Home      string `json:"home"`
	// Objects holds the resource, all that the operator has made for it, and its claims.
	Objects []*unstructured.Unstructured `json:"objects"`
}

// With returns the State with other objects, in a fixed order.
func (s State) With(objects []*unstructured.Unstructured) State {
	s.Objects = slices.SortedFunc(slices.Values(objects), func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetKind(), b.GetKind()), cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetNamespace(), b.GetNamespace()))
	})
	return s
}

// Find returns the object with this name, or nil.
func (s State) Find(ref cluster.Ref) *unstructured.Unstructured {
	for _, object := range s.Objects {
		if cluster.RefOf(object).Same(ref) {
			return object
		}
	}
	return nil
}

// Lasting leaves out what is only a record of the past, and what is in its grace period.
func (s State) Lasting() []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(s.Objects), func(object *unstructured.Unstructured) bool {
		return change.IsHistory(object) || !compare.Alive(object) && len(object.GetFinalizers()) == 0
	})
}

// Keeps reports whether an object of an earlier State is still there. For a Secret, only its values matter.
func (s State) Keeps(earlier *unstructured.Unstructured) bool {
	now := s.Find(cluster.RefOf(earlier))
	if kinds.Secret.Is(earlier) {
		return now != nil && len(compare.Objects(earlier, now).Regenerated) == 0
	}
	return compare.Alive(now) && now.GetUID() == earlier.GetUID()
}

func (s State) atHome(text string) string { return strings.ReplaceAll(text, s.Namespace, s.Home) }

// plainKey is the object's name as it would be at home, with a "*" for what the API server made up.
func (s State) plainKey(object *unstructured.Unstructured) cluster.Ref {
	key := cluster.RefOf(object)
	if compare.Generated(object) {
		key.Name = object.GetGenerateName() + "*"
	}
	key.Namespace, key.Name = s.atHome(key.Namespace), s.atHome(key.Name)
	return key
}

// canonical returns the lasting objects by key, without what tells this copy from another: its namespace, uids and chance names.
func (s State) canonical(keyOf func(*unstructured.Unstructured) cluster.Ref) map[cluster.Ref][]*unstructured.Unstructured {
	var pairs []string
	// A name that holds another has to be replaced first.
	for _, object := range slices.SortedFunc(slices.Values(s.Objects), func(a, b *unstructured.Unstructured) int { return len(b.GetName()) - len(a.GetName()) }) {
		pairs = append(pairs, string(object.GetUID()), "(a uid)")
		if key := keyOf(object); strings.Contains(key.Name, "*") {
			pairs = append(pairs, object.GetName(), key.Name)
		}
	}
	replacer := strings.NewReplacer(append(pairs, s.Namespace, s.Home)...)
	byKey := map[cluster.Ref][]*unstructured.Unstructured{}
	for _, object := range s.Lasting() {
		fields, _ := rewritten(object.Object, replacer).(map[string]any)
		plain := &unstructured.Unstructured{Object: fields}
		if kinds.Secret.Is(plain) {
			// A trace has only their digests, in which nothing can be replaced.
			plain.SetAnnotations(nil)
		}
		byKey[keyOf(object)] = append(byKey[keyOf(object)], plain)
	}
	return byKey
}

// rewritten returns a copy. Lists of texts are sorted, because a few copies can agree by luck on an order that comes from a map.
func rewritten(value any, replacer *strings.Replacer) any {
	switch value := value.(type) {
	case string:
		return replacer.Replace(value)
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			if key != "managedFields" {
				fields[replacer.Replace(key)] = rewritten(field, replacer)
			}
		}
		return fields
	case []any:
		entries := make([]any, len(value))
		for i, entry := range value {
			entries[i] = rewritten(entry, replacer)
		}
		slices.SortStableFunc(entries, func(a, b any) int {
			first, _ := a.(string)
			second, _ := b.(string)
			return strings.Compare(first, second)
		})
		return entries
	}
	return value
}
