package fault

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// askInjector gets the injector's plan, and resolves the kinds in it.
func (f *Fault) askInjector(ctx context.Context) (err error) {
	injection, client := f.Experiment.Spec.Injection, f.Client
	request := injectors.Request{
		UID: f.UID, Namespace: cmp.Or(injection.Parameters["namespace"], f.Namespace), Parameters: injection.Parameters,
		Count: injection.Count, TTL: injection.TTL.Duration, Client: client.ReadOnly,
		Get: func(ctx context.Context, object injectors.Object) (*unstructured.Unstructured, error) {
			return client.Find(ctx, cluster.Ref(object))
		},
		List: func(ctx context.Context, kind injectors.Object, selector string) ([]*unstructured.Unstructured, error) {
			resource, err := client.Resolve(ctx, kind.APIVersion, kind.Kind)
			if err != nil {
				return nil, err
			}
			return client.List(ctx, cluster.Selection{Resource: resource, Namespace: kind.Namespace, Labels: selector})
		},
	}
	if f.Injection, err = f.Injector.Plan(ctx, request); err != nil {
		// In a protected namespace, it does not matter that no pod matches.
		namespace := cluster.RefTo(kinds.Namespace, "", request.Namespace)
		if why := f.Policy.RefusesTouch(namespace); why != "" && request.Parameters["labelSelector"] != "" {
			return Refuse("any pod in " + request.Namespace + " " + why)
		}
		return err
	}
	if problem := flaw(f.Injector, f.Injection); problem != "" {
		return fmt.Errorf("the injector for %s is at fault: %s", injection.Type, problem)
	}
	if f.OutlivesProcess && f.Injection.Serve != nil {
		return Refuse(injection.Type + " lasts only as long as its process, so it can be run but not left in force")
	}
	var changes change.Plan
	for _, planned := range f.Injection.Changes {
		named, err := change.Name(ctx, client, planned)
		if err != nil {
			return err
		}
		if planned.Action == injectors.Exec {
			named.Parameters = injection.Parameters
		}
		changes = append(changes, named)
	}
	f.Changes = changes
	for _, object := range f.Injection.Disturbs {
		if pod, err := request.Get(ctx, object); err != nil {
			return err
		} else if pod != nil {
			f.disturbed = append(f.disturbed, pod)
		}
	}
	return nil
}

func flaw(injector injectors.Injector, plan injectors.Plan) string {
	if len(plan.Changes) == 0 {
		return "its plan has no change"
	}
	_, executes := injector.(injectors.Executor)
	for i, c := range plan.Changes {
		switch {
		case c.Name == "":
			return "a change has no Name"
		case c.Ready != nil && (i == 0 || c.Action != injectors.Create):
			return "only a Create that is not the first change can be scaffolding"
		case c.Action == injectors.Patch && c.Edit == nil:
			return "a Patch has no Edit"
		case c.Action == injectors.Exec && !executes:
			return "it plans an Exec, and is no Executor"
		case !slices.Contains([]injectors.Action{injectors.Delete, injectors.Patch, injectors.Create, injectors.Exec}, c.Action):
			return fmt.Sprintf("a change has the unknown Action %q", c.Action)
		}
	}
	return ""
}
