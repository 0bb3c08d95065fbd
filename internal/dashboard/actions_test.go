package dashboard_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/dashboard"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/runner"
)

func TestWithNoControllerItSaysSo(t *testing.T) {
	l := newLab(t, dashboard.Options{})
	editor := l.member("editor")
	editor.await("session", `"controller":"Absent"`)
	editor.post(l.in("scans"), document("Scan", "idle", "serviceAccountName: chaos, kind: WebApp")).is(http.StatusCreated)
	editor.get("/views/"+l.at("scans", "idle")).is(http.StatusOK, "No controller is running", "No controller has taken it up")
	needController(t)
	editor.await("session", `"controller":"Running"`)
	editor.get(l.in("/views/runs")).is(http.StatusOK).lacks("No controller")
}

func TestADryRunGivesThePlanAndTheGatesAnswer(t *testing.T) {
	t.Parallel()
	l := newLab(t, dashboard.Options{})
	l.operator()
	l.webApp("web")
	l.configMap("plain")
	editor := l.member("editor")
	plan := func(kind, spec string) reply { return editor.post(l.in("plan"), document(kind, "a", spec)) }

	plan("ChaosExperiment", lasting("plain")).is(http.StatusOK, `"allowed":true`, `"action":"Delete"`, "planned as the ServiceAccount")
	plan("ChaosExperiment", strings.Replace(lasting("plain"), "true", "false", 1)).is(http.StatusOK, `"allowed":false`, "allowDangerous")
	plan("ChaosExperiment", lasting("a, namespace: kube-system")).is(http.StatusOK, `"allowed":false`, "protected")
	plan("ChaosExperiment", strings.Replace(lasting("plain"), "chaos", "default", 1)).is(http.StatusOK, `"allowed":false`, "you may not act as the ServiceAccount "+l.namespace+"/default")
	l.admin().post(l.in("plan"), document("ChaosExperiment", "a", strings.Replace(lasting("plain"), "chaos", "nobody", 1))).is(http.StatusOK, `"allowed":false`, "does not exist")
	plan("ChaosExperiment", "remoteCluster: far, "+lasting("plain")).is(http.StatusOK, `"allowed":false`, "RemoteCluster")
	plan("Schedule", `schedule: "@daily", workflow: {serviceAccountName: chaos, steps: [{name: rest, pause: 1h}, {name: all, scan: {kind: WebApp, name: web, allowDangerous: true}}]}`).
		is(http.StatusOK, `"allowed":true`, "web-config", `"kind":"Service"`)

	// The controller keeps the backups, so an account needs no rights on Secrets.
	l.apply(`apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: narrow}
rules: [{apiGroups: ["", chaos.operatorchaos.io], resources: [configmaps, chaosexperiments], verbs: ["*"]},
  {apiGroups: [""], resources: [serviceaccounts], resourceNames: [chaos], verbs: [use]}]`)
	narrow := l.account("narrow", "Role", "narrow")
	l.admin().post(l.in("plan"), document("ChaosExperiment", "a", strings.Replace(lasting("plain"), "chaos", "narrow", 1))).is(http.StatusOK, `"allowed":true`)
	narrow.post(l.in("plan"), document("ChaosExperiment", "a", lasting("plain"))).is(http.StatusOK, "planned with your own rights")

	assert.Assert(t, l.isIntact("plain"))
	editor.get(l.in("experiments")).is(http.StatusOK, `"items":[]`)
	editor.get(l.in("targets")+"&kind=svc&account=chaos").is(http.StatusOK, `"owner":"WebApp/web"`)
	editor.get(l.in("targets") + "&kind=Nonsense").is(http.StatusUnprocessableEntity)
}

func TestADryRunNamesARiskAndAcceptsIt(t *testing.T) {
	t.Parallel()
	l := newLab(t, dashboard.Options{})
	// The role admin may not list WebApps, which a custom resource could own.
	tenant := l.account("tenant", "ClusterRole", "admin")
	l.apply(document("Schedule", "target", `schedule: "@daily", suspend: true, scan: {kind: WebApp}`))
	plan := func(risks string) reply {
		return tenant.post(l.in("plan"), document("ChaosExperiment", "a", `serviceAccountName: tenant, blastRadius: {allowDangerous: true, allowRisks: [`+risks+`]},
  injection: {type: ResourceDeletion, parameters: {kind: Schedule, name: target}}`))
	}
	plan("").is(http.StatusOK, `"allowed":false`, "allowRisks: [unlisted-dependents] accepts that")
	plan("unlisted-dependents").is(http.StatusOK, `"allowed":true`)
	tenant.post(l.in("plan"), document("Scan", "a", "kind: WebApp, allowRisks: [all]")).is(http.StatusUnprocessableEntity, "spec.allowRisks[0]", "lost-status")
	tenant.get(l.in("/views/design")).is(http.StatusOK, `data-path="blastRadius.allowRisks"`, `data-path="allowRisks"`)
}

