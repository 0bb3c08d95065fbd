package cli

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/operator-chaos/operator-chaos/internal/audit"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// auditFlags are the flags of `audit`.
type auditFlags struct {
	suiteFlags
	project   project.Options
	audit     audit.Options
	then, run []string
}

func (a *app) auditCommand() *cobra.Command {
	f := auditFlags{suiteFlags: suiteFlags{table: true}, audit: audit.Options{Parallel: audit.DefaultParallel, Budget: audit.DefaultBudget}}
	cmd := &cobra.Command{
		Use:   "audit [flags] [-- COMMAND...]",
		Short: "Find an operator's bugs from its repository, with no cluster",
		Long: `Audit runs an operator in a throwaway lab on this machine. It learns what the operator does for
a sample resource, and then makes faults in many copies of that resource. In a kubebuilder or
operator-sdk project it needs no flag. It never reads your kubeconfig, and needs no Docker.

It exits with 0 if nothing failed, 1 for a finding, 2 for bad input, and 3 if something could
not be judged. An advisory does not fail an audit.`,
		Example: `  operator-chaos audit
  operator-chaos audit --install deploy/ --resource sample.yaml -- ./bin/manager`,
		RunE: func(cmd *cobra.Command, command []string) error {
			if len(command) > 0 && cmd.ArgsLenAtDash() != 0 {
				return usageError(cmd, errors.New("unexpected argument: the operator's command goes after --"))
			}
			if err := a.checkAuditFlags(cmd, &f); err != nil {
				return usageError(cmd, err)
			}
			f.project.Command, f.project.Stdin = command, a.stdin
			f.audit.ReplayCommand = func(name string) string { return replayCommand(cmd, &f, name) }
			return a.audit(cmd.Context(), &f)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.project.Install, "install", nil, "the operator's manifests: a `PATH` to a file, folder or kustomization, or -; can be repeated (default config/default)")
	flags.StringArrayVar(&f.project.Resources, "resource", nil, "a `FILE` with a custom resource and what it needs; can be repeated (default config/samples)")
	flags.StringArrayVar(&f.then, "then", nil, "a `FILE` with a later version of a resource; can be repeated")
	flags.StringArrayVar(&f.project.Env, "env", nil, "add `NAME=VALUE` to the operator's environment; can be repeated")
	wordsFlag(cmd, &f.audit.Only, "only", "make only these `faults`", reports.AuditFaults()...)
	wordsFlag(cmd, &f.audit.Skip, "skip", "leave out these `faults`", reports.AuditFaults()...)
	flags.StringArrayVar(&f.run, "run", nil, "also run the experiments at this `PATH` in the lab; can be repeated")
	durationFlag(cmd, &f.audit.Budget, "budget", "start no more trials after this long")
	flags.StringVar(&f.audit.Replay, "replay", "", "run only the trial with this `NAME`, and save its trace")
	flags.BoolVar(&f.audit.Keep, "keep", false, "then leave the lab up until interrupted, and print its kubeconfig")
	numberFlag(cmd, &f.audit.Parallel, "parallel", 1, 1000, "how many trials run side by side")
	durationFlag(cmd, &f.audit.RecoveryTimeout, "recovery-timeout", "how long the operator has in each trial (default three times what it took with no fault, and at least 10s)")
	f.runner.Settle, f.runner.Build = runner.DefaultSettle, buildFromCI()
	durationFlag(cmd, &f.runner.Settle, "settle", "how long everything must stay correct before a trial ends")
	f.addFolderFlags(cmd)
	f.addResultFlags(cmd)
	return cmd
}

func (a *app) checkAuditFlags(cmd *cobra.Command, f *auditFlags) (err error) {
	a.connection.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			err = errors.New("--" + flag.Name + " has no use here, because an audit only uses a cluster of its own")
		}
	})
	for _, name := range []string{"budget", "recovery-timeout", "settle"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "0" {
			err = errors.New("--" + name + " must be above zero")
		}
	}
	if f.audit.RecoveryTimeout > time.Hour {
		err = errors.New("--recovery-timeout must be at most 1h")
	}
	return err
}

