package render

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Summary writes text for a person, in colour if w is a terminal.
func Summary(w io.Writer, agg *aggregate.Report) error {
	color := terminal.UseColor(w)
	out := bufio.NewWriter(w)
	line := func(style terminal.Style, text string) {
		fmt.Fprintln(out, terminal.Line(color, terminal.Span{Style: style, Text: text}))
	}
	table := func(rows [][]terminal.Span, titles ...string) {
		for _, spans := range terminal.Table(titles, rows) {
			fmt.Fprintln(out, terminal.Line(color, spans...))
		}
	}

	title := headline(agg)
	if mean := agg.Score(); mean != nil {
		title += fmt.Sprintf(", score %d/100", *mean)
	}
	line(terminal.Bold, title)
	line("", phrase.Tally(agg.Verdicts)+" ("+coverage(agg)+")")
	for _, text := range facts(agg, terminal.Sanitize) {
		line("", text)
	}
	if text := agg.Baseline.Missing(); text != "" {
		line(terminal.Red, "INCOMPLETE: "+text)
	}
	for _, run := range agg.Incomplete() {
		line(terminal.Red, "NOT BACK AS IT WAS: "+describeIncompleteRevert(run))
	}
	if agg.Baseline != nil {
		fmt.Fprintln(out)
		line(terminal.Bold, "Against the baseline: "+agg.Baseline.Describe())
		if len(agg.Baseline.Changes) > 0 {
			table(changeRows(agg.Baseline), "CHANGE", "COMPONENT", "EXPERIMENT", "TARGET", "HOW", "BUILD")
		}
	}
	fmt.Fprintln(out)
	table(experimentRows(agg), "VERDICT", "COMPONENT", "EXPERIMENT", "TARGET", "SCORE", "RECOVERY", "REMARKS")
	options := reports.TextOptions{Color: color, Clusters: len(agg.Clusters()) > 1}
	for i, cause := range agg.Causes() {
		if i == 0 {
			fmt.Fprintln(out)
		}
		line(terminal.Red, describeCause(cause))
	}
	for _, experiment := range agg.WorstFirst() {
		if experiment.Worst.Verdict != reports.Resilient {
			fmt.Fprint(out, "\n", describeOutcome(experiment.Outcome, options))
		}
	}
	for i, note := range agg.AllNotes() {
		if i == 0 {
			fmt.Fprintln(out)
		}
		line("", "note: "+note)
	}
	return out.Flush()
}

func changeRows(baseline *aggregate.Comparison) [][]terminal.Span {
	styles := map[aggregate.ChangeKind]terminal.Style{aggregate.Regressed: terminal.Red, aggregate.Slower: terminal.Yellow, aggregate.Fixed: terminal.Green}
	var rows [][]terminal.Span
	for _, c := range baseline.Changes {
		rows = append(rows, []terminal.Span{
			{Style: styles[c.Kind], Text: c.Kind.Describe()},
			{Text: c.ComponentName()}, {Text: c.Name}, {Text: target(c.Run.Target)}, {Text: c.Describe()}, {Text: c.Blame()},
		})
	}
	return rows
}

func experimentRows(agg *aggregate.Report) [][]terminal.Span {
	var rows [][]terminal.Span
	for _, e := range agg.Experiments {
		_, style := phrase.VerdictSymbol(e.Worst.CountsAs())
		rows = append(rows, []terminal.Span{
			{Style: style, Text: verdictLabel(e.Worst.CountsAs())},
			{Text: e.ComponentName()}, {Text: e.Name}, {Text: target(e.Worst.Target)},
			{Text: score(e.Worst.Score)}, {Text: recovery(e.Outcome)},
			{Text: strings.Join(append(e.Codes(), remarks(agg, e)...), ", ")},
		})
	}
	return rows
}
