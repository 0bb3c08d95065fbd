package cases

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestStatusOfACustomResource(t *testing.T) {
	deletion := deleting("Database", "db", brief)
	each(t, map[string]func(*site){
		"comes back, in step with the new generation": func(s *site) {
			s.create(database)
			s.patch("Database", "db", `{spec: {replicas: 3}}`)
			s.patch("Database", "db", `{status: {primary: db-1, observedGeneration: 2}}`, "status")
			s.destroy(s.hold(deletion), backup.Restored)
			assert.DeepEqual(s, s.field("Database", "db", "status"), map[string]any{"primary": "db-1", "observedGeneration": int64(1)})
			s.assertNoBackup()
		},
		"does not pass for the operator's recovery": func(s *site) {
			s.create(database)
			s.patch("Database", "db", `{status: {primary: db-1, conditions: [{type: Ready, status: "True"}]}}`, "status")
			e := deletion
			e.Spec.Hypothesis.Expect = experiments.Recover
			s.assertResult(s.run(e), reports.Failed, reports.Restored, reports.NotRecovered)
			assert.Equal(s, s.field("Database", "db", "status", "primary"), "db-1")
		},
		"that records a one-time step refuses the fault": func(s *site) {
			s.create(database)
			s.patch("Database", "db", `{status: {seeded: true}}`, "status")
			s.assertRefused(deletion, "repeat the step that status.seeded records")
			s.options.AllowRisks = []experiments.Risk{experiments.LostStatus}
			s.destroy(s.hold(deletion), backup.Restored)
			assert.Equal(s, s.field("Database", "db", "status", "seeded"), true)
		},
		"exits with 4 if that step was allowed to be repeated, and was": func(s *site) {
			s.create(database)
			s.patch("Database", "db", `{status: {seededAt: monday}}`, "status")
			s.operate("Database", func(event watch.EventType, db *unstructured.Unstructured) {
				if event == watch.Added && db.Object["status"] == nil {
					s.patch("Database", "db", `{status: {seededAt: tuesday}}`, "status")
				} else if seededAt, _, _ := unstructured.NestedString(db.Object, "status", "seededAt"); event == watch.Modified && seededAt == "monday" {
					s.patch("Database", "db", `{status: {seededAt: tuesday}}`, "status")
				}
			})
			s.options.AllowRisks = []experiments.Risk{experiments.LostStatus}
			assert.Check(s, is.Contains(strings.Join(s.destroy(s.hold(deletion), backup.Incomplete).Notes, " "), "status.seededAt"))
		},
		"that the caller could not write back refuses the fault": func(s *site) {
			s.create(database)
			s.caller = sandboxtest.Confined(s, s.namespace, rule("*", "*", "get", "list", "watch", "create", "delete", "update"), rule("example.com", "databases", "patch"))
			s.patch("Database", "db", `{status: {phase: Running}}`, "status")
			s.assertAllowed(deletion)
			s.patch("Database", "db", `{status: {primary: db-1}}`, "status")
			s.assertRefused(deletion, "may not patch databases.example.com/status")
		},
	})
}

func TestPasswordIsBackBeforeItsOwner(t *testing.T) {
	each(t, map[string]func(*site){
		"so the operator makes no new one": func(s *site) {
			s.family()
			created := make(chan string, 2)
			for _, kind := range []string{"Secret", "Database"} {
				s.operate(kind, func(event watch.EventType, object *unstructured.Unstructured) {
					if event == watch.Added {
						created <- object.GetKind() + " " + object.GetResourceVersion()
					}
				})
			}
			uid := s.hold(deleting("Database", "db", brief))
			s.untilGone("Secret", "credentials")
			s.destroy(uid, backup.Restored)
			versions := map[string]string{}
			for range 2 {
				kind, version, _ := strings.Cut(<-created, " ")
				versions[kind] = version
			}
			order, err := resourceversion.CompareResourceVersion(versions["Secret"], versions["Database"])
			assert.NilError(s, err)
			assert.Assert(s, order < 0, "%v", versions)
			assert.Equal(s, s.password("credentials"), "original")
			s.assertOwner("Secret", "credentials", "Database", "db")
			s.assertNoBackup()
		},
		"and if it replaces it anyway, that is not called Restored": func(s *site) {
			s.family()
			s.operate("Secret", func(event watch.EventType, secret *unstructured.Unstructured) {
				if event == watch.Modified && len(secret.GetOwnerReferences()) > 0 && s.password("credentials") == "original" {
					s.patch("Secret", "credentials", `{stringData: {password: regenerated}}`)
				}
			})
			result := s.run(deleting("Database", "db", brief))
			s.assertResult(result, reports.Failed, reports.Incomplete, reports.NotRecreated)
			assert.Check(s, is.Contains(result.Backup.Reason, "differs from its backup in data.password"))
		},
	})
}

