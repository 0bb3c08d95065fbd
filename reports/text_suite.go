package reports

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
)

// needsExplaining reports whether r has more to say than its row in the table.
func (r *Result) needsExplaining() bool {
	if r.isAllowedDryRun() {
		return len(r.Plan) > 1
	}
	return r.Verdict != Resilient || r.Revert == Incomplete || r.Backup != nil || r.SecondTry
}

func (t *textWriter) table(results []Result) {
	var rows [][]span
	for i := range results {
		rows = append(rows, results[i].row())
	}
	for _, line := range terminal.Table([]string{"VERDICT", "OBJECT", "STEP", "RUN", "SCORE", "RECOVERY", "CYCLES", "VIOLATIONS"}, rows) {
		t.spans(line...)
	}
}

func (r *Result) row() []span {
	var run, score, recovery, cycles string
	if r.Repetition > 0 {
		run = strconv.Itoa(r.Repetition)
	}
	if r.Score != nil {
		score = strconv.Itoa(*r.Score)
	}
	if r.RecoverySeconds != nil {
		recovery = phrase.Seconds(*r.RecoverySeconds)
	}
	if r.ReconcileCycles != nil {
		cycles = strconv.Itoa(*r.ReconcileCycles)
	}
	var codes []string
	for _, violation := range r.Violations {
		if code := string(violation.Code); !slices.Contains(codes, code) {
			codes = append(codes, code)
		}
	}
	if r.Recovery == Tolerated {
		recovery += " (tolerated)"
	}
	return []span{r.verdictSpan(), {Text: r.targetLabel()}, {Text: r.Step}, {Text: run}, {Text: score}, {Text: recovery}, {Text: cycles}, {Text: strings.Join(codes, ", ")}}
}

func (t *textWriter) repeats(repeats []Repeat) {
	t.paragraph()
	for _, repeat := range repeats {
		line := []span{{Style: terminal.Bold, Text: repeat.Experiment}, {Text: ": "}}
		if repeat.Flaky {
			line = append(line, span{Style: terminal.Yellow, Text: "flaky"}, span{Text: " in "})
		}
		text := phrase.Runs(repeat.Runs, repeat.Verdicts, (*phrase.Spread)(repeat.RecoverySeconds))
		t.spans(append(line, span{Text: text})...)
	}
}

func (t *textWriter) tally(results []Result) {
	if len(results) == 0 {
		t.line(0, terminal.Bold, "No experiment ran.")
		return
	}
	counts, recoveries := map[Verdict]int{}, map[Recovery]int{}
	var allowed, dryRuns int
	var incomplete []*Result
	for i := range results {
		result := &results[i]
		if result.DryRun {
			dryRuns++
		}
		if result.isAllowedDryRun() {
			allowed++
		} else {
			counts[result.CountsAs()]++
			recoveries[result.Recovery]++
		}
		if result.Revert == Incomplete {
			incomplete = append(incomplete, result)
		}
	}
	parts := []string{fmt.Sprintf("%d of %d Resilient", counts[Resilient], len(results))}
	if dryRuns == len(results) {
		parts[0] = fmt.Sprintf("Dry run: %d of %d would be allowed", allowed, len(results))
	} else if allowed > 0 {
		parts = append(parts, fmt.Sprintf("%d only planned", allowed))
	}
	if recoveries[Tolerated] > 0 {
		parts[0] += " (" + phrase.Recoveries(recoveries[Repaired], recoveries[Tolerated]) + ")"
	}
	delete(counts, Resilient)
	if len(counts) > 0 {
		parts = append(parts, phrase.Tally(counts))
	}
	t.line(0, terminal.Bold, strings.Join(parts, "; "))
	// Repeat these at the end, because in a long suite the first message has scrolled out of view.
	for _, result := range incomplete {
		text := "NOT BACK AS IT WAS: " + result.targetLabel()
		if result.Backup != nil && result.Backup.Command != "" {
			text += "; run: " + result.Backup.Command
		}
		t.line(0, terminal.Red, text)
	}
}
