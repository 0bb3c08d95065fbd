package controller_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

func get(t *testing.T, address, path string) string {
	t.Helper()
	response, err := http.Get("http://" + address + path)
	assert.NilError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	assert.NilError(t, err)
	return string(body)
}

func TestASoundOperatorIsResilient(t *testing.T) {
	l := newLab(t)
	l.webApp(refoperator.Spec{})
	l.create(api.ExperimentKind, "x", deletion("Service", "web", "1m"))
	status := l.awaitVerdict(api.ExperimentKind, "x", reports.Resilient)
	assert.Equal(t, *status.Score, 100)
	assert.Equal(t, status.Results[0].UID, status.UID)
	for _, condition := range []string{api.FinishedCondition, api.PassedCondition, api.RevertedCondition} {
		assert.Check(t, meta.IsStatusConditionTrue(status.Conditions, condition), condition)
	}
	l.await("the finalizer to go", func() bool { return len(l.find("ChaosExperiment", "x").GetFinalizers()) == 0 })
	l.awaitEvent("Injected")
	l.awaitEvent("Resilient")
	metrics := get(t, shared.MetricsAddr, "/metrics")
	assert.Check(t, is.Contains(metrics, `operator_chaos_verdicts_total{namespace="`+l.namespace+`",type="ResourceDeletion",verdict="Resilient"} 1`))
	assert.Check(t, is.Contains(metrics, `operator_chaos_recovery_duration_seconds_count{namespace="`+l.namespace+`",type="ResourceDeletion"} 1`))
	assert.Equal(t, get(t, shared.HealthAddr, "/readyz"), "ok")
}

// Run beside the ConfigMap's, the Service's test would be repaired by accident.
func TestExperimentsUnderOneOwnerTakeTurns(t *testing.T) {
	l := newLab(t)
	l.webApp(refoperator.Spec{Bugs: []refoperator.Bug{refoperator.MissingWatch}})
	l.create(api.ExperimentKind, "service", deletion("Service", "web", "6s"))
	l.awaitGone("Service", "web")
	l.create(api.ExperimentKind, "config", deletion("ConfigMap", "web-config", "1m"))
	status := l.awaitVerdict(api.ExperimentKind, "service", reports.Failed)
	assert.Equal(t, status.Violations[0].Code, reports.NotRecreated)
	assert.Equal(t, status.Results[0].Revert, reports.Restored)
	assert.Assert(t, meta.IsStatusConditionFalse(status.Conditions, api.PassedCondition))
	l.awaitVerdict(api.ExperimentKind, "config", reports.Resilient)
}

func TestDeletingRevertsBeforeTheFinalizerGoes(t *testing.T) {
	l := newLab(t)
	l.configMaps("a")
	l.create(api.ExperimentKind, "x", lasting("a"))
	l.awaitGone("ConfigMap", "a")
	status := l.awaitPhase(api.ExperimentKind, "x", api.Running)
	assert.Equal(t, status.Faults[0].Target.Name, "a")
	assert.Check(t, is.Regexp(`(?m)^operator_chaos_faults_in_force [1-9]`, get(t, shared.MetricsAddr, "/metrics")))

	assert.NilError(t, l.objects(api.ExperimentKind).Delete(t.Context(), "x", metav1.DeleteOptions{}))
	l.awaitGone("ChaosExperiment", "x")
	assert.Assert(t, l.isIntact("a"))
	assert.Equal(t, l.journals(), 0)
}

func TestAnExperimentGainsNoRights(t *testing.T) {
	l := newLab(t)
	other := labIn(t, l.config, "")
	l.configMaps("a")
	other.configMaps("a")
	l.account("reader", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"get", "list", "watch"}})
	before, otherBefore := l.find("ConfigMap", "a").GetUID(), other.find("ConfigMap", "a").GetUID()
	for name, c := range map[string]struct{ spec, want string }{
		"reader":    {as("reader", lasting("a")), "delete"},
		"nobody":    {as("nobody", lasting("a")), "the ServiceAccount " + l.namespace + "/nobody does not exist"},
		"elsewhere": {lasting("a, namespace: " + other.namespace), "forbidden"},
	} {
		l.create(api.ExperimentKind, name, c.spec)
		status := l.awaitPhase(api.ExperimentKind, name, api.Finished)
		assert.Check(t, status.Verdict == reports.Refused || status.Verdict == reports.Inconclusive, "%+v", status)
		assert.Check(t, is.Contains(status.Message, c.want))
	}
	assert.Equal(t, l.find("ConfigMap", "a").GetUID(), before)
	assert.Equal(t, other.find("ConfigMap", "a").GetUID(), otherBefore)

	l.namespace = backup.SystemNamespace
	l.create(api.ExperimentKind, other.namespace, as("operator-chaos-cleaner", lasting("a, namespace: "+other.namespace)))
	assert.Check(t, is.Contains(l.awaitVerdict(api.ExperimentKind, other.namespace, reports.Refused).Message, "the controller's own"))
}

