package runner_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// confineTo makes the lab's runs those of a new user who has the printed roles and nothing else.
func (l *lab) confineTo(preflight runner.Preflight) {
	l.Helper()
	user := l.namespace + "-confined"
	rbac, subjects := l.client.Typed.RbacV1(), []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user}}
	var samples []cluster.Right
	sample := func(namespace string, rule rbacv1.PolicyRule) {
		resource, subresource, _ := strings.Cut(rule.Resources[0], "/")
		samples = append(samples, cluster.Right{
			Namespace: namespace, Group: rule.APIGroups[0], Resource: resource, Subresource: subresource, Name: strings.Join(rule.ResourceNames, ""), Verb: rule.Verbs[0],
		})
	}
	for _, role := range preflight.Roles {
		role.Name = user
		_, err := l.client.Typed.CoreV1().Namespaces().Create(l.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: role.Namespace}}, metav1.CreateOptions{})
		assert.Assert(l, err == nil || apierrors.IsAlreadyExists(err), err)
		_, err = rbac.Roles(role.Namespace).Create(l.Context(), &role, metav1.CreateOptions{})
		assert.NilError(l, err)
		_, err = rbac.RoleBindings(role.Namespace).Create(l.Context(), &rbacv1.RoleBinding{ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: user}, Subjects: subjects}, metav1.CreateOptions{})
		assert.NilError(l, err)
		sample(role.Namespace, role.Rules[0])
	}
	if role := preflight.ClusterRole; role != nil {
		role.Name = user
		_, err := rbac.ClusterRoles().Create(l.Context(), role, metav1.CreateOptions{})
		assert.NilError(l, err)
		_, err = rbac.ClusterRoleBindings().Create(l.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: role.ObjectMeta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: user}, Subjects: subjects}, metav1.CreateOptions{})
		assert.NilError(l, err)
		sample("", role.Rules[0])
	}
	l.config = rest.CopyConfig(l.config)
	l.config.Impersonate.UserName = user
	confined, err := cluster.New(l.config)
	assert.NilError(l, err)
	l.await("the bindings to take effect", func() bool {
		lacking, err := confined.MissingRights(l.Context(), samples)
		return err == nil && len(lacking) == 0
	})
}

// runUnderPrintedRoles demands that the roles are enough for preflight itself, and for all of the run.
func (l *lab) runUnderPrintedRoles(experiment experiments.Experiment) reports.Result {
	l.Helper()
	options, suite := runner.Options{Diagnose: true}, []experiments.Experiment{experiment}
	for range 2 {
		preflight, err := l.runner(options).Preflight(l.Context(), suite)
		assert.NilError(l, err)
		readiness := preflight.Experiments[0]
		assert.Check(l, readiness.Ready() && !strings.Contains(fmt.Sprint(readiness.Notes), "no kind"), "as %q: %+v", l.config.Impersonate.UserName, readiness)
		if l.config.Impersonate.UserName == "" {
			l.confineTo(preflight)
		}
	}
	result := l.runner(options).Run(l.Context(), experiment)
	story := asJSON(l, result)
	assert.Check(l, !strings.Contains(story, "forbidden") && !strings.Contains(story, "may not change") && result.Revert != reports.Incomplete && result.Backup == nil, story)
	return result
}

// checksOfEveryType are on kinds that no fault touches, so only the checks can bring in their rights.
func (l *lab) checksOfEveryType() []experiments.Check {
	l.Helper()
	elsewhere := sandboxtest.Namespace(l)
	l.apply(`{apiVersion: v1, kind: LimitRange, metadata: {name: checked}}
---
{apiVersion: v1, kind: PodTemplate, metadata: {name: checked}, template: {spec: {containers: [{name: main, image: webapp}]}}}`)
	sandboxtest.Apply(l, elsewhere, `{apiVersion: v1, kind: ConfigMap, metadata: {name: checked}, data: {mode: safe}}`)
	return []experiments.Check{
		{Type: experiments.ResourceExists, Kind: "limits", Name: "checked"},
		{Type: experiments.Ready, Kind: "PodTemplate", Name: "checked"},
		{Type: experiments.ConditionTrue, Kind: "APIService", Name: "v1.apps", ConditionType: "Available"},
		{Type: experiments.FieldEquals, Kind: "ConfigMap", Namespace: elsewhere, Name: "checked", FieldPath: "data.mode", ExpectedValue: "safe"},
		{Type: experiments.CEL, Kind: "Namespace", Name: elsewhere, Expression: `object.status.phase == "Active"`},
	}
}

