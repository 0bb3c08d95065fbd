package stored

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/fs"

	"github.com/operator-chaos/operator-chaos/internal/testing/sample"
	"github.com/operator-chaos/operator-chaos/reports"
)

func document(t *testing.T, uids ...string) string {
	t.Helper()
	report := reports.New()
	report.Notes = []string{"é"}
	for _, uid := range uids {
		run := sample.Run(0, "web", "Service", reports.Resilient)
		run.UID = uid
		report.Results = append(report.Results, run)
	}
	var out strings.Builder
	assert.NilError(t, report.WriteJSON(&out))
	return out.String()
}

func uids(c Collection) string {
	var all []string
	for _, result := range c.Results {
		all = append(all, result.UID)
	}
	return strings.Join(all, " ")
}

func TestMergesFilesFoldersAndStandardInput(t *testing.T) {
	dir := fs.NewDir(t, "",
		fs.WithFile("a.json", document(t, "a", "b")), fs.WithFile("log.txt", "no result"),
		fs.WithFile("merged.json", document(t, "output")), fs.WithFile("named", document(t, "named")),
		fs.WithDir("job", fs.WithDir("artifact", fs.WithFile("b.json", document(t, "b", "c")))), fs.WithSymlink("loop", "."))
	reader := Reader{Stdin: strings.NewReader(document(t, "d") + document(t, "a", "e")), Output: dir.Join("merged.json")}
	got, err := reader.Read(dir.Path(), "-", dir.Join("named"))
	assert.NilError(t, err)
	assert.Equal(t, uids(got), "a b c d e named")
	assert.DeepEqual(t, got.Notes, []string{"é"})
	assert.Check(t, cmp.Len(got.Unreadable, 0))

	_, err = reader.Read(dir.Join("merged.json"))
	assert.ErrorContains(t, err, "both an input and the output")
	_, err = reader.Read(dir.Join("typo"))
	assert.ErrorContains(t, err, "cannot read results from "+dir.Join("typo"))
}

func TestADamagedFileIsNamedAndTheRestAreRead(t *testing.T) {
	good := document(t, "bad")
	for content, want := range map[string]string{
		"":                           "it is empty",
		good[:len(good)/2]:           "it is cut short",
		"{\n\n  oops":                "line 3 is not JSON",
		"null":                       "it is not a ChaosReport",
		"[1]":                        "it is not a ChaosReport",
		strings.Repeat("[", 100_000): "line 1 is not JSON",
		`{"apiVersion": "chaos.operatorchaos.io/v2", "kind": "ChaosReport", "results": 1}`: `its format is "chaos.operatorchaos.io/v2"`,
		strings.Replace(good, "Resilient", "Fine", 1):                                      `result 1 has the unknown verdict "Fine"`,
		strings.Replace(good, ": 100", ": 101", 1):                                         "result 1 has the score 101",
		strings.Replace(good, ": 100", `: "100"`, 1):                                       "it is damaged",
		strings.Replace(good, ": 0.018", ": -0.018", 1):                                    "result 1 has a negative recovery time",
	} {
		dir := fs.NewDir(t, "", fs.WithFile("bad.json", content), fs.WithFile("good.json", document(t, "good")))
		got, err := Reader{}.Read(dir.Path())
		assert.NilError(t, err)
		assert.Equal(t, uids(got), "good")
		assert.Check(t, cmp.Contains(strings.Join(got.Unreadable, ""), dir.Join("bad.json")+" was left out: "+want))
	}
}

func TestSizeLimit(t *testing.T) {
	content := document(t, "a")
	content += strings.Repeat(" ", 1<<20-len(content))
	_, err := decode(strings.NewReader(content), 1<<20)
	assert.NilError(t, err)
	_, err = decode(strings.NewReader(content+" "), 1<<20)
	assert.Error(t, err, "it is over the limit of 1 MiB")
}

func reportOf(results string) string {
	return `{"apiVersion": "` + reports.APIVersion + `", "kind": "ChaosReport", "results": [` + results + `]}`
}

var emptyResults = reportOf(strings.Repeat("{},", 1_000_000) + "{}")

func TestADenseReportIsRefusedBeforeItIsDecoded(t *testing.T) {
	const failed = `{"verdict": "Failed", "experiment": "a"}`
	for content, want := range map[string]string{
		emptyResults: "too many entries for its size",
		reportOf(strings.Repeat("0,", 100_000) + "0"):                                        "too many entries for its size",
		reportOf(`{"verdict":"Failed","violations":[` + strings.Repeat("{},", 1e5) + "{}]}"): "too many entries for its size",
		reportOf(strings.Repeat(failed+",", 250_000) + failed):                               "more than the limit of 250000 entries",
	} {
		_, err := decode(strings.NewReader(content), maxFileBytes)
		assert.Check(t, cmp.ErrorContains(err, want))
	}
}

func TestALargeReportOpensEvenWithoutIndentation(t *testing.T) {
	var compact bytes.Buffer
	assert.NilError(t, json.Compact(&compact, []byte(document(t, make([]string, 20_000)...))))
	documents, err := decode(&compact, maxFileBytes)
	assert.NilError(t, err)
	assert.Equal(t, len(documents[0].Results), 20_000)
}

func BenchmarkRefuseEmptyResults(b *testing.B) {
	for b.Loop() {
		_, _ = decode(strings.NewReader(emptyResults), maxFileBytes)
	}
}

func TestOpensWhatPowerShellSaves(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(document(t, "é"))
	assert.NilError(t, err)
	for _, content := range []string{utf16, "\ufeff" + document(t, "é")} {
		got, err := Reader{Stdin: strings.NewReader(content)}.Read("-")
		assert.NilError(t, err)
		assert.Equal(t, uids(got), "é")
	}
}

func TestRunsThatNeverStartedAreKeptApartAndDated(t *testing.T) {
	var out strings.Builder
	assert.NilError(t, reports.New(sample.Run(0, "web", "Service", reports.Failed),
		reports.Result{Experiment: "a", Verdict: reports.Skipped}, reports.Result{Experiment: "b", Verdict: reports.Skipped}).WriteJSON(&out))
	got, err := Reader{Stdin: strings.NewReader(out.String() + out.String())}.Read("-")
	assert.NilError(t, err)
	assert.Equal(t, len(got.Results), 3)
	assert.Assert(t, got.Results[2].StartedAt.Equal(sample.FirstDay))
}

func TestOpensTheFirstFormat(t *testing.T) {
	got, err := Reader{}.Read("../../../testdata/formats/report-v1alpha1.json")
	assert.NilError(t, err)
	assert.Equal(t, uids(got), "4f1c09be72a35d10 9a07c3e1b45d2f68")
}
