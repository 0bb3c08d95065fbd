package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// untestable says why a sample has no trials.
type untestable struct {
	verdict reports.Verdict
	reason  string
}

func (u untestable) Error() string { return u.reason }

// checkStart says why a run with no fault gives nothing to compare trials with. A deletion that hangs is left to `teardown`.
func (a *auditor) checkStart(ctx context.Context, s *subject, l life) error {
	operator := a.lab.Operator()
	if err := operator.Check(ctx); err != nil {
		return err
	}
	if len(l.runs) >= len(s.versions) {
		if made := l.runs[0].After.Objects; len(made) == 1 && made[0].Object["status"] == nil {
			return untestable{reports.Skipped, "the operator made nothing for it, and gave it no status"}
		}
		return nil
	}
	if l.failed.Verdict == reports.Inconclusive {
		return &lab.Failure{Reason: lab.SampleRejected, Message: "the cluster rejects a sample: " + l.failed.Reason, Log: operator.LogTail()}
	}
	worst := l.failed.Violations[0]
	if worst.Code == reports.ExcessiveReconciles {
		return &lab.Failure{Reason: lab.NeverSettles, Message: "the operator never settles: " + worst.Message, Log: operator.LogTail()}
	}
	why := fmt.Sprintf("it does not become healthy even with no fault: %s. Pods are only simulated here, so an operator that must talk to its application cannot be audited", worst.Message)
	return untestable{reports.Inconclusive, (&lab.Failure{Message: why, Log: operator.LogTail()}).Error()}
}

// BadStart returns the one finding of an audit whose operator fails with no fault at all. It is false if the input is at fault.
func BadStart(err error, options runner.Options) (reports.Report, bool) {
	failure, ok := errors.AsType[*lab.Failure](err)
	if !ok || !slices.Contains([]lab.Reason{lab.Exited, lab.Denied, lab.NotReady, lab.NeverSettles}, failure.Reason) {
		return reports.New(), false
	}
	report := reports.New(reports.Result{
		UID: runid.New(), Experiment: "start", Verdict: reports.Failed, Score: new(0), Scanned: true, ScanFault: "start",
		Violations: []reports.Violation{{Code: reports.BadStart, Message: failure.Error()}},
		Trial:      &reports.Trial{Did: "started the operator as its manifests describe it, with no fault", Expected: "it runs, has the rights that it uses, and settles"},
		Job:        options.Job, Build: options.Build, Revert: reports.NotNeeded, StartedAt: time.Now().UTC(),
	})
	report.Notes = failure.Notes
	return report, true
}
