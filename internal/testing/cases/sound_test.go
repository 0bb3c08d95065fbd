package cases

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// These operators are sound, although something differs afterwards.

func TestWhatOtherControllersWrite(t *testing.T) {
	each(t, map[string]func(*site){
		"an autoscaler's replicas": func(s *site) {
			owned := ownedBy(s.create(database))
			s.create(workload, owned, 1, "")
			s.by("autoscaler").patch("Deployment", "web", `{spec: {replicas: 3}}`, "scale")
			sandboxtest.Await(s, "the pods exist", func() bool { return len(s.pods()) == 3 })
			s.assertInconclusive(s.run(fault("DeploymentScaleZero", brief, "name", "web")), "autoscaler chooses the replicas")
			for _, result := range s.scan(runner.ScanOptions{Faults: true}).Results {
				assert.Check(s, result.ScanFault != "replicas")
			}
			s.atFault(func() { s.create(workload, owned, 1, "") })
			s.assertResult(s.runSaved("autoscaled", deleting("Deployment", "web", ample)), reports.Resilient, reports.NotNeeded)
			s.assertNoBackup()
		},
		"also if it first scales during the run": func(s *site) {
			owned := ownedBy(s.create(database))
			s.create(workload, owned, 3, "")
			sandboxtest.Await(s, "the pods exist", func() bool { return len(s.pods()) == 3 })
			s.atFault(func() {
				s.create(workload, owned, 3, "")
				s.by("autoscaler").patch("Deployment", "web", `{spec: {replicas: 1}}`, "scale")
			})
			s.assertResult(s.run(deleting("Deployment", "web", ample)), reports.Resilient, reports.NotNeeded)
		},
		"or leaves a Service fewer endpoints": func(s *site) {
			owned := ownedBy(s.create(database))
			service := `{apiVersion: v1, kind: Service, metadata: {name: web, ` + owned + `}, spec: {selector: {app: web}, ports: [{port: 80}]}}`
			awaitEndpoints := func(count int) {
				sandboxtest.Await(s, "the endpoints are ready", func() bool {
					list, err := s.objects("EndpointSlice").List(s.Context(), metav1.ListOptions{})
					return err == nil && strings.Count(fmt.Sprint(list), "ready:true") == count
				})
			}
			s.create(workload, owned, 0, "")
			s.create(`{apiVersion: v1, kind: Node, metadata: {name: %s}}`, s.namespace)
			s.patch("Deployment", "web", `{spec: {replicas: 2, template: {spec: {nodeName: `+s.namespace+`}}}}`)
			s.create("%s", service)
			sandboxtest.Await(s, "the pods exist", func() bool { return len(s.pods()) == 2 })
			for i, pod := range s.pods() {
				s.patch("Pod", pod, fmt.Sprintf(`{status: {phase: Running, podIP: 10.1.0.%[1]d, podIPs: [{ip: 10.1.0.%[1]d}], conditions: [{type: Ready, status: "True"}]}}`, i+1), "status")
			}
			awaitEndpoints(2)
			s.atFault(func() {
				s.by("autoscaler").patch("Deployment", "web", `{spec: {replicas: 1}}`, "scale")
				awaitEndpoints(0)
				s.create("%s", service)
				awaitEndpoints(1)
			})
			s.assertResult(s.run(deleting("Service", "web", ample)), reports.Resilient, reports.NotNeeded)
		},
		"but not the operator's own": func(s *site) {
			owned := ownedBy(s.create(database))
			s.create(workload, owned, 1, "")
			s.patch("Deployment", "web", `{spec: {replicas: 0}}`, "scale")
			s.atFault(func() { s.create(workload, owned, 1, "") })
			s.assertResult(s.run(deleting("Deployment", "web", brief)), reports.Failed, reports.NotNeeded, reports.SpecDrift)
		},
		"a report that is named after the uid": func(s *site) {
			owned := s.family()
			service := s.find("Service", "db")
			s.by("policy-engine").create(`{apiVersion: example.com/v1, kind: Report, metadata: {name: %s, %s}}`, service.GetUID(), ownedBy(service))
			s.atFault(func() { s.service("db", owned) })
			s.assertResult(s.runSaved("policy-report", deleting("Service", "db", ample)), reports.Resilient, reports.NotNeeded)
			assert.Assert(s, s.find("Report", string(service.GetUID())) == nil)
		},
		"any other dependent of theirs, which is restored": func(s *site) {
			owned := s.family()
			s.by("monitor").secret("probe", "original", ownedBy(s.find("Service", "db")))
			s.atFault(func() { s.untilGone("Secret", "probe"); s.service("db", owned) })
			s.assertResult(s.run(deleting("Service", "db", ample)), reports.Resilient, reports.Restored)
			s.assertOwner("Secret", "probe", "Service", "db")
			assert.Check(s, is.Equal(s.scan(runner.ScanOptions{Depth: 2, Include: []string{"Secret/probe"}}).Results[0].Verdict, reports.Skipped))
		},
		"a pull secret with a random suffix": func(s *site) {
			account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, labels: {app: db}, ` + ownedBy(s.create(database)) + `}}`
			issue := func(suffix string) {
				platform := s.by("platform")
				platform.secret("robot-pull-"+suffix, suffix, ownedBy(s.create("%s", account)))
				platform.patch("ServiceAccount", "robot", `{metadata: {annotations: {pull-secret: robot-pull-`+suffix+`}}, imagePullSecrets: [{name: robot-pull-`+suffix+`}]}`)
			}
			issue("x7k2p")
			s.atFault(func() { issue("b9zq4") })
			s.assertResult(s.runSaved("injected-pull-secret", deleting("ServiceAccount", "robot", ample)), reports.Resilient, reports.NotNeeded)
		},
		"also if that is most of the account": func(s *site) {
			account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, ` + ownedBy(s.create(database)) + `}}`
			issue := func(name string) {
				s.create("%s", account)
				s.by("platform").patch("ServiceAccount", "robot", fmt.Sprintf(`{metadata: {annotations: {pull-secret: %[1]s}}, secrets: [{name: %[1]s}], imagePullSecrets: [{name: %[1]s}]}`, name))
			}
			issue("robot-pull-x7k2p")
			s.atFault(func() { issue("robot-pull-b9zq4") })
			s.assertResult(s.run(deleting("ServiceAccount", "robot", ample)), reports.Resilient, reports.NotNeeded)
		},
		"but not a pull secret that the operator forgets": func(s *site) {
			account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, labels: {app: db}, ` + ownedBy(s.create(database)) + `}, imagePullSecrets: [%s]}`
			s.create(account, "{name: registry}")
			s.by("platform").patch("ServiceAccount", "robot", `{imagePullSecrets: [{name: registry}, {name: robot-dockercfg-x7k2p}]}`)
			s.atFault(func() {
				s.create(account, "")
				s.by("platform").patch("ServiceAccount", "robot", `{imagePullSecrets: [{name: robot-dockercfg-b9zq4}]}`)
			})
			s.assertResult(s.run(deleting("ServiceAccount", "robot", brief)), reports.Failed, reports.NotNeeded, reports.SpecDrift)
		},
		"a person's label, whose backup is kept": func(s *site) {
			owned := s.family()
			s.by("kubectl-label").patch("Service", "db", `{metadata: {labels: {a-team: payments}}}`)
			for _, result := range s.scan(runner.ScanOptions{Faults: true, Include: []string{"Service"}}).Results {
				assert.Check(s, result.ScanFault != "label")
			}
			s.atFault(func() { s.service("db", owned) })
			result := s.run(deleting("Service", "db", ample))
			s.assertResult(result, reports.Resilient, reports.NotNeeded)
			assert.Check(s, is.Contains(fmt.Sprint(result.Notes), "differs in labels.a-team, which the operator had not set"))
			assert.Check(s, result.Backup != nil)
		},
	})
}

func TestFinalizerOfACloud(t *testing.T) {
	held := func(s *site, manager string) string {
		owned := s.family()
		s.by(manager).patch("Service", "db", `{metadata: {finalizers: [cloud.example.org/balancer]}}`)
		return owned
	}
	each(t, map[string]func(*site){
		"does not take the operator's time": func(s *site) {
			owned := held(s, "cloud")
			s.meanwhile(func(ctx context.Context) {
				// The cloud is slower than the operator's whole timeout.
				if cluster.Sleep(ctx, 7*time.Second) {
					s.by("cloud").patch("Service", "db", `{metadata: {finalizers: null}}`)
					s.service("db", owned)
				}
			})
			result := s.runSaved("slow-cloud", deleting("Service", "db", 6*time.Second))
			s.assertResult(result, reports.Resilient, reports.NotNeeded)
			assert.Check(s, *result.RecoverySeconds < 6)
		},
		"leaves no verdict if it outlasts the ttl": func(s *site) {
			held(s, "cloud")
			e := deleting("Service", "db", time.Second)
			e.Spec.Injection.TTL.Duration = brief
			result := s.run(e)
			s.assertInconclusive(result, "the finalizer cloud.example.org/balancer of Service")
			assert.Equal(s, result.Revert, reports.Incomplete)
		},
		"is known on a custom resource that the operator made": func(s *site) {
			s.create(`{apiVersion: example.com/v1, kind: Report, metadata: {name: bucket, %s}}`, s.family())
			s.by("cloud").patch("Report", "bucket", `{metadata: {finalizers: [cloud.example.org/bucket]}}`)
			e := deleting("Report", "bucket", time.Second)
			e.Spec.Injection.TTL.Duration = brief
			s.assertInconclusive(s.run(e), "the finalizer cloud.example.org/bucket of Report")
		},
		"is no excuse if it is the operator's own": func(s *site) {
			held(s, "")
			s.assertResult(s.run(deleting("Service", "db", brief)), reports.Failed, reports.Incomplete, reports.StuckTerminating)
		},
	})
}

func TestTimeInAnAnnotation(t *testing.T) {
	now := func() string { return fmt.Sprintf("reconciled-at: %q", time.Now().Format(time.RFC3339Nano)) }
	stamping := func(s *site, every, timeout time.Duration) reports.Result {
		owned := ownedBy(s.create(database))
		s.configMap("settings", "annotations: {"+now()+"}, "+owned)
		s.meanwhile(func(ctx context.Context) {
			s.configMap("settings", "annotations: {"+now()+"}, "+owned)
			for cluster.Sleep(ctx, every) {
				patch, _ := yaml.YAMLToJSON([]byte("{metadata: {annotations: {" + now() + "}}}"))
				_, _ = s.admin.Typed.CoreV1().ConfigMaps(s.namespace).Patch(ctx, "settings", types.MergePatchType, patch, metav1.PatchOptions{})
			}
		})
		return s.run(deleting("ConfigMap", "settings", timeout))
	}
	each(t, map[string]func(*site){
		"of a pod template": func(s *site) {
			owned := ownedBy(s.create(database))
			s.create(workload, owned, 0, now())
			s.atFault(func() { s.create(workload, owned, 0, now()) })
			s.assertResult(s.runSaved("stamped", deleting("Deployment", "web", ample)), reports.Resilient, reports.NotNeeded)
		},
		"that a new object does not have yet": func(s *site) {
			owned := ownedBy(s.create(database))
			s.create(workload, "annotations: {"+now()+"}, "+owned, 0, now())
			s.atFault(func() { s.create(workload, owned, 0, "") })
			s.assertResult(s.run(deleting("Deployment", "web", ample)), reports.Resilient, reports.NotNeeded)
		},
		"of a CronJob's template, with no separators": func(s *site) {
			const cronJob = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: backup, %s}, spec: {suspend: true, schedule: "0 0 * * *",
  jobTemplate: {spec: {template: {metadata: {annotations: {at: %q}}, spec: {restartPolicy: Never, ` + podSpec + `}}}}}}`
			owned := ownedBy(s.create(database))
			s.create(cronJob, owned, "20260101100000")
			s.atFault(func() { s.create(cronJob, owned, "20260101110000") })
			s.assertResult(s.run(deleting("CronJob", "backup", ample)), reports.Resilient, reports.NotNeeded)
		},
		"or in a label": func(s *site) {
			owned := ownedBy(s.create(database))
			s.configMap("settings", `labels: {modifiedAt: "1767261600"}, `+owned)
			s.atFault(func() { s.configMap("settings", `labels: {modifiedAt: "1767261700"}, `+owned) })
			s.assertResult(s.run(deleting("ConfigMap", "settings", ample)), reports.Resilient, reports.NotNeeded)
		},
		"but not an id in a label": func(s *site) {
			owned := ownedBy(s.create(database))
			s.configMap("settings", `labels: {tenant: "1767261600"}, `+owned)
			s.atFault(func() { s.configMap("settings", `labels: {tenant: "1767261700"}, `+owned) })
			s.assertResult(s.run(deleting("ConfigMap", "settings", brief)), reports.Degraded, reports.NotNeeded, reports.MetadataDrift)
		},
		"nor a size in bytes": func(s *site) {
			owned := ownedBy(s.create(database))
			s.create(workload, owned, 0, `limit: "1073741824"`)
			s.atFault(func() { s.create(workload, owned, 0, "") })
			s.assertResult(s.run(deleting("Deployment", "web", brief)), reports.Failed, reports.NotNeeded, reports.SpecDrift)
		},
		"on each regular reconcile": func(s *site) {
			s.assertResult(stamping(s, 700*time.Millisecond, ample), reports.Resilient, reports.NotNeeded)
		},
		"but not in a hot loop": func(s *site) {
			s.options.Settle = 5 * time.Second
			s.assertResult(stamping(s, 0, ample), reports.Degraded, reports.NotNeeded, reports.ExcessiveReconciles)
		},
	})
}