func TestADocumentCannotUseTheDashboardsMachine(t *testing.T) {
	t.Parallel()
	l := newLab(t, dashboard.Options{})
	bait := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the dashboard fetched a URL") }))
	defer bait.Close()
	for cause, spec := range map[string]string{
		"checks[0].url":     lasting("a") + `, steadyState: {checks: [{type: http, url: "` + bait.URL + `"}]}`,
		"metrics.url":       lasting("a") + `, target: {metrics: {url: "` + bait.URL + `"}}`,
		"would open a port": `injection: {type: WebhookLatency, parameters: {resources: configmaps, apiGroups: "*", delay: 1s}}`,
		"line 4: unknown":   `injection: {type: redis.latency}`,
	} {
		for _, path := range []string{"plan", "experiments"} {
			l.admin().post(l.in(path), document("ChaosExperiment", "a", spec)).is(http.StatusUnprocessableEntity, cause)
		}
	}
}

func TestCreateSuspendAndResume(t *testing.T) {
	t.Parallel()
	needController(t)
	l := newLab(t, dashboard.Options{})
	l.operator()
	l.webApp("web")
	editor, viewer := l.member("editor"), l.member("viewer")
	often := document("Schedule", "often", `schedule: "@every 1s", suspend: true, experiment: {`+lasting("web-config")+`}`)
	editor.post(l.in("experiments"), often).is(http.StatusUnprocessableEntity, "takes a ChaosExperiment")
	editor.post(l.in("schedules"), often+"\n---\n"+often).is(http.StatusUnprocessableEntity, "one document")
	editor.post(l.in("schedules"), "").is(http.StatusUnprocessableEntity, "empty")
	editor.post(l.in("schedules"), strings.Replace(often, "often", "often, namespace: default", 1)).is(http.StatusBadRequest, "metadata.namespace")
	editor.post(l.in("schedules"), often).is(http.StatusCreated, `"suspended":true`)
	editor.post(l.in("schedules"), often).is(http.StatusConflict, "already exists")
	editor.post(l.in("schedules")+"&rename=true", often).is(http.StatusCreated, `"name":"often-`)

	viewer.post(l.at("schedules", "often")+"/resume", "").is(http.StatusForbidden)
	editor.post(l.at("schedules", "none")+"/resume", "").is(http.StatusNotFound, `"reason":"NotFound"`)
	editor.post(l.at("schedules", "often")+"/resume", "").is(http.StatusOK).lacks("suspended\":")
	// A Schedule's runs are one experiment, whatever their names.
	viewer.await(l.in("results")+"&experiment=often", `"verdict":"Resilient"`)
	editor.post(l.at("schedules", "often")+"/suspend", "").is(http.StatusOK, `"suspended":true`)
}

func deletion(kind, name string) experiments.Experiment {
	return experiments.Experiment{Metadata: experiments.Metadata{Name: "by-hand"}, Spec: experiments.Spec{
		Injection:   experiments.Injection{Type: "ResourceDeletion", Parameters: map[string]string{"kind": kind, "name": name}},
		Hypothesis:  experiments.Hypothesis{RecoveryTimeout: metav1.Duration{Duration: 10 * time.Second}},
		BlastRadius: experiments.BlastRadius{AllowDangerous: true},
	}}
}

// byHand keeps its journals beside their targets.
func (l *lab) byHand() *runner.Runner {
	r, err := runner.New(l.config, runner.Options{Namespace: l.namespace, BackupNamespace: l.namespace, Settle: 300 * time.Millisecond})
	assert.NilError(l, err)
	return r
}

func TestAFaultIsRevertedAndAKeptBackupRestored(t *testing.T) {
	t.Parallel()
	l := newLab(t, dashboard.Options{})
	l.operator()
	l.webApp("web", refoperator.RegenerateSecret)
	l.configMap("plain")
	password := func() string {
		secrets, err := l.typed.CoreV1().Secrets(l.namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/managed-by!=operator-chaos"})
		assert.NilError(t, err)
		return string(secrets.Items[0].Data["password"])
	}
	before, owner := password(), l.account("owner", "ClusterRole", "cluster-admin")
	held, _ := l.byHand().Create(t.Context(), deletion("ConfigMap", "plain"))
	assert.Assert(t, !l.isIntact("plain"), held.Reason)
	owner.get(l.in("overview")).is(http.StatusOK, `"state":"Held"`, held.UID)
	l.member("editor").post(l.in("backups/"+held.UID+"/revert"), "").is(http.StatusForbidden)
	owner.post(l.in("backups/"+held.UID+"/restore"), "").is(http.StatusConflict, "not a kept backup")
	owner.post(l.in("backups/"+held.UID+"/revert"), "").is(http.StatusOK, `"action":"Restored"`)
	assert.Assert(t, l.isIntact("plain"))
	owner.post(l.in("backups/"+held.UID+"/revert"), "").is(http.StatusNotFound)

	kept := l.byHand().Run(t.Context(), deletion("Secret", "web-credentials"))
	assert.Assert(t, kept.Backup != nil && password() != before, "%+v", kept)
	owner.get(l.in("/views/backups")).is(http.StatusOK, "Kept", kept.UID+"/restore").lacks(before)
	owner.post(l.in("backups/"+kept.UID+"/restore"), "").is(http.StatusOK, `"action":"Restored"`).lacks(before)
	assert.Equal(t, password(), before)
}
