package endstate

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Reference is the state that a copy reaches with no fault.
type Reference struct {
	Objects []Expected `json:"objects"`
}

// Expected describes the objects that have one key.
type Expected struct {
	// Key names them in every copy. A "*" stands for the part of the name that differs by chance.
	Key    cluster.Ref                `json:"key"`
	Object *unstructured.Unstructured `json:"object"`
	// Fewest and Most are how many of them the runs had.
	Fewest int `json:"fewest"`
	Most   int `json:"most"`
	// Chance lists the paths of the fields that differ by chance, and Unready says that readiness does.
	Chance  []string `json:"chance,omitempty"`
	Unready bool     `json:"unready,omitempty"`
	// Kept says that no run destroyed them on its way to this state.
	Kept bool `json:"kept,omitempty"`
}

func (r Reference) find(key cluster.Ref) *Expected {
	if i := slices.IndexFunc(r.Objects, func(e Expected) bool { return e.Key.Same(key) }); i >= 0 {
		return &r.Objects[i]
	}
	return nil
}

// ChanceOf returns the paths that differ by chance in the objects with this key.
func (r Reference) ChanceOf(key cluster.Ref) []string {
	if expected := r.find(key); expected != nil {
		return expected.Chance
	}
	return nil
}

func sameKindAndPlace(a, b cluster.Ref) bool {
	return a.GroupKind() == b.GroupKind() && a.Namespace == b.Namespace
}

// KeyOf returns the key of one of a copy's objects.
func (r Reference) KeyOf(s State, object *unstructured.Unstructured) cluster.Ref {
	plain := s.plainKey(object)
	if r.find(plain) != nil {
		return plain
	}
	var narrowest *cluster.Ref
	for _, e := range r.Objects {
		start, end, isPattern := strings.Cut(e.Key.Name, "*")
		fits := isPattern && sameKindAndPlace(e.Key, plain) && strings.HasPrefix(plain.Name, start) && strings.HasSuffix(plain.Name, end)
		if fits && (narrowest == nil || len(e.Key.Name) > len(narrowest.Name)) {
			narrowest = &e.Key
		}
	}
	if narrowest == nil {
		return plain
	}
	return *narrowest
}

// Locate returns the copy's first object with this key, or nil.
func (r Reference) Locate(s State, key cluster.Ref) *unstructured.Unstructured {
	for _, object := range s.Lasting() {
		if r.KeyOf(s, object) == key {
			return object
		}
	}
	return nil
}

func (r Reference) canonical(s State) map[cluster.Ref][]*unstructured.Unstructured {
	return s.canonical(func(object *unstructured.Unstructured) cluster.Ref { return r.KeyOf(s, object) })
}

// Mismatch is how a copy differs from a Reference. Objects are named by their keys.
type Mismatch struct {
	// Surplus are objects of which there are too many, and Unexpected those of which there should be none.
	Missing, Surplus, Unexpected []cluster.Ref
	Differing                    []Differing
	Unready                      []string
}

// Differing is an object with other content.
type Differing struct {
	Key  cluster.Ref
	Diff []reports.Difference
}

// Compare leaves out what differs by chance.
func (r Reference) Compare(s State) (m Mismatch) {
	byKey := r.canonical(s)
	for _, e := range r.Objects {
		objects := byKey[e.Key]
		delete(byKey, e.Key)
		if len(objects) < e.Fewest {
			m.Missing = append(m.Missing, e.Key)
		} else if len(objects) > e.Most {
			m.Surplus = append(m.Surplus, e.Key)
		}
		for _, object := range objects {
			if diff := slices.DeleteFunc(differences(compare.Objects(e.Object, object)), e.isChance); len(diff) > 0 {
				m.Differing = append(m.Differing, Differing{e.Key, diff})
			}
			if why := compare.LessReady(e.Object, object); why != "" && !e.Unready {
				m.Unready = append(m.Unready, e.Key.String()+" is not ready ("+why+")")
			}
		}
	}
	m.Unexpected = slices.SortedFunc(maps.Keys(byKey), func(a, b cluster.Ref) int { return strings.Compare(a.String(), b.String()) })
	return m
}

// Destroyed returns the precious objects of before that the copy has lost, and that a copy with no fault keeps.
func (r Reference) Destroyed(before, now State) (lost []*unstructured.Unstructured) {
	for _, object := range before.Lasting() {
		if e := r.find(r.KeyOf(before, object)); e != nil && e.Kept && e.Fewest > 0 && IsPrecious(object) && !now.Keeps(object) {
			lost = append(lost, object)
		}
	}
	return lost
}

func differences(d compare.Drift) []reports.Difference {
	return slices.Concat(d.Content, d.Regenerated, d.Lost)
}

func (e Expected) isChance(d reports.Difference) bool {
	return slices.ContainsFunc(e.Chance, func(path string) bool {
		rest, under := strings.CutPrefix(d.Path, path)
		return under && (rest == "" || rest[0] == '.' || rest[0] == '[')
	})
}
