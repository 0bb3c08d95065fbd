package cases

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

func TestForbiddenResourcesMatchAsExclusionsDo(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.configMap("db-config", "")
	const protected = "is in blastRadius.forbiddenResources"
	for entry, reason := range map[string]string{
		"ConfigMap/db-*": protected, "cm/db-config": protected, "configmaps": protected, "*/db-confi?": protected, "ConfigMap / db-config": protected,
		"ConfigMap/DB-config": "can match nothing", "ConfigMpa/db-config": "can match nothing", "ConfigMap/db_config": "can match nothing",
		"shop/ConfigMap/db-config": "is not KIND or KIND/NAME", "ConfigMap/db-[": "is not KIND or KIND/NAME",
		"ConfigMap/web-*": "", "Secret": "", "Role/DB:config": "",
	} {
		e := deleting("ConfigMap", "db-config", brief)
		if e.Spec.BlastRadius.ForbiddenResources = []string{entry}; reason == "" {
			s.assertAllowed(e)
		} else {
			s.assertRefused(e, reason)
		}
	}
}

func TestExcludedObjectDoesNotGoWithItsOwner(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.secret("key", "original", ownedBy(s.configMap("settings", ownedBy(s.create(database)))))
	scan := func() reports.Result {
		report, err := s.runner().Scan(t.Context(), runner.ScanOptions{Kind: "Database", Name: "db", Exclude: []string{"secret"}})
		assert.NilError(t, err)
		assert.Assert(t, is.Len(report.Results, 1))
		return report.Results[0]
	}
	assert.Check(t, is.Contains(scan().Reason, "which is excluded from the scan (--allow-risk excluded-dependents"))
	s.options.AllowRisks = []experiments.Risk{experiments.ExcludedDependents}
	assert.Equal(t, scan().Verdict, reports.Skipped)
}

func TestAllThatAFaultReachesIsLocked(t *testing.T) {
	drift, deletion := fault("ConfigDrift", brief, "name", "settings", "key", "mode"), deleting("ConfigMap", "owner", brief)
	each(t, map[string]func(*site){
		"a drift, and then its owner's deletion": func(s *site) {
			s.configMap("settings", ownedBy(s.configMap("owner", "")))
			uid := s.hold(drift)
			s.assertRefused(deletion, fmt.Sprintf("reaches ConfigMap %s/settings, which is locked by the fault %s", s.namespace, uid))
			s.destroy(uid, backup.Restored)
			assert.Equal(s, s.field("ConfigMap", "settings", "data", "mode"), "fast")
			s.assertNoBackup()
		},
		"a deletion, and then a drift of what it would take along": func(s *site) {
			s.configMap("settings", ownedBy(s.configMap("owner", "finalizers: [orphan.k8s.io/hold]")))
			uid := s.hold(deletion)
			s.assertRefused(drift, "is locked by the fault "+uid)
		},
		"a child's deletion, and then that of the owner which its revert needs": func(s *site) {
			s.configMap("settings", ownedBy(s.configMap("owner", "")))
			uid := s.hold(deleting("ConfigMap", "settings", brief))
			s.assertRefused(deletion, "is locked by the fault "+uid)
			s.assertAllowed(fault("ConfigDrift", brief, "name", "owner", "key", "mode"))
		},
		"two owners of one child": func(s *site) {
			s.configMap("settings", ownedBy(s.configMap("owner", ""), s.configMap("second", "")))
			uid := s.hold(deletion)
			s.assertRefused(deleting("ConfigMap", "second", brief), "is locked by the fault "+uid)
		},
	})
}

