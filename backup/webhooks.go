package backup

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// admission is one write that has to be admitted before a fault is over.
type admission struct {
	operation admissionv1.OperationType
	object    *unstructured.Unstructured
}

// blocksOwnRevert objects if the fault takes down a fail-closed webhook that would have to admit the revert.
// No dry run shows that, since the webhook is still up. A caller who may not read the webhooks cannot be warned.
func blocksOwnRevert(ctx context.Context, client *cluster.Client, plan change.Plan) (string, error) {
	var affected []*unstructured.Unstructured
	for _, c := range plan {
		affected = append(affected, c.Disturbed...)
		for _, item := range c.Reached() {
			if c.Action != injectors.Create && item.Fate != change.Survives && (c.Action != injectors.Patch || !kinds.Service.Is(item.Object) || c.Touches("spec") || c.InvitesPruning()) {
				affected = append(affected, item.Object)
			}
		}
	}
	affected = slices.DeleteFunc(affected, func(object *unstructured.Unstructured) bool {
		return !kinds.Service.Is(object) && !kinds.Pod.Is(object)
	})
	if len(affected) == 0 {
		return "", nil
	}
	webhooks, err := failClosedWebhooks(ctx, client, plan.Namespace())
	if err != nil {
		return "", err
	}
	for _, webhook := range webhooks {
		service := cluster.RefTo(kinds.Service, plan.Namespace(), webhook.ClientConfig.Service.Name)
		if down, err := takesDown(ctx, client, service, affected); err != nil {
			return "", err
		} else if !down {
			continue
		}
		for _, a := range admissionsOfRevert(plan) {
			if matches, err := intercepts(ctx, client, webhook, a); err != nil || matches {
				return fmt.Sprintf("could never be put back: the fault takes down %s, whose fail-closed webhook %s would have to admit %s", service, webhook.Name, cluster.RefOf(a.object)), err
			}
		}
	}
	return "", nil
}

// failClosedWebhooks returns those that a Service of the namespace serves. A mutating webhook has the same fields as a validating one.
func failClosedWebhooks(ctx context.Context, client *cluster.Client, namespace string) (found []admissionv1.ValidatingWebhook, err error) {
	for _, kind := range []string{"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"} {
		resource, err := client.Resolve(ctx, admissionv1.SchemeGroupVersion.String(), kind)
		if err != nil {
			return nil, err
		}
		configurations, err := client.List(ctx, cluster.Selection{Resource: resource})
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		for _, stored := range configurations {
			var configuration admissionv1.ValidatingWebhookConfiguration
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &configuration); err != nil {
				return nil, err
			}
			found = append(found, configuration.Webhooks...)
		}
	}
	return slices.DeleteFunc(found, func(webhook admissionv1.ValidatingWebhook) bool {
		service := webhook.ClientConfig.Service
		return service == nil || service.Namespace != namespace || ptr.Deref(webhook.FailurePolicy, admissionv1.Fail) != admissionv1.Fail
	}), nil
}

// takesDown reports whether the affected objects include the Service, or every pod behind it.
func takesDown(ctx context.Context, client *cluster.Client, service cluster.Ref, affected []*unstructured.Unstructured) (bool, error) {
	isAffected := func(ref cluster.Ref) bool {
		return slices.ContainsFunc(affected, func(object *unstructured.Unstructured) bool { return ref.Same(cluster.RefOf(object)) })
	}
	if isAffected(service) {
		return true, nil
	}
	object, err := client.Find(ctx, service)
	if object == nil {
		return false, ignoreForbidden(err)
	}
	selector, _, _ := unstructured.NestedStringMap(object.Object, "spec", "selector")
	resource, err := client.Resolve(ctx, kinds.Pod.APIVersion, kinds.Pod.Name)
	if err != nil || len(selector) == 0 {
		return false, err
	}
	pods, err := client.List(ctx, cluster.Selection{Resource: resource, Namespace: service.Namespace, Labels: labels.Set(selector).String()})
	spared := func(pod *unstructured.Unstructured) bool {
		return !isAffected(cluster.RefOf(pod)) && pod.GetDeletionTimestamp() == nil && !compare.Finished(pod)
	}
	return len(pods) > 0 && !slices.ContainsFunc(pods, spared), ignoreForbidden(err)
}

// admissionsOfRevert includes what Kubernetes has to create, such as the pods that replace the webhook's own.
func admissionsOfRevert(plan change.Plan) (all []admission) {
	for _, c := range plan {
		switch c.Action {
		case injectors.Create:
			all = append(all, admission{admissionv1.Delete, c.Target.Object})
		case injectors.Patch:
			all = append(all, admission{admissionv1.Update, c.Target.Object})
			for _, pod := range c.Disturbed {
				all = append(all, admission{admissionv1.Create, pod})
			}
		}
		for _, item := range c.Doomed() {
			if item.Fate != change.History {
				all = append(all, admission{admissionv1.Create, item.Object})
			}
		}
	}
	return all
}

// intercepts assumes that a webhook's match conditions hold.
func intercepts(ctx context.Context, client *cluster.Client, webhook admissionv1.ValidatingWebhook, a admission) (bool, error) {
	resource, err := client.Resolve(ctx, a.object.GetAPIVersion(), a.object.GetKind())
	if err != nil {
		return false, err
	}
	scope := map[bool]admissionv1.ScopeType{true: admissionv1.NamespacedScope, false: admissionv1.ClusterScope}[resource.Namespaced]
	if !selects(webhook.ObjectSelector, a.object) || !slices.ContainsFunc(webhook.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return lists(rule.Operations, a.operation) && lists(rule.APIGroups, resource.Group) && lists([]admissionv1.ScopeType{ptr.Deref(rule.Scope, "*")}, scope) &&
			(lists(rule.Resources, resource.Resource) || slices.Contains(rule.Resources, "*/*"))
	}) {
		return false, nil
	}
	name := change.NamespaceOf(cluster.RefOf(a.object))
	if name == "" {
		return true, nil
	}
	namespace, err := client.Find(ctx, cluster.RefTo(kinds.Namespace, "", name))
	return namespace == nil || selects(webhook.NamespaceSelector, namespace), ignoreForbidden(err)
}

func lists[T ~string](values []T, value T) bool {
	return slices.Contains(values, value) || slices.Contains(values, "*")
}

func selects(selector *metav1.LabelSelector, object *unstructured.Unstructured) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return selector == nil || err != nil || parsed.Matches(labels.Set(object.GetLabels()))
}
