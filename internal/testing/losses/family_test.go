package losses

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
	cases(t, map[string]func(*site){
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
			s.atFault(func() {
				s.patch("Database", "db", `{spec: {auth: false}}`)
				s.remove("Secret", "credentials")
				s.service("db", owned)
			})
			result := s.run(deleting("Service", "db", ample))
			s.assertResult(result, reports.Resilient, reports.NotNeeded)
			assert.Assert(s, s.find("Secret", "credentials") == nil)
			s.restore(result.UID)
			assert.Equal(s, s.password("credentials"), "original")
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
	cases(t, map[string]func(*site){
		"by label, by name, and at cluster scope": func(s *site) {
			s.create(finalizedDatabase)
			s.configMap("owned-by-the-secret", ownedBy(s.secret("labelled", "original", "labels: {purpose: backup}")))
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
	cases(t, map[string]func(*site){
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
		"exits with 4 if it has no owner, and restore brings all back": func(s *site) {
			s.secret("key", "original", ownedBy(s.configMap("settings", "")))
			uid := s.hold(drift)
			s.remove("ConfigMap", "settings")
			s.destroy(uid, backup.Incomplete)
			s.untilGone("Secret", "key")
			s.restore(uid)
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
