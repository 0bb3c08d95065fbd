package cases

import (
	"context"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/cert"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// These operators are broken, although the target comes back.

func TestTwoSuccessors(t *testing.T) {
	generated := func(s *site, owned string) string {
		return s.create(`{apiVersion: v1, kind: ConfigMap, data: {mode: fast}, metadata: {generateName: worker-, %s}}`, owned).GetName()
	}
	each(t, map[string]func(*site){
		"of the target": func(s *site) {
			owned := ownedBy(s.create(database))
			name := generated(s, owned)
			s.atFault(func() { generated(s, owned); generated(s, owned) })
			s.assertResult(s.runSaved("two-successors", deleting("ConfigMap", name, brief)), reports.Failed, reports.NotNeeded, reports.Duplicated)
		},
		"one beside its older peers is right": func(s *site) {
			owned := ownedBy(s.create(database))
			name, _ := generated(s, owned), generated(s, owned)
			s.atFault(func() { generated(s, owned) })
			s.assertResult(s.run(deleting("ConfigMap", name, ample)), reports.Resilient, reports.NotNeeded)
		},
		"a twin of a sibling": func(s *site) {
			owned := s.family()
			generated(s, owned)
			s.atFault(func() { generated(s, owned); s.service("db", owned) })
			s.assertResult(s.run(deleting("Service", "db", brief)), reports.Failed, reports.NotNeeded, reports.Duplicated)
		},
	})
}

func TestSiblingThatTheOperatorMadeUnderAnotherName(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	owned := ownedBy(s.by("kubectl").create(database))
	s.by("db-operator").service("db", owned)
	s.by("manager").secret("credentials", "original", owned)
	s.atFault(func() { s.remove("Secret", "credentials"); s.by("db-operator").service("db", owned) })
	s.assertResult(s.run(deleting("Service", "db", brief)), reports.Failed, reports.Restored, reports.DependentsNotRecovered)
}

func TestCertificateThatComesBackWithANewCA(t *testing.T) {
	// issue makes a Secret with a certificate from a new CA, and returns the caBundle for it.
	issue := func(s *site, owned string) (bundle string) {
		chain, key, err := cert.GenerateSelfSignedCertKey("hook."+s.namespace+".svc", nil, nil)
		assert.NilError(s, err)
		parsed, err := cert.ParseCertsPEM(chain)
		assert.NilError(s, err)
		encode := func(index int) string {
			block, err := cert.EncodeCertificates(parsed[index])
			assert.NilError(s, err)
			return base64.StdEncoding.EncodeToString(block)
		}
		s.create(`{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: serving, %s}, data: {tls.crt: %s, tls.key: %s}}`, owned, encode(0), base64.StdEncoding.EncodeToString(key))
		return encode(1)
	}
	const webhooks = `webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://hook.invalid", caBundle: %s}}]`
	setUp := func(s *site) (owned string) {
		owned = ownedBy(s.create(database))
		s.removeAtEnd(s.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, `+webhooks+`}`, s.namespace, issue(s, owned)))
		return owned
	}
	each(t, map[string]func(*site){
		"fails while the caBundle has only the old one": func(s *site) {
			owned := setUp(s)
			s.atFault(func() { issue(s, owned) })
			s.assertResult(s.runSaved("stale-ca-bundle", deleting("Secret", "serving", brief)), reports.Failed, reports.NotNeeded, reports.BrokenReference)
		},
		"also if it is a sibling of the target": func(s *site) {
			owned := setUp(s)
			s.service("db", owned)
			s.atFault(func() { s.remove("Secret", "serving"); issue(s, owned); s.service("db", owned) })
			s.assertResult(s.run(deleting("Service", "db", brief)), reports.Failed, reports.NotNeeded, reports.BrokenReference)
		},
		"or the bundle is that of a conversion webhook": func(s *site) {
			owned := ownedBy(s.create(database))
			s.patch("CustomResourceDefinition", "converteds.example.com", fmt.Sprintf(`{spec: {conversion: {strategy: Webhook,
  webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://hook.invalid", caBundle: %s}}}}}`, issue(s, owned)))
			s.atFault(func() { issue(s, owned) })
			s.assertResult(s.run(deleting("Secret", "serving", brief)), reports.Failed, reports.NotNeeded, reports.BrokenReference)
		},
		"passes once that is updated too": func(s *site) {
			owned := setUp(s)
			s.atFault(func() {
				s.patch("ValidatingWebhookConfiguration", s.namespace, fmt.Sprintf("{"+webhooks+"}", issue(s, owned)))
			})
			s.assertResult(s.run(deleting("Secret", "serving", ample)), reports.Resilient, reports.NotNeeded)
		},
		"says so if the caller cannot tell": func(s *site) {
			owned := setUp(s)
			s.actAsNamespaceAdmin()
			s.atFault(func() { issue(s, owned) })
			assert.Check(s, is.Contains(fmt.Sprint(s.run(deleting("Secret", "serving", ample)).Notes), "did not check whether every caBundle trusts"))
		},
	})
}

func TestPodWithTheTokenOfADeletedAccount(t *testing.T) {
	deletion := func(s *site, timeout time.Duration, then func()) reports.Result {
		account := `{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot, ` + ownedBy(s.create(database)) + `}}`
		s.create("%s", account)
		sandboxtest.Eventually(s, func() error {
			_, err := s.admin.Typed.CoreV1().Pods(s.namespace).Create(s.Context(), typedPod(s.T, "running", s.onOwnNode()), metav1.CreateOptions{})
			return err
		})
		s.options.AllowRisks = []experiments.Risk{experiments.StaleTokens}
		s.atFault(func() { s.create("%s", account); then() })
		return s.run(deleting("ServiceAccount", "robot", timeout))
	}
	each(t, map[string]func(*site){
		"fails": func(s *site) {
			s.assertResult(deletion(s, brief, func() {}), reports.Failed, reports.NotNeeded, reports.BrokenReference)
		},
		"unless it is replaced": func(s *site) {
			s.assertResult(deletion(s, ample, func() { s.remove("Pod", "running") }), reports.Resilient, reports.NotNeeded)
		},
	})
}

const workload = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, %s}, spec: {replicas: %d, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}, annotations: {%s}}, spec: {containers: [{name: main, image: example.invalid/main, env: [{name: A}, {name: B}]}]}}}}`

func TestPodTemplateThatKeepsChanging(t *testing.T) {
	rolling := func(s *site, times int, patch func(i int) string) reports.Result {
		owned := ownedBy(s.create(database))
		s.create(workload, owned, 0, "")
		s.options.Settle = 5 * time.Second
		s.meanwhile(func(ctx context.Context) {
			s.create(workload, owned, 0, "")
			for i := 0; i < times && cluster.Sleep(ctx, 200*time.Millisecond); i++ {
				_, _ = s.admin.Typed.AppsV1().Deployments(s.namespace).Patch(ctx, "web", types.MergePatchType, []byte(patch(i)), metav1.PatchOptions{})
			}
		})
		if strings.Contains(s.Name(), "swap") {
			return s.runSaved("swapping-environment", deleting("Deployment", "web", ample))
		}
		return s.run(deleting("Deployment", "web", ample))
	}
	reorder := func(i int) string {
		return fmt.Sprintf(`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"example.invalid/main","env":[{"name":"%c"},{"name":"%c"}]}]}}}}`, 'B'-i%2, 'A'+i%2)
	}
	each(t, map[string]func(*site){
		"by a swap of two variables": func(s *site) {
			s.assertResult(rolling(s, 1000, reorder), reports.Failed, reports.NotNeeded, reports.Unstable)
		},
		"by a restart on every reconcile": func(s *site) {
			result := rolling(s, 1000, func(i int) string {
				return fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"%d"}}}}}`, i)
			})
			s.assertResult(result, reports.Failed, reports.NotNeeded, reports.Unstable)
		},
		"but not one that comes to rest": func(s *site) { s.assertResult(rolling(s, 2, reorder), reports.Resilient, reports.NotNeeded) },
	})
}

