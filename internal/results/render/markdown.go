package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

// These limit the size of each section. Together they stay under GitHub's limit of 65,536 for a comment.
const (
	incompleteBytes = 3_000
	changesBytes    = 10_000
	componentsBytes = 6_000
	problemsBytes   = 11_000
	causesBytes     = 2_000
	excusedBytes    = 2_500
	detailsBytes    = 13_000
	resilientBytes  = 4_000
	notesBytes      = 4_000

	maxCellWidth    = 120
	maxLineWidth    = 400
	maxDetailsLines = 30
)

// Markdown writes a comment for a pull request or a step summary. Text that came from users is always formatted as
// code, so that it cannot become a link, an HTML tag or a mention.
func Markdown(w io.Writer, agg *aggregate.Report) error {
	var md markdown
	fmt.Fprintf(&md, "## operator-chaos: %s\n\n", headline(agg))
	if mean := agg.Score(); mean != nil {
		fmt.Fprintf(&md, "Score **%d**/100. ", *mean)
	}
	fmt.Fprintf(&md, "%s (%s).\n", phrase.Tally(agg.Verdicts), coverage(agg))
	for _, text := range facts(agg, func(name string) string { return terminal.EscapeCommands(code(name, maxCellWidth)) }) {
		fmt.Fprintf(&md, "\n%s\n", text)
	}
	if text := agg.Baseline.Missing(); text != "" {
		fmt.Fprintf(&md, "\n**⚠ Incomplete:** %s\n", terminal.EscapeCommands(code(text, maxLineWidth)))
	}

	var incomplete, components, causes, problems, advisories, accepted, details, resilient, notes []string
	for _, run := range agg.Incomplete() {
		incomplete = append(incomplete, "- "+code(describeIncompleteRevert(run), maxLineWidth)+"\n")
	}
	for _, c := range agg.Components {
		components = append(components, row(cell(c.Name), score(c.Score()), phrase.Tally(c.Verdicts)))
	}
	options := reports.TextOptions{Clusters: len(agg.Clusters()) > 1}
	for _, e := range agg.WorstFirst() {
		rows := cmp.Or(map[reports.Verdict]*[]string{reports.Resilient: &resilient, reports.Advisory: &advisories, reports.Accepted: &accepted}[e.Worst.CountsAs()], &problems)
		*rows = append(*rows, experimentRow(agg, e))
		if e.Worst.Verdict != reports.Resilient {
			details = append(details, codeBlock(describeOutcome(e.Outcome, options)))
		}
	}
	for _, cause := range agg.Causes() {
		causes = append(causes, "- "+code(describeCause(cause), maxLineWidth)+"\n")
	}
	for _, note := range agg.AllNotes() {
		notes = append(notes, "- "+code(note, maxLineWidth)+"\n")
	}

	const experimentsHeader = "| Verdict | Component | Experiment | Target | Score | Recovery | Remarks |\n| --- | --- | --- | --- | --: | --: | --- |\n"
	md.section("### ⚠ The cluster is not back as it was\n\n", incomplete, incompleteBytes, "")
	md.baseline(agg.Baseline)
	md.section("### Components\n\n| Component | Score | Verdicts |\n| --- | --: | --- |\n", components, componentsBytes, "")
	md.section("### Not Resilient\n\n"+experimentsHeader, problems, problemsBytes, "")
	md.section("### Shared causes\n\n", causes, causesBytes, "")
	md.section("### Advisories\n\n"+experimentsHeader, advisories, excusedBytes, "")
	md.section("### Accepted\n\n"+experimentsHeader, accepted, excusedBytes, "")
	md.section("<details><summary>Diffs and hints</summary>\n", details, detailsBytes, "\n</details>\n")
	md.section(fmt.Sprintf("<details><summary>%d Resilient</summary>\n\n", len(resilient))+experimentsHeader, resilient, resilientBytes, "\n</details>\n")
	md.section("### Notes\n\n", notes, notesBytes, "")
	_, err := io.WriteString(w, md.String())
	return err
}

type markdown struct{ strings.Builder }

// section writes the items that fit in its bytes, and counts the others.
func (md *markdown) section(head string, items []string, bytes int, foot string) {
	if len(items) == 0 {
		return
	}
	md.WriteString("\n" + head)
	for i, item := range items {
		// Standard output would do this later, and take the text over its limit.
		item = terminal.EscapeCommands(item)
		bytes -= len(item)
		if bytes < 0 {
			fmt.Fprintf(md, "\n… and %d more; `--format html` has room for them.\n", len(items)-i)
			break
		}
		md.WriteString(item)
	}
	md.WriteString(foot)
}

func (md *markdown) baseline(baseline *aggregate.Comparison) {
	if baseline == nil {
		return
	}
	fmt.Fprintf(md, "\n### Against the baseline\n\n%s.\n", baseline.Describe())
	var changes []string
	for _, c := range baseline.Changes {
		kind := c.Kind.Describe()
		if c.Kind == aggregate.Regressed {
			kind = "**" + kind + "**"
		}
		changes = append(changes, row(kind, cell(c.ComponentName()), cell(c.Name), cell(target(c.Run.Target)), strings.TrimSpace(c.Describe()+" "+pipes.Replace(code(c.Blame(), maxLineWidth)))))
	}
	md.section("| Change | Component | Experiment | Target | How |\n| --- | --- | --- | --- | --- |\n", changes, changesBytes, "")
}

func experimentRow(agg *aggregate.Report, e *aggregate.Experiment) string {
	notes := remarks(agg, e)
	if codes := e.Codes(); len(codes) > 0 {
		notes = append([]string{cell(strings.Join(codes, ", "))}, notes...)
	}
	return row(verdictLabel(e.Worst.CountsAs()), cell(e.ComponentName()), cell(e.Name), cell(target(e.Worst.Target)),
		score(e.Worst.Score), recovery(e.Outcome), strings.Join(notes, ", "))
}

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// Parsers disagree on whether `\\|` ends a cell, so a space separates a backslash from a following pipe.
var pipes = strings.NewReplacer(`\|`, `\ \|`, `|`, `\|`)

func cell(text string) string { return pipes.Replace(code(text, maxCellWidth)) }

func code(text string, width int) string {
	text = strings.TrimSpace(terminal.Truncate(terminal.Sanitize(text), width))
	if text == "" {
		return ""
	}
	ticks := fence(text, 1)
	if len(ticks) > 1 {
		text = " " + text + " "
	}
	return ticks + text + ticks
}

func codeBlock(cleanText string) string {
	lines := strings.Split(strings.TrimSuffix(cleanText, "\n"), "\n")
	if len(lines) > maxDetailsLines {
		lines = append(lines[:maxDetailsLines], "    …")
	}
	for i, line := range lines {
		lines[i] = terminal.Truncate(line, maxLineWidth)
	}
	text := strings.Join(lines, "\n")
	ticks := fence(text, 3)
	return "\n" + ticks + "text\n" + text + "\n" + ticks + "\n"
}

// fence returns a run of backticks that is longer than any in text.
func fence(text string, least int) string {
	ticks := strings.Repeat("`", least)
	for strings.Contains(text, ticks) {
		ticks += "`"
	}
	return ticks
}
