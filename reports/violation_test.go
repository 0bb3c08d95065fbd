package reports

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
)

func TestWhatAResultCountsAs(t *testing.T) {
	accepted, advisory := Violation{Code: SpecDrift, Accepted: &Acceptance{}}, Violation{Code: NotRepaired, Advisory: "often intended"}
	for _, c := range []struct {
		violations []Violation
		revert     Revert
		want       Verdict
		code       int
	}{
		{[]Violation{accepted}, Restored, Accepted, ExitOK},
		{[]Violation{advisory}, Restored, Advisory, ExitOK},
		{[]Violation{advisory, accepted}, Restored, Accepted, ExitOK},
		{[]Violation{accepted, {Code: SlowRecovery}}, Restored, Degraded, ExitFailed},
		{[]Violation{advisory, {Code: Unstable}}, Restored, Failed, ExitFailed},
		{[]Violation{accepted}, Incomplete, Accepted, ExitIncomplete},
		{nil, NotNeeded, Failed, ExitFailed},
	} {
		r := Result{Verdict: Failed, Violations: c.violations, Revert: c.revert}
		assert.Check(t, cmp.Equal(r.CountsAs(), c.want), "%+v", c)
		assert.Check(t, cmp.Equal(New(r).ExitCode(Degraded), c.code), "%+v", c)
	}
}

func TestTextGroupsByCauseAndSetsAdvisoriesApart(t *testing.T) {
	failed := func(name string, v Violation) Result {
		v.Code, v.Message, v.Hint = NotRepaired, "still wrong", "mend "+name
		return Result{Target: Object{Kind: "Service", Name: name}, Verdict: Failed, Violations: []Violation{v}}
	}
	var text strings.Builder
	assert.NilError(t, New(
		failed("a", Violation{Cause: "no watch", Advisory: "harmless"}), failed("b", Violation{Cause: "no watch"}),
		failed("c", Violation{Cause: "no update"}), failed("d", Violation{Cause: "no watch"}),
	).WriteText(&text, TextOptions{}))
	assert.Equal(t, text.String(), `2 failures have one cause: no watch

  ✗ Failed  Service b
      NotRepaired: still wrong
      hint: mend b

  ✗ Failed  Service d
      NotRepaired: still wrong

✗ Failed  Service c
    NotRepaired: still wrong
    hint: mend c

Advisories: true, but often intended, so they do not count as failures

  i Advisory  Service a
      NotRepaired: still wrong
      hint: mend a
      advisory: harmless

0 of 4 Resilient; 3 Failed, 1 Advisory
`)
}
