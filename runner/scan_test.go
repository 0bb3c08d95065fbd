package runner_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// missable is a scan's timeout where some objects come back and some do not.
const missable = 6 * time.Second

func (l *lab) scan(options runner.ScanOptions) reports.Report {
	l.Helper()
	report, err := l.runner(runner.Options{}).Scan(l.Context(), options)
	assert.NilError(l, err)
	return report
}

var generatedSuffix = regexp.MustCompile(`^(Pod|ReplicaSet|EndpointSlice)/web-.*`)

// targetsOf returns each result's Kind/name, with * for what a controller made up.
func targetsOf(report reports.Report) string {
	var targets []string
	for _, result := range report.Results {
		targets = append(targets, generatedSuffix.ReplaceAllString(result.Target.Kind+"/"+result.Target.Name, "$1/*"))
	}
	return strings.Join(targets, " ")
}

func ownedBy(owners ...*unstructured.Unstructured) string { return sandboxtest.OwnedBy(owners...) }

// applyAsOperator makes objects that seem to be the reference operator's.
func (l *lab) applyAsOperator(documents string) {
	l.Helper()
	sandboxtest.ApplyAs(l, managers.Creators(l.find("Service", "web"))[0], l.namespace, documents)
}

// deployWithPods waits until the controller manager has made all that a WebApp leads to.
func (l *lab) deployWithPods(replicas int32) {
	l.Helper()
	l.deploy("web", refoperator.Spec{Replicas: &replicas})
	l.await("pods and a slice", func() bool {
		pods, err := l.client.Typed.CoreV1().Pods(l.namespace).List(l.Context(), metav1.ListOptions{})
		assert.NilError(l, err)
		found, err := l.client.Typed.DiscoveryV1().EndpointSlices(l.namespace).List(l.Context(), metav1.ListOptions{})
		assert.NilError(l, err)
		return len(pods.Items) == int(replicas) && len(found.Items) == 1
	})
}

// configAndCredentials has a vowel, so that it cannot match a generated name such as that of an EndpointSlice.
const configAndCredentials = "*/web-c*i*"

func TestScanFindsTheGapAndNothingElse(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", withBugs(refoperator.WokenBySecrets))
	report := l.scan(runner.ScanOptions{Kind: "webapp", Name: "web", AllowDangerous: true, RecoveryTimeout: missable, Suite: runner.SuiteOptions{Parallel: 4}})

	assert.Equal(t, targetsOf(report), "ConfigMap/web-config Secret/web-credentials Service/web")
	assertVerdict(t, report.Results[0], reports.Resilient)
	assertVerdict(t, report.Results[1], reports.Resilient)
	assertVerdict(t, report.Results[2], reports.Failed, reports.NotRecreated)
	assert.Check(t, cmp.Contains(report.Results[2].Violations[0].Hint, "does not watch"))
	assert.Check(t, cmp.Len(l.find("WebApp", "web").GetAnnotations(), 0))
	assert.Check(t, l.find("Service", "web") != nil)
}

func TestScanPlans(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deployWithPods(1)
	l.deploy("api", refoperator.Spec{})
	l.apply(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: labelled, labels: {app: web}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: stranger}}`)
	before := l.find("Service", "web").GetUID()
	const direct = "ConfigMap/web-config Deployment/web Secret/web-credentials Service/web"

	for _, test := range []struct {
		options runner.ScanOptions
		want    string
	}{
		{runner.ScanOptions{Name: "web"}, direct},
		{runner.ScanOptions{Name: "web", Depth: 2}, "ReplicaSet/* EndpointSlice/* " + direct},
		{runner.ScanOptions{Name: "web", Depth: 9}, "Pod/* ReplicaSet/* EndpointSlice/* " + direct},
		{runner.ScanOptions{Name: "web", Selector: "app=web"}, direct + " ConfigMap/labelled"},
		{runner.ScanOptions{Name: "web", Selector: "app.kubernetes.io/instance=web"}, direct},
		{runner.ScanOptions{Name: "web", Include: []string{"svc", "deployments.apps"}}, "Deployment/web Service/web"},
		{runner.ScanOptions{Name: "web", Exclude: []string{configAndCredentials}}, "Deployment/web Service/web"},
		{runner.ScanOptions{Name: "web", Depth: 3, Include: []string{"Pod", "Secret"}, Exclude: []string{"secret/web-credentials"}}, "Pod/*"},
		{runner.ScanOptions{}, "ConfigMap/api-config Secret/api-credentials Service/api " + direct},
	} {
		test.options.Kind = "WebApp"
		report := l.scan(test.options)
		assert.Check(t, cmp.Equal(targetsOf(report), test.want), "%+v", test.options)
		for _, result := range report.Results {
			planned := result.DryRun && len(result.Plan) > 0
			assert.Check(t, result.Verdict == reports.Skipped && planned != (result.Reason == "Kubernetes makes it, not the operator"), "%+v", result)
		}
		assert.Check(t, cmp.Contains(fmt.Sprint(report.Notes), "--allow-dangerous"))
	}

	report, err := l.runner(runner.Options{DryRun: true}).Scan(t.Context(), runner.ScanOptions{Kind: "WebApp", Name: "web", AllowDangerous: true})
	assert.NilError(t, err)
	assertVerdicts(t, report, reports.Skipped, reports.Skipped, reports.Skipped, reports.Skipped)
	assert.Equal(t, l.find("Service", "web").GetUID(), before)
}

func TestScanOfTangledOwners(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	configMap := func(name string, owners ...*unstructured.Unstructured) *unstructured.Unstructured {
		return l.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, labels: {app: web}, %s}}`, name, ownedBy(owners...)))[0]
	}
	owner := configMap("owner", configMap("above"))
	configMap("c", configMap("b", owner, configMap("a", owner)))

	report := l.scan(runner.ScanOptions{Kind: "ConfigMap", Name: "owner", Depth: 2, Selector: "app=web"})
	assert.Equal(t, targetsOf(report), "ConfigMap/c ConfigMap/a ConfigMap/b")
}

