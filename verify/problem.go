package verify

import (
	"cmp"
	"fmt"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/reports"
)

// problem is one way in which something other than the target itself is wrong.
type problem struct {
	kind problemKind
	ref  cluster.Ref
	diff []reports.Difference
	// detail is why the object is not ready, what was counted, or what it does not fit.
	detail     string
	have, want int
}

type problemKind int

const (
	dependentMissing problemKind = iota
	siblingMissing
	dependentDiffers
	dependentUnready
	tooFewReplacements
	tooFewEndpoints
	// noEndpointSlice is Kubernetes' own failing: it gives every Service with a selector a slice, even an empty one.
	noEndpointSlice
	extraCopy
	distrusted
	staleToken
	keepsChange
	keepsObject
	notRemoved
)

// code returns the violation that the problem earns if it lasts.
func (p problem) code() reports.Code {
	return cmp.Or(map[problemKind]reports.Code{
		extraCopy: reports.Duplicated, distrusted: reports.BrokenReference, staleToken: reports.BrokenReference,
		keepsChange: reports.LeftBehind, keepsObject: reports.LeftBehind, notRemoved: reports.NotCleanedUp,
	}[p.kind], reports.DependentsNotRecovered)
}

func (p problem) String() string {
	return map[problemKind]string{
		dependentMissing:   fmt.Sprintf("%s is missing", p.ref),
		siblingMissing:     fmt.Sprintf("%s was deleted too, though the fault did not touch it", p.ref),
		dependentDiffers:   fmt.Sprintf("%s differs in %s", p.ref, compare.Paths(p.diff)),
		dependentUnready:   fmt.Sprintf("%s is not ready (%s)", p.ref, p.detail),
		tooFewReplacements: fmt.Sprintf("%d of %d %ss are back", p.have, p.want, p.detail),
		tooFewEndpoints:    fmt.Sprintf("%s has %d of its %d ready endpoints", p.ref, p.have, p.want),
		noEndpointSlice:    fmt.Sprintf("%s has no EndpointSlice", p.ref),
		extraCopy:          fmt.Sprintf("%s is one copy too many of %s", p.ref, p.detail),
		distrusted:         fmt.Sprintf("the caBundle of %s does not trust the new certificate in %s", p.ref, p.detail),
		staleToken:         fmt.Sprintf("%s still has the token of the ServiceAccount that was deleted", p.ref),
		keepsChange:        fmt.Sprintf("%s still has what the fault led to in %s", p.ref, compare.Paths(p.diff)),
		keepsObject:        fmt.Sprintf("%s was made during the fault, and is still there", p.ref),
		notRemoved:         fmt.Sprintf("%s %s", p.ref, p.detail),
	}[p.kind]
}
