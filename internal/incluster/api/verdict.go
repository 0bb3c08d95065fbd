package api

import (
	"fmt"
	"slices"

	"github.com/operator-chaos/operator-chaos/reports"
)

// bySeverity lists the verdicts in the order of their exit codes.
var bySeverity = []reports.Verdict{reports.Skipped, reports.Resilient, reports.Degraded, reports.Failed, reports.Refused, reports.Inconclusive}

// Summary combines several results into one verdict.
type Summary struct {
	// Verdict is the verdict of the result with the highest exit code. It is Skipped if there are no results.
	Verdict reports.Verdict
	// Score is the lowest score of the results.
	Score *int
	// Message explains the verdict.
	Message string
}

// Summarize returns the summary of the results.
func Summarize(results []reports.Result) Summary {
	summary, worst := Summary{Verdict: reports.Skipped}, -1
	for _, result := range results {
		if result.Score != nil && (summary.Score == nil || *result.Score < *summary.Score) {
			summary.Score = result.Score
		}
		verdict := result.CountsAs()
		switch {
		case result.Interrupted:
			verdict = reports.Inconclusive
		case result.Scanned && verdict == reports.Refused:
			verdict = reports.Skipped
		case verdict == reports.Advisory, verdict == reports.Accepted:
			verdict = reports.Resilient
		}
		if severity := slices.Index(bySeverity, verdict); severity > worst {
			worst, summary.Verdict, summary.Message = severity, verdict, result.Reason
			if i := slices.IndexFunc(result.Violations, reports.Violation.Counts); i >= 0 {
				summary.Message = fmt.Sprintf("%s: %s", result.Violations[i].Code, result.Violations[i].Message)
			}
			if len(results) > 1 && summary.Message != "" {
				summary.Message = result.Experiment + ": " + summary.Message
			}
		}
	}
	return summary
}