func TestDataOutsideTheAPIServer(t *testing.T) {
	each(t, map[string]func(*site){
		"a snapshot, also in a cascade": func(s *site) {
			s.create(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: nightly, %s}}`, ownedBy(s.configMap("schedule", "")))
			s.assertRefused(deleting("VolumeSnapshot", "nightly", brief), "stands for a snapshot")
			s.assertRefused(deleting("ConfigMap", "schedule", brief), "stands for a snapshot")
		},
		"the claim of an ephemeral volume": func(s *site) {
			s.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {%s,
  volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {volumeName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}}}}`, podSpec)
			sandboxtest.Await(s, "the claim exists", func() bool {
				claims, err := s.objects("PersistentVolumeClaim").List(s.Context(), metav1.ListOptions{})
				return err == nil && len(claims.Items) == 1
			})
			for _, faultType := range []string{"DeploymentScaleZero", "ImageCorrupt"} {
				s.assertRefused(fault(faultType, brief, "name", "web"), "replaces pods, and with them PersistentVolumeClaim")
			}
			s.assertAllowed(fault("DeploymentScaleZero", brief, "name", "web"), experiments.ExternalData)
		},
		"a claim that an operator could delete as it scales down": func(s *site) {
			s.boundClaim("data-1", ownedBy(s.create(database)))
			scale := func(to string) experiments.Experiment {
				return fault("CRDMutation", brief, "apiVersion", "example.com/v1", "kind", "Database", "name", "db", "path", "spec.replicas", "value", to)
			}
			s.assertRefused(scale("1"), "could make the operator scale down")
			s.assertAllowed(scale("3"))
		},
	})
}

func TestPodsOfADeletedServiceAccountAreInTheBlastRadius(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}`)
	limited := func(pods int) experiments.Experiment {
		e := deleting("ServiceAccount", "robot", brief)
		e.Spec.BlastRadius.MaxPodsAffected = &pods
		return e
	}
	pod := func(name, fields string) {
		sandboxtest.Eventually(t, func() error {
			// Admission may not have seen the account yet.
			_, err := s.admin.Typed.CoreV1().Pods(s.namespace).Create(t.Context(), typedPod(t, name, fields), metav1.CreateOptions{})
			return err
		})
	}
	pod("no-token", "automountServiceAccountToken: false, "+s.onOwnNode())
	s.assertAllowed(limited(0))
	pod("pending", "")
	s.assertRefused(limited(0), "it would affect 1 pod")
	s.assertAllowed(deleting("ServiceAccount", "robot", brief))
	pod("running", s.onOwnNode())
	s.assertRefused(deleting("ServiceAccount", "robot", brief), "/running without a valid token")
	s.assertAllowed(deleting("ServiceAccount", "robot", brief), experiments.StaleTokens)
	s.assertAllowed(limited(2))
}

// onOwnNode is for a pod that counts as started. Kubernetes deletes the pods of a missing node 40 s after it saw the first, so no two tests share one.
func (s *site) onOwnNode() string { return "nodeName: " + s.namespace }

func typedPod(t *testing.T, name, fields string) *corev1.Pod {
	pod := &corev1.Pod{}
	assert.NilError(t, yaml.Unmarshal(fmt.Appendf(nil, `{metadata: {name: %s}, spec: {serviceAccountName: robot, %s, %s}}`, name, podSpec, fields), pod))
	return pod
}

// guard makes the Service "hook" serve a webhook. Its condition lets the dry runs pass that a live server would answer.
func (s *site) guard(policy, rule string) {
	s.removeAtEnd(s.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
  name: guard.example.com, sideEffects: None, admissionReviewVersions: [v1], failurePolicy: %[2]s, clientConfig: {service: {namespace: %[1]s, name: hook}},
  matchConditions: [{name: real, expression: "!request.dryRun"}], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, rules: [{apiVersions: ["*"], %[3]s}]}]}`,
		s.namespace, policy, rule))
}

