package injectors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// maxReviews limits the number of access reviews for one binding.
const maxReviews = 100

type rbacRevoke struct{}

func (rbacRevoke) Type() experiments.FaultType {
	return experiments.FaultType{
		Name:      "RBACRevoke",
		Summary:   "Remove all subjects from a role binding",
		Evidence:  "an access review denies a subject something that the binding allowed",
		Dangerous: true,
		Expect:    experiments.Recover,
		Parameters: parameters(
			experiments.Parameter{Name: "bindingName", Type: experiments.NameValue, Required: true, Help: "the binding's name"},
			experiments.Parameter{Name: "bindingType", Type: experiments.TextValue, Choices: []string{"RoleBinding", "ClusterRoleBinding"}, Default: "RoleBinding", Help: "the binding's kind"},
		),
	}
}

func (rbacRevoke) Plan(ctx context.Context, request Request) (Plan, error) {
	target := Object{rbacv1.SchemeGroupVersion.String(), request.Parameters["bindingType"], request.Namespace, request.Parameters["bindingName"]}
	reviewResource := "localsubjectaccessreviews"
	if target.Kind == kinds.ClusterRoleBinding.Name {
		request.Namespace, reviewResource = "", "subjectaccessreviews"
	}
	// The cluster-scoped kinds have the same fields.
	var binding rbacv1.RoleBinding
	var granted []authorizationv1.SubjectAccessReviewSpec
	grantErr := request.read(ctx, target, &binding)
	if grantErr == nil {
		granted, grantErr = grantedBy(ctx, request, target, binding)
	}
	plan := patch(target, func(object *unstructured.Unstructured) error {
		delete(object.Object, "subjects")
		// Return this error only now, so that a missing or protected binding is reported as such first.
		return grantErr
	})
	plan.Needs = append(plan.Needs, request.right("create", authorizationv1.GroupName, reviewResource))
	if role := binding.RoleRef; role.Name != "" {
		read := request.right("get", rbacv1.GroupName, strings.ToLower(role.Kind)+"s")
		read.Name = role.Name
		if role.Kind == "ClusterRole" {
			read.Namespace = ""
		}
		plan.Needs = append(plan.Needs, read)
	}
	plan.Effect = func(ctx context.Context) (string, error) {
		kept, err := allowed(ctx, request, granted)
		if err != nil || len(kept) < len(granted) {
			return "", err
		}
		return "its subjects are still allowed what it granted, so they have those rights in some other way too", nil
	}
	return plan, nil
}

// grantedBy returns requests that the binding allows now.
func grantedBy(ctx context.Context, request Request, target Object, binding rbacv1.RoleBinding) ([]authorizationv1.SubjectAccessReviewSpec, error) {
	var role rbacv1.Role
	if len(binding.Subjects) == 0 {
		return nil, errors.New("it has no subjects, so there was no fault")
	}
	if err := request.read(ctx, Object{target.APIVersion, binding.RoleRef.Kind, target.Namespace, binding.RoleRef.Name}, &role); err != nil {
		return nil, fmt.Errorf("cannot tell what it grants: %w", err)
	}
	var reviews []authorizationv1.SubjectAccessReviewSpec
	for _, spec := range actions(role.Rules, request.Namespace) {
		for _, subject := range binding.Subjects {
			spec.User, spec.Groups = cluster.Identity(subject, target.Namespace)
			reviews = append(reviews, spec)
		}
	}
	granted, err := allowed(ctx, request, reviews[:min(len(reviews), maxReviews)])
	if err == nil && len(granted) == 0 {
		err = errors.New("it grants nothing, so there was no fault")
	}
	return granted, err
}

// actions lists what the rules allow. It interleaves the rules, so that a list that is cut short still covers each of them.
func actions(rules []rbacv1.PolicyRule, namespace string) []authorizationv1.SubjectAccessReviewSpec {
	var rounds [maxReviews][]authorizationv1.SubjectAccessReviewSpec
	for _, rule := range rules {
		var own []authorizationv1.SubjectAccessReviewSpec
		// Verbs that write are usually listed last, and they are the least likely to be granted by another binding too.
		for _, verb := range slices.Backward(rule.Verbs) {
			for _, group := range rule.APIGroups {
				for _, name := range rule.Resources {
					action := authorizationv1.ResourceAttributes{Namespace: namespace, Verb: verb, Group: group, Name: cmp.Or(rule.ResourceNames...)}
					action.Resource, action.Subresource, _ = strings.Cut(name, "/")
					own = append(own, authorizationv1.SubjectAccessReviewSpec{ResourceAttributes: &action})
				}
			}
			if namespace == "" && len(rule.NonResourceURLs) > 0 {
				own = append(own, authorizationv1.SubjectAccessReviewSpec{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: verb, Path: rule.NonResourceURLs[0]}})
			}
		}
		for i, action := range own[:min(len(own), maxReviews)] {
			rounds[i] = append(rounds[i], action)
		}
	}
	return slices.Concat(rounds[:]...)
}

// allowed returns the reviews that the API server allows.
func allowed(ctx context.Context, request Request, reviews []authorizationv1.SubjectAccessReviewSpec) ([]authorizationv1.SubjectAccessReviewSpec, error) {
	answers := make([]bool, len(reviews))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, spec := range reviews {
		group.Go(func() (err error) {
			answers[i], err = review(ctx, request, spec)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("cannot review its subjects' access: %w", err)
	}
	var granted []authorizationv1.SubjectAccessReviewSpec
	for i, yes := range answers {
		if yes {
			granted = append(granted, reviews[i])
		}
	}
	return granted, nil
}

// review uses a LocalSubjectAccessReview where it can, because a namespace's administrator is allowed to create those.
func review(ctx context.Context, request Request, spec authorizationv1.SubjectAccessReviewSpec) (bool, error) {
	client := request.Client.AuthorizationV1()
	if request.Namespace == "" {
		answer, err := client.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	}
	local := &authorizationv1.LocalSubjectAccessReview{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace}, Spec: spec}
	answer, err := client.LocalSubjectAccessReviews(request.Namespace).Create(ctx, local, metav1.CreateOptions{})
	return err == nil && answer.Status.Allowed, err
}
