package verify

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// seenObjects is the cluster as the watches and the http checks last saw it.
type seenObjects struct {
	checks   []trace.Check
	operator cluster.Ref
	versions map[trace.Watch]map[string]trace.Version
	answers  map[int]*trace.Fact
	distrust []trace.Distrust
	down     bool
}

func newSeenObjects(watching trace.Watching) seenObjects {
	s := seenObjects{checks: watching.Checks, operator: watching.Operator, versions: map[trace.Watch]map[string]trace.Version{}, answers: map[int]*trace.Fact{}}
	s.update(watching.First)
	return s
}

func (s *seenObjects) update(observation trace.Observation) {
	if s.versions == nil {
		return
	}
	for _, version := range observation.Objects {
		if s.versions[version.Watch] == nil {
			s.versions[version.Watch] = map[string]trace.Version{}
		}
		s.versions[version.Watch][version.Name] = version
		if version.Object == nil {
			delete(s.versions[version.Watch], version.Name)
		}
	}
	maps.Copy(s.answers, observation.Answers)
	if observation.Distrust != nil {
		s.distrust = *observation.Distrust
	}
	s.down = observation.Down
}

// objects returns those of one watch, by name.
func (s *seenObjects) objects(role trace.Role, of cluster.Ref) (objects []*unstructured.Unstructured) {
	versions := s.versions[trace.Watch{Role: role, Of: of}]
	for _, name := range slices.Sorted(maps.Keys(versions)) {
		objects = append(objects, versions[name].Object)
	}
	return objects
}

// watchesOf returns the watches that have a role, in a fixed order.
func (s *seenObjects) watchesOf(role trace.Role) (watches []trace.Watch) {
	for watch := range s.versions {
		if watch.Role == role {
			watches = append(watches, watch)
		}
	}
	slices.SortFunc(watches, func(a, b trace.Watch) int { return strings.Compare(a.Of.String(), b.Of.String()) })
	return watches
}

// object returns the one that a watch is named after, or nil.
func (s *seenObjects) object(watch trace.Watch) *unstructured.Unstructured {
	return s.versions[watch][watch.Of.Name].Object
}

// check returns the state of a check. One on an object that came back under another name passes on to that successor.
func (s *seenObjects) check(i int, renamed map[cluster.Ref]string) checkState {
	state := checkState{Check: s.checks[i], failure: s.answers[i]}
	if state.Address != "" {
		return state
	}
	role := trace.Checked
	if renamed[state.Ref] != "" {
		role = trace.Successors
	}
	version, exists := s.versions[trace.Watch{Role: role, Of: state.Ref}][cmp.Or(renamed[state.Ref], state.Ref.Name)]
	state.failure = version.Fails[i]
	if !exists && !state.Absent {
		state.failure = trace.Missing.With()
	}
	return state
}
