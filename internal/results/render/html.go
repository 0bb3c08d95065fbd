package render

import (
	"bufio"
	"crypto/sha256"
	_ "embed" // For the page's parts.
	"encoding/base64"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/results/draw"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

var (
	//go:embed page.html
	pageMarkup string
	//go:embed parts.html
	partsMarkup string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// maxDrawnRuns limits the number of timelines, so that the page opens quickly. Beyond it, an experiment still shows
// its verdict, diffs and hints.
const maxDrawnRuns = 1000

// pageSize is how many experiments the page shows before the reader asks for more.
const pageSize = 200

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.Must(template.New("page").Funcs(template.FuncMap{
		"badge": draw.Badge, "symbol": draw.Symbol, "verdictClass": draw.VerdictClass, "ring": draw.Ring, "meter": draw.Meter,
		"timeline": draw.Timeline, "recent": draw.Recent,
		"scoreTrend": draw.ScoreTrend, "verdictTrend": draw.VerdictTrend, "recoveryTrend": draw.RecoveryTrend,
		"count": phrase.Count, "seconds": phrase.Seconds, "cycles": phrase.Cycles, "value": phrase.Value,
		"tally": phrase.Tally[reports.Verdict], "sanitize": terminal.Sanitize, "splitComponentName": splitComponentName,
		"headline": headline, "coverage": coverage, "target": target, "recovery": recovery, "repetitions": repetitions,
		"facts": func(agg *aggregate.Report) []string { return facts(agg, terminal.Sanitize) }, "describeCause": describeCause,
	}).Parse(normalizeNewlines(pageMarkup))).Parse(normalizeNewlines(partsMarkup)))
})

// splitComponentName splits a component's name after its operator, which is where a line should break.
func splitComponentName(name string) [2]string {
	i := strings.Index(name, "/") + 1
	return [2]string{name[:i], name[i:]}
}

type page struct {
	*aggregate.Report
	StyleHash, ScriptHash string
	Style                 template.CSS
	Script                template.JS

	AllVerdicts []reports.Verdict
	Matrix      matrix
	// Entries is sorted worst first.
	Entries           []*entry
	Links             map[aggregate.ID]string
	PageSize, Undrawn int
}

// entry is one experiment in the page's list.
type entry struct {
	*aggregate.Experiment
	Anchor  string
	Remarks []string
	// WorstRun is the worst run of the latest day. Others holds the remaining runs, newest first.
	WorstRun shownRun
	Others   []shownRun
}

type shownRun struct {
	*reports.Result
	Drawn bool
}

// HTML writes a single self-contained page.
func HTML(w io.Writer, agg *aggregate.Report) error {
	style, script := Stylesheet(), normalizeNewlines(pageScript)
	p := page{
		Report:    agg,
		StyleHash: cspHash(style), ScriptHash: cspHash(script),
		Style: template.CSS(style), Script: template.JS(script),
		PageSize:    pageSize,
		AllVerdicts: aggregate.Standings,
		Links:       map[aggregate.ID]string{},
	}
	for i, experiment := range agg.WorstFirst() {
		anchor := "e" + strconv.Itoa(i+1)
		p.Links[experiment.ID] = "#" + anchor
		p.Entries = append(p.Entries, &entry{Experiment: experiment, Anchor: anchor, Remarks: remarks(agg, experiment), WorstRun: shownRun{Result: experiment.Worst}})
	}
	p.Undrawn = chooseRuns(p.Entries, maxDrawnRuns)
	p.Matrix = newMatrix(agg.Components, p.Entries)
	out := bufio.NewWriter(w)
	if err := pageTemplate().Execute(out, p); err != nil {
		return err
	}
	return out.Flush()
}

// chooseRuns selects up to limit runs whose timelines are drawn: each entry's worst run first, and then the newest
// of the others. It returns how many were left out.
func chooseRuns(entries []*entry, limit int) (undrawn int) {
	type candidate struct {
		*entry
		run *reports.Result
	}
	var others []candidate
	for _, e := range entries {
		e.WorstRun.Drawn = limit > 0
		limit--
		for _, outcome := range e.History {
			for _, run := range outcome.Runs {
				if run != e.Worst {
					others = append(others, candidate{e, run})
				}
			}
		}
	}
	slices.SortFunc(others, func(a, b candidate) int { return b.run.StartedAt.Compare(a.run.StartedAt) })
	for _, other := range others[:max(0, min(limit, len(others)))] {
		other.Others = append(other.Others, shownRun{other.run, true})
	}
	return max(0, len(others)-limit)
}

// cspHash returns the hash by which the content security policy allows an inline style or script.
func cspHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// normalizeNewlines removes the carriage returns of a Windows checkout. A browser drops them before it hashes, so
// the policy's hash would not match.
func normalizeNewlines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }
