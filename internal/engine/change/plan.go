package change

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
)

// Plan is the changes of one fault, in the order in which they are made. It is never empty.
type Plan []Change

// Targets returns the changes that are the fault itself. The others are scaffolding, such as a probe pod.
func (p Plan) Targets() Plan {
	return slices.DeleteFunc(slices.Clone(p), func(c Change) bool { return c.Scaffolding() != nil })
}

// HasScaffolding reports whether the plan has more than its Targets.
func (p Plan) HasScaffolding() bool { return len(p.Targets()) < len(p) }

// Primary returns the change to the object that the result and the journal are named after.
func (p Plan) Primary() Change { return p[0] }

// Target names the object of the primary change.
func (p Plan) Target() cluster.Ref { return p.Primary().Target.Ref() }

// Namespace returns where the fault is felt. It is empty for most cluster-scoped targets.
func (p Plan) Namespace() string { return p.Primary().Namespace() }

// NextVersion returns the candidate that has superseded a member of the family, if one has.
func (p Plan) NextVersion(member Item, candidates []*unstructured.Unstructured) *unstructured.Unstructured {
	for _, candidate := range candidates {
		isItself := func(item Item) bool { return item.Ref().Same(cluster.RefOf(candidate)) }
		wasThere := slices.ContainsFunc(p, func(c Change) bool {
			return slices.ContainsFunc(c.Items(), isItself) || slices.ContainsFunc(c.Family, isItself)
		})
		if !wasThere && candidate.GetDeletionTimestamp() == nil && compare.Supersedes(candidate, member.Object) {
			return candidate
		}
	}
	return nil
}

// Disturbing returns a copy of the plan whose primary change also disturbs these pods.
func (p Plan) Disturbing(pods []*unstructured.Unstructured) Plan {
	primary := p.Primary()
	primary.Disturbed = slices.Concat(primary.Disturbed, pods)
	return append(Plan{primary}, p[1:]...)
}