func TestChangeThatIsTakenBack(t *testing.T) {
	// mutate adds spec.extra and takes it back. The stand-in calls apply while that is set, and undo afterwards.
	mutate := func(s *site, timeout time.Duration, apply, undo func()) experiments.Experiment {
		applied := false
		s.operate("Database", func(_ watch.EventType, db *unstructured.Unstructured) {
			if _, set, _ := unstructured.NestedFieldNoCopy(db.Object, "spec", "extra"); set && !applied {
				applied = true
				apply()
			} else if !set && applied {
				applied = false
				undo()
			}
		})
		e := fault("CRDMutation", timeout, "apiVersion", "example.com/v1", "kind", "Database", "name", "db", "path", "spec.extra", "value", "on", "duration", "3s")
		e.Spec.Hypothesis.Expect = experiments.Recover
		return e
	}
	patching := func(s *site, patch string) func() { return func() { s.patch("ConfigMap", "settings", patch) } }
	each(t, map[string]func(*site){
		"and stays on the child": func(s *site) {
			s.configMap("settings", s.family())
			result := s.runSaved("key-stays", mutate(s, brief, patching(s, `{data: {extra: "on"}}`), func() {}))
			s.assertResult(result, reports.Failed, reports.Restored, reports.LeftBehind)
			assert.Equal(s, result.Violations[0].Diff[0].Path, "data.extra")
		},
		"and stays beside a counter with a longer name": func(s *site) {
			s.configMap("settings", s.family())
			e := mutate(s, brief, patching(s, `{data: {extra: "on", extraRevision: "2"}}`), patching(s, `{data: {extraRevision: "3"}}`))
			s.assertResult(s.run(e), reports.Failed, reports.Restored, reports.LeftBehind)
		},
		"and stays as an annotation": func(s *site) {
			s.configMap("settings", s.family())
			s.assertResult(s.run(mutate(s, brief, patching(s, `{metadata: {annotations: {extra: "on"}}}`), func() {})), reports.Failed, reports.Restored, reports.LeftBehind)
		},
		"and stays as a child": func(s *site) {
			owned := s.family()
			s.assertResult(s.run(mutate(s, brief, func() { s.service("extra", owned) }, func() {})), reports.Failed, reports.Restored, reports.LeftBehind)
		},
		"passes if all of it goes, and a counter moves on": func(s *site) {
			owned := s.family()
			s.configMap("settings", owned)
			e := mutate(s, ample,
				func() { patching(s, `{data: {extra: "on", revision: "2"}}`)(); s.service("extra", owned) },
				func() { patching(s, `{data: {extra: null, revision: "3"}}`)(); s.remove("Service", "extra") })
			s.assertResult(s.run(e), reports.Resilient, reports.Restored)
		},
		"passes if only the time of the update stays": func(s *site) {
			s.configMap("settings", s.family())
			e := mutate(s, ample,
				patching(s, `{data: {extra: "on"}, metadata: {annotations: {updated: "2026-01-01T10:00:00Z"}}}`),
				patching(s, `{data: {extra: null}, metadata: {annotations: {updated: "2026-01-01T10:00:03Z"}}}`))
			s.assertResult(s.run(e), reports.Resilient, reports.Restored)
		},
		"passes if someone else wrote it": func(s *site) {
			s.configMap("settings", s.family())
			s.assertResult(s.run(mutate(s, ample, patching(s.by("backup-tool"), `{metadata: {annotations: {backed-up: "yes"}}}`), func() {})), reports.Resilient, reports.Restored)
		},
	})
}

