package scan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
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
	// Standards say how the objects were that earlier runs left wrong.
	Standards []change.Standard
	// Faults holds the words of the faults to make.
	Faults []string
	// Knowledge adds the objects that it names. With it, Kind may be empty.
	Knowledge []experiments.Knowledge
}

// Faults returns the words of a scan's faults. Only, if given, chooses them. Otherwise a scan deletes, and with all it does everything.
func Faults(all bool, only, skip []string) ([]string, error) {
	for _, word := range slices.Concat(only, skip) {
		if !slices.Contains(reports.ScanFaults(), word) {
			return nil, fmt.Errorf("%w: %.80q is not a fault; there are %s", ErrInvalid, word, strings.Join(reports.ScanFaults(), ", "))
		}
	}
	if len(only) == 0 && all {
		only = reports.ScanFaults()
	} else if len(only) == 0 {
		only = []string{deleteFault}
	}
	chosen := slices.DeleteFunc(slices.Clone(only), func(word string) bool { return slices.Contains(skip, word) })
	if len(chosen) == 0 {
		return nil, fmt.Errorf("%w: every fault is skipped; without --faults or --only, a scan only deletes", ErrInvalid)
	}
	return chosen, nil
}

func (q Query) validate() error {
	if q.Kind == "" && (len(q.Knowledge) == 0 || q.Selector != "") {
		return fmt.Errorf("%w: name the kind of the owner", ErrInvalid)
	}
	if err := (experiments.Parameter{Type: experiments.SelectorValue}).Check(q.Selector); q.Selector != "" && err != nil {
		return fmt.Errorf("%w: the selector %w", ErrInvalid, err)
	}
	// An invalid setting would get every test refused, and a refused test does not fail a scan.
	sample := q.deletion("sample", cluster.Ref{Kind: "ConfigMap", Namespace: q.Namespace, Name: "sample"})
	if err := sample.Validate(injectors.Types(injectors.Builtin())); err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}
