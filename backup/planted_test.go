package backup_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// seal writes a journal as docs/journal.md describes it, with none of the product's code.
func seal(name, uid, targetNamespace, record string) *corev1.Secret {
	var payload bytes.Buffer
	compressor := gzip.NewWriter(&payload)
	_, _ = io.WriteString(compressor, record)
	_ = compressor.Close()
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			"app.kubernetes.io/managed-by": "operator-chaos", "chaos.operatorchaos.io/type": "Scripted",
			"chaos.operatorchaos.io/uid": uid, "chaos.operatorchaos.io/target-namespace": targetNamespace,
		}},
		Data: map[string][]byte{"version": []byte("1"), "parts": []byte("1"), "payload": payload.Bytes(), "sha256": fmt.Appendf(nil, "%x", sha256.Sum256(payload.Bytes()))},
	}
}

// orphan is the journal of a dead run with one change. More holds further fields of the record.
func orphan(name, targetNamespace, change, more string) *corev1.Secret {
	uid := runid.New()
	return seal("chaos-backup-"+name, uid, targetNamespace, fmt.Sprintf(`{"uid":%q,"type":"Scripted",%s"changes":[%s]}`, uid, more, change))
}

func item(apiVersion, kind, namespace, name string) string {
	return fmt.Sprintf(`{"fate":"restore","object":{"apiVersion":%q,"kind":%q,"metadata":{"namespace":%q,"name":%q,"uid":"gone"},"data":{"mode":"fast"}}}`, apiVersion, kind, namespace, name)
}

func deletedConfigMap(namespace, name string) string {
	return `{"action":"Delete","target":` + item("v1", "ConfigMap", namespace, name) + `}`
}

func (s *site) plant(namespace string, secret *corev1.Secret) string {
	s.Helper()
	_, err := s.admin.Typed.CoreV1().Secrets(namespace).Create(s.Context(), secret, metav1.CreateOptions{})
	assert.NilError(s, err)
	return secret.Labels["chaos.operatorchaos.io/uid"]
}

func (s *site) plantLease(uid string, renewed time.Time) {
	s.Helper()
	s.create(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: chaos-run-%s, labels: {app.kubernetes.io/managed-by: operator-chaos,
  chaos.operatorchaos.io/uid: %[1]q, chaos.operatorchaos.io/target-namespace: %s}}, spec: {holderIdentity: dead, leaseDurationSeconds: 86400, renewTime: %q}}`,
		uid, s.namespace, renewed.UTC().Format(metav1.RFC3339Micro))
}

func TestCleanWaitsOutADeadRunsLease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	renewed := time.Now()
	s.plantLease(s.plant(s.namespace, orphan("resource-a", s.namespace, deletedConfigMap(s.namespace, "settings"), "")), renewed)
	// Neither a Lease from the future nor one that has no journal makes it wait longer.
	s.plantLease(runid.New(), renewed.Add(24*time.Hour))

	s.clean("Orphan Restored", "Leftover Removed")

	assert.Assert(t, !s.get("cm", "settings").GetCreationTimestamp().Time.Before(renewed.Add(9*time.Second)))
	s.assertNoLitter()
}

func TestCleanTakesOverALiveRunThatIsLongPastItsTTL(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	expired := fmt.Sprintf(`"expires":%q,`, time.Now().Add(-time.Hour).Format(time.RFC3339))
	uid := s.plant(s.namespace, orphan("resource-a", s.namespace, deletedConfigMap(s.namespace, "settings"), expired))
	s.plantLease(uid, time.Now().Add(time.Hour))
	s.justBefore("GET", "/leases/chaos-run-"+uid, func() {
		s.patch("lease", "chaos-run-"+uid, fmt.Sprintf(`{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro)))
	})

	s.clean("Expired Restored")

	s.assertNoLitter()
}