func TestScanRejects(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", refoperator.Spec{})
	before := l.find("Service", "web").GetUID()
	for _, test := range []struct {
		options runner.ScanOptions
		message string
		invalid bool
	}{
		{runner.ScanOptions{Kind: "WebAp"}, "WebAp", true},
		{runner.ScanOptions{Kind: "WebApp", Exclude: []string{"Servise"}}, `"Servise" can match nothing`, true},
		{runner.ScanOptions{Kind: "WebApp", Exclude: []string{"Service/["}}, "is not KIND or KIND/NAME", true},
		{runner.ScanOptions{Kind: "WebApp", Include: []string{"Pod"}}, "leave none of the 3", true},
		{runner.ScanOptions{Kind: "WebApp", Selector: "a b"}, `selector "a b"`, true},
		{runner.ScanOptions{Kind: "WebApp", Selector: " "}, "objects with no labels", true},
		{runner.ScanOptions{Kind: "WebApp", Selector: "a!=b"}, "objects with no labels", true},
		{runner.ScanOptions{Kind: "WebApp", RecoveryTimeout: 2 * time.Hour}, "recoveryTimeout", true},
		{runner.ScanOptions{Kind: "WebApp", RecoveryTimeout: -time.Second}, "recoveryTimeout", true},
		{runner.ScanOptions{Kind: "WebApp", Name: "absent"}, "does not exist", false},
		{runner.ScanOptions{Kind: "Job"}, "there is no Job", false},
		{runner.ScanOptions{Kind: "ConfigMap", Name: "web-config"}, "give --selector", false},
		{runner.ScanOptions{Kind: "ConfigMap", Name: "web-config", Selector: "a=b"}, `nothing matches the selector "a=b"`, false},
		{runner.ScanOptions{Kind: "WebApp", Emit: func([]experiments.Experiment) error { return errors.New("disk full") }}, "disk full", false},
	} {
		test.options.AllowDangerous = true
		_, err := l.runner(runner.Options{}).Scan(t.Context(), test.options)
		assert.Check(t, cmp.ErrorContains(err, test.message))
		assert.Check(t, errors.Is(err, runner.ErrInvalidScan) == test.invalid, "%v", err)
	}
	assert.Equal(t, l.find("Service", "web").GetUID(), before)
}

func TestScanFollowsGeneratedNames(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	generated := `{apiVersion: v1, kind: ConfigMap, data: {a: b}, metadata: {generateName: worker-, ` + ownedBy(l.apply(plainConfigMap)[0]) + `}}`
	l.apply(generated)
	report, err := l.runner(atFault(func() { l.apply(generated) })).Scan(t.Context(), runner.ScanOptions{
		Kind: "ConfigMap", Name: "plain", AllowDangerous: true, Suite: runner.SuiteOptions{Repeat: 2},
	})

	assert.NilError(t, err)
	assert.Assert(t, cmp.Len(report.Results, 2))
	for _, result := range report.Results {
		assertVerdict(t, result, reports.Resilient)
	}
	assert.Check(t, report.Results[0].Target != report.Results[1].Target)
	var written bytes.Buffer
	assert.NilError(t, report.WriteJSON(&written))
	assert.NilError(t, json.Unmarshal(written.Bytes(), &report))
	assert.Check(t, cmp.Len(report.Repeats, 1))
}