func TestEveryFaultRunsUnderThePrintedRoles(t *testing.T) {
	t.Parallel()
	const (
		pod     = `{apiVersion: v1, kind: Pod, metadata: {name: lone, labels: {app: lone}}, spec: {containers: [{name: main, image: webapp}]}}`
		binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: [batch], resources: [jobs], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader}, roleRef: {kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: default, namespace: NAMESPACE}]}`
		clusterBinding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAMESPACE}, rules: [{apiGroups: [batch], resources: [jobs], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: NAMESPACE}, roleRef: {kind: ClusterRole, name: NAMESPACE}, subjects: [{kind: ServiceAccount, name: default, namespace: NAMESPACE}]}`
		webhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NAMESPACE},
  webhooks: [{name: idle.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: NAMESPACE, name: idle}}}]}`
		lease = `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}, spec: {holderIdentity: lone, leaseDurationSeconds: 1, renewTime: "NOW"}}`
	)
	// A case with no objects runs against a WebApp whose operator repairs nothing, so that the revert has work to do.
	cases := []struct {
		faultType, parameters, objects string
		verdict                        reports.Verdict
	}{
		{"ResourceDeletion", "kind=Deployment name=web", "", reports.Failed},
		{"SecretDeletion", "name=lone", `{apiVersion: v1, kind: Secret, metadata: {name: lone}}`, reports.Failed},
		{"NamespaceDeletion", "namespace=NAMESPACE", plainConfigMap, reports.Failed},
		{"PodKill", "labelSelector=app=lone", pod, reports.Failed},
		{"LeaderElectionDisrupt", "name=leader", lease, reports.Failed},
		{"ConfigDrift", "name=web-config key=greeting", "", reports.Failed},
		{"CRDMutation", "kind=Service name=web path=spec.selector.app", "", reports.Failed},
		{"CRDMutation", "kind=ClusterRole name=NAMESPACE path=rules[0].verbs[0]", clusterBinding, reports.Failed},
		{"LabelStomping", "kind=ConfigMap name=plain labelKey=tier", plainConfigMap, reports.Failed},
		{"OwnerRefOrphan", "kind=Service name=web", "", reports.Failed},
		{"DeploymentScaleZero", "name=web", "", reports.Failed},
		// Only a kubelet can show the effect of these two, so they end with their revert.
		{"CrashLoopInject", "name=web", "", reports.Inconclusive},
		{"ImageCorrupt", "name=web", "", reports.Inconclusive},
		{"WebhookDisrupt", "webhookName=NAMESPACE", webhook, reports.Resilient},
		{"WebhookLatency", "resources=configmaps delay=200ms", plainConfigMap, reports.Resilient},
		{"RBACRevoke", "bindingName=reader", binding, reports.Resilient},
		{"RBACRevoke", "bindingName=NAMESPACE bindingType=RoleBinding", strings.Replace(clusterBinding, "ClusterRoleBinding", "RoleBinding", 1), reports.Resilient},
		{"RBACRevoke", "bindingName=NAMESPACE bindingType=ClusterRoleBinding", clusterBinding, reports.Resilient},
		{"FinalizerBlock", "kind=ConfigMap name=plain", plainConfigMap, reports.Resilient},
		{"FinalizerBlock", "kind=ConfigMap name=plain delete=true", plainConfigMap, reports.Resilient},
		{"QuotaExhaustion", "configmaps=0", plainConfigMap, reports.Resilient},
		{"PDBBlock", "labelSelector=app=lone", pod, reports.Resilient},
		{"NetworkPartition", "labelSelector=app=lone", pod + "\n---\n" + lease, reports.Resilient},
	}
	untried := slices.DeleteFunc(injectors.Types(injectors.Builtin()), func(f experiments.FaultType) bool {
		return slices.Contains([]string{"NetworkLoss", "NetworkBandwidth", "NetworkDelay", "ContainerKill", "ProcessPause", "CPUStress", "MemoryStress", "DiskFill", "ClientFault"}, f.Name)
	})
	runs := map[string]func(*lab){}
	for _, c := range cases {
		untried = slices.DeleteFunc(untried, func(f experiments.FaultType) bool { return f.Name == c.faultType })
		runs[c.faultType+" "+c.parameters] = func(l *lab) {
			checks := l.checksOfEveryType()
			fill := strings.NewReplacer("NAMESPACE", l.namespace, "NOW", time.Now().Add(time.Minute).UTC().Format(metav1.RFC3339Micro)).Replace
			if c.objects == "" {
				l.deployWithPods(1)
				l.operator.Stop()
			} else {
				l.apply(fill(c.objects))
			}
			if strings.HasPrefix(c.objects, pod) {
				l.setPodStatus("lone", `{"phase":"Running","podIP":"10.9.0.1","conditions":[{"type":"Ready","status":"True"}]}`)
			}
			parameters, timeout := map[string]string{"duration": "100ms"}, brief
			for parameter := range strings.FieldsSeq(fill(c.parameters)) {
				name, value, _ := strings.Cut(parameter, "=")
				parameters[name] = value
			}
			if c.verdict == reports.Resilient {
				timeout = ample
			}
			experiment := checking(fault(c.faultType, parameters, timeout), checks...)
			experiment.Spec.Hypothesis.ExpectedRecovery.Duration, experiment.Spec.SteadyState.Timeout.Duration = timeout, ample

			result := l.runUnderPrintedRoles(experiment)

			assert.Equal(l, result.Verdict, c.verdict, asJSON(l, result))
			assert.Check(l, len(result.Timeline) > 0, "the fault was not injected: %s", result.Reason)
		}
	}
	assert.Check(t, is.Len(untried, 0))
	together(t, runs)
}

// No pod runs here to answer, so this only shows that the API server tries to pass the requests on.
func TestThePrintedRolesCoverHTTPChecksMetricsAndTheOperatorsPods(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deployWithPods(1)
	l.apply(plainConfigMap)
	measured := deletion("ConfigMap", "plain", brief)
	measured.Spec.Target.Resource = "Deployment/web"
	measured.Spec.Target.Metrics = &experiments.Metrics{Pod: l.podsOf("web")[0].Name}
	// It has no plan, since no pod matches.
	checked := checking(fault("PodKill", map[string]string{"labelSelector": "app=none"}, brief), experiments.Check{Type: experiments.HTTP, Service: "web", Port: "http"})
	preflight, err := l.runner(runner.Options{}).Preflight(l.Context(), []experiments.Experiment{measured, checked})
	assert.NilError(l, err)
	l.confineTo(preflight)

	assert.Check(t, is.Contains(fmt.Sprint(l.preflight(checked).Experiments[0].Unsteady), "no endpoints available"))
	result := l.run(measured)
	assertVerdict(t, result, reports.Failed, reports.NotRecreated)
	assert.Check(t, !strings.Contains(asJSON(t, result), "forbidden"), result.Notes)
}
