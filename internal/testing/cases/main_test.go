// Package cases acts out what other controllers and other runs do during a fault, on a real control plane with small
// stand-in operators. Each case must get its true verdict, and must end as it was, be refused, or exit with 4 and keep its backup.
package cases

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab/sandbox"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
	"github.com/operator-chaos/operator-chaos/verify"
)

func TestMain(m *testing.M) {
	os.Exit(sandboxtest.MainWith(m, sandbox.Options{EnforceOwnerRights: true},
		sandboxtest.CustomKind("example.com", "Database", "Namespaced"), sandboxtest.CustomKind("example.com", "Report", "Namespaced"),
		sandboxtest.CustomKind("example.com", "Platform", "Cluster"), sandboxtest.CustomKind("example.com", "Converted", "Cluster"),
		sandboxtest.CustomKind("example.com", "ServiceMonitor", "Namespaced"), sandboxtest.CustomKind("snapshot.storage.k8s.io", "VolumeSnapshot", "Namespaced")))
}

const (
	// ample is for a stand-in that is expected to succeed, on however busy a machine. A miss waits out brief.
	ample = time.Minute
	brief = 3 * time.Second

	database = `{apiVersion: example.com/v1, kind: Database, metadata: {name: db}, spec: {replicas: 2}}`
	podSpec  = `containers: [{name: main, image: example.invalid/main}]`
)

// site is one test's namespace. The test acts as the administrator, and operator-chaos as caller with options.
type site struct {
	*testing.T
	namespace string
	admin     *cluster.Client
	caller    *rest.Config
	options   runner.Options
	// manager is the field manager of the test's own writes.
	manager string
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{T: t, namespace: sandboxtest.Namespace(t), caller: sandboxtest.Shared(t).Config()}
	s.options = runner.Options{Namespace: s.namespace, Settle: time.Second}
	var err error
	s.admin, err = cluster.New(s.caller)
	assert.NilError(t, err)
	return s
}

// each runs every case in a site of its own.
func each(t *testing.T, all map[string]func(*site)) {
	t.Parallel()
	for name, run := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newSite(t))
		})
	}
}

// by returns the site as another writer uses it.
func (s *site) by(manager string) *site {
	other := *s
	other.manager = manager
	return &other
}

func (s *site) create(format string, args ...any) *unstructured.Unstructured {
	s.Helper()
	return sandboxtest.ApplyAs(s, s.manager, s.namespace, fmt.Sprintf(format, args...))[0]
}

func ownedBy(owners ...*unstructured.Unstructured) string { return sandboxtest.OwnedBy(owners...) }

func (s *site) secret(name, password, metadata string) *unstructured.Unstructured {
	s.Helper()
	return s.create(`{apiVersion: v1, kind: Secret, stringData: {password: %s}, metadata: {name: %s, %s}}`, password, name, metadata)
}

func (s *site) configMap(name, metadata string) *unstructured.Unstructured {
	s.Helper()
	return s.create(`{apiVersion: v1, kind: ConfigMap, data: {mode: fast}, metadata: {name: %s, %s}}`, name, metadata)
}

func (s *site) service(name, metadata string) {
	s.Helper()
	s.create(`{apiVersion: v1, kind: Service, spec: {clusterIP: None, selector: {app: %[1]s}}, metadata: {name: %[1]s, %[2]s}}`, name, metadata)
}

func (s *site) boundClaim(name, metadata string) {
	s.Helper()
	s.create(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s, %s},
  spec: {volumeName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, name, metadata)
}

func (s *site) objects(kind string) dynamic.ResourceInterface {
	s.Helper()
	resource, err := s.admin.Resolve(s.Context(), "", kind)
	assert.NilError(s, err)
	return s.admin.Objects(resource, s.namespace)
}

// find returns nil for an object that does not exist.
func (s *site) find(kind, name string) *unstructured.Unstructured {
	s.Helper()
	return sandboxtest.Find(s, s.admin, kind, s.namespace, name)
}

func (s *site) field(kind, name string, path ...string) any {
	s.Helper()
	object := s.find(kind, name)
	assert.Assert(s, object != nil, "%s %s is lost", kind, name)
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	return value
}

