package reports

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
)

// TextOptions control WriteText's output.
type TextOptions struct {
	// Color turns on terminal colours.
	Color bool
	// Verbose adds each run's timeline, and shows diffs in full.
	Verbose bool
	// Table begins with a table of verdicts by object, and then explains only
	// the results that need it.
	Table bool
	// Clusters names each result's cluster. A report from several clusters always does.
	Clusters bool
}

// WriteText writes the report as text, with each verdict first. It escapes all control characters in the results.
func (r Report) WriteText(w io.Writer, options TextOptions) error {
	options.Clusters = options.Clusters || r.hasSeveralClusters()
	out := &textWriter{TextOptions: options, out: bufio.NewWriter(w)}
	if options.Table && isMatrix(r.Results) {
		out.matrix(r.Results)
	} else if options.Table && len(r.Results) > 0 {
		out.table(r.Results)
	}
	out.details(r.Results)
	out.repeats(repeats(r.Results))
	out.paragraph()
	for _, note := range r.Notes {
		out.line(0, "", "note: "+note)
	}
	if len(r.Results) != 1 {
		out.tally(r.Results)
	}
	return out.out.Flush()
}

func (r Report) hasSeveralClusters() bool {
	clusters := map[string]bool{}
	for i := range r.Results {
		clusters[r.Results[i].Cluster] = true
	}
	delete(clusters, "")
	return len(clusters) > 1
}

// Without Verbose, a diff is shortened to fit on a screen.
const (
	briefDifferences = 20
	briefValueWidth  = 120
)

// All text output goes through textWriter, so that none of it skips sanitizing.
type textWriter struct {
	TextOptions
	out                         *bufio.Writer
	wroteLine, blankLinePending bool
	// margin indents the results of a group.
	margin string
}

type span = terminal.Span

// paragraph puts a blank line before the next line, if one follows.
func (t *textWriter) paragraph() { t.blankLinePending = t.wroteLine }

func (t *textWriter) spans(spans ...span) {
	if t.blankLinePending {
		fmt.Fprintln(t.out)
	}
	t.wroteLine, t.blankLinePending = true, false
	fmt.Fprintln(t.out, t.margin+terminal.Line(t.Color, spans...))
}

// line writes indented text. Continuation lines are indented further, so that a message cannot be mistaken for
// another result.
func (t *textWriter) line(indent int, style terminal.Style, text string) {
	margin := strings.Repeat(" ", indent)
	for i, line := range strings.Split(strings.TrimRight(text, "\n"), "\n") {
		if i == 1 {
			margin += "  "
		}
		t.spans(span{Text: margin}, span{Style: style, Text: line})
	}
}

func (t *textWriter) result(r *Result) {
	t.paragraph()
	t.headline(r)
	isFinding := r.Trial != nil && len(r.Violations) > 0
	if isFinding {
		t.line(4, "", "done: "+r.Trial.Did)
		t.line(4, "", "expected: "+r.Trial.Expected)
	}
	for _, violation := range r.Violations {
		t.violation(violation, isFinding)
	}
	if r.Reason != "" && !r.isAllowedDryRun() {
		t.line(4, "", r.Reason)
	}
	t.plan(r)
	if measured := r.measurements(); measured != "" {
		t.line(4, "", measured)
	}
	t.revert(r)
	if t.Clusters && r.Cluster != "" {
		t.line(4, "", "cluster: "+r.Cluster)
	}
	if t.Verbose && r.Build != (Build{}) {
		t.line(4, "", "tested: "+r.Build.String())
	}
	for _, note := range r.Notes {
		t.line(4, "", "note: "+note)
	}
	if isFinding && r.Trial.Replay != "" {
		t.line(4, "", "replay: "+r.Trial.Replay)
	}
	if t.Verbose && len(r.Timeline) > 0 {
		t.line(4, "", "timeline:")
		for _, event := range r.Timeline {
			t.line(6, terminal.Faint, fmt.Sprintf("%8s  %s", phrase.Offset(event.Seconds), event.Event))
		}
	}
}

func (t *textWriter) headline(r *Result) {
	line := []span{r.verdictSpan(), {Text: "  "}}
	if r.Score != nil {
		line = append(line, span{Text: fmt.Sprintf("%d/100  ", *r.Score)})
	}
	line = append(line, span{Style: terminal.Bold, Text: r.targetLabel()})
	var origin []string
	if r.Experiment != "" && r.Experiment != r.targetLabel() && !r.Scanned {
		origin = append(origin, r.Experiment)
	}
	if r.Step != "" && r.Scanned {
		origin = append(origin, "step "+r.Step)
	}
	if r.ScanFault != "" {
		origin = append(origin, r.ScanFault)
	}
	if r.Trial != nil && r.Trial.Variant != "" {
		origin = append(origin, r.Trial.Variant)
	}
	if r.Source != "" && r.Verdict != Resilient {
		origin = append(origin, r.Source)
	}
	if r.Repetition > 0 {
		origin = append(origin, fmt.Sprintf("run %d", r.Repetition))
	}
	if len(origin) > 0 {
		line = append(line, span{Text: "  "}, span{Style: terminal.Faint, Text: "(" + strings.Join(origin, ", ") + ")"})
	}
	t.spans(line...)
}

