package observe

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Images finds the images of operators, and remembers what takes several requests. The zero value works.
type Images struct {
	mu       sync.Mutex
	byStatus map[statusOf]string
}

// statusOf is the status of a custom kind in a namespace.
type statusOf struct {
	resource  schema.GroupResource
	namespace string
}

// Find returns "" if nothing shows which workload is the operator, or if the caller may not read that.
func (i *Images) Find(ctx context.Context, client *cluster.Client, experiment experiments.Experiment, namespace string, plan change.Plan) string {
	for _, item := range plan.Family() {
		if item.Fate == change.Owner && kinds.IsCustom(item.Object) {
			if image := i.ofController(ctx, client, item.Ref()); image != "" {
				return image
			}
		}
	}
	for _, ref := range namedWorkloads(ctx, client, experiment, namespace) {
		if workload, _ := client.Find(ctx, ref); workload != nil {
			return imagesOf(workload)
		}
	}
	return ""
}

// namedWorkloads returns target.resource, and then the Deployments that are named after the component or the operator.
func namedWorkloads(ctx context.Context, client *cluster.Client, experiment experiments.Experiment, namespace string) (refs []cluster.Ref) {
	if ref, _ := TargetResource(ctx, client, experiment, namespace); kinds.For(ref.GroupKind()).RunsPods {
		refs = append(refs, ref)
	}
	target := experiment.Spec.Target
	mentioned := slices.Clone(target.ManagedResources)
	for _, check := range experiment.Spec.SteadyState.Checks {
		mentioned = append(mentioned, experiments.ManagedResource{Kind: check.Kind, Name: check.Name, Namespace: check.Namespace})
	}
	for _, name := range []string{target.Component, target.Operator} {
		for _, object := range mentioned {
			if name != "" && strings.HasPrefix(object.Name, name) && strings.EqualFold(object.Kind, kinds.Deployment.Name) {
				refs = append(refs, cluster.RefTo(kinds.Deployment, object.Namespace, object.Name))
			}
		}
	}
	return refs
}

func imagesOf(workload *unstructured.Unstructured) string {
	containers, found, _ := unstructured.NestedSlice(workload.Object, "spec", "template", "spec", "containers")
	if !found {
		containers, _, _ = unstructured.NestedSlice(workload.Object, "spec", "containers")
	}
	var images []string
	for _, container := range containers {
		fields, _ := container.(map[string]any)
		if image, _ := fields["image"].(string); image != "" {
			images = append(images, image)
		}
	}
	return strings.Join(images, ",")
}

// ofController returns the image of the one Deployment that may write a custom resource's status.
func (i *Images) ofController(ctx context.Context, client *cluster.Client, owner cluster.Ref) string {
	resource, err := client.Resolve(ctx, owner.APIVersion, owner.Kind)
	if err != nil {
		return ""
	}
	key := statusOf{resource.GroupResource(), owner.Namespace}
	i.mu.Lock()
	defer i.mu.Unlock()
	if image, known := i.byStatus[key]; known {
		return image
	}
	var images []string
	for _, account := range statusWriters(ctx, client, key) {
		deployments, _ := client.Resolve(ctx, kinds.Deployment.APIVersion, kinds.Deployment.Name)
		found, _ := client.List(ctx, cluster.Selection{Resource: deployments, Namespace: account.Namespace})
		for _, deployment := range found {
			if name, _, _ := unstructured.NestedString(deployment.Object, "spec", "template", "spec", "serviceAccountName"); name == account.Name {
				images = append(images, imagesOf(deployment))
			}
		}
	}
	if i.byStatus == nil {
		i.byStatus = map[statusOf]string{}
	}
	if slices.Sort(images); len(slices.Compact(images)) == 1 {
		i.byStatus[key] = images[0]
	} else {
		i.byStatus[key] = ""
	}
	return i.byStatus[key]
}

// statusWriters returns the ServiceAccounts whose roles name the status. A list that fails is empty, and so finds none.
func statusWriters(ctx context.Context, client *cluster.Client, status statusOf) (accounts []rbacv1.Subject) {
	rbac, all := client.Typed.RbacV1(), metav1.ListOptions{}
	writing := map[rbacv1.RoleRef]bool{}
	addRole := func(kind, name string, rules []rbacv1.PolicyRule) {
		if slices.ContainsFunc(rules, status.isWrittenBy) {
			writing[rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}] = true
		}
	}
	addBinding := func(role rbacv1.RoleRef, subjects []rbacv1.Subject) {
		for _, subject := range subjects {
			if writing[role] && subject.Kind == rbacv1.ServiceAccountKind {
				subject.Namespace = cmp.Or(subject.Namespace, status.namespace)
				accounts = append(accounts, subject)
			}
		}
	}
	if roles, err := rbac.ClusterRoles().List(ctx, all); err == nil {
		for _, role := range roles.Items {
			addRole(kinds.ClusterRole.Name, role.Name, role.Rules)
		}
	}
	if roles, err := rbac.Roles(status.namespace).List(ctx, all); err == nil {
		for _, role := range roles.Items {
			addRole(kinds.Role.Name, role.Name, role.Rules)
		}
	}
	if len(writing) == 0 {
		return nil
	}
	if bindings, err := rbac.ClusterRoleBindings().List(ctx, all); err == nil {
		for _, binding := range bindings.Items {
			addBinding(binding.RoleRef, binding.Subjects)
		}
	}
	if bindings, err := rbac.RoleBindings(status.namespace).List(ctx, all); err == nil {
		for _, binding := range bindings.Items {
			addBinding(binding.RoleRef, binding.Subjects)
		}
	}
	return accounts
}

// isWrittenBy passes over wildcards for the resource, which administrators have too.
func (s statusOf) isWrittenBy(rule rbacv1.PolicyRule) bool {
	return slices.Contains(rule.APIGroups, s.resource.Group) && slices.Contains(rule.Resources, s.resource.Resource+"/status") &&
		slices.ContainsFunc(rule.Verbs, func(verb string) bool { return verb == "update" || verb == "patch" || verb == rbacv1.VerbAll })
}
