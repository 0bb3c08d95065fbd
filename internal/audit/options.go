package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// DefaultParallel and DefaultBudget are the defaults of the flags.
const (
	DefaultParallel = 64
	DefaultBudget   = 10 * time.Minute
)

// ErrInvalid marks the error of an audit that is asked for wrongly.
var ErrInvalid = errors.New("cannot audit")

// Options says what an audit does. The zero value runs all trials.
type Options struct {
	// Later holds later versions of the samples, in order.
	Later []project.Sample
	// Only and Skip choose among reports.AuditFaults. Replay, if set, names the one trial to run.
	Only, Skip []string
	Replay     string
	// Experiments are run after the trials, with each sample in its own namespace.
	Experiments []experiments.Experiment

	Parallel int
	Budget   time.Duration
	// RecoveryTimeout is the operator's time in each trial. By default it follows from the reference runs.
	RecoveryTimeout time.Duration
	// Keep says that the user will look at the lab afterwards.
	Keep bool
	// Runner gives Settle, TraceDir, Job, Build, Injectors, Accept and Progress.
	Runner runner.Options

	// Status is told what the audit turns to, and Finished of each result that stands.
	Status   func(string)
	Finished func(reports.Result)
	// ReplayCommand returns the command line that runs one trial.
	ReplayCommand func(name string) string
}

// Check finds what is wrong with the options before a lab is started.
func (o Options) Check(p *project.Project) error {
	if len(o.faults()) == 0 && len(o.Experiments) == 0 {
		return fmt.Errorf("%w: every fault is skipped", ErrInvalid)
	}
	_, err := versionsOf(p.Samples, o.Later)
	return err
}

func (o Options) faults() []string {
	return slices.DeleteFunc(reports.AuditFaults(), func(word string) bool {
		return len(o.Only) > 0 && !slices.Contains(o.Only, word) || slices.Contains(o.Skip, word)
	})
}

func (o Options) withDefaults() Options {
	o.Parallel, o.Budget, o.Runner.Settle = cmp.Or(o.Parallel, DefaultParallel), cmp.Or(o.Budget, DefaultBudget), cmp.Or(o.Runner.Settle, runner.DefaultSettle)
	// A copy is thrown away, so there is nothing to lose.
	for _, risk := range experiments.Risks() {
		o.Runner.AllowRisks = append(o.Runner.AllowRisks, experiments.Risk(risk))
	}
	if o.Runner.Accept == nil {
		o.Runner.Accept = func(*reports.Result) {}
	}
	if o.Runner.Progress == nil {
		o.Runner.Progress = func(reports.Progress) {}
	}
	if o.Status == nil {
		o.Status = func(string) {}
	}
	if o.Finished == nil {
		o.Finished = func(reports.Result) {}
	}
	if o.ReplayCommand == nil {
		o.ReplayCommand = func(string) string { return "" }
	}
	return o
}