func (s *site) password(name string) string {
	s.Helper()
	plain, err := base64.StdEncoding.DecodeString(s.field("Secret", name, "data", "password").(string))
	assert.NilError(s, err)
	return string(plain)
}

func (s *site) assertOwner(kind, name, ownerKind, ownerName string) {
	s.Helper()
	owners := s.find(kind, name).GetOwnerReferences()
	assert.Assert(s, is.Len(owners, 1))
	assert.Equal(s, owners[0].UID, s.find(ownerKind, ownerName).GetUID())
}

func (s *site) patch(kind, name, patch string, subresources ...string) {
	s.Helper()
	body, err := yaml.YAMLToJSON([]byte(patch))
	assert.NilError(s, err)
	_, err = s.objects(kind).Patch(s.Context(), name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: s.manager}, subresources...)
	assert.NilError(s, err)
}

func (s *site) remove(kind, name string) {
	s.Helper()
	assert.NilError(s, s.objects(kind).Delete(s.Context(), name, metav1.DeleteOptions{}))
}

func (s *site) untilGone(kind, name string) {
	s.Helper()
	sandboxtest.Await(s, name+" is gone", func() bool { return s.find(kind, name) == nil })
}

// operate is a stand-in operator: it calls react for each later event of the kind, until the test ends.
func (s *site) operate(kind string, react func(watch.EventType, *unstructured.Unstructured)) {
	s.Helper()
	listed, err := s.objects(kind).List(s.Context(), metav1.ListOptions{})
	assert.NilError(s, err)
	events, err := s.objects(kind).Watch(s.Context(), metav1.ListOptions{ResourceVersion: listed.GetResourceVersion()})
	assert.NilError(s, err)
	var running wait.Group
	running.Start(func() {
		for event := range events.ResultChan() {
			if object, ok := event.Object.(*unstructured.Unstructured); ok {
				react(event.Type, object)
			}
		}
	})
	s.Cleanup(running.Wait)
}

// atFault acts once a run's fault is in force.
func (s *site) atFault(act func()) {
	s.options.Record = func(transition reports.Transition) {
		if transition.State == reports.FaultActive {
			act()
		}
	}
}

func (s *site) runner() *runner.Runner {
	s.Helper()
	r, err := runner.New(s.caller, s.options)
	assert.NilError(s, err)
	return r
}

// fault takes its parameters as names and values in turn.
func fault(faultType string, timeout time.Duration, parameters ...string) (e experiments.Experiment) {
	e.Metadata.Name, e.Spec.BlastRadius.AllowDangerous = "test", true
	e.Spec.Injection = experiments.Injection{Type: faultType, Parameters: map[string]string{}}
	for i := 0; i < len(parameters); i += 2 {
		e.Spec.Injection.Parameters[parameters[i]] = parameters[i+1]
	}
	e.Spec.Hypothesis.RecoveryTimeout.Duration = timeout
	return e
}

func deleting(kind, name string, timeout time.Duration) experiments.Experiment {
	return fault("ResourceDeletion", timeout, "kind", kind, "name", name)
}

// run also demands that the run's trace alone gives the same verdict.
func (s *site) run(e experiments.Experiment) reports.Result {
	s.Helper()
	s.options.TraceDir = s.TempDir()
	result := s.runner().Run(s.Context(), e)
	events, err := trace.ReadFile(filepath.Join(s.options.TraceDir, "test-"+result.UID+trace.Extension))
	assert.NilError(s, err)
	judged := verify.Judge(events)
	assert.Check(s, is.DeepEqual(judged.Violations, result.Violations))
	assert.Check(s, is.Equal(judged.Verdict, result.Verdict))
	return result
}

// runSaved is run for a case whose trace package verify keeps as a test. With -update it saves that anew.
func (s *site) runSaved(name string, e experiments.Experiment) reports.Result {
	s.Helper()
	result := s.run(e)
	if golden.FlagUpdate() {
		content, err := os.ReadFile(filepath.Join(s.options.TraceDir, "test-"+result.UID+trace.Extension))
		assert.NilError(s, err)
		assert.NilError(s, os.WriteFile("../../../testdata/traces/"+name+trace.Extension, content, 0o644))
	}
	return result
}

