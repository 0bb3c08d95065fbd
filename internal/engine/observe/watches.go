package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/expression"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// New works out what to watch, and reads no object yet. With no changes, that is the steady state alone.
// After an error the Observer cannot be started, but it knows its Rights as far as they could be found.
func New(ctx context.Context, client *cluster.Client, experiment experiments.Experiment, namespace string, changes change.Plan) (*Observer, error) {
	o := &Observer{client: client, experiment: experiment, namespace: namespace, plan: changes, mirror: client.NewMirror(), stopPolling: func() {}}
	var errs []error
	for _, spec := range experiment.Spec.SteadyState.Checks {
		if err := o.addCheck(ctx, spec); err != nil {
			errs = append(errs, fmt.Errorf("the steady state does not hold: %w", err))
		}
	}
	errs = append(errs, o.addOperator(ctx))
	for _, c := range changes.Targets() {
		errs = append(errs, o.addTarget(ctx, c))
	}
	if len(changes) > 0 {
		for _, item := range changes.Family() {
			if ref := item.Ref(); item.IsJudged() {
				selection, err := item.Candidates(ctx, o.client)
				selection.Seed, selection.Optional = item.Object, true
				errs = append(errs, err, o.add(ctx, trace.Watch{Role: trace.Successors, Of: ref}, ref, selection))
			}
			// A scan checks every sibling, which need not be read a second time.
			if i := slices.IndexFunc(o.watches, func(w *watch) bool { return w.Watch == trace.Watch{Role: trace.Checked, Of: item.Ref()} }); i >= 0 {
				o.watches[i].selection.Seed = item.Object
			}
		}
	}
	return o, cmp.Or(errs...)
}

func (o *Observer) add(ctx context.Context, name trace.Watch, kind cluster.Ref, selection cluster.Selection) (err error) {
	if selection.Resource, err = o.client.Resolve(ctx, kind.APIVersion, kind.Kind); err != nil {
		return err
	}
	selection.Namespace = name.Of.Namespace
	if !slices.ContainsFunc(o.watches, func(w *watch) bool { return w.Watch == name }) {
		o.watches = append(o.watches, &watch{Watch: name, selection: selection})
	}
	return nil
}

func (o *Observer) addCheck(ctx context.Context, spec experiments.Check) error {
	c := &check{Check: spec, recorded: trace.Check{Throughout: spec.Throughout || spec.Abort, Abort: spec.Abort}}
	c.recorded.Absent = spec.Type == experiments.ResourceAbsent
	c.recorded.Afterwards = c.recorded.Absent && o.experiment.Spec.Hypothesis.Expect == experiments.Cleanup
	o.checks = append(o.checks, c)
	if spec.Type == experiments.HTTP {
		p := newPoller(o.client, spec, len(o.checks)-1)
		c.recorded.Ref, c.recorded.Address, o.pollers = p.address.backend(), p.address.String(), append(o.pollers, p)
		return nil
	}
	resource, err := o.client.Resolve(ctx, spec.APIVersion, spec.Kind)
	if err == nil && spec.Type == experiments.CEL {
		c.expression, err = expression.Compile(spec.Expression)
	}
	if err != nil {
		return err
	}
	ref := resource.Ref(spec.Namespace, spec.Name)
	c.recorded.Ref = ref
	return o.add(ctx, trace.Watch{Role: trace.Checked, Of: ref}, ref, cluster.Selection{Name: ref.Name})
}

// TargetResource resolves spec.target.resource. It is in the namespace of a check that
// names it, or else in the experiment's. The Ref is empty if the experiment names none.
func TargetResource(ctx context.Context, client *cluster.Client, experiment experiments.Experiment, namespace string) (cluster.Ref, error) {
	kind, name, named := strings.Cut(experiment.Spec.Target.Resource, "/")
	if !named {
		return cluster.Ref{}, nil
	}
	resource, err := client.Resolve(ctx, "", kind)
	if err != nil {
		return cluster.Ref{}, err
	}
	for _, check := range experiment.Spec.SteadyState.Checks {
		if checked, err := client.Resolve(ctx, check.APIVersion, check.Kind); err == nil && check.Name == name && checked.GroupResource() == resource.GroupResource() {
			return resource.Ref(check.Namespace, name), nil
		}
	}
	return resource.Ref(namespace, name), nil
}

