package render

import (
	"html/template"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/results/draw"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Stylesheet returns the HTML report's CSS, which a page that embeds Parts also needs.
func Stylesheet() string { return normalizeNewlines(draw.Stylesheet + pageStyle) }

// Parts are the HTML report's cards, for another page to show.
type Parts struct {
	// Changes is empty if nothing differs from a baseline. Trends is empty if there is only one day.
	Headline, Changes, Matrix, Trends template.HTML
	// MoreRows counts the components that the matrix has no room for. They score no lower than those in it.
	MoreRows int
}

// NewParts renders the cards of a report. The link function returns the URL of an experiment's details.
func NewParts(agg *aggregate.Report, link func(*aggregate.Experiment) string) (parts Parts, err error) {
	p := page{Report: agg, AllVerdicts: aggregate.Standings, Links: map[aggregate.ID]string{}}
	for _, experiment := range agg.WorstFirst() {
		p.Links[experiment.ID] = link(experiment)
		p.Entries = append(p.Entries, &entry{Experiment: experiment})
	}
	p.Matrix = newMatrix(agg.Components, p.Entries)
	parts.MoreRows = p.Matrix.MoreRows
	wanted := map[string]*template.HTML{"answer": &parts.Headline, "matrix": &parts.Matrix}
	if agg.Baseline != nil && len(agg.Baseline.Changes) > 0 {
		wanted["changes"] = &parts.Changes
	}
	if len(agg.Days) > 1 {
		wanted["trends"] = &parts.Trends
	}
	for name, into := range wanted {
		*into, err = renderPart(name, p)
		if err != nil {
			return Parts{}, err
		}
	}
	return parts, nil
}

// Run draws one result as the HTML report does: its violations, diffs, hints and timeline.
func Run(result reports.Result) (template.HTML, error) {
	return renderPart("run", shownRun{&result, true})
}

func renderPart(name string, data any) (template.HTML, error) {
	var markup strings.Builder
	err := pageTemplate().ExecuteTemplate(&markup, name, data)
	return template.HTML(markup.String()), err
}