// loadAudit reads every file, so that a mistake in one is reported before the operator is built.
func (a *app) loadAudit(f *auditFlags) (*project.Project, error) {
	p, err := project.Load(f.project)
	if err != nil {
		return nil, err
	}
	for _, path := range f.then {
		versions, err := p.LoadSamples(path)
		if err != nil {
			return nil, err
		}
		f.audit.Later = append(f.audit.Later, versions...)
	}
	if len(f.run) > 0 {
		if f.audit.Experiments, err = a.load(loadFlags{}, f.run); err != nil {
			return nil, err
		}
	}
	return p, errors.Join(f.audit.Check(p), f.accept.read())
}

func (a *app) audit(ctx context.Context, f *auditFlags) (err error) {
	p, err := a.loadAudit(f)
	if err != nil {
		return err
	}
	if f.audit.Replay != "" && f.runner.TraceDir == "" {
		if f.runner.TraceDir, err = os.MkdirTemp("", "operator-chaos-trace-"); err != nil {
			return err
		}
	}
	if err := a.openResultFiles(&f.suiteFlags); err != nil {
		return err
	}
	f.runner.Accept, f.runner.Job, f.runner.Injectors, f.runner.Progress = f.accept.mark, runid.New(), a.extensions.injectors(), a.progress.UpdateLive
	f.audit.Runner, f.audit.Status, f.audit.Finished = f.runner, a.printStatus, a.keepAuditResult
	l, err := lab.Start(ctx, p, lab.Options{Progress: a.printStatus})
	if err != nil {
		return a.reportAudit(f, reports.New(), err)
	}
	defer func() { err = errors.Join(err, asClusterError(l.Close())) }()
	report, err := audit.Run(ctx, l, f.audit)
	if failure, ok := errors.AsType[*lab.Failure](err); ok {
		failure.Notes = l.Notes()
	}
	err = a.reportAudit(f, report, err)
	if f.audit.Keep && ctx.Err() == nil {
		a.printStatus("the lab stays up until interrupted; in another terminal: export KUBECONFIG=" + shellQuote(l.Kubeconfig()))
		a.printStatus("the operator's log is " + l.Operator().LogPath())
		<-ctx.Done()
	}
	return err
}

func (a *app) keepAuditResult(result reports.Result) {
	if result.Verdict != reports.Skipped {
		a.history.Result(result.Cluster, result)
	}
	a.storeResults(result)
}

func (a *app) reportAudit(f *auditFlags, report reports.Report, err error) error {
	if len(report.Results) == 0 {
		finding, isFinding := audit.BadStart(err, f.runner)
		switch failure, isFailure := errors.AsType[*lab.Failure](err); {
		case isFinding:
			report, f.table, f.audit.Replay, err = finding, false, "", nil
			a.keepAuditResult(report.Results[0])
		case isFailure:
			a.note(failure.Notes...)
			return err
		case errors.Is(err, audit.ErrInvalid):
			return err
		default:
			return asClusterError(err)
		}
	}
	if f.audit.Replay != "" {
		a.verbose, f.table = true, false
		a.printStatus("saved its trace in " + f.runner.TraceDir)
	}
	if !slices.ContainsFunc(report.Results, func(r reports.Result) bool { return r.Score != nil }) {
		err = errors.Join(err, errors.New("nothing was tested"))
	}
	// The first error that has an exit code decides.
	return errors.Join(asClusterError(err), a.saveAndPrint(&f.suiteFlags, report))
}

// replayCommand leaves out the values of --env, which may be secret.
func replayCommand(cmd *cobra.Command, f *auditFlags, name string) string {
	words := []string{"operator-chaos audit --replay", name}
	add := func(flag string, values ...string) {
		for _, value := range values {
			words = append(words, flag, shellQuote(value))
		}
	}
	add("--install", f.project.Install...)
	add("--resource", f.project.Resources...)
	add("--then", f.then...)
	for _, pair := range f.project.Env {
		variable, _, _ := strings.Cut(pair, "=")
		add("--env", variable+"=VALUE")
	}
	for _, flag := range []string{"recovery-timeout", "settle"} {
		if cmd.Flags().Changed(flag) {
			add("--"+flag, cmd.Flags().Lookup(flag).Value.String())
		}
	}
	for i, word := range f.project.Command {
		if i == 0 {
			words = append(words, "--")
		}
		words = append(words, shellQuote(word))
	}
	return strings.Join(words, " ")
}