func (s *site) assertInconclusive(result reports.Result, reason string) {
	s.Helper()
	assert.Equal(s, result.Verdict, reports.Inconclusive, "%+v", result)
	assert.Check(s, is.Contains(result.Reason, reason))
}

// meanwhile acts in the background once a run's fault is in force, until the test ends.
func (s *site) meanwhile(act func(context.Context)) {
	var running wait.Group
	s.Cleanup(running.Wait)
	s.atFault(func() { running.StartWithContext(s.Context(), act) })
}

// hold leaves a fault in force, as a run that was killed would, and returns its UID.
func (s *site) hold(e experiments.Experiment) string {
	s.Helper()
	result, until := s.runner().Create(s.Context(), e)
	assert.Assert(s, !until.IsZero(), "%s: %s", result.Verdict, result.Reason)
	return result.UID
}

func (s *site) destroy(uid string, want backup.Action) backup.Finding {
	s.Helper()
	finding, err := s.runner().Destroy(s.Context(), uid, runner.DestroyOptions{})
	assert.NilError(s, err)
	assert.Equal(s, finding.Action, want, "%q", finding.Notes)
	return finding
}

func (s *site) restore(uid string) {
	s.Helper()
	finding, err := s.runner().Restore(s.Context(), uid)
	assert.NilError(s, err)
	assert.Equal(s, finding.Action, backup.Restored, "%q", finding.Notes)
}

func (s *site) assertRefused(e experiments.Experiment, reason string) {
	s.Helper()
	result := s.run(e)
	assert.Equal(s, result.Verdict, reports.Refused, "%+v", result)
	assert.Check(s, is.Contains(result.Reason, reason))
}

func (s *site) assertAllowed(e experiments.Experiment, risks ...experiments.Risk) {
	s.Helper()
	e.Spec.BlastRadius.DryRun, e.Spec.BlastRadius.AllowRisks = true, risks
	result := s.run(e)
	assert.Equal(s, result.Verdict, reports.Skipped, result.Reason)
}

func (s *site) assertResult(result reports.Result, verdict reports.Verdict, revert reports.Revert, codes ...reports.Code) {
	s.Helper()
	var found []reports.Code
	for _, violation := range result.Violations {
		found = append(found, violation.Code)
	}
	assert.Equal(s, fmt.Sprint(result.Verdict, " ", result.Revert, found), fmt.Sprint(verdict, " ", revert, codes), "%+v\n%+v", result, result.Backup)
}

func (s *site) assertNoBackup() {
	s.Helper()
	survey, err := s.runner().Journals(s.Context())
	assert.NilError(s, err)
	assert.Check(s, is.Len(survey.Findings, 0))
}

// actAsNamespaceAdmin makes the caller a user who has the role `admin` in the namespace, these further rules, and nothing else.
func (s *site) actAsNamespaceAdmin(rules ...rbacv1.PolicyRule) {
	s.Helper()
	s.caller = sandboxtest.Confined(s, s.namespace, append(rules, rule("", "configmaps", "get"))...)
	s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: admin},
  roleRef: {kind: ClusterRole, name: admin}, subjects: [{kind: User, name: %s}]}`, s.caller.Impersonate.UserName)
	client, err := cluster.New(s.caller)
	assert.NilError(s, err)
	sandboxtest.Await(s, "the binding takes effect", func() bool {
		lacking, err := client.MissingRights(s.Context(), cluster.Rights(s.namespace, schema.GroupResource{Resource: "secrets"}, "create", "list"))
		return err == nil && len(lacking) == 0
	})
}

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}

// removeAtEnd is for a cluster-scoped object that would affect other tests.
func (s *site) removeAtEnd(object *unstructured.Unstructured) {
	objects := s.objects(object.GetKind())
	s.Cleanup(func() {
		assert.Check(s, objects.Delete(context.Background(), object.GetName(), metav1.DeleteOptions{}))
	})
}
