package accountpolicy

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"

	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
)

// ErrUnchecked says that the policy has not checked a resource. Any other error of Verify is a failed request.
var ErrUnchecked = errors.New("nothing shows that its author may act as its ServiceAccount")

const installAdvice = `apply "operator-chaos manifests --crds", or let every author use every account of a namespace with --allow-any-account (the chart's controller.allowAnyAccount)`

// Verify returns an error unless the policy is in force, and the resource was created or approved under it.
func Verify(ctx context.Context, client kubernetes.Interface, resource *unstructured.Unstructured) error {
	newest, err := installed(ctx, client)
	if err != nil {
		return err
	}
	if !resource.GetCreationTimestamp().Time.Before(newest.CreationTimestamp.Time) || resource.GetAnnotations()[approvalAnnotation] == string(newest.UID) {
		return nil
	}
	kind, advice := api.Kind(resource.GetKind()), "create it again"
	if !kind.IsRun() {
		advice = fmt.Sprintf("read its spec, and approve it with: kubectl annotate -n %s %s %s --overwrite %s=%s",
			resource.GetNamespace(), kind.Resource().GroupResource(), resource.GetName(), approvalAnnotation, newest.UID)
	}
	return fmt.Errorf("%w: it is older than the admission policy %s; %s", ErrUnchecked, Name, advice)
}

// installed returns the newer of the policy and its binding, since neither has an effect without the other.
func installed(ctx context.Context, client kubernetes.Interface) (newest metav1.ObjectMeta, _ error) {
	policy, policyErr := client.AdmissionregistrationV1().ValidatingAdmissionPolicies().Get(ctx, Name, metav1.GetOptions{})
	binding, bindingErr := client.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Get(ctx, Name, metav1.GetOptions{})
	switch err := errors.Join(policyErr, bindingErr); {
	case apierrors.IsNotFound(err):
		return newest, fmt.Errorf("%w: the ValidatingAdmissionPolicy %s or its binding is not installed; %s", ErrUnchecked, Name, installAdvice)
	case err != nil:
		return newest, fmt.Errorf("cannot read the admission policy %s: %w", Name, err)
	// What is only added, such as a selector that leaves out a namespace, is the administrator's choice.
	case !equality.Semantic.DeepDerivative(Policy().Spec, policy.Spec), !equality.Semantic.DeepDerivative(Binding().Spec, binding.Spec):
		return newest, fmt.Errorf("%w: the ValidatingAdmissionPolicy %s or its binding differs from this controller's; %s", ErrUnchecked, Name, installAdvice)
	case binding.CreationTimestamp.Before(&policy.CreationTimestamp):
		return policy.ObjectMeta, nil
	}
	return binding.ObjectMeta, nil
}