func TestABadResourceEndsRefused(t *testing.T) {
	l := newLab(t)
	l.configMaps("a")
	for i, c := range []struct {
		kind       api.Kind
		spec, want string
	}{
		{api.ExperimentKind, lasting("a, namspace: b"), `unknown parameter "namspace" for ResourceDeletion (did you mean "namespace"?)`},
		{api.ExperimentKind, strings.Replace(lasting("a"), "true", "false", 1), "allowDangerous"},
		{api.ExperimentKind, deletion("ConfigMap", "a", "99999999999h"), "is not a duration"},
		{api.ExperimentKind, lasting("a") + ", remoteCluster: far", "RemoteCluster " + l.namespace + "/far does not exist"},
		{api.ExperimentKind, "injection: {type: " + strings.Repeat("x", 300<<10) + "}", "larger than the limit"},
		{api.WorkflowKind, "steps: [{name: a, serial: [{name: b, pause: [1]}]}]", "must be a single value"},
		{api.StatusCheckKind, "checks: [{type: redy}]", `did you mean "ready"?`},
		{api.ScanKind, "serviceAccountName: chaos, kind: Servic", "Servic"},
	} {
		name := fmt.Sprint("x", i)
		l.create(c.kind, name, c.spec)
		assert.Check(t, is.Contains(l.awaitVerdict(c.kind, name, reports.Refused).Message, c.want))
	}
	assert.Assert(t, l.isIntact("a"))
}

func TestARunCannotDeleteItself(t *testing.T) {
	l := newLab(t)
	_, err := l.typed.RbacV1().ClusterRoleBindings().Create(t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: l.namespace}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: l.namespace, Name: "chaos"}},
	}, metav1.CreateOptions{})
	assert.NilError(t, err)
	for name, spec := range map[string]string{
		"itself":        deletion("ChaosExperiment", "itself", "1s"),
		"its-namespace": "serviceAccountName: chaos, blastRadius: {allowDangerous: true}, injection: {type: NamespaceDeletion, parameters: {namespace: " + l.namespace + "}}",
	} {
		l.create(api.ExperimentKind, name, spec)
		assert.Check(t, is.Regexp(name+".*forbiddenResources", l.awaitVerdict(api.ExperimentKind, name, reports.Refused).Message))
	}
}

func TestASecretsValueStaysOutOfStatusAndEvents(t *testing.T) {
	l := newLab(t)
	_, err := l.typed.CoreV1().Secrets(l.namespace).Create(t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}, StringData: map[string]string{"key": "hush-old"}}, metav1.CreateOptions{})
	assert.NilError(t, err)
	l.create(api.ExperimentKind, "x", `serviceAccountName: chaos, hypothesis: {recoveryTimeout: 2s}, blastRadius: {allowDangerous: true},
		injection: {type: ConfigDrift, parameters: {resourceType: Secret, name: s, key: key, value: hush-new}}`)
	status := l.awaitVerdict(api.ExperimentKind, "x", reports.Failed)
	l.awaitEvent("Failed")
	events, err := l.typed.CoreV1().Events(l.namespace).List(t.Context(), metav1.ListOptions{})
	assert.NilError(t, err)
	shown, err := json.Marshal([]any{status, events})
	assert.NilError(t, err)
	for _, value := range []string{"hush-", "aHVzaC"} {
		assert.Check(t, !strings.Contains(string(shown), value), "%s", shown)
	}
}

func TestAScan(t *testing.T) {
	l := newLab(t)
	l.webApp(refoperator.Spec{})
	l.create(api.ScanKind, "x", "serviceAccountName: chaos, kind: WebApp, name: web, exclude: [Secret], allowDangerous: true")
	status := l.awaitVerdict(api.ScanKind, "x", reports.Resilient)
	judged := 0
	for _, result := range status.Results {
		if result.Verdict == reports.Resilient {
			judged++
		}
	}
	assert.Equal(t, judged, 2)
}

func TestAScanAcceptsRisksButNeverDeletesItself(t *testing.T) {
	l := newLab(t)
	own := func(name string, owner *unstructured.Unstructured) *unstructured.Unstructured {
		_, err := l.typed.CoreV1().ConfigMaps(l.namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Name: name, OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())},
		}}, metav1.CreateOptions{})
		assert.NilError(t, err)
		return l.find("ConfigMap", name)
	}
	l.configMaps("top")
	child := own("child", l.find("ConfigMap", "top"))
	own("spared", child)
	const scan = "serviceAccountName: chaos, kind: ConfigMap, name: top, exclude: [ConfigMap/spared*], recoveryTimeout: 1s, allowDangerous: true"
	const accepting = scan + ", allowRisks: [excluded-dependents, unlisted-dependents]"
	l.create(api.ScanKind, "careful", scan)
	l.awaitVerdict(api.ScanKind, "careful", reports.Skipped)

	spec, err := yaml.YAMLToJSON([]byte("{" + accepting + "}"))
	assert.NilError(t, err)
	owned, err := api.New(api.ScanKind, experiments.Metadata{Name: "owned"}, json.RawMessage(spec))
	assert.NilError(t, err)
	owned.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(child, child.GroupVersionKind())})
	_, err = l.objects(api.ScanKind).Create(t.Context(), owned, metav1.CreateOptions{})
	assert.NilError(t, err)
	assert.Check(t, is.Regexp("Scan .*owned", l.awaitVerdict(api.ScanKind, "owned", reports.Skipped).Results[0].Reason))
	assert.NilError(t, l.objects(api.ScanKind).Delete(t.Context(), "owned", metav1.DeleteOptions{}))
	l.awaitGone("Scan", "owned")

	l.create(api.WorkflowKind, "accepting", "steps: [{name: a, scan: {"+accepting+"}}]")
	l.awaitVerdict(api.WorkflowKind, "accepting", reports.Failed)
}

