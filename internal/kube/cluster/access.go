package cluster

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Right is permission for one verb on one resource. An empty Namespace means every namespace, and an empty Name every object.
type Right struct {
	Namespace string `json:"namespace,omitempty"`
	Group     string `json:"group"`
	Resource  string `json:"resource"`
	// Subresource is the second part of a name such as pods/proxy.
	Subresource string `json:"subresource,omitempty"`
	Name        string `json:"name,omitempty"`
	Verb        string `json:"verb"`
}

// Rights returns a Right for each verb.
func Rights(namespace string, resource schema.GroupResource, verbs ...string) []Right {
	var rights []Right
	for _, verb := range verbs {
		rights = append(rights, Right{Namespace: namespace, Group: resource.Group, Resource: resource.Resource, Verb: verb})
	}
	return rights
}

func (r Right) String() string {
	text := r.Verb + " " + schema.GroupResource{Group: r.Group, Resource: r.Resource}.String()
	if r.Subresource != "" {
		text += "/" + r.Subresource
	}
	if r.Name != "" {
		text += " " + r.Name
	}
	return text
}

// MissingRights returns the rights in the list that the caller does not have.
func (c *Client) MissingRights(ctx context.Context, rights []Right) ([]Right, error) {
	allowed := make([]bool, len(rights))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, right := range rights {
		review := &authorizationv1.SelfSubjectAccessReview{}
		review.Spec.ResourceAttributes = right.attributes()
		group.Go(func() error {
			return Do(ctx, func(ctx context.Context) error {
				answer, err := c.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
				allowed[i] = err == nil && answer.Status.Allowed
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("cannot ask for the caller's rights: %w", err)
	}
	var lacking []Right
	for i, right := range rights {
		if !allowed[i] {
			lacking = append(lacking, right)
		}
	}
	return lacking, nil
}

// Identity returns the user and groups of a binding's subject. It includes the groups that the API server adds, since they can grant rights too.
func Identity(subject rbacv1.Subject, bindingNamespace string) (user string, groups []string) {
	const everyone = "system:authenticated"
	switch subject.Kind {
	case rbacv1.ServiceAccountKind:
		namespace := cmp.Or(subject.Namespace, bindingNamespace)
		return AccountUser(namespace, subject.Name), []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace, everyone}
	case rbacv1.GroupKind:
		return "", []string{subject.Name, everyone}
	}
	return subject.Name, []string{everyone}
}

// Allows reports whether the subject of a binding in the right's namespace has that right.
func (c *Client) Allows(ctx context.Context, subject rbacv1.Subject, right Right) (bool, error) {
	review := &authorizationv1.LocalSubjectAccessReview{ObjectMeta: metav1.ObjectMeta{Namespace: right.Namespace}}
	review.Spec.ResourceAttributes = right.attributes()
	review.Spec.User, review.Spec.Groups = Identity(subject, right.Namespace)
	answer, err := Call(ctx, func(ctx context.Context) (*authorizationv1.LocalSubjectAccessReview, error) {
		return c.Typed.AuthorizationV1().LocalSubjectAccessReviews(right.Namespace).Create(ctx, review, metav1.CreateOptions{})
	})
	return err == nil && answer.Status.Allowed, err
}

func (r Right) attributes() *authorizationv1.ResourceAttributes {
	return &authorizationv1.ResourceAttributes{Namespace: r.Namespace, Group: r.Group, Resource: r.Resource, Subresource: r.Subresource, Name: r.Name, Verb: r.Verb}
}

// Caller returns the user that the API server authenticates the caller as.
func (c *Client) Caller(ctx context.Context) (authenticationv1.UserInfo, error) {
	review, err := Call(ctx, func(ctx context.Context) (*authenticationv1.SelfSubjectReview, error) {
		return c.Typed.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	})
	if err != nil {
		return authenticationv1.UserInfo{}, fmt.Errorf("cannot ask who the caller is: %w", err)
	}
	return review.Status.UserInfo, nil
}
