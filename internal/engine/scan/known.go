package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// knownObject is one that a knowledge file names. If it cannot be read it has only its name, and its test then says why.
type knownObject struct {
	*unstructured.Unstructured
	knowledge *experiments.Knowledge
	component string
}

// findKnown reads the objects of the knowledge files, except those that are under a scanned owner and so have a test already.
func (f *finder) findKnown(ctx context.Context) error {
	for i := range f.Knowledge {
		for _, component := range f.Knowledge[i].Components {
			for _, named := range component.ManagedResources {
				object, err := f.readKnown(ctx, named)
				if err != nil {
					return err
				}
				if isSame := isNamed(cluster.RefOf(object)); !slices.ContainsFunc(f.objects(), isSame) {
					f.known = append(f.known, knownObject{object, &f.Knowledge[i], component.Name})
				}
			}
		}
	}
	return nil
}

func (f *finder) readKnown(ctx context.Context, named experiments.ManagedResource) (*unstructured.Unstructured, error) {
	ref := cluster.Ref{APIVersion: named.APIVersion, Kind: named.Kind, Namespace: cmp.Or(named.Namespace, f.Namespace), Name: named.Name}
	resource, err := f.client.Resolve(ctx, ref.APIVersion, ref.Kind)
	if kind, unknown := errors.AsType[*cluster.KindError](err); unknown && kind.Uninstalled {
		return ref.Stub(), nil
	} else if unknown {
		// Its test would be refused, which does not fail a scan.
		return nil, fmt.Errorf("%w %s: %w", ErrInvalid, ref, err)
	} else if err != nil {
		return nil, err
	}
	ref = resource.Ref(ref.Namespace, ref.Name)
	object, err := f.client.Find(ctx, ref)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return cmp.Or(object, ref.Stub()), nil
}

// knownTests takes the rest of the object's component as the steady state.
func (w *writer) knownTests(known knownObject) []Test {
	target := cluster.RefOf(known.Unstructured)
	test := Test{Target: target, Fault: deleteFault, Owners: []cluster.Ref{{Kind: "Operator", Name: known.knowledge.Operator}}}
	test.Experiment = w.deletion(w.name(deleteFault, known.Unstructured), target)
	spec := &test.Experiment.Spec
	w.addExclusions(spec)
	spec.Target = experiments.Target{Operator: known.knowledge.Operator, Component: known.component}
	known.knowledge.ApplyTo(spec)
	for _, other := range w.known {
		isSibling := other != known && other.knowledge == known.knowledge && other.component == known.component
		if isSibling && other.GetUID() != "" && other.GetNamespace() == target.Namespace && !kinds.Of(other.Unstructured).ComesAndGoes {
			spec.SteadyState.Checks = append(spec.SteadyState.Checks, health(other.Unstructured)...)
		}
	}
	if known.GetUID() == "" {
		// Whichever faults were chosen, the scan has to say that it could not test the object.
		return []Test{test}
	}
	return w.withDrifts(known.Unstructured, test)
}
