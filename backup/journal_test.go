package backup_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

func TestJournalIsWrittenFirstAndLocksItsTarget(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	s.justBefore("PATCH", "/settings", func() { assert.Check(t, is.Len(s.backups(), 1)) })

	uid := s.hold(s.setting("cm", "settings", "injected", "data", "mode"))

	head := s.backups()[0]
	assert.Equal(t, head.Namespace, "operator-chaos-system")
	assert.Check(t, is.Regexp(`^chaos-backup-resource-configmap-settings-[0-9a-f]{10}$`, head.Name))
	assert.DeepEqual(t, head.Labels, seal("", uid, s.namespace, "").Labels)

	s.assertRefused(deleting("cm", "settings"), "is locked by the fault "+uid)
	assert.DeepEqual(t, s.backups()[0], head)
	s.destroy(uid, backup.Restored)
	_, err := s.harness().Destroy(t.Context(), uid, runner.DestroyOptions{})
	assert.ErrorIs(t, err, backup.ErrNoJournal)
	s.assertNoLitter()
}

func TestTwentyRacingRunsInjectOneAtATime(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	var inForce, injected atomic.Int32
	var arrived, finished sync.WaitGroup
	const racers = 20
	arrived.Add(racers)
	s.through(func(p faultproxy.Point) faultproxy.Fault {
		switch {
		case p.Method == http.MethodPost && strings.HasSuffix(p.Path, "/operator-chaos-system/leases") && p.Occurrence <= racers:
			// All have found the target unlocked before any writes its journal.
			arrived.Done()
			arrived.Wait()
		case isRequest(p, "DELETE", "/configmaps/settings"):
			injected.Add(1)
			assert.Check(t, is.Equal(inForce.Add(1), int32(1)))
		case isRequest(p, "POST", "/configmaps"):
			inForce.Add(-1)
		}
		return faultproxy.None
	})
	results := make([]reports.Result, racers)
	for i := range results {
		// Each has its own Runner, as a process would. The runs of one Runner wait for each other.
		r := s.harness()
		finished.Go(func() { results[i] = r.Run(t.Context(), deleting("cm", "settings")) })
	}
	finished.Wait()

	judged := int32(0)
	for _, result := range results {
		if result.Verdict == reports.Refused {
			assert.Check(t, is.Contains(result.Reason, "locked"))
			continue
		}
		assertMissedAndRestored(t, result)
		judged++
	}
	assert.Assert(t, judged >= 1 && judged == injected.Load())
	assert.Equal(t, s.mode(), "fast")
	s.assertNoLitter()
}

func TestCleanLeavesALiveRunAlone(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	_, interrupt, ended := s.start(patient(deleting("cm", "settings")))

	s.clean("Live Left")

	assert.Assert(t, !s.exists("cm", "settings"))
	interrupt()
	result := <-ended
	assert.Assert(t, result.Interrupted && result.Revert == reports.Restored, result.Reason)
	s.assertNoLitter()
}

func TestSlowCleanLeavesAloneARunThatBeganMeanwhile(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	first, cleaner := s.hold(deleting("cm", "settings")), *s
	reading, resume := make(chan struct{}), make(chan struct{})
	cleaner.justBefore("GET", s.backups()[0].Name, func() { close(reading); <-resume })
	surveyed := make(chan backup.Survey)
	go func() {
		survey, err := cleaner.harness().Clean(t.Context())
		assert.Check(t, err)
		surveyed <- survey
	}()
	<-reading
	longAfter := time.Now().Add(10 * time.Second)
	s.destroy(first, backup.Restored)
	_, interrupt, ended := s.start(patient(deleting("cm", "settings")))
	s.until("the survey is older than a Lease lasts", func() bool { return time.Now().After(longAfter) })

	close(resume)

	assert.Equal(t, (<-surveyed).Findings[0].State, backup.Live)
	interrupt()
	assert.Assert(t, (<-ended).Interrupted)
}

