// Package sweep proves that nothing is lost. It makes each request of the real
// binary go wrong in turn, and compares the cluster after `clean` with what it was.
package sweep

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/testing/programs"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

func TestMain(m *testing.M) {
	os.Exit(sandboxtest.Main(m, sandboxtest.CustomKind("example.com", "Database", "Namespaced")))
}

const (
	sampleSize = 30
	// width is how many crashes are under way at once. Most of them are waiting for a timeout or a Lease.
	width = 20
)

var faults = []faultproxy.Fault{faultproxy.KillBefore, faultproxy.KillAfter, faultproxy.DropReply, faultproxy.TooManyRequests, faultproxy.Unavailable}

// exhaustive is true under `make sweep`, which tries every crash point and lets each killed run's Lease expire by itself.
func exhaustive() bool { return os.Getenv("OPERATOR_CHAOS_SLOW") == "1" }

type sweep struct {
	binary string

	mu   sync.Mutex
	idle map[string][]*fixture
}

// withFixture calls use with an idle fixture of the scenario. A fixture in which a test has failed is not used again.
func (s *sweep) withFixture(t *testing.T, wanted scenario, use func(*fixture)) {
	var f *fixture
	s.mu.Lock()
	if idle := s.idle[wanted.name]; len(idle) > 0 {
		f, s.idle[wanted.name] = idle[0], idle[1:]
	}
	s.mu.Unlock()
	if f == nil {
		f = newFixture(t, s.binary, wanted)
	}
	use(f)
	if !t.Failed() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.idle[wanted.name] = append(s.idle[wanted.name], f)
	}
}

// runConcurrently runs subtests, more at once than -parallel would allow.
func runConcurrently[T fmt.Stringer](t *testing.T, cases []T, test func(*testing.T, int)) {
	var group errgroup.Group
	group.SetLimit(width)
	for i, c := range cases {
		group.Go(func() error {
			t.Run(c.String(), func(t *testing.T) { test(t, i) })
			return nil
		})
	}
	_ = group.Wait()
}

// crashes records each scenario's requests, and pairs each with every fault. Most reads before
// the first write are the same in every scenario, so only the first scenario that makes such a read tests it.
func (s *sweep) crashes(t *testing.T) (all []crash) {
	var controls []crash
	for _, scenario := range scenarios {
		controls = append(controls, crash{scenario: scenario, command: "run"}, crash{scenario: scenario, command: "clean"})
	}
	recorded := make([][]faultproxy.Point, len(controls))
	runConcurrently(t, controls, func(t *testing.T, i int) {
		c := controls[i]
		s.withFixture(t, c.scenario, func(f *fixture) {
			end, _ := f.tryCrash(t, c)
			assert.Assert(t, c.command == "clean" || slices.ContainsFunc(end.points, f.isFault), "there was no fault: %s", end.output)
			splits := slices.ContainsFunc(end.points, func(p faultproxy.Point) bool { return strings.Contains(p.Path, "chaos-backup-part-") })
			assert.Equal(t, splits, f.name == "split")
			recorded[i] = end.points
		})
	})
	shared := map[string]bool{}
	for i, c := range controls {
		firstWrite := slices.IndexFunc(recorded[i], faultproxy.Point.Writes)
		for at, point := range recorded[i] {
			if key := c.command + point.String(); at < firstWrite {
				if shared[key] {
					continue
				}
				shared[key] = true
			}
			for _, fault := range faults {
				all = append(all, crash{c.scenario, c.command, point, fault})
			}
			if point.Writes() {
				all = append(all, crash{c.scenario, c.command, point, faultproxy.CutReply})
			}
		}
	}
	slices.SortFunc(all, func(a, b crash) int { return strings.Compare(a.String(), b.String()) })
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// choose puts the writes first, where there is most to lose. They make up two thirds of a sample.
func choose(all []crash) []crash {
	writes := slices.DeleteFunc(slices.Clone(all), func(c crash) bool { return !c.point.Writes() })
	reads := slices.DeleteFunc(all, func(c crash) bool { return c.point.Writes() })
	if exhaustive() {
		return slices.Concat(writes, reads)
	}
	return slices.Concat(writes[:sampleSize*2/3], reads[:sampleSize/3])
}

func TestSweep(t *testing.T) {
	sandboxtest.SkipIfShort(t)
	s := &sweep{binary: programs.OperatorChaos(t), idle: map[string][]*fixture{}}
	sandboxtest.Apply(t, "", `{apiVersion: v1, kind: Namespace, metadata: {name: operator-chaos-system}}`)
	sandboxtest.MutateConfigMaps(t, "sweep", "CREATE")
	crashes := s.crashes(t)
	if t.Failed() {
		return
	}
	total := len(crashes)
	crashes = choose(crashes)

	var mu sync.Mutex
	made, missed := map[string]int{}, 0
	runConcurrently(t, crashes, func(t *testing.T, i int) {
		c := crashes[i]
		s.withFixture(t, c.scenario, func(f *fixture) {
			// A Lease's renewals, and the race with garbage collection, make some requests come and go.
			_, reached := f.tryCrash(t, c)
			mu.Lock()
			defer mu.Unlock()
			if reached {
				made[c.command+" "+c.scenario.name]++
			} else {
				missed++
				t.Log("the request was not made this time")
			}
		})
	})

	fmt.Printf("sweep: made %d of %d crash points, and %d more were tried but not reached: %v\n", len(crashes)-missed, total, missed, made)
	assert.Check(t, missed <= len(crashes)/3, "the requests differ too much from run to run")
	assert.Check(t, is.Len(leftovers(t, sandboxtest.Client(t, sandboxtest.Shared(t).Config()), ""), 0))
}
