package scan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

const (
	// maxSiblings limits the checks of each test, whose total would otherwise grow with the square of the family's size.
	maxSiblings   = 25
	steadyTimeout = 30 * time.Second
	deleteFault   = "delete"
)

// Test is one experiment on one object.
type Test struct {
	Experiment experiments.Experiment
	Target     cluster.Ref
	// Fault says in one word what is done to the object.
	Fault string
	// Owners are the scanned objects that own it, directly or not.
	Owners []cluster.Ref
	// Skip, if set, says why the test is not run.
	Skip string
	// Locate, for an object with a generated name, returns the experiment aimed at whatever has taken its place.
	Locate func(context.Context) experiments.Experiment
}

// writer turns the objects that were found into tests.
type writer struct {
	*finder
	names    map[string]int
	siblings map[*unstructured.Unstructured][]*member
	lineages map[*unstructured.Unstructured]change.Lineage
}

func newWriter(f *finder) *writer {
	w := &writer{finder: f, names: map[string]int{}, siblings: map[*unstructured.Unstructured][]*member{}}
	under := map[*unstructured.Unstructured][]*unstructured.Unstructured{}
	for _, m := range f.members {
		under[m.owners[0]] = append(under[m.owners[0]], m.object)
	}
	w.lineages = map[*unstructured.Unstructured]change.Lineage{}
	for owner, objects := range under {
		w.lineages[owner] = change.LineageOf(owner, append(objects, owner))
	}
	for _, m := range f.members {
		// An object that comes and goes by itself is no part of a steady state.
		lasting := !compare.Generated(m.object) && !change.IsHistory(m.object) && m.object.GetDeletionTimestamp() == nil && !kinds.Job.Is(m.object) && !m.faulted
		if owner := m.owners[0]; m.depth == 1 && lasting && len(w.siblings[owner]) < maxSiblings && w.lineages[owner].WhyNotExpected(m.object) == "" {
			w.siblings[owner] = append(w.siblings[owner], m)
		}
	}
	return w
}

func (w *writer) test(m *member) Test {
	owner, target := m.owners[0], cluster.RefOf(m.object)
	test := Test{Target: target, Fault: deleteFault}
	for _, owner := range m.owners {
		test.Owners = append(test.Owners, cluster.RefOf(owner))
	}
	test.Experiment = w.deletion(w.name(deleteFault, m.object), target)
	spec := &test.Experiment.Spec
	w.addExclusions(spec)
	spec.Target = experiments.Target{
		Operator:  cmp.Or(owner.GroupVersionKind().Group, "kubernetes"),
		Component: owner.GetKind() + "/" + owner.GetName(),
		Resource:  cluster.KindOf(owner) + "/" + owner.GetName(),
	}
	for _, knowledge := range w.Knowledge {
		knowledge.ApplyTo(spec)
	}
	spec.SteadyState.Checks = health(w.asItShouldBe(owner))
	for _, sibling := range w.siblings[owner] {
		if sibling != m {
			spec.SteadyState.Checks = append(spec.SteadyState.Checks, health(sibling.object)...)
		}
	}
	test.Skip = w.lineages[owner].WhyNotExpected(m.object)
	if change.IsHistory(m.object) {
		test.Skip = "it is history, which no operator is expected to bring back"
	}
	if compare.Generated(m.object) {
		spec.Hypothesis.Description = "The target's name is generated: give the current one with --set injection.parameters.name=NAME."
		test.Locate = func(ctx context.Context) experiments.Experiment { return w.follow(ctx, test.Experiment, m.object) }
	}
	return test
}

func (q Query) addExclusions(spec *experiments.Spec) {
	spec.BlastRadius.ForbiddenResources = q.Forbid
	if !q.ExcludedMayGo {
		spec.BlastRadius.ForbiddenResources = slices.Concat(q.Exclude, q.Forbid)
	}
}

func (q Query) deletion(name string, target cluster.Ref) experiments.Experiment {
	return experiments.Experiment{
		APIVersion: experiments.APIVersion, Kind: experiments.Kind, Metadata: experiments.Metadata{Name: name},
		Spec: experiments.Spec{
			Injection: experiments.Injection{
				Type:       injectors.ResourceDeletion,
				Parameters: map[string]string{"apiVersion": target.APIVersion, "kind": target.Kind, "name": target.Name},
			},
			SteadyState: experiments.SteadyState{Timeout: metav1.Duration{Duration: min(steadyTimeout, cmp.Or(q.RecoveryTimeout, steadyTimeout))}},
			Hypothesis:  experiments.Hypothesis{RecoveryTimeout: metav1.Duration{Duration: q.RecoveryTimeout}},
			BlastRadius: experiments.BlastRadius{AllowDangerous: true, AllowedNamespaces: []string{cmp.Or(target.Namespace, q.Namespace)}},
		},
	}
}

// name is the same in every scan, so that one report can be compared with the next.
func (w *writer) name(verb string, object *unstructured.Unstructured) string {
	name := object.GetName()
	if compare.Generated(object) {
		name = object.GetGenerateName()
	}
	name = cluster.Slug(verb+"-"+object.GetKind()+"-"+name, 200)
	if w.names[name]++; w.names[name] > 1 {
		return fmt.Sprintf("%s.%d", name, w.names[name])
	}
	return name
}

// asItShouldBe keeps an owner that an earlier test left unhealthy from passing for one that never was healthy.
func (q Query) asItShouldBe(owner *unstructured.Unstructured) *unstructured.Unstructured {
	for _, standard := range q.Standards {
		if standard.Owner == owner.GetUID() {
			owner, _ = standard.Correct(owner)
		}
	}
	return owner
}

// health returns the strongest checks that the object passes now.
func health(object *unstructured.Unstructured) []experiments.Check {
	ref := cluster.RefOf(object)
	check := experiments.Check{Type: experiments.ResourceExists, APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name}
	var checks []experiments.Check
	for _, condition := range change.HealthConditions {
		if compare.Condition(object, condition) == "True" {
			holds := check
			holds.Type, holds.ConditionType = experiments.ConditionTrue, condition
			checks = append(checks, holds)
		}
	}
	if len(checks) > 0 {
		return checks
	}
	if object.Object["status"] != nil && compare.Unready(object) == "" {
		check.Type = experiments.Ready
	}
	return []experiments.Check{check}
}

// follow aims the experiment at the successor of an object with a generated name, if the object is gone.
func (w *writer) follow(ctx context.Context, experiment experiments.Experiment, original *unstructured.Unstructured) experiments.Experiment {
	// If this fails, the run fails too, and reports why.
	candidates, _ := change.Item{Object: original}.ListCandidates(ctx, w.client)
	for _, candidate := range candidates {
		if candidate.GetUID() == original.GetUID() && candidate.GetDeletionTimestamp() == nil {
			return experiment
		}
	}
	if successor := compare.Successor(original, candidates, nil); successor != nil {
		experiment.Spec.Injection.Parameters = maps.Clone(experiment.Spec.Injection.Parameters)
		experiment.Spec.Injection.Parameters["name"] = successor.GetName()
	}
	return experiment
}