func TestDestroyTakesALiveRunOver(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	uid, _, ended := s.start(patient(deleting("cm", "settings")))
	s.options.Namespace = "default"

	finding, err := s.harness().Destroy(t.Context(), uid, runner.DestroyOptions{})

	assert.NilError(t, err)
	assert.Assert(t, !finding.Unfinished() && finding.Action != backup.Left, "%+v", finding)
	assert.Equal(t, s.mode(), "fast")
	result := <-ended
	assert.Equal(t, result.Verdict, reports.Inconclusive)
	assert.Check(t, is.Contains(result.Reason, "took this run's Lease"))
	s.assertNoLitter()
}

func TestCleanEndsAHeldFaultOnlyAfterItsTTL(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings, `{apiVersion: v1, kind: ConfigMap, metadata: {name: unexpired}}`)
	s.hold(deleting("cm", "unexpired"))
	e := deleting("cm", "settings")
	e.Spec.Injection.TTL.Duration = 5 * time.Second
	result, expires := s.harness().Create(t.Context(), e)
	assert.Assert(t, !expires.IsZero(), result.Reason)
	s.until("the ttl is over", func() bool { return time.Now().After(expires) })
	assert.Assert(t, !s.exists("cm", "settings"))

	s.clean("Expired Restored", "Held Left")

	assert.Assert(t, s.exists("cm", "settings") && !s.exists("cm", "unexpired"))
}

func TestBackupIsCompressedAndSplit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	noise := make([]byte, 1<<20-16)
	for _, c := range []struct {
		name    string
		secrets int
	}{{"zeros", 1}, {"noise", 2}} {
		before := s.create(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, data: {key: %s}}`, c.name, base64.StdEncoding.EncodeToString(noise))
		uid := s.hold(deleting("secret", c.name))
		assert.Equal(t, len(s.backups()), c.secrets)
		s.destroy(uid, backup.Restored)
		assert.Assert(t, field(s.get("secret", c.name), "data", "key") == field(before, "data", "key"))
		s.assertNoLitter()
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	}
}

func (s *site) restore(uid string, want backup.Action) backup.Finding {
	s.Helper()
	finding, err := s.harness().Restore(s.Context(), uid)
	assert.NilError(s, err)
	assert.Equal(s, finding.Action, want, notes(finding))
	return finding
}

// undoUID reads the UID of the backup that a restore made of what it overwrote.
func undoUID(f backup.Finding) string {
	_, command, _ := strings.Cut(notes(f), "`operator-chaos restore ")
	return command[:16]
}

func TestWhatCameBackWithOtherDataIsLeftAndItsBackupKept(t *testing.T) {
	t.Parallel()
	const secret = `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: %s}}`
	s := newSite(t, fmt.Sprintf(secret, "original"))
	password := func() string {
		decoded, err := base64.StdEncoding.DecodeString(field(s.get("secret", "login"), "data", "password").(string))
		assert.NilError(t, err)
		return string(decoded)
	}
	uid := s.hold(deleting("secret", "login"))
	_, err := s.harness().Restore(t.Context(), uid)
	assert.ErrorContains(t, err, "is a fault, not a kept backup")
	s.create(secret, "regenerated")

	s.destroy(uid, backup.Removed)

	assert.Equal(t, password(), "regenerated")
	kept := s.clean("Kept Left")[0]
	assert.Equal(t, kept.Name, "chaos-backup-kept-"+uid)
	assert.Equal(t, time.Until(kept.ExpiresAt).Round(time.Hour), 7*24*time.Hour)
	assert.Assert(t, !kept.Unfinished())

	// It locks nothing, but waits for a fault that does.
	other := s.hold(deleting("secret", "login"))
	_, err = s.harness().Restore(t.Context(), uid)
	assert.ErrorContains(t, err, "is locked by the fault "+other)
	s.destroy(other, backup.Restored)

	restored := s.restore(uid, backup.Restored)
	assert.Equal(t, password(), "original")
	s.restore(uid, backup.Left)
	s.restore(undoUID(restored), backup.Restored)
	assert.Equal(t, password(), "regenerated")
}