func TestCleanTakesADeadDiagnosisOffTheOwnerAndWhatItOwns(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: child, %s}}`, ownedBy(s.get("cm", "settings")))
	probe := `"probe":{"apiVersion":"v1","kind":"ConfigMap","namespace":"` + s.namespace + `","name":"settings"},`
	uid := s.plant(s.namespace, orphan("resource-a", s.namespace, deletedConfigMap(s.namespace, "target"), probe))
	for _, name := range []string{"settings", "child"} {
		s.patch("cm", name, `{"metadata":{"annotations":{"chaos.operatorchaos.io/diagnose":"`+uid+`"}}}`)
	}

	s.clean("Orphan Restored")

	assert.Check(t, is.Len(s.get("cm", "settings").GetAnnotations(), 0))
	assert.Check(t, is.Len(s.get("cm", "child").GetAnnotations(), 0))
}

func TestDryRunOfCleanChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.plant(s.namespace, orphan("resource-a", s.namespace, deletedConfigMap(s.namespace, "settings"), ""))
	s.options.DryRun = true

	assert.Equal(t, s.clean("Orphan Restored")[0].Restored[0].Name, "settings")

	assert.Assert(t, !s.exists("cm", "settings"))
	assert.Check(t, is.Len(s.backups(), 1))
}

func TestUnreadableBackupsAreNamedKeptAndSkipped(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	harms := []struct{ key, value, note string }{
		{"version", "3", "in format 3, and this operator-chaos reads up to 2"},
		{"version", "one", "no format version"},
		{"payload", "hunter2", "checksum does not match"},
		{"parts", "2", "is missing"},
		{"parts", "999999999", "count of parts"},
	}
	var want []string
	for i, harm := range harms {
		secret := orphan(fmt.Sprint("resource-", i), s.namespace, deletedConfigMap(s.namespace, "lost"), "")
		secret.Data[harm.key] = []byte(harm.value)
		s.plant(s.namespace, secret)
		want = append(want, "Unreadable Left")
	}
	s.plant(s.namespace, orphan("resource-novel", s.namespace, strings.Replace(deletedConfigMap(s.namespace, "lost"), "Delete", "Teleport", 1), ""))
	s.plant(s.namespace, orphan("resource-sound", s.namespace, deletedConfigMap(s.namespace, "settings"), ""))

	findings := s.clean(append(want, "Unreadable Left", "Orphan Restored")...)

	for i, harm := range harms {
		assert.Check(t, is.Equal(findings[i].Name, fmt.Sprint("chaos-backup-resource-", i)))
		assert.Check(t, is.Contains(notes(findings[i]), harm.note))
		assert.Check(t, findings[i].Unfinished())
	}
	assert.Check(t, is.Contains(notes(findings[len(harms)]), "use a newer one"))
	assert.Check(t, is.Len(s.backups(), len(harms)+1))
	assert.Assert(t, s.exists("cm", "settings") && !s.exists("cm", "lost"))
}

func TestTenantsJournalIsConfinedToItsNamespace(t *testing.T) {
	t.Parallel()
	s, victim := newSite(t), newSite(t, settings)
	own, theirs := item("v1", "ConfigMap", s.namespace, "own"), item("v1", "ConfigMap", victim.namespace, "planted")
	journals := []struct{ change string }{
		{change: deletedConfigMap(victim.namespace, "planted")},
		{change: deletedConfigMap(s.namespace, "own") + "," + deletedConfigMap(victim.namespace, "planted")},
		{change: `{"action":"Delete","target":` + own + `,"cascade":[` + theirs + `]}`},
		{change: `{"action":"Create","target":` + item("v1", "ConfigMap", victim.namespace, "settings") + `}`},
		{change: `{"action":"Delete","target":` + item("rbac.authorization.k8s.io/v1", "ClusterRole", s.namespace, s.namespace) + `}`},
		{change: `{"action":"Exec","target":` + own + `}`},
		{change: `{"action":"Delete","target":` + own + `,"family":[` + strings.Replace(theirs, "restore", "nearby", 1) + `]}`},
	}
	var want []string
	for i, journal := range journals {
		s.plant(s.namespace, orphan(fmt.Sprint("resource-", i), s.namespace, journal.change, ""))
		want = append(want, "Unreadable Left")
	}
	s.options.Injectors = []injectors.Injector{scripted{destroyed: func(injectors.Call) { t.Error("a tenant's journal called an injector") }}}

	for _, finding := range s.clean(want...) {
		assert.Check(t, is.Contains(notes(finding), "it lies in "+s.namespace+" but would"))
	}

	assert.Assert(t, !victim.exists("cm", "planted") && !s.exists("cm", "own") && !s.exists("clusterrole", s.namespace))
}

func TestTenantsJournalCannotChooseItsActor(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.plant(s.namespace, orphan("resource-a", s.namespace, deletedConfigMap(s.namespace, "settings"), `"actor":"administrator",`))
	var asked string
	s.options.Custody.ActAs = func(actor, namespace string, trusted bool) *rest.Config {
		asked = fmt.Sprintf("%q %s %t", actor, namespace, trusted)
		return nil
	}

	s.clean("Orphan Restored")

	assert.Equal(t, asked, `"" `+s.namespace+" false")
}

func TestOtherToolsOrphansAreRestored(t *testing.T) {
	t.Parallel()
	s, victim := newSite(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: intact}, data: {mode: fast}}`), newSite(t)
	for name, object := range map[string]string{
		"1-settings": `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"settings","resourceVersion":"7"},"data":{"mode":"fast"}}`,
		"2-intact":   `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"intact"},"data":{"mode":"fast"}}`,
		"3-abroad":   `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"abroad","namespace":"` + victim.namespace + `"}}`,
		"4-garbled":  `{"apiVersion":`,
	} {
		s.create(`{apiVersion: v1, kind: Secret, metadata: {name: chaos-backup-resource-configmap-%s, labels: {app.kubernetes.io/managed-by: operator-chaos}}, stringData: {resource-backup: %q}}`, name, object)
	}

	s.clean("Orphan Restored", "Orphan Removed", "Unreadable Left", "Unreadable Left")

	assert.Equal(t, s.mode(), "fast")
	assert.Check(t, is.Len(s.list("secrets"), 2))
	assert.Assert(t, !victim.exists("cm", "abroad"))
}

