package cases

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/reports"
)

// family makes a Database that owns a Service and a Secret, and returns their ownerReferences.
func (s *site) family() (owned string) {
	owned = ownedBy(s.create(database))
	s.service("db", owned)
	s.secret("credentials", "original", owned)
	return owned
}

func TestWhatTheOperatorDoesToASibling(t *testing.T) {
	each(t, map[string]func(*site){
		"a deleted Secret is restored": func(s *site) {
			owned := s.family()
			s.atFault(func() { s.remove("Secret", "credentials"); s.service("db", owned) })
			s.assertResult(s.run(deleting("Service", "db", brief)), reports.Failed, reports.Restored, reports.DependentsNotRecovered)
			assert.Equal(s, s.password("credentials"), "original")
			s.assertOwner("Secret", "credentials", "Database", "db")
			s.assertNoBackup()
		},
		"also after a crash": func(s *site) {
			owned := s.family()
			uid := s.hold(deleting("Service", "db", brief))
			s.remove("Secret", "credentials")
			s.service("db", owned)
			s.destroy(uid, backup.Restored)
			assert.Equal(s, s.password("credentials"), "original")
		},
		"also one that has only the owner's label": func(s *site) {
			s.family()
			s.secret("root", "original", "labels: {example.com/database: db}")
			uid := s.hold(deleting("Service", "db", brief))
			s.remove("Secret", "root")
			s.destroy(uid, backup.Restored)
			assert.Equal(s, s.password("root"), "original")
		},
		"a Secret that is made anew exits with 4, and only it is kept": func(s *site) {
			owned := s.family()
			s.secret("other", "original", owned)
			s.atFault(func() {
				s.remove("Secret", "credentials")
				s.secret("credentials", "regenerated", owned)
				s.service("db", owned)
			})
			result := s.run(deleting("Service", "db", brief))
			s.assertResult(result, reports.Degraded, reports.Incomplete, reports.DataRegenerated)
			assert.Check(s, is.Equal(result.Backup.Command, "operator-chaos restore "+result.UID))
			s.patch("Secret", "other", `{stringData: {password: rotated}}`)
			s.restore(result.UID)
			assert.Equal(s, s.password("credentials"), "original")
			assert.Equal(s, s.password("other"), "rotated")
		},
		"so does one that is rewritten in place": func(s *site) {
			s.family()
			uid := s.hold(deleting("Service", "db", brief))
			s.patch("Secret", "credentials", `{stringData: {password: regenerated}}`)
			assert.Equal(s, s.destroy(uid, backup.Incomplete).Command, "operator-chaos restore "+uid)
			s.restore(uid)
			assert.Equal(s, s.password("credentials"), "original")
		},
		"unless the experiment allows that": func(s *site) {
			owned := s.family()
			s.atFault(func() { s.patch("Secret", "credentials", `{stringData: {password: rotated}}`); s.service("db", owned) })
			e := deleting("Service", "db", ample)
			e.Spec.Hypothesis.Ignore = []string{"data.password"}
			s.assertResult(s.run(e), reports.Resilient, reports.NotNeeded)
		},
		"a deleted claim is never called restored": func(s *site) {
			s.boundClaim("data", s.family())
			uid := s.hold(deleting("Service", "db", brief))
			s.remove("PersistentVolumeClaim", "data")
			assert.Check(s, is.Contains(s.destroy(uid, backup.Incomplete).Notes[0], "whose data no backup holds"))
		},
		"ordinary updates are left alone": func(s *site) {
			owned := s.family()
			s.configMap("state", owned)
			s.atFault(func() {
				s.patch("ConfigMap", "state", `{data: {mode: slow}}`)
				s.patch("Secret", "credentials", `{stringData: {added: key}}`)
				s.service("db", owned)
			})
			s.assertResult(s.run(deleting("Service", "db", ample)), reports.Resilient, reports.NotNeeded)
			assert.Equal(s, s.field("ConfigMap", "state", "data", "mode"), "slow")
			s.assertNoBackup()
		},
		"what goes because the user changed the owner stays gone, and its backup is kept": func(s *site) {
			owned := s.family()
			s.configMap("dashboards", owned)
			s.atFault(func() {
				s.service("db", owned)
				s.patch("Database", "db", `{spec: {dashboards: false}}`)
				s.remove("ConfigMap", "dashboards")
			})
			result := s.run(deleting("Service", "db", ample))
			s.assertResult(result, reports.Resilient, reports.NotNeeded)
			assert.Assert(s, s.find("ConfigMap", "dashboards") == nil)
			s.restore(result.UID)
			assert.Equal(s, s.field("ConfigMap", "dashboards", "data", "mode"), "fast")
		},
		"but no change to the owner makes up for a Secret": func(s *site) {
			s.family()
			uid := s.hold(deleting("Service", "db", brief))
			s.patch("Database", "db", `{spec: {replicas: 3}}`)
			s.remove("Secret", "credentials")
			s.destroy(uid, backup.Incomplete)
			s.restore(uid)
			assert.Equal(s, s.password("credentials"), "original")
		},
		"a Secret that only the owner's spec names is restored": func(s *site) {
			s.service("db", ownedBy(s.create(`{apiVersion: example.com/v1, kind: Database, metadata: {name: db}, spec: {secretName: root}}`)))
			s.secret("root", "original", "")
			uid := s.hold(deleting("Service", "db", brief))
			s.remove("Secret", "root")
			s.destroy(uid, backup.Restored)
			assert.Equal(s, s.password("root"), "original")
		},
		"so is one in another namespace, under a cluster-scoped owner": func(s *site) {
			owned, other := ownedBy(s.create(`{apiVersion: example.com/v1, kind: Platform, metadata: {name: wide-%s}}`, s.namespace)), newSite(s.T)
			s.service("db", owned)
			other.secret("credentials", "original", owned)
			s.atFault(func() { other.remove("Secret", "credentials"); s.service("db", owned) })
			s.assertResult(s.run(deleting("Service", "db", brief)), reports.Failed, reports.Restored, reports.DependentsNotRecovered)
			assert.Equal(s, other.password("credentials"), "original")
		},
		"a snapshot that is taken anew exits with 4": func(s *site) {
			const snapshot = `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {name: nightly, %s}}`
			owned := s.family()
			s.create(snapshot, owned)
			uid := s.hold(deleting("Service", "db", brief))
			s.remove("VolumeSnapshot", "nightly")
			s.create(snapshot, owned)
			assert.Check(s, is.Contains(s.destroy(uid, backup.Incomplete).Notes[0], "was replaced during the fault"))
		},
		"a new version under a new name is ordinary work": func(s *site) {
			owned := s.family()
			s.configMap("config-6d4f9b7c8d", owned)
			s.atFault(func() {
				s.service("db", owned)
				s.create(`{apiVersion: v1, kind: ConfigMap, data: {mode: slow}, metadata: {name: config-7f8c5d9b4a, %s}}`, owned)
				s.remove("ConfigMap", "config-6d4f9b7c8d")
			})
			s.assertResult(s.run(deleting("Service", "db", ample)), reports.Resilient, reports.NotNeeded)
			assert.Assert(s, s.find("ConfigMap", "config-6d4f9b7c8d") == nil)
		},
		"but one numbered object does not stand in for another": func(s *site) {
			owned := s.family()
			s.configMap("shard-0", owned)
			s.configMap("shard-1", owned)
			uid := s.hold(deleting("Service", "db", brief))
			s.remove("ConfigMap", "shard-0")
			s.destroy(uid, backup.Restored)
			assert.Assert(s, s.find("ConfigMap", "shard-0") != nil)
		},
		"a Secret of the same release may be rotated": func(s *site) {
			const release = "labels: {app.kubernetes.io/instance: prod}"
			owned := ownedBy(s.create(`{apiVersion: example.com/v1, kind: Database, metadata: {name: db, %s}}`, release))
			s.service("db", owned)
			s.secret("payments", "original", release)
			s.atFault(func() { s.service("db", owned); s.patch("Secret", "payments", `{stringData: {password: rotated}}`) })
			s.assertResult(s.run(deleting("Service", "db", ample)), reports.Resilient, reports.NotNeeded)
		},
		"restoring a sibling does not roll the target back": func(s *site) {
			s.configMap("settings", s.family())
			uid := s.hold(deleting("ConfigMap", "settings", brief))
			s.patch("Secret", "credentials", `{stringData: {password: regenerated}}`)
			s.destroy(uid, backup.Incomplete)
			s.patch("ConfigMap", "settings", `{data: {mode: newer}}`)
			s.restore(uid)
			assert.Equal(s, s.field("ConfigMap", "settings", "data", "mode"), "newer")
		},
		"another fault's work is neither judged nor undone": func(s *site) {
			owned, other := s.family(), *s
			var uid string
			s.atFault(func() { uid = other.hold(deleting("Secret", "credentials", brief)); s.service("db", owned) })
			s.assertResult(s.run(deleting("Service", "db", ample)), reports.Resilient, reports.NotNeeded)
			assert.Assert(s, s.find("Secret", "credentials") == nil)
			other.destroy(uid, backup.Restored)
		},
		"another fault's value is not backed up": func(s *site) {
			s.configMap("settings", s.family())
			drift := s.hold(fault("ConfigDrift", brief, "name", "settings", "key", "mode"))
			uid := s.hold(deleting("Service", "db", brief))
			s.destroy(drift, backup.Restored)
			s.remove("ConfigMap", "settings")
			s.destroy(uid, backup.Restored)
			assert.Assert(s, s.find("ConfigMap", "settings") == nil)
		},
	})
}

