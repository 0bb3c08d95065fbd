package accept

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/operator-chaos/operator-chaos/internal/testing/sample"
	"github.com/operator-chaos/operator-chaos/reports"
)

const fixture = "../../../testdata/formats/accepted-v1alpha1.yaml"

var lastDay = time.Date(2026, time.March, 31, 23, 59, 0, 0, time.UTC)

func readFixture(t *testing.T) *File {
	t.Helper()
	f, err := Read(fixture)
	assert.NilError(t, err)
	return f
}

func parse(t *testing.T, text string) (*File, error) {
	path := filepath.Join(t.TempDir(), "accepted.yaml")
	assert.NilError(t, os.WriteFile(path, []byte(text), 0o600))
	return Read(path)
}

func scanned(kind string, verdict reports.Verdict) *reports.Result {
	run := sample.Run(0, "web", kind, verdict)
	run.Scanned, run.ScanFault = true, "delete"
	return &run
}

func TestAnEntryCoversOneObjectFaultAndViolation(t *testing.T) {
	f := readFixture(t)
	for name, c := range map[string]struct {
		change func(*reports.Result)
		want   reports.Verdict
	}{
		"the same":            {func(*reports.Result) {}, reports.Accepted},
		"another namespace":   {func(r *reports.Result) { r.Target.Namespace = "ci-7" }, reports.Accepted},
		"a scan with no word": {func(r *reports.Result) { r.ScanFault = "" }, reports.Accepted},
		"another object":      {func(r *reports.Result) { r.Target.Name = "web-admin" }, reports.Failed},
		"another group":       {func(r *reports.Result) { r.Target.APIVersion = "serving.knative.dev/v1" }, reports.Failed},
		"another fault":       {func(r *reports.Result) { r.ScanFault = "selector" }, reports.Failed},
		"another violation":   {func(r *reports.Result) { r.Violations[0].Code = reports.SpecDrift }, reports.Failed},
		"a second violation": {func(r *reports.Result) {
			r.Violations = append(r.Violations, reports.Violation{Code: reports.Unstable})
		}, reports.Failed},
	} {
		r := scanned("Service", reports.Failed)
		c.change(r)
		f.Mark(r, lastDay)
		assert.Check(t, cmp.Equal(r.CountsAs(), c.want), name)
	}

	for experiment, want := range map[string]reports.Verdict{"db-secret": reports.Accepted, "another": reports.Degraded} {
		r := sample.Run(0, "db", "Secret", reports.Degraded)
		r.Experiment = experiment
		f.Mark(&r, lastDay)
		assert.Check(t, cmp.Equal(r.CountsAs(), want))
	}
}

func TestAnEntryExpires(t *testing.T) {
	f, r := readFixture(t), scanned("Service", reports.Failed)
	f.Mark(r, lastDay)
	assert.Equal(t, r.Violations[0].Accepted.String(), "accepted until 2026-03-31: the resync brings it back")
	f.Mark(r, lastDay.Add(time.Minute))
	assert.Equal(t, r.CountsAs(), reports.Failed)
	assert.Check(t, cmp.Contains(f.Notes([]*reports.Result{r}, lastDay.Add(time.Minute))[0], ":6: NotRecreated of Service/web after delete expired on 2026-03-31"))
}

func TestNotesNameTheEntriesThatNoLongerMatch(t *testing.T) {
	notes := readFixture(t).Notes([]*reports.Result{scanned("Service", reports.Resilient)}, lastDay)
	assert.Assert(t, cmp.Len(notes, 2))
	assert.Check(t, cmp.Contains(notes[0], ":6: NotRecreated of Service/web after delete no longer matches"))
	assert.Check(t, cmp.Contains(notes[1], "no test that was judged here matches MetadataDrift of Secret/db after ResourceDeletion (line 11)"))
}