func TestKeptBackupGoesOnceItExpires(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for name, left := range map[string]time.Duration{"kept-a": -time.Minute, "kept-b": time.Hour} {
		s.plant(s.namespace, orphan(name, s.namespace, deletedConfigMap(s.namespace, "settings"), fmt.Sprintf(`"kept":"why","expires":%q,`, time.Now().Add(left).Format(time.RFC3339))))
	}

	s.clean("Kept Removed", "Kept Left")

	assert.Check(t, is.Len(s.backups(), 1))
	assert.Assert(t, !s.exists("cm", "settings"))
}

func TestKeptBackupStaysWhileItsObjectIsWrong(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	sandboxtest.Apply(t, s.namespace, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: wrong}}`)
	right := fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"namespace":%q,"name":"settings"},"data":{"mode":"right"}}`, s.namespace)
	for name, value := range map[string]string{"kept-a": "mended since", "kept-b": "wrong"} {
		s.plant(s.namespace, orphan(name, s.namespace, deletedConfigMap(s.namespace, "settings"), fmt.Sprintf(`"kept":"why","expires":"2020-01-01T00:00:00Z",
"standards":[{"occasion":"Delete","mistake":{"action":"Patch","target":{"fate":"restore","object":%s},"edits":[{"path":[{"key":"data"},{"key":"mode"}],"injected":%q}]}}],`, right, value)))
	}

	s.clean("Kept Removed", "Kept Left")
}