func TestPatchedFieldThatOthersOverwroteIsLeftAndItsBackupKept(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	uid := s.hold(s.setting("cm", "settings", "injected", "data", "mode"))
	s.patch("cm", "settings", `{"data":{"mode":"theirs","added":"theirs"}}`)

	s.destroy(uid, backup.Removed)
	assert.Equal(t, s.mode(), "theirs")

	restored := s.restore(uid, backup.Restored)
	assert.DeepEqual(t, s.get("cm", "settings").Object["data"], map[string]any{"mode": "fast", "added": "theirs"})
	s.restore(undoUID(restored), backup.Restored)
	assert.Equal(t, s.mode(), "theirs")
}

func TestRestoreGivesUpOnAnOperatorThatUndoesIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	uid := s.hold(s.setting("cm", "settings", "injected", "data", "mode"))
	insist := func() { s.patch("cm", "settings", `{"data":{"mode":"theirs"}}`) }
	insist()
	s.destroy(uid, backup.Removed)
	s.through(func(p faultproxy.Point) faultproxy.Fault {
		if isRequest(p, "GET", "/settings") {
			insist()
		}
		return faultproxy.None
	})

	assert.Check(t, is.Contains(notes(s.restore(uid, backup.Incomplete)), "still differs from the backup"))

	assert.Equal(t, len(s.backups()), 2)
}

func TestObjectThatIsPrunedForALostLabelIsRestored(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	uid := s.hold(s.setting("cm", "settings", "stomped", "metadata", "labels", "app"))
	s.deleteSettings()

	s.destroy(uid, backup.Restored)

	assert.Equal(t, s.get("cm", "settings").GetLabels()["app"], "")
	s.assertNoLitter()
}

func TestObjectThatIsStillBeingPrunedKeepsItsJournal(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	s.patch("cm", "settings", `{"metadata":{"labels":{"app":"web"},"finalizers":["example.com/slow"]}}`)
	uid := s.hold(s.setting("cm", "settings", "stomped", "metadata", "labels", "app"))
	s.deleteSettings()

	s.destroy(uid, backup.Incomplete)
	assert.Equal(t, s.get("cm", "settings").GetLabels()["app"], "web")

	s.patch("cm", "settings", `{"metadata":{"finalizers":null}}`)
	s.destroy(uid, backup.Restored)
	assert.Equal(t, s.mode(), "fast")
	s.assertNoLitter()
}

func TestPrunedObjectWhoseOwnerIsGoneKeepsItsBackup(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	const part = `{apiVersion: v1, kind: ConfigMap, metadata: {name: part, %s}, data: {mode: %s}}`
	s.create(part, ownedBy(s.get("cm", "settings")), "old")
	uid := s.hold(s.setting("cm", "part", "stomped", "metadata", "labels", "app"))
	s.deleteSettings()
	s.untilGone("cm", "part")
	s.create(part, "", "new")

	s.destroy(uid, backup.Removed)
	s.restore(uid, backup.Restored)

	assert.Equal(t, field(s.get("cm", "part"), "data", "mode"), "old")
}

func TestPausedDeploymentGetsItsPodsBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: example.invalid/app}]}}}}`)
	hasPods := func(count int) { s.until("the pods are right", func() bool { return len(s.list("pods")) == count }) }
	hasPods(1)
	s.patch("deploy", "web", `{"spec":{"paused":true}}`)
	uid := s.hold(deleting("deploy", "web"))
	hasPods(0)

	s.destroy(uid, backup.Restored)

	hasPods(1)
}

func TestPatchedObjectThatOthersDeletedCanBeRestored(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	uid := s.hold(s.setting("cm", "settings", "injected", "data", "mode"))
	s.deleteSettings()

	s.destroy(uid, backup.Incomplete)
	assert.Assert(t, !s.exists("cm", "settings"))

	s.restore(uid, backup.Restored)
	assert.Equal(t, s.mode(), "fast")
}

func TestEmptiedListIsUndoneAsTheServerStoredIt(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	before := s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: b}, {kind: User, name: a}]}`)

	uid := s.hold(s.setting("rolebinding", "b", []any{}, "subjects"))
	_, found, _ := unstructured.NestedSlice(s.get("rolebinding", "b").Object, "subjects")
	assert.Assert(t, !found)
	s.destroy(uid, backup.Restored)

	assert.DeepEqual(t, s.get("rolebinding", "b").Object["subjects"], before.Object["subjects"])
	s.assertNoLitter()
}