func TestRepairThatIsNotTheOperators(t *testing.T) {
	each(t, map[string]func(*site){
		"by another run": func(s *site) {
			owned := s.family()
			s.atFault(func() { s.by(managers.Restore).service("db", owned) })
			s.assertInconclusive(s.runSaved("restored-by-another-run", deleting("Service", "db", ample)), "was put back by another run of operator-chaos")
		},
		"by a parallel step that ends first": func(s *site) {
			s.configMap("settings", s.family())
			other := *s
			uid := other.hold(deleting("ConfigMap", "settings", brief))
			s.atFault(func() { other.destroy(uid, backup.Restored) })
			s.assertResult(s.run(deleting("Service", "db", brief)), reports.Failed, reports.Restored, reports.NotRecreated)
		},
		"a run that wakes leaves the next fault alone": func(s *site) {
			s.configMap("settings", "")
			next := *s
			var uid string
			s.atFault(func() {
				assert.Equal(s, sandboxtest.ExpireLeases(s, s.namespace), 1)
				_, err := next.runner().Clean(s.Context())
				assert.NilError(s, err)
				uid = next.hold(deleting("ConfigMap", "settings", brief))
			})
			s.assertInconclusive(s.run(deleting("ConfigMap", "settings", ample)), "another process took this run's Lease")
			assert.Assert(s, s.find("ConfigMap", "settings") == nil)
			next.destroy(uid, backup.Restored)
		},
		"by a deployment tool": func(s *site) {
			owned := s.family()
			s.atFault(func() { s.by("argocd-controller").service("db", owned) })
			s.assertInconclusive(s.run(deleting("Service", "db", ample)), "argocd-controller, not the operator, brought it back")
		},
		"by a person's edit": func(s *site) {
			s.configMap("settings", s.family())
			s.atFault(func() { s.by("kubectl-edit").patch("ConfigMap", "settings", `{data: {mode: fast}}`) })
			s.assertInconclusive(s.run(fault("ConfigDrift", ample, "name", "settings", "key", "mode")), "kubectl, not the operator, brought it back")
		},
		"by Kubernetes": func(s *site) {
			sandboxtest.Await(s, "Kubernetes has made it", func() bool { return s.find("ConfigMap", "kube-root-ca.crt") != nil })
			s.assertInconclusive(s.runSaved("repaired-by-kubernetes", deleting("ConfigMap", "kube-root-ca.crt", ample)), "Kubernetes, not the operator, brought it back")
		},
		"of a pod, which a note says": func(s *site) {
			s.deployment("web", "")
			result := s.run(deleting("Pod", s.pods()[0], ample))
			s.assertResult(result, reports.Resilient, reports.NotNeeded)
			assert.Check(s, is.Contains(result.Notes, "Kubernetes, not the operator, brought it back"))
		},
	})
}

