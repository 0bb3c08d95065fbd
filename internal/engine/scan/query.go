package scan

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// ErrInvalid marks the error of a Query that is wrong in itself.
var ErrInvalid = errors.New("cannot scan")

// Query says what to find. An empty Name means every object of the Kind.
type Query struct {
	Kind, Name, Namespace string
	Depth                 int
	Selector              string
	Include, Exclude      []string
	RecoveryTimeout       time.Duration
	// Forbid is added to the forbiddenResources of every test.
	Forbid []string
	// ExcludedMayGo allows a test that takes an excluded object along with its owner.
	ExcludedMayGo bool
	// Faulted holds what other faults have deleted or changed, as it was before, with owners first.
	Faulted []*unstructured.Unstructured
	// Faults adds tests that change each object to those that delete it.
	Faults bool
}

func (q Query) validate() error {
	if err := (experiments.Parameter{Type: experiments.SelectorValue}).Check(q.Selector); q.Selector != "" && err != nil {
		return fmt.Errorf("%w: the selector %w", ErrInvalid, err)
	}
	// An invalid setting would get every test refused, and a refused test does not fail a scan.
	sample := q.deletion("sample", cluster.Ref{Kind: "ConfigMap", Name: "sample"})
	if err := sample.Validate(injectors.Types(injectors.Builtin())); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}