func TestConfinedCallerBacksUpBesideTheTarget(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	admin := *s
	s.caller = sandboxtest.Confined(t, s.namespace)

	uid := s.hold(deleting("cm", "settings"))

	assert.Equal(t, s.backups()[0].Namespace, s.namespace)
	admin.assertRefused(deleting("cm", "settings"), "is locked by the fault "+uid)
	survey, err := s.harness().Clean(t.Context())
	assert.NilError(t, err)
	assert.Equal(t, survey.Findings[0].State, backup.Held)
	assert.Check(t, is.Contains(survey.Notes[0], "looked only in "+s.namespace))
	s.destroy(uid, backup.Restored)
	admin.destroy(s.hold(deleting("cm", "settings")), backup.Restored)
	s.assertNoLitter()
}

func TestBackupNamespaceIsMadeAndOnlyTrustedWhenNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	plain := *s
	s.options.BackupNamespace = s.namespace + "-backups"

	uid := s.hold(deleting("cm", "settings"))

	assert.Equal(t, s.backups()[0].Namespace, s.options.BackupNamespace)
	assert.Check(t, is.Contains(notes(plain.clean("Unreadable Left")[0]), "add --backup-namespace "+s.options.BackupNamespace))
	s.destroy(uid, backup.Restored)
}

func TestCleanLeavesAloneALiveRunWhoseJournalItCannotUse(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	plain := *s
	s.options.BackupNamespace = s.namespace + "-backups"
	uid, interrupt, ended := s.start(patient(deleting("cm", "settings")))

	assert.Assert(t, !plain.clean("Live Left")[0].Unfinished())
	assert.Assert(t, plain.destroy(uid, backup.Left).Unfinished())

	interrupt()
	assert.Equal(t, (<-ended).Revert, reports.Restored)
}

func TestJournalIsKeptByOneAccountAndRevertedAsAnother(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	cleaner, actor := *s, sandboxtest.Confined(t, s.namespace, rule("", "configmaps", "*"))
	s.options.Custody.Keeper, s.options.Custody.Actor, s.caller = s.caller, "shop/tester", actor

	uid := s.hold(deleting("cm", "settings"))
	assert.Equal(t, s.backups()[0].Namespace, backup.SystemNamespace)

	actAs := func(config *rest.Config) {
		cleaner.options.Custody.ActAs = func(name, namespace string, trusted bool) *rest.Config {
			assert.Check(t, name == "shop/tester" && namespace == s.namespace && trusted)
			return config
		}
	}
	actAs(sandboxtest.Confined(t, s.namespace, rule("", "configmaps", "get")))
	assert.Check(t, is.Contains(notes(cleaner.destroy(uid, backup.Incomplete)), "cannot create"))
	actAs(actor)
	cleaner.destroy(uid, backup.Restored)
	s.assertNoLitter()
}

func TestRevertGoesOnPastAnError(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	owner := ownedBy(s.get("cm", "settings"))
	s.create(`{apiVersion: v1, kind: Secret, metadata: {name: denied, %s}}`, owner)
	s.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: later, %s}}`, owner)
	uid, limited := s.hold(deleting("cm", "settings")), *s
	s.untilGone("secret", "denied")
	s.untilGone("sa", "later")
	limited.caller, limited.options.Custody.Keeper = sandboxtest.Confined(t, s.namespace, rule("", "configmaps", "*"), rule("", "serviceaccounts", "*")), s.caller

	assert.Check(t, is.Len(limited.destroy(uid, backup.Incomplete).Restored, 2))

	assert.Check(t, is.Len(s.destroy(uid, backup.Restored).Restored, 1))
	assert.Assert(t, s.exists("secret", "denied"))
}