// finalize deletes these objects when the Database is terminating, and then lets it go.
func (s *site) finalize(kindsAndNames ...string) {
	s.operate("Database", func(event watch.EventType, db *unstructured.Unstructured) {
		if event == watch.Modified && db.GetDeletionTimestamp() != nil && len(db.GetFinalizers()) > 0 {
			for i := 0; i < len(kindsAndNames); i += 2 {
				s.remove(kindsAndNames[i], kindsAndNames[i+1])
			}
			s.patch("Database", db.GetName(), `{metadata: {finalizers: null}}`)
		}
	})
}

const finalizedDatabase = `{apiVersion: example.com/v1, kind: Database, metadata: {name: db, finalizers: [example.com/cleanup]}, spec: {replicas: 2}}`

func TestWhatAFinalizerDeletes(t *testing.T) {
	each(t, map[string]func(*site){
		"by label, by name, and at cluster scope": func(s *site) {
			s.create(finalizedDatabase)
			s.configMap("owned-by-the-secret", ownedBy(s.secret("labelled", "original", "labels: {backup-of: db}")))
			s.secret("db-root", "original", "")
			role := s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader-%s, labels: {example.com/database: db}}}`, s.namespace)
			s.removeAtEnd(role)
			s.finalize("Secret", "labelled", "Secret", "db-root", "ClusterRole", role.GetName())
			s.assertResult(s.run(deleting("Database", "db", brief)), reports.Failed, reports.Restored, reports.NotRecreated)
			assert.Equal(s, s.password("labelled"), "original")
			assert.Equal(s, s.password("db-root"), "original")
			s.assertOwner("ConfigMap", "owned-by-the-secret", "Secret", "labelled")
			assert.Assert(s, s.find("ClusterRole", role.GetName()) != nil)
			assert.DeepEqual(s, s.find("Database", "db").GetFinalizers(), []string{"example.com/cleanup"})
		},
		"what has no link to it is not brought back, and exits with 4": func(s *site) {
			s.create(finalizedDatabase)
			s.secret("key", "original", "labels: {team: payments}")
			s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: db-contractors}, roleRef: {kind: ClusterRole, name: view}}`)
			s.finalize("Secret", "key", "RoleBinding", "db-contractors")
			uid := s.hold(deleting("Database", "db", brief))
			s.destroy(uid, backup.Incomplete)
			assert.Assert(s, s.find("Secret", "key") == nil && s.find("RoleBinding", "db-contractors") == nil)
			s.restore(uid)
			assert.Equal(s, s.password("key"), "original")
		},
		"nor is what lies outside the blast radius": func(s *site) {
			other, e := newSite(s.T), deleting("Database", "db", brief)
			other.configMap("db-"+s.namespace, "")
			s.create(finalizedDatabase)
			s.finalize()
			e.Spec.BlastRadius.AllowedNamespaces = []string{s.namespace}
			uid := s.hold(e)
			other.remove("ConfigMap", "db-"+s.namespace)
			s.destroy(uid, backup.Incomplete)
			assert.Assert(s, other.find("ConfigMap", "db-"+s.namespace) == nil)
		},
		"a Secret that it rewrites exits with 4": func(s *site) {
			s.create(finalizedDatabase)
			s.secret("db-root", "original", "")
			s.finalize()
			uid := s.hold(deleting("Database", "db", brief))
			s.patch("Secret", "db-root", `{stringData: {password: regenerated}}`)
			s.destroy(uid, backup.Incomplete)
		},
		"also when the object is pruned for a lost label": func(s *site) {
			s.create(`{apiVersion: example.com/v1, kind: Database, metadata: {name: db, labels: {managed: "yes"}, finalizers: [example.com/cleanup]}}`)
			s.configMap("db-users", "")
			s.finalize("ConfigMap", "db-users")
			uid := s.hold(fault("LabelStomping", brief, "apiVersion", "example.com/v1", "kind", "Database", "name", "db", "labelKey", "managed"))
			s.remove("Database", "db")
			s.destroy(uid, backup.Restored)
			assert.Assert(s, s.find("ConfigMap", "db-users") != nil)
		},
		"a namespace with its label refuses the fault, and one with a similar name does not": func(s *site) {
			s.create(`{apiVersion: example.com/v1, kind: Database, metadata: {name: redis, finalizers: [example.com/cleanup]}}`)
			s.create(`{apiVersion: v1, kind: Namespace, metadata: {name: redis-operator}}`)
			s.assertAllowed(deleting("Database", "redis", brief))
			s.create(`{apiVersion: v1, kind: Namespace, metadata: {name: tenant, labels: {database: redis}}}`)
			s.assertRefused(deleting("Database", "redis", brief), "runs a finalizer that could delete Namespace tenant")
		},
		"a claim with its label refuses the fault": func(s *site) {
			s.create(finalizedDatabase)
			s.boundClaim("unrelated", "labels: {app: other}")
			s.assertAllowed(deleting("Database", "db", brief))
			s.boundClaim("data", "labels: {app: db}")
			s.assertRefused(deleting("Database", "db", brief), "runs a finalizer that could delete PersistentVolumeClaim "+s.namespace+"/data")
			s.assertAllowed(deleting("Database", "db", brief), "external-data")
		},
	})
}

