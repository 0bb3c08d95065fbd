package cases

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// These cases keep a verdict true from one run to the next, and keep what is harmless from failing a scan.

func (s *site) serviceFor(app, owned string) {
	s.Helper()
	s.create(`{apiVersion: v1, kind: Service, spec: {clusterIP: None, selector: {app: %s}}, metadata: {name: db, %s}}`, app, owned)
}

// leftWrong runs a deletion after which the Service has the wrong selector, as it does after every later one.
func (s *site) leftWrong() (owned, uid string) {
	owned = ownedBy(s.create(database))
	s.serviceFor("db", owned)
	s.atFault(func() { s.serviceFor("old", owned) })
	first := s.run(deleting("Service", "db", brief))
	s.assertResult(first, reports.Failed, reports.NotNeeded, reports.SpecDrift)
	return owned, first.UID
}

func TestWrongObjectIsNotTheNextStandard(t *testing.T) {
	each(t, map[string]func(*site){
		"it fails until the operator is fixed": func(s *site) {
			owned, uid := s.leftWrong()
			again := s.runSaved("still-wrong", deleting("Service", "db", brief))
			s.assertResult(again, reports.Failed, reports.NotNeeded, reports.SpecDrift)
			assert.Check(s, is.Contains(strings.Join(again.Notes, "\n"), "restore "+uid))
			assert.Check(s, again.Backup == nil, "the first backup is enough")

			s.atFault(func() { s.serviceFor("db", owned) })
			s.assertResult(s.run(deleting("Service", "db", ample)), reports.Resilient, reports.NotNeeded)
		},
		"a value that someone has chosen since is right": func(s *site) {
			owned, _ := s.leftWrong()
			s.patch("Service", "db", `{spec: {selector: {app: new}}}`)
			s.atFault(func() { s.serviceFor("new", owned) })
			s.assertResult(s.run(deleting("Service", "db", ample)), reports.Resilient, reports.NotNeeded)
		},
		"dropping the backup accepts it": func(s *site) {
			_, uid := s.leftWrong()
			finding, err := s.runner().Destroy(s.Context(), uid, runner.DestroyOptions{ForceInto: s.TempDir()})
			assert.NilError(s, err)
			assert.Equal(s, finding.Action, backup.Dropped)
			s.assertResult(s.run(deleting("Service", "db", ample)), reports.Resilient, reports.NotNeeded)
		},
		"whichever namespace holds the backups": func(s *site) {
			s.leftWrong()
			s.options.BackupNamespace = s.namespace
			s.assertResult(s.run(deleting("Service", "db", brief)), reports.Failed, reports.NotNeeded, reports.SpecDrift)
		},
		"a scan still finds what lost its owner": func(s *site) {
			s.service("db", ownedBy(s.create(database)))
			s.atFault(func() { s.service("db", "") })
			for range 2 {
				s.assertResult(s.scanOne("delete"), reports.Degraded, reports.NotNeeded, reports.MetadataDrift)
			}
		},
		"a scan still expects its owner to be ready": func(s *site) {
			owned := ownedBy(s.create(database))
			ready := func(status string) {
				s.patch("Database", "db", `{status: {conditions: [{type: Ready, status: "`+status+`"}]}}`, "status")
			}
			ready("True")
			s.service("db", owned)
			s.atFault(func() { s.service("db", owned); ready("False") })
			s.assertResult(s.scanOne("delete"), reports.Failed, reports.NotNeeded, reports.NotRecovered)
			s.assertInconclusive(s.scanOne("delete"), "Ready=False")
		},
		"a scan does not pass over a deletion that is stuck": func(s *site) {
			s.service("db", "finalizers: [example.com/stuck], "+ownedBy(s.create(database)))
			s.assertResult(s.scanOne("delete"), reports.Failed, reports.Incomplete, reports.StuckTerminating)
			s.assertInconclusive(s.scanOne("delete"), "is locked by the fault")
		},
		"another fault is not blamed": func(s *site) {
			s.leftWrong()
			s.patch("Service", "db", `{metadata: {labels: {tier: gold}}}`)
			s.atFault(func() { s.patch("Service", "db", `{metadata: {labels: {tier: gold}}}`) })
			s.assertResult(s.run(fault("LabelStomping", ample, "apiVersion", "v1", "kind", "Service", "name", "db", "labelKey", "tier")), reports.Resilient, reports.NotNeeded)
		},
		"a repair to the wrong value": func(s *site) {
			s.configMap("settings", ownedBy(s.create(database)))
			s.atFault(func() { s.patch("ConfigMap", "settings", `{data: {mode: slow}}`) })
			for range 2 {
				s.assertResult(s.run(fault("ConfigDrift", brief, "name", "settings", "key", "mode")), reports.Failed, reports.NotNeeded, reports.SpecDrift)
			}
		},
	})
}