func TestScanOfAKindRunsOwnersSideBySide(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("a", refoperator.Spec{})
	l.deploy("b", withBugs(refoperator.CreateOnce))
	log := faultLog{onFault: rendezvous(2)}
	report, err := l.runner(log.options()).Scan(t.Context(), runner.ScanOptions{
		Kind: "webapps", Include: []string{"Service"}, AllowDangerous: true, RecoveryTimeout: missable, Suite: runner.SuiteOptions{Parallel: 2},
	})
	assert.NilError(t, err)

	assertVerdicts(t, report, reports.Resilient, reports.Failed)
	assert.Equal(t, report.Results[1].Component, "WebApp/b")
	assert.Check(t, cmp.Contains(report.Results[1].Violations[0].Hint, "stayed missing"))
	assert.Check(t, log.gap(report.Results[0], report.Results[1]) < 0)
}

func TestScanDiagnosesWhatIsOnlyLabelled(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", withBugs(refoperator.DropOwner))
	assert.NilError(t, l.client.Typed.CoreV1().ConfigMaps(l.namespace).Delete(t.Context(), "web-config", metav1.DeleteOptions{}))
	l.await("a ConfigMap with no owner", func() bool { return l.find("ConfigMap", "web-config") != nil })
	l.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: forgotten, labels: {app.kubernetes.io/instance: web}}}`)
	report := l.scan(runner.ScanOptions{
		Kind: "WebApp", Name: "web", Selector: "app.kubernetes.io/instance=web", Include: []string{"cm"}, AllowDangerous: true, RecoveryTimeout: missable,
	})

	assert.Equal(t, targetsOf(report), "ConfigMap/forgotten ConfigMap/web-config")
	assertVerdict(t, report.Results[0], reports.Failed, reports.NotRecreated)
	assert.Check(t, cmp.Contains(report.Results[0].Violations[0].Hint, "after its owner was touched"))
	assertVerdict(t, report.Results[1], reports.Resilient)
}

func TestScanInfersTheSteadyState(t *testing.T) {
	t.Parallel()
	for bug, want := range map[refoperator.Bug]reports.Code{refoperator.Collateral: reports.CollateralDamage, refoperator.NeverReady: reports.NotRecovered} {
		t.Run(string(bug), func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			// With no node its Deployment is unready beforehand, and so need not be ready afterwards.
			l.deploy("web", refoperator.Spec{Bugs: []refoperator.Bug{bug}, Replicas: new(int32(1))})
			result := l.scan(runner.ScanOptions{Kind: "WebApp", Name: "web", Include: []string{"Service"}, AllowDangerous: true, RecoveryTimeout: missable}).Results[0]
			assert.Assert(t, len(result.Violations) == 1 && result.Violations[0].Code == want, "%+v", result)
		})
	}
}

func TestScanListsWhatItRefusesAndGoesOn(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", refoperator.Spec{})
	l.applyAsOperator(fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data, %[1]s}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: disk}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: old, %[1]s}
data: {}
---
apiVersion: v1
kind: Secret
metadata: {name: pull-secret, %[1]s}`, ownedBy(l.find("WebApp", "web"))))
	var emitted []experiments.Experiment
	report := l.scan(runner.ScanOptions{
		Kind: "WebApp", Name: "web", Exclude: []string{configAndCredentials}, AllowDangerous: true, Suite: runner.SuiteOptions{FailFast: true},
		Emit: func(all []experiments.Experiment) error { emitted = all; return nil },
	})

	assert.Equal(t, targetsOf(report), "ControllerRevision/old PersistentVolumeClaim/data Secret/pull-secret Service/web")
	assertVerdicts(t, report, reports.Skipped, reports.Refused, reports.Refused, reports.Resilient)
	for i, reason := range []string{"history", "bound to the volume disk", "deny-list"} {
		assert.Check(t, cmp.Contains(report.Results[i].Reason, reason))
	}
	assert.Equal(t, report.ExitCode(reports.Degraded), reports.ExitOK)
	assert.Check(t, cmp.Len(emitted, 1), "a refused experiment would fail every later run of the folder")
}