func (t *textWriter) violation(v Violation, withCause bool) {
	t.line(4, "", string(v.Code)+": "+v.Message)
	for i, difference := range v.Diff {
		before, after := phrase.Value(difference.Before), phrase.Value(difference.After)
		if !t.Verbose {
			if i == briefDifferences {
				t.line(6, terminal.Faint, "and "+phrase.Count(len(v.Diff)-i, "more field")+"; -v shows all")
				break
			}
			before, after = excerpts(before, after)
		}
		t.line(6, "", difference.Path+": "+before+" → "+after)
	}
	if withCause && v.Cause != "" {
		t.line(4, "", "likely cause: "+v.Cause)
	}
	if v.Hint != "" {
		t.line(4, "", "hint: "+v.Hint)
	}
	if v.Advisory != "" {
		t.line(4, "", "advisory: "+v.Advisory)
	}
	if v.Accepted != nil {
		t.line(4, "", v.Accepted.String())
	}
}

// excerpts shortens two long values to the place where they begin to differ.
func excerpts(before, after string) (string, string) {
	const contextRunes = 20
	b, a := []rune(before), []rune(after)
	same := 0
	for same < min(len(b), len(a)) && b[same] == a[same] {
		same++
	}
	if max(len(b), len(a)) > briefValueWidth && same > contextRunes {
		before, after = "…"+string(b[same-contextRunes:]), "…"+string(a[same-contextRunes:])
	}
	return terminal.Truncate(before, briefValueWidth), terminal.Truncate(after, briefValueWidth)
}

func (t *textWriter) plan(r *Result) {
	if !r.DryRun {
		return
	}
	for _, step := range r.Plan {
		text := "would " + strings.ToLower(step.Action) + " " + step.Object.String()
		if step.Cascade {
			t.line(6, "", text+" (garbage collection)")
		} else {
			t.line(4, "", text)
		}
	}
	switch {
	case r.isAllowedDryRun():
		t.line(4, "", "dry run: it would be allowed; nothing was changed")
	case r.Verdict == Refused:
		t.line(4, "", "dry run: it would be refused")
	}
}

func (t *textWriter) revert(r *Result) {
	switch r.Revert {
	case Restored:
		if len(r.Plan) > 0 && (r.Plan[0].Action == "Create" || r.Plan[0].Action == "Exec") {
			t.line(4, "", "the fault was taken away again")
		} else {
			t.line(4, "", "restored from backup")
		}
	case Incomplete:
		t.line(4, terminal.Red, "THE CLUSTER IS NOT BACK AS IT WAS")
	}
	if r.Backup == nil {
		return
	}
	kept := "backup kept in " + r.Backup.Namespace + "/" + r.Backup.Name
	if r.Backup.Reason != "" {
		kept += ": " + r.Backup.Reason
	}
	t.line(4, "", kept)
	switch {
	case r.Backup.Command == "":
	case r.Revert == Incomplete:
		t.line(4, terminal.Bold, "to finish the job: "+r.Backup.Command)
	default:
		t.line(4, "", "to apply it: "+r.Backup.Command)
	}
}

// isAllowedDryRun reports whether r is a dry run that passed the safety checks.
func (r *Result) isAllowedDryRun() bool {
	return r.DryRun && r.Verdict == Skipped && !r.Interrupted
}

func (r *Result) verdictSpan() span {
	if r.isAllowedDryRun() {
		return span{Style: terminal.Bold, Text: "○ Allowed"}
	}
	symbol, style := phrase.VerdictSymbol(r.CountsAs())
	return span{Style: style, Text: symbol + " " + string(r.CountsAs())}
}

// targetLabel names the target, or the experiment if the run stopped before it had a target.
func (r *Result) targetLabel() string {
	if r.Target.Kind == "" && r.Target.Name == "" {
		return r.Experiment
	}
	return r.Target.String()
}

func (r *Result) measurements() string {
	var parts []string
	if r.RecoverySeconds != nil {
		parts = append(parts, "recovered in "+phrase.Seconds(*r.RecoverySeconds))
	}
	if r.ReconcileCycles != nil {
		parts = append(parts, phrase.Cycles(*r.ReconcileCycles, r.CyclesFrom))
	}
	if r.Recovery == Tolerated {
		parts = append(parts, "the workload tolerated it, and the operator had nothing to repair")
	}
	return strings.Join(parts, "; ")
}