func (l *lab) startTwoFaults(workflow, firstSteps string) {
	l.Helper()
	l.configMaps("a", "b")
	l.create(api.WorkflowKind, workflow, `serviceAccountName: chaos, steps: [`+firstSteps+`
		{name: both, parallel: [{name: a, experiment: {`+lasting("a")+`}}, {name: b, experiment: {`+lasting("b")+`}}]}, {name: last, pause: 1h}]`)
	l.awaitGone("ConfigMap", "a")
	l.awaitGone("ConfigMap", "b")
}

const canaryCheck = "mode: Continuous, interval: 200ms, failureThreshold: 2, checks: [{type: resourceExists, kind: ConfigMap, name: canary}]"

func TestAGuardAbortsItsWorkflow(t *testing.T) {
	l := newLab(t)
	l.configMaps("canary")
	l.startTwoFaults("w", "{name: guard, abortOnFailure: true, statusCheck: {"+canaryCheck+"}},")
	awaitStatus(l, api.WorkflowKind, "w", func(s api.RunStatus) bool { return len(s.Faults) == 2 && s.Steps[3].Phase == api.Running })

	assert.NilError(t, l.typed.CoreV1().ConfigMaps(l.namespace).Delete(t.Context(), "canary", metav1.DeleteOptions{}))
	status := l.awaitVerdict(api.WorkflowKind, "w", reports.Failed)
	assert.Check(t, is.Contains(status.Message, "canary does not exist"))
	assert.Equal(t, status.Steps[4].Verdict, reports.Skipped)
	assert.Assert(t, l.isIntact("a") && l.isIntact("b"))
}

func TestAStatusCheckAbortsAWorkflow(t *testing.T) {
	l := newLab(t)
	l.configMaps("canary")
	l.create(api.StatusCheckKind, "once", "serviceAccountName: chaos, abortWorkflow: w, checks: [{type: resourceExists, kind: ConfigMap, name: canary}]")
	l.create(api.StatusCheckKind, "always", "serviceAccountName: chaos, abortWorkflow: w, "+canaryCheck)
	l.startTwoFaults("w", "")
	l.awaitVerdict(api.StatusCheckKind, "once", reports.Resilient)

	assert.NilError(t, l.typed.CoreV1().ConfigMaps(l.namespace).Delete(t.Context(), "canary", metav1.DeleteOptions{}))
	l.awaitVerdict(api.StatusCheckKind, "always", reports.Failed)
	assert.Check(t, is.Contains(l.awaitVerdict(api.WorkflowKind, "w", reports.Inconclusive).Message, "the StatusCheck always was Failed"))
	assert.Assert(t, l.isIntact("a") && l.isIntact("b"))
}

func (l *lab) leaveExpiredFault(config *rest.Config, configMap string) {
	l.Helper()
	r, err := runner.New(config, runner.Options{Namespace: l.namespace})
	assert.NilError(l, err)
	e := experiments.Experiment{Metadata: experiments.Metadata{Name: "by-hand"}}
	e.Spec.Injection = experiments.Injection{Type: "ResourceDeletion", Parameters: map[string]string{"kind": "ConfigMap", "name": configMap}, TTL: metav1.Duration{Duration: time.Second}}
	e.Spec.BlastRadius.AllowDangerous = true
	result, expires := r.Create(l.Context(), e)
	assert.Assert(l, !expires.IsZero(), result.Reason)
}

func TestTheCommandLinesExpiredFaultsAreEnded(t *testing.T) {
	l := newLab(t)
	l.configMaps("by-admin", "by-tenant")
	l.leaveExpiredFault(l.config, "by-admin")
	l.leaveExpiredFault(l.account("operator-chaos", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}), "by-tenant")
	l.await("both to be back", func() bool { return l.isIntact("by-admin") && l.isIntact("by-tenant") && l.journals() == 0 })
}

func TestAStatusCheckWithTheFinalizerIsReleased(t *testing.T) {
	l := newLab(t)
	l.configMaps("a")
	l.create(api.StatusCheckKind, "x", "serviceAccountName: chaos, checks: [{type: resourceExists, apiVersion: v1, kind: ConfigMap, name: a}]")
	l.await("the finalizer", func() bool {
		_, err := api.SetFinalizer(t.Context(), l.objects(api.StatusCheckKind), l.find("StatusCheck", "x"), true)
		return err == nil
	})
	assert.NilError(t, l.objects(api.StatusCheckKind).Delete(t.Context(), "x", metav1.DeleteOptions{}))
	l.awaitGone("StatusCheck", "x")
}
