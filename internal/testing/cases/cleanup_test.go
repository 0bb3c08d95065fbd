package cases

import (
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/reports"
)

func cleanup(timeout time.Duration, checks ...experiments.Check) experiments.Experiment {
	e := deleting("Database", "db", timeout)
	e.Spec.Hypothesis.Expect, e.Spec.SteadyState.Checks = experiments.Cleanup, checks
	return e
}

// operated makes a Database that an operator has served, with a Secret and a ClusterRole that it does not own. It returns the ClusterRole's name.
func (s *site) operated(manifest string) string {
	operator := s.by("db-operator")
	db := s.by("kubectl").create("%s", manifest)
	operator.service("db", ownedBy(db))
	operator.patch("Database", "db", `{status: {phase: Running}}`, "status")
	operator.secret("root", "original", "labels: {example.com/database: db}")
	s.by("kubectl").secret("users-own", "original", "labels: {example.com/database: db}")
	return operator.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s, labels: {owner: %q}}}`, s.namespace, db.GetUID()).GetName()
}

func TestCleanup(t *testing.T) {
	each(t, map[string]func(*site){
		"passes if all that the operator made goes, and restores it": func(s *site) {
			role := s.operated(finalizedDatabase)
			s.finalize("Secret", "root", "ClusterRole", role)
			s.assertResult(s.runSaved("cleaned-up", cleanup(ample, experiments.Check{Type: experiments.ResourceExists, Kind: "Service", Name: "db"})), reports.Resilient, reports.Restored)
			assert.Equal(s, s.password("root"), "original")
			assert.Assert(s, s.find("ClusterRole", role) != nil)
			s.assertOwner("Service", "db", "Database", "db")
			s.assertNoBackup()
		},
		"names what is left, also if there is no finalizer": func(s *site) {
			role := s.operated(database)
			result := s.runSaved("not-cleaned-up", cleanup(brief))
			s.assertResult(result, reports.Failed, reports.Restored, reports.NotCleanedUp)
			assert.Equal(s, result.Violations[0].Message, "after 3s, Secret "+s.namespace+"/root is still there, ClusterRole "+role+" is still there")
		},
		"also what it made under another name": func(s *site) {
			s.by("kubectl").create(database)
			s.by("manager").patch("Database", "db", `{status: {phase: Running}}`, "status")
			s.by("db-operator").secret("root", "original", "labels: {example.com/database: db}")
			s.assertResult(s.run(cleanup(brief)), reports.Failed, reports.Restored, reports.NotCleanedUp)
		},
		"but not what may be a namesake's in another namespace": func(s *site) {
			const twin = `{apiVersion: example.com/v1, kind: Database, metadata: {name: twin}, spec: {replicas: 1}}`
			s.create(twin)
			s.by("db-operator").patch("Database", "twin", `{status: {phase: Running}}`, "status")
			s.by("db-operator").create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: of-a-twin, labels: {database: twin}}}`)
			e := cleanup(brief)
			e.Spec.Injection.Parameters["name"] = "twin"
			s.assertResult(s.run(e), reports.Failed, reports.Restored, reports.NotCleanedUp)
			newSite(s.T).create(twin)
			s.assertResult(s.run(e), reports.Resilient, reports.Restored)
		},
		"nor what is another resource's with a longer name": func(s *site) {
			s.finalize("Secret", "root", "ClusterRole", s.operated(finalizedDatabase))
			s.by("kubectl").create(`{apiVersion: example.com/v1, kind: Database, metadata: {name: db-replica}}`)
			s.by("db-operator").secret("db-replica-root", "original", "")
			s.assertResult(s.run(cleanup(ample)), reports.Resilient, reports.Restored)
		},
		"leaves out what a check says must stay": func(s *site) {
			s.finalize("ClusterRole", s.operated(finalizedDatabase))
			s.assertResult(s.run(cleanup(ample, experiments.Check{Type: experiments.ResourceExists, Kind: "Secret", Name: "root", Throughout: true})), reports.Resilient, reports.Restored)
		},
		"takes in what a check says must go": func(s *site) {
			s.create(finalizedDatabase)
			s.configMap("unrelated", "")
			e := cleanup(brief, experiments.Check{Type: experiments.ResourceAbsent, Kind: "ConfigMap", Name: "unrelated"})
			s.finalize("ConfigMap", "unrelated")
			e.Spec.Hypothesis.RecoveryTimeout.Duration = ample
			s.assertResult(s.run(e), reports.Resilient, reports.Restored)
			assert.Assert(s, s.find("ConfigMap", "unrelated") != nil)
		},
		"and fails if that stays": func(s *site) {
			s.create(database)
			s.configMap("unrelated", "")
			s.assertResult(s.run(cleanup(brief, experiments.Check{Type: experiments.ResourceAbsent, Kind: "ConfigMap", Name: "unrelated"})), reports.Failed, reports.Restored, reports.NotCleanedUp)
		},
		"fails if the finalizer is never removed": func(s *site) {
			s.create(finalizedDatabase)
			s.assertResult(s.run(cleanup(brief)), reports.Failed, reports.Incomplete, reports.StuckTerminating)
		},
		"also if the resource has an owner": func(s *site) {
			s.create(`{apiVersion: example.com/v1, kind: Database, metadata: {name: db, %s}}`, ownedBy(s.configMap("stack", "")))
			s.by("db-operator").patch("Database", "db", `{metadata: {finalizers: [example.com/cleanup]}}`)
			s.assertResult(s.run(cleanup(brief)), reports.Failed, reports.Incomplete, reports.StuckTerminating)
		},
		"has no verdict while a cloud holds what the operator has deleted": func(s *site) {
			s.by("kubectl").create(database)
			s.by("db-operator").patch("Database", "db", `{status: {phase: Running}}`, "status")
			s.by("db-operator").service("public", "labels: {example.com/database: db}")
			s.by("cloud").patch("Service", "public", `{metadata: {finalizers: [cloud.example.org/balancer]}}`)
			s.atFault(func() { s.remove("Service", "public") })
			e := cleanup(time.Second)
			e.Spec.Injection.TTL.Duration = brief
			s.assertInconclusive(s.run(e), "the finalizer cloud.example.org/balancer of Service")
		},
		"has no verdict if the resource is created again": func(s *site) {
			s.create(database)
			s.atFault(func() { s.create(database) })
			s.assertInconclusive(s.run(cleanup(brief)), "created Database")
		},
		"needs a deletion": func(s *site) {
			e := fault("ConfigDrift", brief, "name", "settings", "key", "mode")
			e.Spec.Hypothesis.Expect = experiments.Cleanup
			s.assertRefused(e, "needs a fault that only deletes")
		},
	})
}

func TestResourceAbsent(t *testing.T) {
	absent := func(timeout time.Duration) experiments.Experiment {
		e := deleting("Service", "db", timeout)
		e.Spec.SteadyState.Checks = []experiments.Check{{Type: experiments.ResourceAbsent, Kind: "ConfigMap", Name: "alarm"}}
		return e
	}
	each(t, map[string]func(*site){
		"holds": func(s *site) {
			owned := s.family()
			s.atFault(func() { s.service("db", owned) })
			s.assertResult(s.run(absent(ample)), reports.Resilient, reports.NotNeeded)
		},
		"fails afterwards": func(s *site) {
			owned := s.family()
			s.atFault(func() { s.configMap("alarm", ""); s.service("db", owned) })
			s.assertResult(s.run(absent(brief)), reports.Failed, reports.NotNeeded, reports.NotRecovered)
		},
		"fails beforehand": func(s *site) {
			s.family()
			s.configMap("alarm", "")
			s.assertInconclusive(s.run(absent(brief)), "alarm exists")
		},
	})
}