func (s *site) forceRemove(uid string, want backup.Action) (saved corev1.SecretList) {
	s.Helper()
	folder := filepath.Join(s.TempDir(), "saved")
	finding, err := s.harness().Destroy(s.Context(), uid, runner.DestroyOptions{ForceInto: folder})
	assert.NilError(s, err)
	assert.Equal(s, finding.Action, want, notes(finding))
	path := strings.TrimPrefix(finding.Notes[0], "saved the backup to ")
	info, err := os.Stat(path)
	assert.NilError(s, err)
	assert.Equal(s, info.Mode().Perm(), os.FileMode(0o600))
	content, err := os.ReadFile(path)
	assert.NilError(s, err)
	assert.NilError(s, json.Unmarshal(content, &saved))
	s.assertNoLitter()
	return saved
}

func TestForceRemoveReleasesAFinalizer(t *testing.T) {
	t.Parallel()
	s := newSite(t, finalized)
	result := s.harness().Run(t.Context(), deleting("cm", "settings"))
	assert.Check(t, is.Contains(result.Backup.Reason, "destroy "+result.UID+" --force-remove"))

	s.forceRemove(result.UID, backup.Restored)

	assert.Assert(t, s.get("cm", "settings").GetDeletionTimestamp() == nil)
}

func TestForceRemoveSavesWhatItDrops(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	newer := orphan("resource-newer", s.namespace, deletedConfigMap(s.namespace, "settings"), "")
	newer.Data["version"] = []byte("3")
	assert.DeepEqual(t, s.forceRemove(s.plant(s.namespace, newer), backup.Dropped).Items[0].Data, newer.Data)

	s.create(`{apiVersion: v1, kind: Secret, metadata: {name: one}}`)
	uid := s.hold(deleting("secret", "one"))
	admin := s.caller
	s.caller, s.options.Custody.Keeper = sandboxtest.Confined(t, s.namespace, rule("", "secrets", "get")), admin
	s.destroy(uid, backup.Incomplete)

	_, err := s.harness().Destroy(t.Context(), uid, runner.DestroyOptions{ForceInto: os.DevNull})
	assert.ErrorContains(t, err, "cannot save the backup, so nothing was removed")
	saved := s.forceRemove(uid, backup.Dropped).Items[0]

	s.caller = admin
	s.plant(saved.Namespace, &saved)
	s.destroy(uid, backup.Restored)
}

// The fixture was written by format 1, and must never be written again.
func TestFormat1IsStillReverted(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile("../testdata/formats/journal-v1.json")
	assert.NilError(t, err)
	var fixture corev1.SecretList
	assert.NilError(t, json.Unmarshal(content, &fixture))
	head := fixture.Items[0]
	uid := head.Labels["chaos.operatorchaos.io/uid"]

	s := newSite(t)
	s.namespace = s.create(`{apiVersion: v1, kind: Namespace, metadata: {name: journal-v1}}`).GetName()
	var calls []string
	s.options = runner.Options{BackupNamespace: s.namespace, Injectors: []injectors.Injector{scripted{destroyed: func(call injectors.Call) {
		calls = append(calls, fmt.Sprint(call.UID, " ", call.Target.Name, " ", call.Parameters))
	}}}}
	const patchedSpec, spec = `{"id":9007199254740993,"ports":[{"name":"a","port":1},{"name":"b","port":666}],"steps":[1,666],"added":true}`, `map[id:9007199254740993 ports:[map[name:a port:1] map[name:b port:2]] removed:x steps:[1 2]]`
	patched := s.create(`{apiVersion: a.example.com/v1, kind: Widget, metadata: {name: patched}}`)
	inject := func() {
		s.patch(widget, "patched", `{"spec":null}`)
		s.patch(widget, "patched", `{"spec":`+patchedSpec+`}`)
		s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: created, labels: {chaos.operatorchaos.io/uid: %q}}}`, uid)
	}

	// With the uid that the patched object has here, one revert undoes all four actions.
	inject()
	decompressor, err := gzip.NewReader(io.MultiReader(bytes.NewReader(head.Data["payload"]), bytes.NewReader(fixture.Items[1].Data["payload"])))
	assert.NilError(t, err)
	record, err := io.ReadAll(decompressor)
	assert.NilError(t, err)
	s.plant(s.namespace, seal(head.Name, uid, s.namespace, strings.Replace(string(record), patchedUID, string(patched.GetUID()), 1)))
	assertReverted := func() {
		t.Helper()
		assert.Equal(t, s.mode(), "fast")
		assert.Equal(t, field(s.get("secret", "child"), "data", "password"), "aHVudGVyMg==")
		assert.Equal(t, s.get("secret", "child").GetOwnerReferences()[0].UID, s.get("cm", "settings").GetUID())
		assert.Equal(t, fmt.Sprint(s.get(widget, "patched").Object["spec"]), spec)
		assert.Assert(t, !s.exists("cm", "created"))
		assert.Equal(t, calls[0], uid+" lamp map[level:high]")
	}
	s.destroy(uid, backup.Restored)
	assertReverted()
	s.assertNoLitter()

	// Byte for byte, the patched object is another by its uid, so that takes `restore`.
	calls = nil
	s.deleteSettings()
	s.untilGone("secret", "child")
	inject()
	for _, secret := range fixture.Items {
		s.plant(s.namespace, &secret)
	}
	s.options.Namespace = s.namespace
	s.assertRefused(deleting("cm", "settings"), "is locked by the fault "+uid)
	finding := s.destroy(uid, backup.Incomplete)
	assert.Equal(t, finding.Target, reports.Object{APIVersion: "v1", Kind: "ConfigMap", Namespace: s.namespace, Name: "settings"})
	s.restore(uid, backup.Restored)
	assertReverted()
}

// The fixture was written by format 2, and must never be written again.
func TestFormat2IsStillReverted(t *testing.T) {
	t.Parallel()
	content, err := os.ReadFile("../testdata/formats/journal-v2.json")
	assert.NilError(t, err)
	var fixture corev1.SecretList
	assert.NilError(t, json.Unmarshal(content, &fixture))
	uid := fixture.Items[0].Labels["chaos.operatorchaos.io/uid"]

	s := newSite(t)
	s.namespace = s.create(`{apiVersion: v1, kind: Namespace, metadata: {name: journal-v2}}`).GetName()
	s.options = runner.Options{Namespace: s.namespace, BackupNamespace: s.namespace}
	owned := sandboxtest.OwnedBy(s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}, data: {mode: fast}}`))
	s.create(`{apiVersion: v1, kind: Secret, metadata: {name: rotating, %s}, stringData: {token: ignored}}`, owned)
	s.create(`{apiVersion: v1, kind: Secret, metadata: {name: unrelated}, stringData: {password: original}}`)
	s.plant(s.namespace, &fixture.Items[0])
	for _, locked := range []string{"child", "owner"} {
		s.assertRefused(deleting("cm", locked), "is locked by the fault "+uid)
	}

	s.options.Namespace = "elsewhere"
	s.destroy(uid, backup.Restored)
	assert.Equal(t, s.get("cm", "child").GetOwnerReferences()[0].UID, s.get("cm", "settings").GetUID())
	for _, name := range []string{"credentials", "key-x7k2p"} {
		assert.Equal(t, field(s.get("secret", name), "data", "password"), "b3JpZ2luYWw=")
		assert.Equal(t, s.get("secret", name).GetOwnerReferences()[0].UID, s.get("cm", "owner").GetUID())
	}
	assert.Equal(t, field(s.get("secret", "rotating"), "data", "token"), "aWdub3JlZA==")
}

const patchedUID = "29bc1dbb-0f7c-4e7a-a7e1-6209e47d6dc3"