func TestFailureAfterAnotherTestIsConfirmed(t *testing.T) {
	// suite deletes a ConfigMap, which comes back, and then a Service, which does so only at the fault with this number.
	suite := func(s *site, serviceReturnsAt int32) (reports.Result, int32) {
		owned := ownedBy(s.create(database))
		s.configMap("settings", owned)
		s.service("db", owned)
		var faults atomic.Int32
		s.atFault(func() {
			switch faults.Add(1) {
			case 1:
				s.configMap("settings", owned)
			case serviceReturnsAt:
				s.service("db", owned)
			}
		})
		report := s.runner().Suite(s.Context(), []experiments.Experiment{deleting("ConfigMap", "settings", ample), deleting("Service", "db", brief)}, runner.SuiteOptions{})
		assert.Assert(s, is.Len(report.Results, 2))
		return report.Results[1], faults.Load()
	}
	each(t, map[string]func(*site){
		"a gap fails twice": func(s *site) {
			result, faults := suite(s, 0)
			s.assertResult(result, reports.Failed, reports.Restored, reports.NotRecreated)
			assert.Equal(s, faults, int32(3))
		},
		"an operator that keeps replacing a sibling gets no verdict": func(s *site) {
			owned := ownedBy(s.create(database))
			s.configMap("settings", owned)
			s.service("db", owned)
			s.meanwhile(func(ctx context.Context) {
				settings := s.objects("ConfigMap")
				next := &unstructured.Unstructured{}
				assert.Check(s, yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: v1, kind: ConfigMap, data: {mode: fast}, metadata: {name: settings, %s}}`, owned), next))
				wait.UntilWithContext(ctx, func(ctx context.Context) {
					_ = settings.Delete(ctx, "settings", metav1.DeleteOptions{})
					_, _ = settings.Create(ctx, next, metav1.CreateOptions{})
				}, time.Second)
			})
			report := s.runner().Suite(s.Context(), []experiments.Experiment{deleting("ConfigMap", "settings", brief), deleting("Service", "db", brief)}, runner.SuiteOptions{})
			s.assertInconclusive(report.Results[1], "keeps replacing ConfigMap")
		},
		"a back-off does not": func(s *site) {
			result, _ := suite(s, 3)
			s.assertResult(result, reports.Resilient, reports.NotNeeded)
			assert.Check(s, is.Contains(strings.Join(result.Notes, "\n"), "a first try failed (NotRecreated"))
		},
	})
}

// scanOne scans a Database that has one dependent.
func (s *site) scanOne(fault string) reports.Result {
	s.Helper()
	report, err := s.runner().Scan(s.Context(), runner.ScanOptions{Kind: "Database", Name: "db", Only: []string{fault}, AllowDangerous: true, RecoveryTimeout: brief})
	assert.NilError(s, err)
	assert.Assert(s, is.Len(report.Results, 1))
	assert.Equal(s, report.Results[0].ScanFault, fault)
	return report.Results[0]
}

func TestAdvisories(t *testing.T) {
	labelled := func(s *site) { s.service("db", "labels: {tier: gold}, "+ownedBy(s.create(database))) }
	each(t, map[string]func(*site){
		"a label that nothing selects on": func(s *site) {
			labelled(s)
			assert.Equal(s, s.scanOne("label").CountsAs(), reports.Advisory)
		},
		"a label that a monitor selects on": func(s *site) {
			labelled(s)
			s.create(`{apiVersion: example.com/v1, kind: ServiceMonitor, metadata: {name: m}, spec: {selector: {matchLabels: {tier: gold}}}}`)
			assert.Equal(s, s.scanOne("label").CountsAs(), reports.Failed)
		},
		"an orphan that is not adopted": func(s *site) {
			labelled(s)
			assert.Equal(s, s.scanOne("owner").CountsAs(), reports.Advisory)
		},
		"a new password": func(s *site) {
			owned := ownedBy(s.create(database))
			s.secret("credentials", "original", owned)
			s.atFault(func() { s.secret("credentials", "new", owned) })
			assert.Equal(s, s.scanOne("delete").CountsAs(), reports.Advisory)
		},
		"a lost owner reference": func(s *site) {
			labelled(s)
			s.atFault(func() { s.service("db", "labels: {tier: gold}") })
			assert.Equal(s, s.scanOne("delete").CountsAs(), reports.Degraded)
		},
		"what a user wrote is never one": func(s *site) {
			labelled(s)
			assert.Equal(s, s.run(fault("OwnerRefOrphan", brief, "apiVersion", "v1", "kind", "Service", "name", "db")).CountsAs(), reports.Failed)
		},
	})
}

func TestRepairedOrTolerated(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.configMap("settings", ownedBy(s.create(database)))
	drift := fault("ConfigDrift", ample, "name", "settings", "key", "mode", "duration", "100ms")
	drift.Spec.Hypothesis.Expect = experiments.Recover
	assert.Equal(s, s.run(drift).Recovery, reports.Tolerated)

	drift.Spec.Hypothesis.Expect = experiments.Repair
	s.atFault(func() { s.patch("ConfigMap", "settings", `{data: {mode: fast}}`) })
	assert.Equal(s, s.run(drift).Recovery, reports.Repaired)
}

func TestManagedResourcesJoinTheFamily(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.service("db", "")
	s.configMap("unrelated-settings", "")
	s.atFault(func() { s.remove("ConfigMap", "unrelated-settings"); s.service("db", "") })
	e := deleting("Service", "db", brief)
	e.Spec.Target.ManagedResources = []experiments.ManagedResource{{Kind: "cm", Name: "unrelated-settings"}, {Kind: "Secret", Name: "absent"}}

	result := s.run(e)

	s.assertResult(result, reports.Failed, reports.Restored, reports.DependentsNotRecovered)
	assert.Equal(s, s.field("ConfigMap", "unrelated-settings", "data", "mode"), "fast")
	assert.Check(s, is.Contains(strings.Join(result.Notes, "\n"), fmt.Sprintf("to read and change: Secret %s/absent", s.namespace)))
}

func TestResultNamesTheOperatorsImage(t *testing.T) {
	deploy := func(s *site, name string) {
		s.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: 0, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {serviceAccountName: %[1]s, containers: [{name: main, image: "%[1]s:v7"}]}}}}`, name)
	}
	run := func(s *site, resource string) string {
		owned := ownedBy(s.create(database))
		s.service("db", owned)
		s.atFault(func() { s.service("db", owned) })
		e := deleting("Service", "db", ample)
		e.Spec.Target.Resource = resource
		return s.run(e).Build.Image
	}
	each(t, map[string]func(*site){
		"by its right to write the status": func(s *site) {
			for name, verb := range map[string]string{"operator": "update", "viewer": "get"} {
				deploy(s, name)
				s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s}, rules: [{apiGroups: [example.com], resources: [databases/status], verbs: [%s]}]}`, name, verb)
				s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s}, roleRef: {kind: Role, name: %[1]s}, subjects: [{kind: ServiceAccount, name: %[1]s}]}`, name)
			}
			assert.Equal(s, run(s, ""), "operator:v7")
		},
		"by target.resource": func(s *site) {
			deploy(s, "manager")
			assert.Equal(s, run(s, "Deployment/manager"), "manager:v7")
		},
	})
}