func TestPatchedObjectThatIsDeletedMeanwhile(t *testing.T) {
	drift := fault("ConfigDrift", brief, "name", "settings", "key", "mode")
	each(t, map[string]func(*site){
		"comes back with what it owned, if its owner is there": func(s *site) {
			s.secret("key", "original", ownedBy(s.configMap("settings", ownedBy(s.create(database)))))
			uid := s.hold(drift)
			s.remove("ConfigMap", "settings")
			s.untilGone("Secret", "key")
			s.destroy(uid, backup.Restored)
			assert.Equal(s, s.field("ConfigMap", "settings", "data", "mode"), "fast")
			s.assertOwner("Secret", "key", "ConfigMap", "settings")
			s.assertNoBackup()
		},
		"stays gone if the user has changed its owner": func(s *site) {
			s.configMap("settings", ownedBy(s.create(database)))
			uid := s.hold(drift)
			s.patch("Database", "db", `{spec: {settings: false}}`)
			s.remove("ConfigMap", "settings")
			s.destroy(uid, backup.Removed)
			assert.Assert(s, s.find("ConfigMap", "settings") == nil)
			s.restore(uid)
		},
		"exits with 4 if it has no owner, and restore brings all back": func(s *site) {
			s.secret("settings-token", "original", "")
			s.secret("key", "original", ownedBy(s.configMap("settings", "")))
			uid := s.hold(drift)
			s.remove("ConfigMap", "settings")
			s.destroy(uid, backup.Incomplete)
			s.untilGone("Secret", "key")
			s.patch("Secret", "settings-token", `{stringData: {password: rotated}}`)
			s.restore(uid)
			assert.Equal(s, s.password("settings-token"), "rotated")
			assert.Equal(s, s.password("key"), "original")
			s.assertOwner("Secret", "key", "ConfigMap", "settings")
		},
		"a pruned cluster-scoped object comes back with what it owned": func(s *site) {
			platform := s.create(`{apiVersion: example.com/v1, kind: Platform, metadata: {name: named-%s, labels: {app: web}}}`, s.namespace)
			s.secret("key", "original", ownedBy(platform))
			uid := s.hold(fault("LabelStomping", brief, "apiVersion", "example.com/v1", "kind", "Platform", "name", platform.GetName(), "labelKey", "app"))
			s.remove("Platform", platform.GetName())
			s.untilGone("Secret", "key")
			s.destroy(uid, backup.Restored)
			assert.Equal(s, s.password("key"), "original")
			s.assertOwner("Secret", "key", "Platform", platform.GetName())
		},
	})
}

func TestChildWhoseSecondOwnerIsDeletedDuringTheFault(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.configMap("grandchild", ownedBy(s.secret("shared", "original", ownedBy(s.configMap("first", ""), s.configMap("second", "")))))
	uid := s.hold(deleting("ConfigMap", "first", brief))
	s.remove("ConfigMap", "second")
	s.untilGone("ConfigMap", "grandchild")

	s.destroy(uid, backup.Restored)

	assert.Equal(t, s.password("shared"), "original")
	s.assertOwner("Secret", "shared", "ConfigMap", "first")
	s.assertOwner("ConfigMap", "grandchild", "Secret", "shared")
}
