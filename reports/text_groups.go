package reports

import (
	"fmt"
	"slices"

	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
)

// details explains the results. Failures come first, under their cause if they share one, and what does not count comes last.
func (t *textWriter) details(results []Result) {
	var rest, advisories, accepted []*Result
	for i := range results {
		switch r := &results[i]; {
		case t.Table && !t.Verbose && !r.needsExplaining():
		case len(results) > 1 && r.CountsAs() == Advisory:
			advisories = append(advisories, r)
		case len(results) > 1 && r.CountsAs() == Accepted:
			accepted = append(accepted, r)
		default:
			rest = append(rest, r)
		}
	}
	grouped := map[*Result]bool{}
	for _, cause := range SharedCauses(rest) {
		for _, r := range cause.Results {
			grouped[r] = true
		}
		t.group(terminal.Red, fmt.Sprintf("%d failures have one cause: %s", len(cause.Results), cause.Text), withOneHint(cause))
	}
	for _, r := range rest {
		if !grouped[r] {
			t.result(r)
		}
	}
	t.group(terminal.Bold, "Advisories: true, but often intended, so they do not count as failures", advisories)
	t.group(terminal.Bold, "Accepted:", accepted)
}

func (t *textWriter) group(style terminal.Style, title string, results []*Result) {
	if len(results) == 0 {
		return
	}
	t.paragraph()
	t.line(0, style, title)
	t.margin = "  "
	for _, r := range results {
		t.result(r)
	}
	t.margin = ""
}

// withOneHint returns the cause's results, of which only the first says how to mend it.
func withOneHint(cause Cause) []*Result {
	results := slices.Clone(cause.Results)
	for i, r := range results[1:] {
		brief := *r
		brief.Violations = slices.Clone(r.Violations)
		shared := &brief.Violations[slices.IndexFunc(r.Violations, Violation.Counts)]
		shared.Hint, shared.Cause = "", ""
		results[i+1] = &brief
	}
	return results
}
