package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// failOn maps each value of --fail-on to the least severe verdict that does not pass, as --fail-fast sees it.
var failOn = map[string]reports.Verdict{"degraded": reports.Degraded, "failed": reports.Failed, "never": reports.Failed}

// suiteFlags are the flags of every command that runs experiments and reports on them.
type suiteFlags struct {
	runner    runner.Options
	suite     runner.SuiteOptions
	failOn    string
	output    output
	reportDir string
	accept    acceptFlag
	// table makes the text output start with a table of verdicts.
	table bool
}

func (f *suiteFlags) add(cmd *cobra.Command) {
	f.runner.Settle, f.suite.Parallel, f.suite.Repeat = runner.DefaultSettle, 1, 1
	f.runner.Build = buildFromCI()
	addSafetyFlags(cmd, &f.runner)
	durationFlag(cmd, &f.runner.Settle, "settle", "how long everything must stay correct before a run ends")
	numberFlag(cmd, &f.suite.Parallel, "parallel", 1, 1000, "how many experiments run at once; those under one owner always run one at a time")
	numberFlag(cmd, &f.suite.Repeat, "repeat", 1, 10000, "run each experiment this many times, and report flakiness")
	durationFlag(cmd, &f.suite.Cooldown, "cooldown", "a pause between experiments")
	durationFlag(cmd, &f.suite.Timeout, "timeout", "the time limit for each experiment; the revert is never cut short")
	durationFlag(cmd, &f.suite.SuiteTimeout, "suite-timeout", "the time limit for all experiments together")
	cmd.Flags().BoolVar(&f.suite.FailFast, "fail-fast", false, "start no more experiments once one has not passed")
	f.addFolderFlags(cmd)
	cmd.Flags().StringVar(&f.runner.Build.Image, "operator-image", "", "the operator's `image`, for the results (default what the cluster shows)")
	f.addResultFlags(cmd)
}

func (f *suiteFlags) addFolderFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.reportDir, "report-dir", "", "also store the results as a new JSON file in this `folder`")
	cmd.Flags().StringVar(&f.runner.TraceDir, "trace", "", "save the trace of each run in this `folder`, for the judge command")
}

func (f *suiteFlags) addResultFlags(cmd *cobra.Command) {
	f.failOn = "degraded"
	choiceFlag(cmd, &f.failOn, "fail-on", "", "the least severe verdict that exits with 1", "degraded", "failed", "never")
	f.accept.add(cmd)
	f.output.addFlag(cmd)
}

func (f *suiteFlags) exitCode(report reports.Report) int {
	code := report.ExitCode(failOn[f.failOn])
	if code == reports.ExitFailed && f.failOn == "never" {
		return reports.ExitOK
	}
	return code
}

// addSafetyFlags adds the flags of every command that makes a fault.
func addSafetyFlags(cmd *cobra.Command, options *runner.Options) {
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "print the plan and whether it would be allowed; change nothing")
	addAllowNamespaceFlag(cmd, options)
	addAllowRiskFlag(cmd, options)
}

func addAllowNamespaceFlag(cmd *cobra.Command, options *runner.Options) {
	cmd.Flags().StringSliceVar(&options.AllowNamespaces, "allow-namespace", nil, "lift the protection of this `namespace` (never kube-system); can be repeated")
}

func addAllowRiskFlag(cmd *cobra.Command, options *runner.Options) {
	wordsFlag(cmd, &options.AllowRisks, "allow-risk", "accept this `risk` of loss, which is otherwise refused", experiments.Risks()...)
}

// newSuiteRunner validates the flags and then connects, so that a bad flag is reported before any fault is injected.
func (a *app) newSuiteRunner(f *suiteFlags) (*runner.Runner, error) {
	f.suite.FailOn = failOn[f.failOn]
	if f.runner.Settle == 0 {
		return nil, errors.New("--settle must be above zero, such as 100ms")
	}
	if err := f.accept.read(); err != nil {
		return nil, err
	}
	f.runner.Accept, f.runner.Job = f.accept.mark, runid.New()
	if f.runner.DryRun {
		f.runner.Progress = discardProgress
	}
	if err := a.openResultFiles(f); err != nil {
		return nil, fmt.Errorf("%w; nothing was changed", err)
	}
	r, err := a.newRunner(f.runner)
	if err == nil && !f.runner.DryRun {
		a.history.Probe()
	}
	return r, err
}

// finishingCommands returns what to run for the reverts that are incomplete. `clean` leaves a kept backup alone.
func finishingCommands(report reports.Report) (commands []string) {
	for _, result := range report.Results {
		command := "clean"
		if result.AwaitsRestore() {
			command = "restore " + result.UID
		}
		if result.Revert == reports.Incomplete && !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	return commands
}

// saveAndPrint stores and prints a report, and returns an error that carries the exit code. If one of the two fails,
// it still does the other.
func (a *app) saveAndPrint(f *suiteFlags, report reports.Report) error {
	a.progress.Close()
	f.accept.addNotes(&report)
	stored, storeErr := a.finishResultFiles(report)
	printErr := a.printReport(f, report)
	if stored != "" {
		a.printStatus("stored the results in " + stored)
	}
	code := f.exitCode(report)
	// The command that a result suggests has no connection flags, so it could reach the wrong cluster.
	if f.output.isJSON() || a.connection.command() != "operator-chaos" {
		for _, command := range finishingCommands(report) {
			a.printStatus("the cluster is not back as it was; to finish the job on this cluster: " + a.connection.command(command))
		}
	}
	if storeErr != nil {
		return exit(code, storeErr)
	}
	return exit(code, printErr)
}

func (a *app) printReport(f *suiteFlags, report reports.Report) error {
	if f.output.isJSON() {
		return report.WriteJSON(a.stdout)
	}
	if reason := commonInconclusiveReason(report.Results); reason != "" {
		p := a.newPage()
		p.line(fmt.Sprintf("All %d runs are Inconclusive: %s", len(report.Results), reason))
		return p.print()
	}
	if _, _, onTerminal := terminal.Size(a.stdout); onTerminal {
		fmt.Fprintln(a.stdout) // Sets the results apart from the progress.
	}
	// The command has already printed which cluster it connects to.
	elsewhere := a.connection.resolved.Load() != nil && slices.ContainsFunc(report.Results, func(result reports.Result) bool {
		return result.Cluster != "" && result.Cluster != a.connection.address()
	})
	return report.WriteText(a.stdout, reports.TextOptions{Color: terminal.UseColor(a.stdout), Verbose: a.verbose, Table: f.table, Clusters: elsewhere})
}

// commonInconclusiveReason returns the reason if every run stopped for the same one before it injected anything,
// such as an unreachable cluster. Otherwise it returns "".
func commonInconclusiveReason(results []reports.Result) string {
	if len(results) < 2 || slices.ContainsFunc(results, func(r reports.Result) bool {
		return r.Verdict != reports.Inconclusive || r.Reason != results[0].Reason || r.Interrupted || len(r.Timeline) > 0 || r.Revert != reports.NotNeeded
	}) {
		return ""
	}
	return results[0].Reason
}