func TestWritingAgainKeepsWhatPeopleWrote(t *testing.T) {
	original, err := os.ReadFile(fixture)
	assert.NilError(t, err)
	advisory, pod := scanned("ConfigMap", reports.Failed), scanned("Pod", reports.Failed)
	advisory.Violations[0].Advisory, pod.Target.Name = "harmless", "head-x2k4p"
	var text strings.Builder
	assert.NilError(t, readFixture(t).Write(&text, []*reports.Result{scanned("Service", reports.Failed), advisory, pod, pod}))
	assert.Equal(t, text.String(), string(original)+`  # still missing after 60s
  - object: Pod/head-*
    fault: delete
    violation: NotRecreated
    reason: ""
    expires: ""
`)

	text.Reset()
	assert.NilError(t, readFixture(t).Write(&text, []*reports.Result{scanned("Service", reports.Resilient)}))
	assert.Check(t, !strings.Contains(text.String(), "Service/web") && strings.Contains(text.String(), "Secret/db"), text.String())
}

func TestRemovingAnEntryKeepsTheRest(t *testing.T) {
	f, err := parse(t, `apiVersion: chaos.operatorchaos.io/v1alpha1
kind: AcceptedFindings
# Ask the shop team.
findings:
  - {object: Service/web, fault: delete, violation: NotRecreated, reason: &resync the resync}
  - {object: Role/web, fault: delete, violation: NotRecreated, reason: *resync}

# The end.
`)
	assert.NilError(t, err)
	stuck := scanned("Secret", reports.Failed)
	stuck.Revert = reports.Incomplete
	var text strings.Builder
	assert.NilError(t, f.Write(&text, []*reports.Result{scanned("Service", reports.Resilient), stuck}))
	assert.Equal(t, text.String(), `apiVersion: chaos.operatorchaos.io/v1alpha1
kind: AcceptedFindings
# Ask the shop team.
findings:
  - {object: Role/web, fault: delete, violation: NotRecreated, reason: the resync}

# The end.
`)
}

func TestWhatIsWrittenIsAccepted(t *testing.T) {
	hostile := sample.HostileRun(strings.ToValidUTF8(strings.ReplaceAll(sample.Hostile, "/", ""), ""))
	hostile.Violations, hostile.Target.Kind, hostile.Target.APIVersion, hostile.Revert = hostile.Violations[:1], "Service", "v1", reports.Restored
	for _, results := range [][]*reports.Result{nil, {&hostile}} {
		var text strings.Builder
		assert.NilError(t, new(File).Write(&text, results))
		f, err := parse(t, text.String())
		assert.NilError(t, err)
		for _, r := range results {
			f.Mark(r, lastDay)
			assert.Equal(t, r.CountsAs(), reports.Accepted)
		}
	}
}

func TestBadFiles(t *testing.T) {
	const head = "apiVersion: chaos.operatorchaos.io/v1alpha1\nkind: AcceptedFindings\nfindings:\n"
	for text, want := range map[string]string{
		"":              "it is empty",
		"kind: Service": "1: this is not an accept file",
		"- a":           "1: this is not an accept file",
		"kind: AcceptedFindings\napiVersion: chaos.operatorchaos.io/v2": "this version reads",
		head + "- {object: Service/web, fault: delete}":                 "4: an entry needs",
		head + "\t- {}":        "line 4: indented with a tab",
		head + "- Service/web": "4: ",
		head + "- {object: Service shop/web, fault: delete, violation: X}":          "as Kind/name",
		head + "- {object: a/b, fault: delete, violation: X, expire: 2026-01-01}":   `4: unknown field "expire"`,
		head + "- {object: a/b, fault: delete, violation: X, expires: 01/02/2026}":  "year-month-day",
		head + "- {object: a/b, fault: delete, violation: X, reason: a, reason: b}": "already defined",
		head + strings.Repeat("#", 1<<20):                                           "limit of 1 MiB",
	} {
		_, err := parse(t, text)
		assert.Check(t, cmp.ErrorContains(err, want))
	}
}
