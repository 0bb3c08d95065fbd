package render

import (
	"context"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jstemmer/go-junit-report/v2/junit"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/golden"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/internal/testing/sample"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

func digested(results ...reports.Result) *aggregate.Report {
	return aggregate.New(stored.Collection{Results: results})
}

func written(t *testing.T, write func(io.Writer, *aggregate.Report) error, agg *aggregate.Report) string {
	t.Helper()
	var out strings.Builder
	assert.NilError(t, write(&out, agg))
	return out.String()
}

func twoNights() *aggregate.Report {
	again := sample.Run(1, "web", "Service", reports.Resilient)
	again.UID, again.Repetition = "again", 2
	results := stored.Collection{Unreadable: []string{"cut.json was left out: it is cut short"}, Results: []reports.Result{
		sample.Run(0, "web", "Service", reports.Resilient), sample.Run(0, "db", "Secret", reports.Resilient),
		sample.Run(1, "web", "Service", reports.Degraded), again,
		sample.Run(1, "db", "Service", reports.Failed), sample.Run(1, "db", "Role", reports.Inconclusive), sample.Run(1, "db", "Pod", reports.Skipped),
		sample.Run(1, "cart", "Service", reports.Failed), sample.Run(1, "cart", "Role", reports.Failed), sample.Run(1, "cart", "Secret", reports.Degraded), sample.PodKills(1)[0],
	}}
	results.Results[2].Build = reports.Build{Image: "shop:v2", Commit: "4f2a9c1d03be77", JobURL: "https://ci.example/7"}
	results.Results[4].Violations[0].Cause, results.Results[7].Violations[0].Cause = "the operator does not watch the Service kind", "the operator does not watch the Service kind"
	results.Results[8].Violations[0].Accepted = &reports.Acceptance{Reason: "the resync brings it back"}
	results.Results[9].Violations[0].Advisory = "no selector relies on that label"
	return aggregate.Against(results, stored.Collection{Results: []reports.Result{
		sample.Run(-1, "web", "Service", reports.Resilient), sample.Run(-1, "db", "Secret", reports.Failed),
		sample.Run(-1, "db", "Service", reports.Failed), sample.Run(-1, "db", "Role", reports.Resilient), sample.Run(-1, "queue", "Lease", reports.Resilient),
	}})
}

// saying returns a digest that has text in every place where a user's can be.
func saying(text string) *aggregate.Report {
	run := sample.HostileRun(text)
	earlier, dropped := run, run
	earlier.StartedAt = run.StartedAt.AddDate(0, 0, -1)
	dropped.Experiment, dropped.Component, dropped.DryRun = text+"2", text, false
	twin, good := run, earlier
	twin.Experiment += "3"
	good.Verdict, good.Violations = reports.Resilient, nil
	dropped.UID, good.UID = "dropped", "good"
	return aggregate.Against(stored.Collection{Results: []reports.Result{earlier, run, twin}, Notes: []string{text}, Unreadable: []string{text}},
		stored.Collection{Results: []reports.Result{good, dropped}})
}

func TestGolden(t *testing.T) {
	extensions := map[string]string{"summary": "txt", "json": "json", "junit": "xml", "html": "html", "markdown": "md", "prometheus": "prom"}
	// The page's style and script are not worth a second copy.
	embedded := regexp.MustCompile(`(?s)<style>.*</style>|<script>.*</script>|'sha256-[^']*'`)
	for _, format := range Formats {
		path, err := filepath.Abs("../../../testdata/golden/report." + extensions[format.Name])
		assert.NilError(t, err)
		assert.Check(t, golden.String(embedded.ReplaceAllString(written(t, format.Write, twoNights()), "…"), path))
	}
}

func TestNoFormatButJSONHoldsAControlCharacter(t *testing.T) {
	for _, format := range Formats {
		if format.Name != "json" {
			got := strings.ReplaceAll(written(t, format.Write, saying(sample.Hostile)), "\t", "")
			assert.Check(t, !strings.ContainsFunc(got, sample.IsControl), format.Name)
			assert.Check(t, cmp.Contains(got, "x1b[2J"), format.Name)
		}
	}
}

func TestJSONReadsBackAsItWas(t *testing.T) {
	text := strings.ToValidUTF8(sample.Hostile, "")
	agg := saying(text)
	back, err := stored.Reader{Stdin: strings.NewReader(written(t, JSON, agg))}.Read("-")
	assert.NilError(t, err)
	// A diff holds JSON, which may spell the same text with other escapes.
	difference := &back.Results[0].Violations[0].Diff[0]
	for _, value := range []*json.RawMessage{&difference.Before, &difference.After} {
		var decoded string
		assert.NilError(t, json.Unmarshal(*value, &decoded))
		*value, err = json.Marshal(decoded)
		assert.NilError(t, err)
	}
	assert.DeepEqual(t, back.Results[0], agg.Results[0])
	assert.DeepEqual(t, back.Notes, []string{text})
}

func parsedJUnit(t *testing.T, agg *aggregate.Report) (suites junit.Testsuites) {
	t.Helper()
	assert.NilError(t, xml.Unmarshal([]byte(written(t, JUnit, agg)), &suites))
	return suites
}

func TestJUnitKeepsTextAsText(t *testing.T) {
	testCase := parsedJUnit(t, saying(sample.Hostile)).Suites[0].Testcases[0]
	assert.Equal(t, testCase.Name, terminal.Sanitize(sample.Hostile))
	assert.Equal(t, testCase.Error.Type, "Incomplete")
	assert.Check(t, cmp.Contains(testCase.Error.Data, terminal.Sanitize(sample.Hostile)))
}

func TestJUnitTellsNamesakesApartAndSkipsAScansRefusal(t *testing.T) {
	refused := sample.Run(0, "web", "Service", reports.Refused)
	scanned := refused
	scanned.Scanned, scanned.Experiment = true, "delete-service-web"
	one, other := sample.Run(0, "web", "Secret", reports.Failed), sample.Run(0, "web", "Secret", reports.Failed)
	other.Target.Name = "other"
	cases := parsedJUnit(t, digested(refused, scanned, one, other)).Suites[0].Testcases
	assert.Equal(t, cases[1].Name, cases[2].Name)
	assert.Assert(t, cases[1].Classname != cases[2].Classname)
	assert.Assert(t, cases[0].Skipped != nil && cases[3].Error != nil)
}

func TestHTMLHasTheSameMarkupWhateverUsersSay(t *testing.T) {
	markup := func(text string) []string {
		return regexp.MustCompile(`<[^\s>]*|[>"]`).FindAllString(written(t, HTML, saying(text)), -1)
	}
	assert.DeepEqual(t, markup(sample.Hostile), markup(`tame`))
}

func TestHTMLAllowsItsOwnStyleAndScriptAndNothingElse(t *testing.T) {
	page := written(t, HTML, twoNights())
	inside := func(pattern string) string { return regexp.MustCompile(`(?s)` + pattern).FindStringSubmatch(page)[1] }
	assert.Equal(t, html.UnescapeString(inside(`Content-Security-Policy" content="(.*?)"`)), fmt.Sprintf(
		"default-src 'none'; style-src 'sha256-%s'; script-src 'sha256-%s'; base-uri 'none'; form-action 'none'",
		cspHash(inside(`<style>(.*)</style>`)), cspHash(inside(`<script>(.*)</script>`))))
	assert.Equal(t, regexp.MustCompile(` style=| src=|href="[^#]|url\([^#]|@import`).FindString(page), "")
	for _, link := range regexp.MustCompile(`href="#(.*?)"`).FindAllStringSubmatch(page, -1) {
		assert.Check(t, strings.Contains(page, `id="`+link[1]+`"`), link[1])
	}
}

// crowd returns n experiments on many components and kinds. Only the last is Failed.
func crowd(n int) []reports.Result {
	results := make([]reports.Result, n)
	for i := range results {
		results[i] = sample.Run(0, fmt.Sprintf("c%05d", i/10), fmt.Sprint("Kind", i%20), reports.Degraded)
	}
	results[n-1] = sample.Run(0, "z", "Rare", reports.Failed)
	return results
}

func TestALargePageLeavesOutTheLeastUrgent(t *testing.T) {
	page := written(t, HTML, digested(crowd(maxDrawnRuns+200)...))
	assert.Equal(t, strings.Count(page, `class="entry"`), maxDrawnRuns+200)
	assert.Equal(t, strings.Count(page, `class="timeline"`), maxDrawnRuns)
	assert.Equal(t, strings.Count(page, `<th scope="row">`), maxRows)
	assert.Equal(t, strings.Count(page, `<th scope="col">`), 1+maxColumns)
	for _, want := range []string{"200 runs not drawn", `<a class="failed" href="#e1">`, "<span>deleted Rare shop/z"} {
		assert.Check(t, strings.Contains(page, want), want)
	}
}

func TestMarkdownHasUsersTextOnlyInCode(t *testing.T) {
	text := "EVIL`` | \\| @EVIL <b>\n```\n# EVIL`"
	var fence string
	for line := range strings.Lines(written(t, Markdown, saying(text))) {
		switch ticks := regexp.MustCompile("^`{3,}").FindString(strings.TrimSpace(line)); {
		case fence == "" && ticks != "":
			fence = ticks
		case fence != "" && len(ticks) >= len(fence):
			fence = ""
		case fence == "" && strings.HasPrefix(line, "|"):
			// A table is split into cells before code is looked for.
			for cell := range strings.SplitSeq(regexp.MustCompile(`\\.`).ReplaceAllString(line, ""), "|") {
				assert.Check(t, !strings.Contains(outsideCode(cell), "EVIL"), line)
			}
		case fence == "":
			assert.Check(t, !strings.Contains(outsideCode(line), "EVIL"), line)
		}
	}
	assert.Equal(t, fence, "")
}

// outsideCode drops code spans as CommonMark finds them: between equal runs of backticks.
func outsideCode(line string) string {
	var outside, open, inside string
	for _, token := range regexp.MustCompile("`+|[^`]+").FindAllString(line, -1) {
		switch {
		case open == "" && token[0] == '`':
			open = token
		case open == "":
			outside += token
		case token == open:
			open, inside = "", ""
		default:
			inside += token
		}
	}
	return outside + inside
}

func TestMarkdownFitsAComment(t *testing.T) {
	results := crowd(2000)
	agg := stored.Collection{Results: results}
	for i := range results[:len(results)-1] {
		results[i].Revert = reports.Incomplete
		if i%2 == 0 {
			results[i].Verdict = reports.Resilient
		}
		agg.Notes = append(agg.Notes, strings.Repeat("`", 1000))
	}
	for i := range 600 {
		excused := sample.Run(0, fmt.Sprint("excused-", i), "Service", reports.Failed)
		excused.Violations[0] = []reports.Violation{{Advisory: "harmless"}, {Accepted: &reports.Acceptance{}}, {Cause: fmt.Sprint(i / 6)}}[i%3]
		excused.Score = new(1)
		agg.Results = append(agg.Results, excused)
	}
	got := written(t, Markdown, aggregate.Against(agg, twoNights().Collection))
	assert.Assert(t, len(got) < 65_536, len(got))
	assert.Equal(t, strings.Count(got, "… and "), 10, "each section says what it left out")
	assert.Check(t, strings.Contains(got, "| ✗ Failed | `shop/z`"))
}

func TestMetricsAreLintClean(t *testing.T) {
	for _, agg := range []*aggregate.Report{twoNights(), saying(sample.Hostile)} {
		got := written(t, Prometheus, agg)
		problems, err := promlint.New(strings.NewReader(got)).Lint()
		assert.NilError(t, err)
		assert.Check(t, cmp.Len(problems, 0))
		for line := range strings.Lines(got) {
			assert.Check(t, cmp.Regexp(`^(# HELP |# TYPE )?operator_chaos_`, line))
		}
	}
}

func TestPushReplacesTheJobsMetricsAndKeepsThePassword(t *testing.T) {
	requests := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, password, _ := r.BasicAuth()
		requests <- fmt.Sprint(r.Method, " ", r.URL.Path, " ", strings.Contains(string(body), "operator_chaos_score"))
		if password != "right" {
			http.Error(w, "\x1b[2Jgo away", http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	push := func(password string) error {
		gateway, err := NewPushgateway(strings.Replace(server.URL, "//", "//user:"+password+"@", 1), "nightly")
		assert.NilError(t, err)
		return gateway.Push(context.Background(), twoNights())
	}
	assert.NilError(t, push("right"))
	assert.Equal(t, <-requests, "PUT /metrics/job/nightly true")

	err := push("hunter2")
	assert.ErrorContains(t, err, "401")
	assert.Assert(t, !strings.Contains(err.Error(), "hunter2") && !strings.ContainsFunc(err.Error(), sample.IsControl), err)
}

func TestAReportNamesItsClusters(t *testing.T) {
	old, east, west := sample.Run(0, "web", "Service", reports.Failed), sample.Run(1, "web", "Service", reports.Failed), sample.Run(1, "db", "Service", reports.Failed)
	old.Cluster, east.Cluster, west.Cluster = "https://old", "https://east", "https://west"
	agg := digested(old, east, west, sample.Run(1, "db", "Role", reports.Resilient))
	for _, c := range []struct {
		write        func(io.Writer, *aggregate.Report) error
		whole, ofRun string
	}{
		{Summary, "Clusters: https://east, https://west\n", "cluster: https://west"},
		{Markdown, "Clusters: `https://east`, `https://west`\n", "cluster: https://west"},
		{HTML, "Clusters: https://east, https://west<", "<dt>Cluster</dt><dd>https://old</dd>"},
		{JUnit, `<property name="cluster" value="https://east">`, "cluster: https://west"},
		{JSON, `"cluster": "https://east"`, `"cluster": "https://old"`},
	} {
		assert.Check(t, cmp.Contains(written(t, c.write, agg), c.whole))
		assert.Check(t, cmp.Contains(written(t, c.write, agg), c.ofRun))
	}
	assert.Check(t, cmp.Contains(written(t, Summary, digested(east)), "Cluster: https://east\n"))
}

func TestAllFormatsHaveTheSameTotalsWithOrWithoutTheHistory(t *testing.T) {
	history := []reports.Result{sample.Run(0, "web", "Service", reports.Resilient), sample.Run(0, "web", "Secret", reports.Resilient)}
	tonight := []reports.Result{sample.Run(1, "web", "Service", reports.Resilient)}
	for _, results := range [][]reports.Result{tonight, slices.Concat(history, tonight)} {
		agg := aggregate.Against(stored.Collection{Results: results}, stored.Collection{Results: history})
		says := map[string][]string{
			"summary": {"1 of 1 experiment", "1 no longer run"}, "markdown": {"1 of 1 experiment", "1 no longer run"},
			"html": {"1 of 1 experiment", "1 no longer run", "2 nights"}, "junit": {`tests="1"`, "1 no longer run"},
			"json":       {`"experiments": 1,`, `"change": "dropped"`},
			"prometheus": {`experiments{verdict="Resilient"} 1`, `baseline_changes{change="dropped"} 1`},
		}
		for _, format := range Formats {
			assert.Check(t, len(says[format.Name]) > 0)
			for _, text := range says[format.Name] {
				assert.Check(t, cmp.Contains(written(t, format.Write, agg), text))
			}
		}
	}
}

func TestSevenNightsOfPodKillsAreOneTrend(t *testing.T) {
	page := written(t, HTML, digested(sample.PodKills(7)...))
	assert.Equal(t, strings.Count(page, `<details class="entry"`), 1)
	assert.Equal(t, strings.Count(page, "Recovery time over 7 nights"), 1)
	assert.Check(t, cmp.Contains(page, "0 repaired by the operator, 1 tolerated by the workload"))
}