func TestWebhookThatWouldHaveToAdmitItsOwnReturn(t *testing.T) {
	const services, blocked = `operations: [CREATE], apiGroups: [""], resources: [services]`, "whose fail-closed webhook guard.example.com would have to admit"
	each(t, map[string]func(*site){
		"refuses the deletion of its Service, and of no other": func(s *site) {
			s.service("hook", "")
			s.service("web", "")
			s.guard("Fail", services)
			s.assertRefused(deleting("Service", "hook", brief), blocked)
			s.assertAllowed(deleting("Service", "web", brief))
		},
		"refuses scaling its pods to zero": func(s *site) {
			s.service("hook", "")
			s.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: hook}, spec: {selector: {matchLabels: {app: hook}}, template: {metadata: {labels: {app: hook}}, spec: {%s}}}}`, podSpec)
			sandboxtest.Await(s, "the pod exists", func() bool {
				pods, err := s.objects("Pod").List(s.Context(), metav1.ListOptions{})
				return err == nil && len(pods.Items) == 1
			})
			s.guard("Fail", `operations: [CREATE], apiGroups: ["*"], resources: [pods]`)
			s.assertRefused(fault("DeploymentScaleZero", brief, "name", "hook"), blocked)
			s.assertAllowed(deleting("Service", "hook", brief))
		},
		"allows it if the webhook fails open": func(s *site) {
			s.service("hook", "")
			s.guard("Ignore", services)
			s.assertAllowed(deleting("Service", "hook", brief))
		},
	})
}

func TestOwnerReferenceThatCouldNotBeSetAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	db := s.create(database)
	s.configMap("settings", fmt.Sprintf(`ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: %q, blockOwnerDeletion: true}]`, db.GetUID()))
	orphan := fault("OwnerRefOrphan", brief, "apiVersion", "v1", "kind", "ConfigMap", "name", "settings")
	preflight, err := s.runner().Preflight(t.Context(), []experiments.Experiment{orphan})
	assert.NilError(t, err)

	s.actAsNamespaceAdmin()
	s.assertRefused(orphan, "would lose an owner reference that the caller could not patch back")

	s.caller = sandboxtest.Confined(t, s.namespace, preflight.Roles[0].Rules...)
	s.destroy(s.hold(orphan), backup.Restored)
	s.assertOwner("ConfigMap", "settings", "Database", "db")
}

func TestWatchThatIsDownForAMomentRefusesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.configMap("settings", "")
	var failingUntil sync.Map
	s.caller = faultproxy.Start(t, s.caller, faultproxy.Options{Decide: func(p faultproxy.Point) faultproxy.Fault {
		if until, _ := failingUntil.LoadOrStore(p.Path, time.Now().Add(1500*time.Millisecond)); strings.HasSuffix(p.Path, "/reports?watch") && time.Now().Before(until.(time.Time)) {
			return faultproxy.Unavailable
		}
		return faultproxy.None
	}}).Config()
	s.assertAllowed(deleting("ConfigMap", "settings", brief))
}

// This test is not parallel, because an API that is down affects every other.
func TestChildWhoseConversionWebhookIsDown(t *testing.T) {
	s := newSite(t)
	const versions = `[{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}, {name: v2, served: %t, storage: false, schema: {openAPIV3Schema: {type: object}}}]`
	crd := s.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: gadgets.down.example.com},
  spec: {group: down.example.com, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: `+versions+`}}`, false)
	s.create(`{apiVersion: down.example.com/v1, kind: Gadget, metadata: {name: child, %s}}`, ownedBy(s.configMap("owner", "")))
	s.patch("CustomResourceDefinition", crd.GetName(), fmt.Sprintf(`{spec: {versions: `+versions+`,
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: %s, name: absent}}}}}}`, true, s.namespace))
	t.Cleanup(func() {
		definitions := s.admin.Typed.Discovery().RESTClient()
		path := "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + crd.GetName()
		assert.Check(t, definitions.Patch(types.MergePatchType).AbsPath(path).Body([]byte(`{"spec":{"conversion":{"strategy":"None","webhook":null}}}`)).Do(context.Background()).Error())
		assert.Check(t, definitions.Delete().AbsPath(path).Do(context.Background()).Error())
		sandboxtest.Await(t, "the CRD is gone", func() bool { return definitions.Get().AbsPath(path).Do(context.Background()).Error() != nil })
	})
	sandboxtest.Await(t, "v2 is preferred", func() bool {
		groups, err := s.admin.Typed.Discovery().ServerGroups()
		return err == nil && slices.ContainsFunc(groups.Groups, func(group metav1.APIGroup) bool { return group.PreferredVersion.GroupVersion == "down.example.com/v2" })
	})

	s.assertRefused(deleting("ConfigMap", "owner", brief), "these kinds cannot be listed: gadgets.down.example.com")
	s.assertAllowed(deleting("ConfigMap", "owner", brief), experiments.UnlistedDependents)
}
