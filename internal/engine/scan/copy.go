package scan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// TestsOf returns the tests of one of the objects that an operator is known to have made for a resource, whether or
// not that owns them. The paths in chance are neither drifted nor expected back as they were.
func TestsOf(query Query, resource *unstructured.Unstructured, made []*unstructured.Unstructured, object *unstructured.Unstructured, chance []string) []Test {
	f := &finder{Query: query}
	target := &member{object: object, owners: []*unstructured.Unstructured{resource}}
	for _, other := range made {
		// A check looks in the experiment's namespace.
		if other != resource && (other.GetNamespace() == query.Namespace || other == object) {
			f.members = append(f.members, &member{object: other, depth: 1, owners: target.owners})
			if other == object {
				target = f.members[len(f.members)-1]
			}
		}
	}
	w := newWriter(f)
	deletion := w.test(target)
	spec := &deletion.Experiment.Spec
	spec.Hypothesis.Expect, spec.BlastRadius.AllowedNamespaces = experiments.Repair, nil
	// New values in a Secret are worth an advisory.
	if !kinds.Secret.Is(object) {
		spec.Hypothesis.Ignore = slices.DeleteFunc(slices.Clone(chance), func(path string) bool { return len(fieldpath.ParseValid([]string{path})) == 0 })
	}
	stable := object.DeepCopy()
	for _, path := range fieldpath.ParseValid(chance) {
		path.Remove(stable.Object)
	}
	tests := w.withDrifts(stable, deletion)
	for _, test := range tests {
		if namespace := object.GetNamespace(); namespace != "" && namespace != query.Namespace {
			test.Experiment.Spec.Injection.Parameters["namespace"] = namespace
		}
	}
	return tests
}