func TestRunThatIsNoFairTest(t *testing.T) {
	each(t, map[string]func(*site){
		"the user deletes the owner": func(s *site) {
			s.service("db", ownedBy(s.create(database)))
			s.atFault(func() { s.remove("Database", "db") })
			s.assertInconclusive(s.runSaved("owner-deleted", deleting("Service", "db", time.Hour)), "was deleted during the run")
		},
		"the user changes the owner, which wakes the operator": func(s *site) {
			owned := s.family()
			s.operate("Database", func(watch.EventType, *unstructured.Unstructured) { s.service("db", owned) })
			s.atFault(func() { s.patch("Database", "db", `{spec: {replicas: 3}}`) })
			s.assertInconclusive(s.run(deleting("Service", "db", ample)), "was changed during the run")
		},
		"an autoscaler scales the owner": func(s *site) {
			owned := ownedBy(s.create(`{apiVersion: example.com/v1, kind: Database, metadata: {name: pool}, spec: {replicas: 0}}`))
			s.create(workload, owned, 0, "")
			s.atFault(func() {
				s.by("autoscaler").patch("Database", "pool", `{spec: {replicas: 1}}`, "scale")
				s.create(workload, owned, 1, "")
			})
			s.assertInconclusive(s.run(deleting("Deployment", "web", brief)), "was changed during the run")
		},
		"the API server is frozen past the timeout": func(s *site) {
			s.family()
			var frozen sync.RWMutex
			s.caller = faultproxy.Start(s, s.caller, faultproxy.Options{Decide: func(faultproxy.Point) faultproxy.Fault {
				frozen.RLock()
				defer frozen.RUnlock()
				return faultproxy.None
			}}).Config()
			s.atFault(func() { frozen.Lock(); time.AfterFunc(2*brief, frozen.Unlock) })
			s.assertInconclusive(s.runSaved("frozen-server", deleting("Service", "db", brief)), "out of reach for a part of the operator's time")
		},
	})
}

