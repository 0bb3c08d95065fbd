// Package render writes aggregated results in each output format of the `report` command. Every format escapes the
// text that came from users. The report must have at least one result.
package render

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Format is one output format.
type Format struct {
	Name string
	// Suffix is the file extension of this format.
	Suffix string
	Write  func(io.Writer, *aggregate.Report) error
}

// Formats has every format, the default first.
var Formats = []Format{
	{"summary", ".txt", Summary},
	{"json", ".json", JSON},
	{"junit", ".xml", JUnit},
	{"html", ".html", HTML},
	{"markdown", ".md", Markdown},
	{"prometheus", ".prom", Prometheus},
}

// headline is the report's first line. Only Resilient counts as passed.
func headline(agg *aggregate.Report) string {
	return fmt.Sprintf("%d of %s Resilient", agg.Verdicts[reports.Resilient], phrase.Count(agg.Total, "experiment"))
}

// coverage says how many runs and which days the report covers.
func coverage(agg *aggregate.Report) string {
	count := 0
	for _, day := range agg.Days {
		count += day.RunCount
	}
	runs := phrase.Count(count, "run")
	if len(agg.Days) == 1 {
		return runs + ", " + agg.LastDay().Date()
	}
	return fmt.Sprintf("%s over %d nights, %s to %s", runs, len(agg.Days), agg.Days[0].Date(), agg.LastDay().Date())
}

// facts returns the lines that follow the totals. Text from users in them is as quote returns it.
func facts(agg *aggregate.Report, quote func(string) string) (lines []string) {
	if agg.Repaired+agg.Tolerated > 0 {
		lines = append(lines, "Resilient: "+phrase.Recoveries(agg.Repaired, agg.Tolerated))
	}
	return slices.Concat(lines, firstFew("Cluster", agg.Clusters(), ", ", quote), firstFew("Build", agg.Builds(), "; ", quote))
}

// firstFew returns a line with the first few values, or nothing if there are none.
func firstFew(noun string, values []string, separator string, quote func(string) string) []string {
	const most = 3
	var shown []string
	for _, value := range values[:min(most, len(values))] {
		shown = append(shown, quote(value))
	}
	switch text := strings.Join(shown, separator); {
	case len(values) == 0:
		return nil
	case len(values) == 1:
		return []string{noun + ": " + text}
	case len(values) > most:
		return []string{fmt.Sprintf("%ss: %s and %d more", noun, text, len(values)-most)}
	default:
		return []string{noun + "s: " + text}
	}
}

// describeCause names a cause's failures.
func describeCause(cause reports.Cause) string {
	var names []string
	for _, run := range cause.Results {
		names = append(names, run.Experiment)
	}
	return fmt.Sprintf("%d failures, because %s: %s", len(names), cause.Text, phrase.Abridge(names))
}

func score(points *int) string {
	if points == nil {
		return ""
	}
	return strconv.Itoa(*points)
}

// recovery returns the median recovery time. It is empty if the worst run did not recover, even if other runs did.
func recovery(o *aggregate.Outcome) string {
	if o.Worst.RecoverySeconds == nil {
		return ""
	}
	return phrase.Seconds(o.Repeat.RecoverySeconds.Median)
}

func target(object reports.Object) string { return strings.TrimSpace(object.String()) }

func verdictLabel(verdict reports.Verdict) string {
	symbol, _ := phrase.VerdictSymbol(verdict)
	return symbol + " " + string(verdict)
}

// remarks returns what the verdict alone does not show, such as flakiness. The remarks never contain text from
// users.
func remarks(agg *aggregate.Report, e *aggregate.Experiment) []string {
	var all []string
	if e.Repeat.Flaky {
		all = append(all, "flaky")
	}
	if e.Worst.Recovery == reports.Tolerated {
		all = append(all, "tolerated")
	}
	if e.Worst.SecondTry && !e.Worst.Verdict.Fails() {
		all = append(all, "failed a first try")
	}
	if e.Worst.DryRun {
		all = append(all, "dry run")
	}
	if e.Day != agg.LastDay() {
		all = append(all, "last run "+e.Day.Date())
	}
	return all
}

// repetitions summarizes a day's runs, if there were several.
func repetitions(o *aggregate.Outcome) string {
	if len(o.Runs) == 1 {
		return ""
	}
	return phrase.Runs(len(o.Runs), o.Repeat.Verdicts, (*phrase.Spread)(o.Repeat.RecoverySeconds))
}

// describeOutcome describes an outcome's worst run as `run` printed it, with control characters escaped.
func describeOutcome(o *aggregate.Outcome, options reports.TextOptions) string {
	var text strings.Builder
	run := *o.Worst
	run.Repetition = 0
	_ = reports.New(run).WriteText(&text, options) // Writing to a Builder cannot fail.
	if runs := repetitions(o); runs != "" {
		text.WriteString("    " + runs + "\n")
	}
	return text.String()
}

// describeIncompleteRevert says what a run left changed, and how to put it back.
func describeIncompleteRevert(run *reports.Result) string {
	if run.Backup == nil || run.Backup.Command == "" {
		return target(run.Target)
	}
	return target(run.Target) + "; run: " + run.Backup.Command
}
