// Package accountpolicy defines the admission policy that lets an author name only ServiceAccounts as which that author
// can already act, and tells the controller whether a resource has passed it. The API server enforces the policy by
// itself, so it holds without the webhook.
package accountpolicy

import (
	"fmt"
	"strings"

	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
)

const (
	// Name is the name of both the policy and its binding.
	Name = "operator-chaos-accounts"
	// approvalAnnotation vouches for a resource that is older than the policy. Its value is a UID of the installed
	// policy, so it cannot have been set before the policy was there to check it.
	approvalAnnotation = api.Group + "/approved"
	// maxAccounts is how many accounts are checked by name. The API server allows a policy 28 authorizer calls, and
	// each expression two.
	maxAccounts = 5
)

// Policy returns the ValidatingAdmissionPolicy.
func Policy() *admission.ValidatingAdmissionPolicy {
	var resources []string
	for _, kind := range api.Kinds() {
		resources = append(resources, kind.Resource().Resource)
	}
	spec := admission.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admission.Fail),
		// The defaults are spelled out. Server-side apply compares this field as a whole, so Helm would conflict with kubectl.
		MatchConstraints: &admission.MatchResources{
			MatchPolicy: new(admission.Equivalent), NamespaceSelector: &metav1.LabelSelector{}, ObjectSelector: &metav1.LabelSelector{},
			ResourceRules: []admission.NamedRuleWithOperations{{RuleWithOperations: admission.RuleWithOperations{
				Operations: []admission.OperationType{admission.Create, admission.Update},
				Rule:       admission.Rule{APIGroups: []string{api.Group}, APIVersions: []string{api.Version}, Resources: resources, Scope: new(admission.NamespacedScope)},
			}}},
		},
		MatchConditions: []admission.MatchCondition{{Name: "is-new-changed-or-approved", Expression: needsCheck()}},
		Variables: []admission.Variable{
			{Name: "usesAny", Expression: mayUse("''")},
			{Name: "obtainsAny", Expression: mayCreateToken("''") + " || authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()"},
			{Name: "mayActAsAny", Expression: "variables.usesAny || variables.obtainsAny"},
			{Name: "run", Expression: "dyn(object.spec).?experiment.orValue(dyn(object.spec).?scan.orValue(dyn(object.spec).?workflow.orValue(dyn(object.spec))))"},
			{Name: "own", Expression: "variables.run.?serviceAccountName.orValue('')"},
			{Name: "accounts0", Expression: fmt.Sprintf("[variables.own == '' ? '%s' : variables.own] + %s.split(' ').filter(name, name != '')",
				api.DefaultAccount, stepAccounts("variables.run.?steps.orValue([])", api.MaxDepth))},
		},
	}
	// Each round checks the first of the remaining accounts, and passes the others on.
	for i := range maxAccounts {
		remaining := fmt.Sprintf("variables.accounts%d", i)
		first := remaining + "[0]"
		spec.Variables = append(spec.Variables,
			admission.Variable{Name: fmt.Sprint("uses", i), Expression: mayUse(first)},
			admission.Variable{Name: fmt.Sprint("accounts", i+1), Expression: fmt.Sprintf("%s.filter(name, name != %s)", remaining, first)})
		spec.Validations = append(spec.Validations, admission.Validation{
			Expression: fmt.Sprintf("variables.mayActAsAny || size(%s) == 0 || %s || variables.uses%d || %s", remaining, isAccount(first), i, mayCreateToken(first)),
			MessageExpression: "'you may not act as the ServiceAccount ' + request.namespace + '/' + " + first +
				" + '; name another in serviceAccountName, or ask for a Role with the verb use on that ServiceAccount'",
			Message: "you may not act as a ServiceAccount in serviceAccountName",
			Reason:  new(metav1.StatusReasonForbidden),
		})
	}
	spec.Validations = append(spec.Validations, admission.Validation{
		Expression: fmt.Sprintf("variables.mayActAsAny || size(variables.accounts%d) == 0", maxAccounts),
		Message:    fmt.Sprintf("you may not act as every ServiceAccount of the namespace, so a workflow may name at most %d", maxAccounts),
		Reason:     new(metav1.StatusReasonForbidden),
	})
	return &admission.ValidatingAdmissionPolicy{TypeMeta: typeMeta("ValidatingAdmissionPolicy"), ObjectMeta: objectMeta(), Spec: spec}
}

// Binding returns the binding that enforces Policy in every namespace.
func Binding() *admission.ValidatingAdmissionPolicyBinding {
	return &admission.ValidatingAdmissionPolicyBinding{
		TypeMeta: typeMeta("ValidatingAdmissionPolicyBinding"), ObjectMeta: objectMeta(),
		Spec: admission.ValidatingAdmissionPolicyBindingSpec{PolicyName: Name, ValidationActions: []admission.ValidationAction{admission.Deny}},
	}
}

// needsCheck leaves out the updates that change neither what runs nor who vouches for it: finalizers, aborts and suspend.
func needsCheck() string {
	approval := func(object string) string {
		return fmt.Sprintf("dyn(%s).metadata.?annotations[?'%s'].orValue('')", object, approvalAnnotation)
	}
	differs := func(a, b string) string {
		return fmt.Sprintf("dyn(%[1]s.spec).exists(key, key != 'suspend' && (!(key in dyn(%[2]s.spec)) || dyn(%[1]s.spec)[key] != dyn(%[2]s.spec)[key]))", a, b)
	}
	return strings.Join([]string{"oldObject == null", differs("object", "oldObject"), differs("oldObject", "object"), approval("object") + " != " + approval("oldObject")}, " ||\n")
}

// stepAccounts joins the accounts of a list of steps with spaces. CEL has no recursion, and cannot flatten a list.
func stepAccounts(steps string, depth int) string {
	var parts []string
	for _, action := range []string{api.ExperimentStep, api.ScanStep, api.StatusCheckStep} {
		parts = append(parts, fmt.Sprintf("step.?%s.?serviceAccountName.orValue('')", action))
	}
	if depth > 1 {
		parts = append(parts, stepAccounts("(step.?serial.orValue([]) + step.?parallel.orValue([]))", depth-1))
	}
	return fmt.Sprintf("%s.map(step,\n%s).join(' ')", steps, strings.Join(parts, " + ' ' + "))
}

func isAccount(name string) string {
	return "request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':' + " + name
}

func mayUse(name string) string {
	account := "authorizer.group('').resource('serviceaccounts').namespace(request.namespace).name(" + name + ")"
	return account + ".check('use').allowed() || " + account + ".check('impersonate').allowed()"
}

func mayCreateToken(name string) string {
	return "authorizer.group('').resource('serviceaccounts').subresource('token').namespace(request.namespace).name(" + name + ").check('create').allowed()"
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: admission.SchemeGroupVersion.String(), Kind: kind}
}

// objectMeta lets the documented Helm release take over what `manifests --crds` has applied before an upgrade.
func objectMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        Name,
		Labels:      map[string]string{"app.kubernetes.io/name": "operator-chaos", "app.kubernetes.io/managed-by": "Helm"},
		Annotations: map[string]string{"meta.helm.sh/release-name": "operator-chaos", "meta.helm.sh/release-namespace": "operator-chaos-system"},
	}
}
