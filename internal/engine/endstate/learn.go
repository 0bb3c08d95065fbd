package endstate

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Run is one step in the life of a copy that had no fault.
type Run struct{ Before, After State }

// Learn returns what the runs have in common.
func Learn(runs ...Run) Reference {
	var r Reference
	for _, key := range learnKeys(runs) {
		r.Objects = append(r.Objects, Expected{Key: key, Fewest: len(runs[0].After.Objects), Kept: true})
	}
	for _, run := range runs {
		byKey := r.canonical(run.After)
		for i := range r.Objects {
			r.Objects[i].learn(byKey[r.Objects[i].Key])
		}
		for _, earlier := range run.Before.Lasting() {
			if expected := r.find(r.KeyOf(run.Before, earlier)); expected != nil && !run.After.Keeps(earlier) {
				expected.Kept = false
			}
		}
	}
	return Reference{slices.DeleteFunc(r.Objects, func(e Expected) bool { return e.Object == nil })}
}

// WithChanceOf adds what an earlier stage's runs showed to differ by chance, since more runs, and less alike, went through that.
func (r Reference) WithChanceOf(earlier Reference) Reference {
	objects := slices.Clone(r.Objects)
	for i, e := range objects {
		objects[i].Chance = slices.Concat(e.Chance, earlier.ChanceOf(e.Key))
	}
	return Reference{objects}
}

// learnKeys gives one key with a "*" to objects that have another name in each run.
func learnKeys(runs []Run) (keys []cluster.Ref) {
	perRun := make([][]cluster.Ref, len(runs))
	for i, run := range runs {
		for _, object := range run.After.Lasting() {
			perRun[i] = append(perRun[i], run.After.plainKey(object))
		}
	}
	inOtherRuns := func(key cluster.Ref) bool {
		return len(slices.DeleteFunc(slices.Clone(perRun), func(keys []cluster.Ref) bool { return !slices.Contains(keys, key) })) > 1
	}
	for i, own := range perRun {
		others := slices.DeleteFunc(slices.Concat(slices.Delete(slices.Clone(perRun), i, i+1)...), inOtherRuns)
		for _, key := range own {
			if !inOtherRuns(key) {
				key = closestPattern(key, others)
			}
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// closestPattern returns the narrowest pattern that fits the key and one of the others, or else the key.
func closestPattern(key cluster.Ref, others []cluster.Ref) cluster.Ref {
	var best string
	for _, other := range others {
		if pattern := commonPattern(key.Name, other.Name); sameKindAndPlace(key, other) && len(pattern) > len(best) {
			best = pattern
		}
	}
	if best != "" {
		key.Name = best
	}
	return key
}

// commonPattern goes by whole words, since two random words may begin alike.
func commonPattern(a, b string) string {
	first, second := strings.Split(a, "-"), strings.Split(b, "-")
	var start, end int
	shorter := min(len(first), len(second))
	for start < shorter-1 && first[start] == second[start] {
		start++
	}
	for start+end < shorter-1 && first[len(first)-1-end] == second[len(second)-1-end] {
		end++
	}
	return strings.Join(slices.Concat(first[:start], []string{"*"}, first[len(first)-end:]), "-")
}

func (e *Expected) learn(objects []*unstructured.Unstructured) {
	e.Fewest, e.Most = min(e.Fewest, len(objects)), max(e.Most, len(objects))
	for _, object := range objects {
		if e.Object == nil {
			e.Object = object
			continue
		}
		e.Chance = append(e.Chance, chanceBetween(e.Object, object)...)
		e.Unready = e.Unready || compare.LessReady(e.Object, object) != ""
	}
	e.Chance = slices.Compact(slices.Sorted(slices.Values(e.Chance)))
}

// chanceBetween returns a whole map or list if each object has entries in it that the other lacks, since their keys are then chance too.
func chanceBetween(a, b *unstructured.Unstructured) (paths []string) {
	added, removed := map[string]bool{}, map[string]bool{}
	forward := compare.Objects(a, b)
	for _, d := range slices.Concat(differences(forward), forward.Renewed) {
		paths = append(paths, d.Path)
		removed[parentOf(d.Path)] = removed[parentOf(d.Path)] || string(d.After) == "null"
	}
	for _, d := range differences(compare.Objects(b, a)) {
		added[parentOf(d.Path)] = added[parentOf(d.Path)] || string(d.After) == "null"
	}
	for parent := range added {
		if added[parent] && removed[parent] && parent != "" {
			paths = append(paths, parent)
		}
	}
	return paths
}

func parentOf(text string) string {
	path, err := fieldpath.Parse(text)
	if err != nil {
		return ""
	}
	return path[:len(path)-1].String()
}

// IsPrecious reports whether destroying the object loses data, or stops an application.
func IsPrecious(object *unstructured.Unstructured) bool {
	return kinds.Of(object).Irreplaceable || kinds.Of(object).RunsPods
}
