package demo

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/reports"
)

// The demo itself runs in testdata/script/demo.txtar.
func TestTheRightVerdictForAnotherReasonIsASurprise(t *testing.T) {
	report := reports.New(reports.Result{Experiment: "sound", Verdict: reports.Resilient})
	for name, code := range findings {
		report.Results = append(report.Results, reports.Result{Experiment: name, Verdict: reports.Failed, Violations: []reports.Violation{{Code: code}}})
	}
	assert.NilError(t, check(report))
	report.Results[1].Violations[0].Code = reports.SpecDrift
	assert.ErrorIs(t, check(report), ErrUnexpectedVerdict)
}
