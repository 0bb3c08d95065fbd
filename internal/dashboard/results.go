package dashboard

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/results/history"
	"github.com/operator-chaos/operator-chaos/internal/results/render"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

// visibleResults is what a caller may see of the cluster's runs, the history and the report folders.
type visibleResults struct {
	// results is sorted newest first. more is true if the query's limit left some out.
	results []reports.Result
	more    bool
	runs    []run
	// clusterReachable is true if the cluster answered.
	clusterReachable bool
	notes            []string
}

// find returns the results that match the query. Every handler reads results through it, so it is the only place
// that must filter them by the caller's permissions.
func (r *request) find(query history.Query) (f visibleResults, err error) {
	query.Namespace = r.namespace
	confined := r.options.Auth == TokenAuth
	if confined {
		if err := r.authorize(r.ctx, "list", api.ExperimentKind, r.namespace); err != nil {
			return f, err
		}
		query.Server = r.client.Server()
	}
	if err := r.findRuns(&f); err != nil && confined {
		return f, err
	} else if err != nil {
		f.notes = append(f.notes, "the cluster's runs are left out: "+r.toProblem(err).Message)
	}
	for _, run := range f.runs {
		for _, result := range run.Status.Results {
			if rest, ok := strings.CutPrefix(result.Experiment, run.Name); ok && run.Kind != api.ScanKind {
				result.Experiment = run.Series + rest
			}
			result.Cluster = cmp.Or(result.Cluster, r.client.Server())
			if matchesQuery(query, result) {
				f.results = append(f.results, result)
			}
		}
	}
	limit := query.Limit
	query.Limit++
	local, notes := r.localResults(query)
	// The notes contain paths on this machine, which tenants must not see.
	if !confined || r.namespace == "" {
		f.notes = append(f.notes, notes...)
	} else if len(notes) > 0 {
		f.notes = append(f.notes, "some stored results could not be read; whoever runs the dashboard can see why")
	}
	seen := map[string]bool{}
	f.results = slices.DeleteFunc(slices.Insert(local, 0, f.results...), func(result reports.Result) bool {
		defer func() { seen[result.UID] = true }()
		return seen[result.UID]
	})
	slices.SortFunc(f.results, func(a, b reports.Result) int { return compare(positionOf(b), positionOf(a)) })
	f.results, f.more = f.results[:min(limit, len(f.results))], len(f.results) > limit
	return f, nil
}

func (r *request) findRuns(f *visibleResults) (err error) {
	if r.client == nil {
		return nil
	}
	if err := r.probeCluster(); err != nil {
		return err
	}
	f.clusterReachable = true
	f.runs, err = r.allRuns()
	if err != nil && r.toProblem(err).Reason == notInstalled {
		return nil
	}
	return err
}

func (r *request) localResults(query history.Query) (results []reports.Result, notes []string) {
	results, notes, err := r.folders.results(query)
	if err != nil {
		notes = append(notes, err.Error())
	}
	if !r.options.History {
		return results, notes
	}
	// Open the history for each request, in case the file was replaced.
	h, err := history.Open(r.ctx)
	if err != nil {
		return results, append(notes, err.Error())
	}
	defer h.Close()
	recorded, err := h.Results(r.ctx, query)
	if err != nil {
		notes = append(notes, err.Error())
	}
	return append(recorded, results...), notes
}

// matchesQuery applies a query to a result from the cluster. It ignores the namespace, because the runs were already
// listed by namespace.
func matchesQuery(q history.Query, result reports.Result) bool {
	return cmp.Or(q.UID, result.UID) == result.UID && cmp.Or(q.Experiment, result.Experiment) == result.Experiment &&
		cmp.Or(q.Verdict, result.Verdict) == result.Verdict && (q.Before.UID == "" || compare(positionOf(result), q.Before) < 0)
}

func positionOf(result reports.Result) history.Position {
	return history.Position{StartedAt: result.StartedAt, UID: result.UID}
}

func compare(a, b history.Position) int {
	return cmp.Or(a.StartedAt.Compare(b.StartedAt), strings.Compare(a.UID, b.UID))
}

// resultPage is one page of a list of results.
type resultPage struct {
	Items []reports.Result `json:"items"`
	// Continue is set if there are more.
	Continue string   `json:"continue,omitempty"`
	Notes    []string `json:"notes,omitempty"`
}

func (r *request) resultPage() (page resultPage, err error) {
	query := history.Query{Experiment: r.query.Get("experiment"), Verdict: reports.Verdict(r.query.Get("verdict")), Limit: defaultPage}
	if query.Verdict != "" && !slices.Contains(aggregate.Verdicts, query.Verdict) {
		return page, newProblem(badRequest, "unknown verdict %.80q; there are %q", query.Verdict, aggregate.Verdicts)
	}
	if text := r.query.Get("limit"); text != "" {
		query.Limit, err = strconv.Atoi(text)
		if err != nil || query.Limit < 1 || query.Limit > maxPage {
			return page, newProblem(badRequest, "limit is %.80q; write a whole number from 1 to %d", text, maxPage)
		}
	}
	if text := r.query.Get("continue"); text != "" {
		content, err := base64.RawURLEncoding.DecodeString(text)
		if err != nil || json.Unmarshal(content, &query.Before) != nil || query.Before.StartedAt.IsZero() {
			return page, newProblem(badRequest, "continue is not one that an earlier page gave")
		}
	}
	f, err := r.find(query)
	page = resultPage{Items: append([]reports.Result{}, f.results...), Notes: f.notes}
	// A result without a start time cannot serve as a continue token.
	if f.more && !f.results[len(f.results)-1].StartedAt.IsZero() {
		content, _ := json.Marshal(positionOf(f.results[len(f.results)-1])) // This cannot fail, since the time was read from JSON.
		page.Continue = base64.RawURLEncoding.EncodeToString(content)
	}
	return page, err
}

func (r *request) result() (reports.Result, error) {
	uid := r.http.PathValue("uid")
	f, err := r.find(history.Query{UID: uid, Limit: 1})
	if err != nil {
		return reports.Result{}, err
	}
	if len(f.results) == 0 {
		return reports.Result{}, newProblem(notFound, "there is no result %.80q in %s", uid, cmp.Or(r.namespace, "any namespace"))
	}
	return f.results[0], nil
}

var reportFiles = map[string]file{
	"summary": {media: "text/plain; charset=utf-8", name: "report.txt"}, "json": {media: jsonMedia, name: "report.json"},
	"junit": {media: "application/xml", name: "report.xml"}, "html": {media: htmlMedia, name: "report.html"},
	"markdown": {media: "text/markdown; charset=utf-8", name: "report.md"}, "prometheus": {media: "text/plain; charset=utf-8", name: "report.prom"},
}

func (r *request) report() (file, error) {
	name := cmp.Or(r.query.Get("format"), "json")
	i := slices.IndexFunc(render.Formats, func(format render.Format) bool { return format.Name == name })
	if i < 0 {
		return file{}, newProblem(badRequest, "unknown format %.80q; use %s", name, parameterHelp["format"])
	}
	agg, _, err := r.aggregateResults(false)
	if err != nil {
		return file{}, err
	}
	if len(agg.Results) == 0 {
		return file{}, newProblem(notFound, "there are no results in %s to report on", cmp.Or(r.namespace, "any namespace"))
	}
	var content bytes.Buffer
	report := reportFiles[name]
	err = render.Formats[i].Write(&content, agg)
	report.content = content.Bytes()
	return report, err
}