func (s *site) scan(options runner.ScanOptions) reports.Report {
	s.Helper()
	options.Kind, options.RecoveryTimeout = "Database", brief
	report, err := s.runner().Scan(s.Context(), options)
	assert.NilError(s, err)
	return report
}

func TestScanSaysWhatItCouldNotTest(t *testing.T) {
	hidden := func(e experiments.Experiment) func(*site) {
		return func(s *site) {
			s.configMap("settings", s.family())
			uid := s.hold(e)
			report := s.scan(runner.ScanOptions{Include: []string{"ConfigMap"}, AllowDangerous: true})
			assert.Equal(s, report.ExitCode(reports.Degraded), reports.ExitInconclusive)
			assert.Equal(s, report.Results[0].Experiment, "delete-configmap-settings")
			s.assertInconclusive(report.Results[0], "is locked by the fault "+uid)
		}
	}
	each(t, map[string]func(*site){
		"an object that another fault has locked": hidden(fault("ConfigDrift", brief, "name", "settings", "key", "mode")),
		"or has left deleted":                     hidden(deleting("ConfigMap", "settings", brief)),
		"or has left with no owner":               hidden(fault("OwnerRefOrphan", brief, "apiVersion", "v1", "kind", "ConfigMap", "name", "settings")),
		"or has deleted with its owner":           hidden(deleting("Database", "db", brief)),
		"what the selector matches elsewhere, and what lies deeper": func(s *site) {
			other, label := newSite(s.T), "labels: {part-of: "+s.namespace+"}"
			s.secret("deep", "original", ownedBy(s.configMap("settings", s.family())))
			other.configMap("far", label)
			s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s, %s}}`, s.namespace, label)
			notes := fmt.Sprint(s.scan(runner.ScanOptions{Selector: "part-of=" + s.namespace}).Notes)
			for _, name := range []string{"cluster-scoped: ClusterRole " + s.namespace, "one namespace: ConfigMap " + other.namespace + "/far", "--depth is 1: Secret " + s.namespace + "/deep"} {
				assert.Check(s, is.Contains(notes, name))
			}
		},
	})
}
