// Package audit finds an operator's bugs in a lab. It learns from reference runs what the operator does with no
// fault, derives trials from that, and runs each on a copy of the custom resource of its own.
package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

const (
	shortestTimeout = 10 * time.Second
	// clusterTimeout limits each wait for Kubernetes itself.
	clusterTimeout = time.Minute
	// startQuiet lets the operator finish what it makes for itself, so that no copy is taken for the cause of that.
	startQuiet       = 500 * time.Millisecond
	journalNamespace = backup.SystemNamespace
	longestName      = 100
)

// auditor is the state of one audit. Only the trials of a wave run at the same time.
type auditor struct {
	Options
	lab    *lab.Lab
	client *cluster.Client
	census *census
	// quiet saves no traces. It is for what comes before a fault.
	quiet *runner.Runner
	// inUse holds the copies of the latest wave.
	inUse []*resourceCopy
	names map[string]int
	notes []string
	// crash is the latest exit of the operator among several trials.
	crash executor.Crash
}

// Run audits the operator of a lab, which it leaves running. If the operator fails with no fault at all, the error is a *lab.Failure.
func Run(ctx context.Context, l *lab.Lab, options Options) (reports.Report, error) {
	options = options.withDefaults()
	deadline := time.Now().Add(options.Budget)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	a, err := newAuditor(ctx, l, options)
	if err != nil {
		return reports.New(), err
	}
	subjects, trials, err := a.plan(ctx, deadline)
	if err != nil {
		return reports.New(), err
	}
	var runnable []*trial
	for _, t := range trials {
		if t.result.Verdict == "" {
			runnable = append(runnable, t)
		} else {
			a.Finished(t.result)
		}
	}
	a.runAll(ctx, runnable, deadline)
	report := reports.New()
	for _, t := range trials {
		report.Results = append(report.Results, t.result)
	}
	report.Results = append(report.Results, a.unexplainedCrash(runnable)...)
	if count := len(slices.DeleteFunc(slices.Clone(trials), func(t *trial) bool { return t.result.Reason != untried })); count > 0 {
		a.notes = append(a.notes, fmt.Sprintf("%d of %s did not fit into the budget of %s", count, phrase.Count(len(trials), "trial"), phrase.Duration(a.Budget)))
	}
	if len(a.Experiments) > 0 && a.Replay == "" && ctx.Err() == nil {
		var results []reports.Result
		results, err = a.runExperiments(ctx, subjects)
		report.Results = append(report.Results, results...)
	}
	report.Notes = append(l.Notes(), a.notes...)
	return report, err
}

func newAuditor(ctx context.Context, l *lab.Lab, o Options) (a *auditor, err error) {
	a = &auditor{Options: o, lab: l, names: map[string]int{}}
	if a.client, err = cluster.New(l.Config()); err != nil {
		return nil, err
	}
	o.Runner.TraceDir = ""
	if a.quiet, err = runner.New(l.Config(), o.Runner); err != nil {
		return nil, err
	}
	if err := l.Operator().AwaitQuiet(ctx, startQuiet, a.referenceLimit()); err != nil {
		return nil, err
	}
	a.census, err = startCensus(ctx, a.client)
	return a, err
}

func (a *auditor) newResult(s *subject, name string) reports.Result {
	target := s.target()
	return reports.Result{
		UID: runid.New(), Experiment: name, Operator: s.kind.Group, Component: target.Kind + "/" + target.Name, Target: target, Scanned: true,
		Job: a.Runner.Job, Build: a.Runner.Build, Revert: reports.NotNeeded, StartedAt: time.Now().UTC(),
	}
}

// uniqueName is the same on every run, so that one report can be compared with the next.
func (a *auditor) uniqueName(name string) string {
	name = strings.ToLower(name)
	if a.names[name]++; a.names[name] > 1 {
		return name + "-" + strconv.Itoa(a.names[name])
	}
	return name
}

func (a *auditor) timeoutFor(s *subject) time.Duration {
	return cmp.Or(a.RecoveryTimeout, max(shortestTimeout, (3*s.slowest).Round(time.Second)))
}

// referenceLimit is longer than a trial's timeout, since nothing is known yet of how long the operator takes.
func (a *auditor) referenceLimit() time.Duration {
	return max(shortestTimeout, 6*cmp.Or(a.RecoveryTimeout, shortestTimeout))
}