func TestScanOfAClusterScopedOwner(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	owner := l.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ` + l.namespace + `}}`)[0]
	l.apply(fmt.Sprintf(`
{apiVersion: v1, kind: ConfigMap, metadata: {name: child, %[1]s}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[2]s-child, %[1]s}}`, ownedBy(owner), l.namespace))
	report := l.scan(runner.ScanOptions{Kind: "ClusterRole", Name: l.namespace, AllowDangerous: true, RecoveryTimeout: brief})

	assertVerdicts(t, report, reports.Failed, reports.Refused)
	assert.Check(t, cmp.Contains(report.Results[1].Reason, "cluster-scoped"))
	assert.Check(t, cmp.Contains(fmt.Sprint(report.Notes), "only "+l.namespace+" was scanned"))
	assert.Check(t, l.find("ConfigMap", "child") != nil)
}

func TestScanReportsAForbiddenGroup(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deployWithPods(1)
	l.config = sandboxtest.Confined(t, l.namespace, rbacv1.PolicyRule{
		APIGroups: []string{"", "coordination.k8s.io", "discovery.k8s.io", "demo.operatorchaos.io"}, Resources: []string{"*"}, Verbs: []string{"*"},
	})
	report := l.scan(runner.ScanOptions{Kind: "WebApp", Name: "web", Selector: "a=b", Exclude: []string{"Secret", "Service"}, AllowDangerous: true})

	assert.Equal(t, targetsOf(report), "ConfigMap/web-config")
	assertVerdict(t, report.Results[0], reports.Resilient)
	assert.Check(t, cmp.Regexp(`may not list: .*\.apps`, fmt.Sprint(report.Notes)))
	assert.Check(t, !strings.Contains(fmt.Sprint(report.Results[0].Notes), "may not list"), "said once, not for each object")
}

// Not parallel: every client of the cluster would see the group.
func TestScanReportsAGroupThatIsDown(t *testing.T) {
	l := newLab(t)
	l.deploy("web", refoperator.Spec{})
	broken := l.apply(`
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.down.operatorchaos.io}
spec: {group: down.operatorchaos.io, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: absent, namespace: ` + l.namespace + `}}`)[0]
	resource, err := l.client.Resolve(t.Context(), broken.GetAPIVersion(), broken.GetKind())
	assert.NilError(t, err)
	defer func() {
		assert.NilError(t, l.client.Objects(resource, "").Delete(t.Context(), broken.GetName(), metav1.DeleteOptions{}))
		l.await("the group to go", func() bool { return !l.hasGroupDown() })
	}()
	l.await("the group to be down", l.hasGroupDown)
	options := runner.ScanOptions{Kind: "WebApp", Name: "web", Include: []string{"Service"}, AllowDangerous: true}
	assertVerdicts(t, l.scan(options), reports.Refused)

	report, err := l.runner(runner.Options{AllowRisks: []experiments.Risk{experiments.UnlistedDependents}}).Scan(t.Context(), options)

	assert.NilError(t, err)
	assertVerdicts(t, report, reports.Resilient)
	assert.Check(t, cmp.Contains(fmt.Sprint(report.Notes), "down: down.operatorchaos.io/v1"))
}

func (l *lab) hasGroupDown() bool {
	_, _, err := l.client.Typed.Discovery().ServerGroupsAndResources()
	return err != nil
}

func TestEmittedFilesLoadAndRun(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.deploy("web", withBugs(refoperator.MissingWatch))
	l.applyAsOperator(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "Web:1.10", ` + ownedBy(l.find("WebApp", "web")) + `}}`)
	folder := t.TempDir()
	l.scan(runner.ScanOptions{Kind: "WebApp", Name: "web", Exclude: []string{"Secret"}, RecoveryTimeout: missable, Emit: func(all []experiments.Experiment) error {
		for _, experiment := range all {
			text, err := experiment.YAML()
			assert.NilError(t, err)
			assert.NilError(t, os.WriteFile(filepath.Join(folder, experiment.Metadata.Name+".yaml"), text, 0o600))
		}
		return nil
	}})

	loaded, err := experiments.Loader{Types: injectors.Types(injectors.Builtin())}.Load(folder)
	assert.NilError(t, err)
	assert.Check(t, cmp.Len(loaded.Notes, 0))
	// The files name their namespace.
	plain, err := runner.New(l.config, runner.Options{})
	assert.NilError(t, err)
	report := plain.Suite(t.Context(), loaded.Experiments, runner.SuiteOptions{})
	assert.Equal(t, targetsOf(report), "ConfigMap/web-config Role/Web:1.10 Service/web")
	assertVerdicts(t, report, reports.Resilient, reports.Failed, reports.Failed)
}

func TestScanKeepsToTheNamespaceThatItNames(t *testing.T) {
	t.Parallel()
	l, other := newLab(t), newLab(t)
	other.deploy("web", refoperator.Spec{})

	report, err := l.runner(runner.Options{}).Scan(t.Context(), runner.ScanOptions{Kind: "WebApp", Namespace: other.namespace})

	assert.NilError(t, err)
	assert.Equal(t, report.Results[0].Target.Namespace, other.namespace)
}