func (o *Observer) addOperator(ctx context.Context) error {
	ref, err := TargetResource(ctx, o.client, o.experiment, o.namespace)
	if errors.As(err, new(*cluster.KindError)) {
		o.notes = append(o.notes, *trace.OperatorKindUnknown.With(err.Error()))
		return nil
	}
	if !kinds.For(ref.GroupKind()).RunsPods {
		o.named = ref
		return err
	}
	o.operator = ref
	return o.add(ctx, trace.Watch{Role: trace.OperatorPods, Of: ref}, cluster.RefTo(kinds.Pod, "", ""), cluster.Selection{})
}

func (o *Observer) addTarget(ctx context.Context, c change.Change) error {
	if c.Action == injectors.Exec {
		return nil
	}
	began := o.client.Now().Add(-5 * time.Second)
	isNew := func(object *unstructured.Unstructured) bool {
		return len(object.GetOwnerReferences()) > 0 && object.GetCreationTimestamp().After(began)
	}
	var errs []error
	for _, pod := range c.TokenHolders() {
		ref := cluster.RefOf(pod)
		errs = append(errs, o.add(ctx, trace.Watch{Role: trace.TokenHolder, Of: ref}, ref, cluster.Selection{Name: ref.Name}))
	}
	for i, item := range c.Items() {
		ref := item.Ref()
		if item.Excused {
			continue
		}
		if item.Fate == change.Restore || i == 0 {
			selection, err := item.Candidates(ctx, o.client)
			errs = append(errs, err, o.add(ctx, trace.Watch{Role: trace.Successors, Of: ref}, ref, selection))
		} else if name, counted := trace.ReplacementsOf(c, item); counted {
			errs = append(errs, o.add(ctx, name, ref, cluster.Selection{StartEmpty: true, Keep: isNew}))
		}
		if item.Fate == change.Restore && kinds.Service.Is(item.Object) && c.Action != injectors.Create {
			selection := cluster.Selection{Labels: discoveryv1.LabelServiceName + "=" + ref.Name}
			errs = append(errs, o.add(ctx, trace.Watch{Role: trace.EndpointSlices, Of: ref}, cluster.RefTo(kinds.EndpointSlice, "", ""), selection))
		}
	}
	return cmp.Or(errs...)
}

// prepare makes the reads that a watch needs first. It reports false, with a note, for a watch that the run can do without.
func (o *Observer) prepare(ctx context.Context, w *watch) (possible bool, err error) {
	switch w.Role {
	case trace.EndpointSlices:
		lacking, err := o.client.MissingRights(ctx, w.rights())
		if len(lacking) > 0 {
			o.notes = append(o.notes, *trace.EndpointsUnwatched.With(w.Of.String(), lacking[0].String()))
		}
		return len(lacking) == 0, err
	case trace.OperatorPods:
		workload, err := o.client.Find(ctx, w.Of)
		switch {
		case err != nil:
			return false, fmt.Errorf("cannot watch the operator for crashes: %w", err)
		case workload == nil:
			o.notes = append(o.notes, *trace.OperatorMissing.With(w.Of.String()))
			return false, nil
		case kinds.Pod.Is(workload):
			w.selection.Name = w.Of.Name
		default:
			w.selection.Labels, err = podSelector(workload)
		}
		return true, err
	}
	return true, nil
}

func podSelector(workload *unstructured.Unstructured) (string, error) {
	fields, _, _ := unstructured.NestedMap(workload.Object, "spec", "selector")
	var selector metav1.LabelSelector
	// The API server has validated it as this type.
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector)
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return "", fmt.Errorf("cannot read the selector of %s: %w", cluster.RefOf(workload), err)
	}
	return parsed.String(), nil
}