func TestRestoredMeansEqual(t *testing.T) {
	each(t, map[string]func(*site){
		"a webhook that changes new objects is undone": func(s *site) {
			s.configMap("settings", "labels: {mutated-by: "+s.namespace+"}")
			sandboxtest.MutateConfigMaps(s, s.namespace, "CREATE")
			s.destroy(s.hold(deleting("ConfigMap", "settings", brief)), backup.Restored)
			assert.Equal(s, s.field("ConfigMap", "settings", "data", "mode"), "fast")
			s.assertNoBackup()
		},
		"one that changes every write exits with 4": func(s *site) {
			s.configMap("settings", "labels: {mutated-by: "+s.namespace+"}")
			sandboxtest.MutateConfigMaps(s, s.namespace, "CREATE, UPDATE")
			result := s.run(deleting("ConfigMap", "settings", brief))
			s.assertResult(result, reports.Failed, reports.Incomplete, reports.NotRecreated)
			assert.Check(s, is.Contains(result.Backup.Reason, "differs from its backup in data.mode"))
		},
		"the default ServiceAccount keeps its pull secrets": func(s *site) {
			s.namespace += "-named"
			s.options.Namespace = s.namespace
			s.create(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, s.namespace)
			hasAccount := func() bool {
				return s.find("ServiceAccount", "default") != nil && s.find("ConfigMap", "kube-root-ca.crt") != nil
			}
			sandboxtest.Await(s, "the namespace is set up", hasAccount)
			s.patch("ServiceAccount", "default", `{imagePullSecrets: [{name: registry}]}`)
			uid := s.hold(fault("NamespaceDeletion", brief, "namespace", s.namespace))
			s.untilGone("Namespace", s.namespace)
			// This way Kubernetes always wins the race for the account.
			s.create(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, s.namespace)
			sandboxtest.Await(s, "the namespace is set up again", hasAccount)
			s.destroy(uid, backup.Restored)
			assert.DeepEqual(s, s.field("ServiceAccount", "default", "imagePullSecrets"), []any{map[string]any{"name": "registry"}})
			s.assertNoBackup()
		},
		"a Service whose health check port is taken gives up only that": func(s *site) {
			const balancer = `{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {type: LoadBalancer, externalTrafficPolicy: Local,
  clusterIP: 10.96.0.%d, healthCheckNodePort: 30031, ports: [{port: 80, nodePort: %d}]}}`
			s.create(balancer, "web", 31, 30032)
			uid := s.hold(deleting("Service", "web", brief))
			s.create(balancer, "squatter", 32, 30033)
			assert.Check(s, is.Contains(strings.Join(s.destroy(uid, backup.Incomplete).Notes, " "), "with a new health check node port"))
			assert.Equal(s, s.field("Service", "web", "spec", "clusterIP"), "10.96.0.31")
			assert.Equal(s, s.field("Service", "web", "spec", "ports").([]any)[0].(map[string]any)["nodePort"], int64(30032))
		},
	})
}

func TestWritesWhileFinalizerBlockHoldsTheTarget(t *testing.T) {
	block := fault("FinalizerBlock", ample, "apiVersion", "v1", "kind", "ConfigMap", "name", "settings", "delete", "true", "duration", "1s")
	write := func(s *site) {
		s.patch("ConfigMap", "settings", `{data: {mode: newer}}`)
		s.patch("Secret", "child", `{stringData: {password: newer}}`)
		s.secret("late", "newer", ownedBy(s.find("ConfigMap", "settings")))
	}
	assertKept := func(s *site) {
		assert.Equal(s, s.field("ConfigMap", "settings", "data", "mode"), "newer")
		assert.Check(s, is.Len(s.find("ConfigMap", "settings").GetFinalizers(), 0))
		for _, name := range []string{"child", "late"} {
			assert.Equal(s, s.password(name), "newer")
			s.assertOwner("Secret", name, "ConfigMap", "settings")
		}
		s.assertNoBackup()
	}
	each(t, map[string]func(*site){
		"are kept by the run, and are no drift": func(s *site) {
			s.secret("child", "original", ownedBy(s.configMap("settings", "")))
			s.atFault(func() { write(s) })
			s.assertResult(s.run(block), reports.Resilient, reports.Restored)
			assertKept(s)
		},
		"are kept after a crash": func(s *site) {
			s.secret("child", "original", ownedBy(s.configMap("settings", "")))
			uid := s.hold(block)
			write(s)
			s.destroy(uid, backup.Restored)
			assertKept(s)
		},
		"exit with 4 if they may be the teardown by an operator's finalizer": func(s *site) {
			s.secret("child", "original", ownedBy(s.configMap("settings", "finalizers: [example.com/cleanup]")))
			uid := s.hold(block)
			s.patch("Secret", "child", `{stringData: {password: wiped}}`)
			others := slices.DeleteFunc(s.find("ConfigMap", "settings").GetFinalizers(), func(name string) bool { return name == "example.com/cleanup" })
			s.patch("ConfigMap", "settings", `{metadata: {finalizers: [`+others[0]+`]}}`)
			notes := strings.Join(s.destroy(uid, backup.Incomplete).Notes, " ")
			assert.Equal(s, s.password("child"), "original")
			s.restore(regexp.MustCompile("restore (\\w+)` brings it back").FindStringSubmatch(notes)[1])
			assert.Equal(s, s.password("child"), "wiped")
		},
		"a new claim keeps the finalizer on": func(s *site) {
			owner := s.configMap("settings", "")
			uid := s.hold(block)
			s.boundClaim("data", ownedBy(owner))
			s.destroy(uid, backup.Incomplete)
			assert.Assert(s, s.find("PersistentVolumeClaim", "data").GetDeletionTimestamp() == nil && s.find("ConfigMap", "settings") != nil)
		},
	})
}
