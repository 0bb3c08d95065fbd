package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// gate returns the error that makes `report` exit as --fail-on asks.
func (r *reportOptions) gate(agg *aggregate.Report) error {
	code, reasons := reports.ExitOK, []string{}
	fail := func(with int, count int, format string) {
		if count > 0 {
			code, reasons = max(code, with), append(reasons, fmt.Sprintf(format, phrase.Count(count, "experiment")))
		}
	}
	switch r.failOn {
	case "never":
	case "regression", "new":
		fail(reports.ExitFailed, agg.Baseline.FailingRegressions(), "%s regressed")
		if r.failOn == "new" {
			fail(reports.ExitFailed, agg.Baseline.NewFailures, "%s failed in a way that the baseline does not have")
		}
		fail(reports.ExitIncomplete, len(agg.Incomplete()), "%s left the cluster changed")
		worst, count := unjudged(agg, r.failOn == "new")
		fail(worst, count, "%s could not be judged")
	default:
		code = agg.ExitCode(failOn[r.failOn])
	}
	if agg.Damaged > 0 && r.failOn != "never" && code == reports.ExitOK {
		code, reasons = reports.ExitInconclusive, append(reasons, phrase.Count(agg.Damaged, "file")+" could not be read, so results may be missing")
	}
	if missing := agg.Baseline.Missing(); missing != "" {
		code, reasons = max(code, reports.ExitRefused), append(reasons, missing+"; if that is intended, add --allow-missing-jobs")
	}
	if len(reasons) == 0 {
		return exit(code, nil)
	}
	return &exitError{code, errors.New(strings.Join(reasons, "; "))}
}

// unjudged counts the experiments that were refused, Inconclusive or interrupted, and returns their highest exit code.
// Unless all is set, it counts only those that the baseline had judged.
func unjudged(agg *aggregate.Report, all bool) (code, count int) {
	for _, e := range agg.Experiments {
		wasJudged := e.Change != nil && e.Change.Kind == aggregate.Unjudged
		if own := e.ExitCode(reports.Failed); (own == reports.ExitRefused || own == reports.ExitInconclusive) && (all || wasJudged) {
			code, count = max(code, own), count+1
		}
	}
	return code, count
}
