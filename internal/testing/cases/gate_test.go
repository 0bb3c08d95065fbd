package cases

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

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
		"a back-off does not": func(s *site) {
			result, _ := suite(s, 3)
			s.assertResult(result, reports.Resilient, reports.NotNeeded)
			assert.Check(s, is.Contains(strings.Join(result.Notes, "\n"), "a first try failed (NotRecreated"))
		},
	})
}

func TestAdvisories(t *testing.T) {
	scan := func(s *site, fault string) reports.Result {
		report, err := s.runner().Scan(s.Context(), runner.ScanOptions{Kind: "Database", Name: "db", Only: []string{fault}, AllowDangerous: true, RecoveryTimeout: brief})
		assert.NilError(s, err)
		assert.Assert(s, is.Len(report.Results, 1))
		assert.Equal(s, report.Results[0].ScanFault, fault)
		return report.Results[0]
	}
	labelled := func(s *site) { s.service("db", "labels: {tier: gold}, "+ownedBy(s.create(database))) }
	each(t, map[string]func(*site){
		"a label that nothing selects on": func(s *site) {
			labelled(s)
			assert.Equal(s, scan(s, "label").CountsAs(), reports.Advisory)
		},
		"a label that a monitor selects on": func(s *site) {
			labelled(s)
			s.create(`{apiVersion: example.com/v1, kind: ServiceMonitor, metadata: {name: m}, spec: {selector: {matchLabels: {tier: gold}}}}`)
			assert.Equal(s, scan(s, "label").CountsAs(), reports.Failed)
		},
		"an orphan that is not adopted": func(s *site) {
			labelled(s)
			assert.Equal(s, scan(s, "owner").CountsAs(), reports.Advisory)
		},
		"a new password": func(s *site) {
			owned := ownedBy(s.create(database))
			s.secret("credentials", "original", owned)
			s.atFault(func() { s.secret("credentials", "new", owned) })
			assert.Equal(s, scan(s, "delete").CountsAs(), reports.Advisory)
		},
		"a lost owner reference": func(s *site) {
			labelled(s)
			s.atFault(func() { s.service("db", "labels: {tier: gold}") })
			assert.Equal(s, scan(s, "delete").CountsAs(), reports.Degraded)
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
