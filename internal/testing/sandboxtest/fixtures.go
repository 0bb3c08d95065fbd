package sandboxtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// Namespace creates a namespace and waits for its default ServiceAccount and root
// certificate, after which the control plane writes nothing more to it. The namespace is
// never deleted, because that would only cost time.
func Namespace(t testing.TB) string {
	t.Helper()
	ctx, core := context.Background(), Client(t, Shared(t).Config()).CoreV1()
	namespace, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}, metav1.CreateOptions{})
	assert.NilError(t, err)
	Eventually(t, func() error {
		_, accountErr := core.ServiceAccounts(namespace.Name).Get(ctx, "default", metav1.GetOptions{})
		_, certErr := core.ConfigMaps(namespace.Name).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return errors.Join(accountErr, certErr)
	})
	return namespace.Name
}

// Apply creates each YAML document as the administrator, in namespace unless it
// names its own, and returns the objects as the server stored them.
func Apply(t testing.TB, namespace, documents string) []*unstructured.Unstructured {
	t.Helper()
	return ApplyAs(t, "", namespace, documents)
}

// ApplyAs is Apply with a field manager.
func ApplyAs(t testing.TB, manager, namespace, documents string) []*unstructured.Unstructured {
	t.Helper()
	config := Shared(t).Config()
	client, err := dynamic.NewForConfig(config)
	assert.NilError(t, err)
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(Client(t, config).Discovery()))

	var created []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(documents)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return created
		}
		assert.NilError(t, err)
		if len(object.Object) == 0 {
			continue
		}
		kind := object.GroupVersionKind()
		var mapping *meta.RESTMapping
		Eventually(t, func() (err error) { // The previous document may have been this kind's CRD.
			mapping, err = mapper.RESTMapping(kind.GroupKind(), kind.Version)
			if err != nil {
				mapper.Reset()
			}
			return err
		})
		if mapping.Scope.Name() == meta.RESTScopeNameNamespace && object.GetNamespace() == "" {
			object.SetNamespace(namespace)
		}
		stored, err := client.Resource(mapping.Resource).Namespace(object.GetNamespace()).
			Create(context.Background(), object, metav1.CreateOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationStrict})
		assert.NilError(t, err, "creating %s %s", kind.Kind, object.GetName())
		created = append(created, stored)
	}
}

// Find gets an object, and returns nil if it does not exist.
func Find(t testing.TB, client *cluster.Client, kind, namespace, name string) *unstructured.Unstructured {
	t.Helper()
	object, err := client.Find(t.Context(), cluster.Ref{Kind: kind, Namespace: namespace, Name: name})
	assert.NilError(t, err)
	return object
}

// OwnedBy returns an ownerReferences field in YAML that names these owners.
func OwnedBy(owners ...*unstructured.Unstructured) string {
	var references []string
	for _, o := range owners {
		references = append(references, fmt.Sprintf(`{apiVersion: %s, kind: %s, name: %s, uid: %q}`, o.GetAPIVersion(), o.GetKind(), o.GetName(), o.GetUID()))
	}
	return "ownerReferences: [" + strings.Join(references, ", ") + "]"
}

// Confined returns the config of a new user who has the rules in namespace and
// nothing elsewhere. With no rules, the user may do everything in it. The user,
// the Role and the RoleBinding share the name in Impersonate.UserName.
func Confined(t testing.TB, namespace string, rules ...rbacv1.PolicyRule) *rest.Config {
	t.Helper()
	if len(rules) == 0 {
		rules = []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}}
	}
	ctx, config := context.Background(), Shared(t).Config()
	rbac := Client(t, config).RbacV1()
	role, err := rbac.Roles(namespace).Create(ctx, &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{GenerateName: namespace + "-user-"},
		Rules:      rules,
	}, metav1.CreateOptions{})
	assert.NilError(t, err)
	_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: role.Name},
		RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: role.Name}},
	}, metav1.CreateOptions{})
	assert.NilError(t, err)

	config.Impersonate.UserName = role.Name
	// The rules are one object, so they take effect together.
	access := &authorizationv1.ResourceAttributes{
		Namespace: namespace, Group: rules[0].APIGroups[0], Resource: rules[0].Resources[0], Verb: rules[0].Verbs[0],
	}
	if len(rules[0].ResourceNames) > 0 {
		access.Name = rules[0].ResourceNames[0]
	}
	reviews := Client(t, config).AuthorizationV1().SelfSubjectAccessReviews()
	Eventually(t, func() error {
		review, err := reviews.Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: access},
		}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			return errors.New("the RoleBinding has not taken effect")
		}
		return err
	})
	return config
}

// ExpireLeases makes the Leases of the runs in a namespace look long expired, and returns how many there were.
// After a test has killed a run, this spares `clean` and `destroy` the wait for its Lease.
func ExpireLeases(t testing.TB, namespace string) int {
	t.Helper()
	const expired = `{"spec":{"holderIdentity":"dead","renewTime":"2020-01-01T00:00:00.000000Z"}}`
	leases := Client(t, Shared(t).Config()).CoordinationV1()
	found, err := leases.Leases("").List(t.Context(), metav1.ListOptions{LabelSelector: "chaos.operatorchaos.io/target-namespace=" + namespace})
	assert.NilError(t, err)
	for _, lease := range found.Items {
		_, err := leases.Leases(lease.Namespace).Patch(t.Context(), lease.Name, types.MergePatchType, []byte(expired), metav1.PatchOptions{})
		assert.NilError(t, err)
	}
	return len(found.Items)
}

// Client returns a typed client.
func Client(t testing.TB, config *rest.Config) *kubernetes.Clientset {
	t.Helper()
	client, err := kubernetes.NewForConfig(config)
	assert.NilError(t, err)
	return client
}

// Eventually repeats try until it passes, and fails the test with its last error after three minutes.
// It calls try on the caller's goroutine, so that a failed assertion in there ends the test at once.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	var last error
	// The test's own context will not do, because it has ended by the time that cleanups wait.
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	// The pause grows, so that many long waits at once do not keep the API server busy.
	pauses := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.05, Cap: 300 * time.Millisecond, Steps: math.MaxInt}
	err := pauses.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	})
	if err != nil {
		t.Fatalf("gave up after three minutes: %v", last)
	}
}

// Await is Eventually for a condition.
func Await(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Eventually(t, func() error {
		if holds() {
			return nil
		}
		return errors.New("still waiting: " + what)
	})
}