func TestTargetWithAFinalizerOfGarbageCollection(t *testing.T) {
	deletion := func(finalizer string) func(*site) {
		return func(s *site) {
			metadata := "finalizers: [" + finalizer + "], " + ownedBy(s.create(database))
			s.secret("child", "original", ownedBy(s.configMap("settings", metadata)))
			s.atFault(func() {
				s.untilGone("ConfigMap", "settings")
				s.untilGone("Secret", "child")
				s.secret("child", "original", ownedBy(s.configMap("settings", metadata)))
			})
			s.assertResult(s.run(deleting("ConfigMap", "settings", ample)), reports.Resilient, reports.NotNeeded)
		}
	}
	each(t, map[string]func(*site){"orphan": deletion("orphan"), "foregroundDeletion": deletion("foregroundDeletion")})
}

func TestDependentThatIsMadeOnlyOnce(t *testing.T) {
	const uses = `containers: [{name: main, image: example.invalid/main, envFrom: [{configMapRef: {name: %s}}]}]`
	// deletion deletes a Service that the stand-in brings back with the dependents that remake creates.
	deletion := func(s *site, timeout time.Duration, once, remake func(owned string)) reports.Result {
		owned := s.family()
		once(ownedBy(s.find("Service", "db")))
		remake(ownedBy(s.find("Service", "db")))
		s.atFault(func() {
			s.untilGone("Deployment", "web")
			s.service("db", owned)
			remake(ownedBy(s.find("Service", "db")))
		})
		return s.run(deleting("Service", "db", timeout))
	}
	each(t, map[string]func(*site){
		"is known by its name, and restored": func(s *site) {
			s.assertResult(deletion(s, ample, func(owned string) { s.configMap("db-bootstrap", owned) }, func(string) {}), reports.Resilient, reports.Restored)
			s.assertOwner("ConfigMap", "db-bootstrap", "Service", "db")
		},
		"or by the finished pod that used it": func(s *site) {
			result := deletion(s, ample, func(owned string) {
				s.configMap("schema", owned)
				sandboxtest.Await(s, "the account exists", func() bool { return s.find("ServiceAccount", "default") != nil })
				s.create(`{apiVersion: v1, kind: Pod, metadata: {name: load, %s}, spec: {restartPolicy: Never, `+uses+`}}`, owned, "schema")
				s.patch("Pod", "load", `{status: {phase: Succeeded}}`, "status")
			}, func(string) {})
			s.assertResult(result, reports.Resilient, reports.Restored)
		},
		"but not if a workload still needs it": func(s *site) {
			result := deletion(s, brief, func(owned string) { s.configMap("init-scripts", owned) }, func(owned string) {
				s.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, %s},
  spec: {replicas: 0, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {`+uses+`}}}}`, owned, "init-scripts")
			})
			s.assertResult(result, reports.Failed, reports.Restored, reports.DependentsNotRecovered)
		},
	})
}
