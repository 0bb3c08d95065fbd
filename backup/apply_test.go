package backup_test

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestTargetThatChangesAfterItsBackupIsBackedUpAgain(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*site){
		"updated": func(s *site) { s.patch("cm", "settings", `{"data":{"mode":"newer"}}`) },
		"replaced": func(s *site) {
			s.deleteSettings()
			s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: newer}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, settings)
			s.justBefore("DELETE", "/settings", func() { change(s) })

			s.roundTrip("cm", "settings")

			assert.Equal(t, s.mode(), "newer")
		})
	}
}

func TestFieldThatChangesAfterItsBackupIsBackedUpAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	s.justBefore("PATCH", "/settings", func() { s.patch("cm", "settings", `{"data":{"mode":"newer"}}`) })

	uid := s.hold(s.setting("cm", "settings", "injected", "data", "mode"))

	assert.Equal(t, s.mode(), "injected")
	s.destroy(uid, backup.Restored)
	assert.Equal(t, s.mode(), "newer")
}

func TestTargetThatKeepsChangingIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	before := s.get("cm", "settings")
	s.through(func(p faultproxy.Point) faultproxy.Fault {
		if isRequest(p, "DELETE", "/settings") {
			s.patch("cm", "settings", `{"data":{"mode":"`+p.String()+`"}}`)
		}
		return faultproxy.None
	})

	result := s.harness().Run(t.Context(), deleting("cm", "settings"))

	assert.Check(t, is.Contains(result.Reason, "kept changing"))
	assert.Equal(t, s.get("cm", "settings").GetUID(), before.GetUID())
	s.assertNoLitter()
}

func TestDeleteWhoseReplyIsLostCounts(t *testing.T) {
	t.Parallel()
	for _, fault := range []faultproxy.Fault{faultproxy.DropReply, faultproxy.CutReply} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			s := newSite(t, settings)
			s.through(func(p faultproxy.Point) faultproxy.Fault {
				if isRequest(p, "DELETE", "/settings") && p.Occurrence == 1 {
					return fault
				}
				return faultproxy.None
			})

			result := s.harness().Run(t.Context(), deleting("cm", "settings"))

			assert.Equal(t, s.mode(), "fast")
			assertMissedAndRestored(t, result)
		})
	}
}

func TestDeleteIsNotRepeatedOnceItsJournalIsGone(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	before, other := s.get("cm", "settings"), *s
	s.through(func(p faultproxy.Point) faultproxy.Fault {
		if !isRequest(p, "DELETE", "/settings") || p.Occurrence > 1 {
			return faultproxy.None
		}
		other.destroy(s.backups()[0].Labels["chaos.operatorchaos.io/uid"], backup.Removed)
		return faultproxy.Unavailable
	})

	result := s.harness().Run(t.Context(), deleting("cm", "settings"))

	assert.Equal(t, result.Verdict, reports.Inconclusive)
	assert.Equal(t, s.get("cm", "settings").GetUID(), before.GetUID())
}

const finalized = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, finalizers: [example.com/hold]}, data: {mode: fast}}`

func TestTargetThatAFinalizerHoldsKeepsItsBackup(t *testing.T) {
	t.Parallel()
	s := newSite(t, finalized)

	result := s.harness().Run(t.Context(), deleting("cm", "settings"))

	assert.Equal(t, result.Violations[0].Code, reports.StuckTerminating)
	assert.Equal(t, result.Revert, reports.Incomplete)
	assert.Equal(t, result.Backup.Command, "operator-chaos clean")

	s.patch("cm", "settings", `{"metadata":{"finalizers":null}}`)
	s.clean("Orphan Restored")
	assert.Equal(t, s.mode(), "fast")
	assert.DeepEqual(t, s.get("cm", "settings").GetFinalizers(), []string{"example.com/hold"})
	s.assertNoLitter()
}

func TestCascadeComesBackUnderNewOwnerUIDs(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	root, other := s.get("cm", "settings"), s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: other}}`)
	child := s.create(`{apiVersion: v1, kind: Secret, metadata: {name: child, %s}, stringData: {password: hunter2}}`, ownedBy(root))
	s.create(`{apiVersion: a.example.com/v1, kind: Widget, metadata: {name: grandchild, %s}, spec: {size: 3}}`, ownedBy(child))
	shared := s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: shared, %s}}`, ownedBy(root, other))

	uid := s.hold(deleting("cm", "settings"))
	s.untilGone(widget, "grandchild")
	s.until("the owner is struck off", func() bool { return len(s.get("cm", "shared").GetOwnerReferences()) == 1 })
	finding := s.destroy(uid, backup.Restored)

	assert.Check(t, is.Len(finding.Restored, 4))
	assert.DeepEqual(t, s.get("secret", "child").Object["data"], child.Object["data"])
	assert.Equal(t, s.get("secret", "child").GetOwnerReferences()[0].UID, s.get("cm", "settings").GetUID())
	assert.Equal(t, s.get(widget, "grandchild").GetOwnerReferences()[0].UID, s.get("secret", "child").GetUID())
	assert.Equal(t, s.get("cm", "shared").GetUID(), shared.GetUID())
	assert.Equal(t, s.get("cm", "shared").GetOwnerReferences()[1].UID, s.get("cm", "settings").GetUID())
}

func TestSelectorlessServiceComesBackWithItsEndpoints(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{apiVersion: v1, kind: Service, metadata: {name: db}, spec: {ports: [{port: 5432}]}}`)
	before := s.create(`{apiVersion: v1, kind: Endpoints, metadata: {name: db}, subsets: [{addresses: [{ip: 192.0.2.7}], ports: [{port: 5432}]}]}`)

	uid := s.hold(deleting("svc", "db"))
	s.untilGone("endpoints", "db")
	s.destroy(uid, backup.Restored)

	assert.DeepEqual(t, s.get("endpoints", "db").Object["subsets"], before.Object["subsets"])
}

const podSpec = `{restartPolicy: Never, containers: [{name: main, image: example.invalid/app}]}`

func TestJobTakesItsPodsAlongAndComesBackWithANewSelector(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{apiVersion: batch/v1, kind: Job, metadata: {name: work}, spec: {template: {spec: `+podSpec+`}}}`)
	s.until("it has a pod", func() bool { return len(s.list("pods")) == 1 })

	uid := s.hold(deleting("job", "work"))
	s.until("its pod is gone", func() bool { return len(s.list("pods")) == 0 })
	finding := s.destroy(uid, backup.Restored)

	assert.Check(t, is.Len(finding.Restored, 1), "the pod is the Job's to make")
	job := s.get("job", "work")
	assert.Equal(t, field(job, "spec", "selector", "matchLabels", "batch.kubernetes.io/controller-uid"), string(job.GetUID()))
	assert.Equal(t, job.GetLabels()["controller-uid"], string(job.GetUID()))
	s.until("it has a pod again", func() bool { return len(s.list("pods")) == 1 })
	s.assertNoLitter()
}
