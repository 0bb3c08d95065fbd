package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/operator-chaos/operator-chaos/experiments"
)

func (a *app) runCommand() *cobra.Command {
	return a.addRunBehavior(&suiteFlags{}, &cobra.Command{
		Use:   "run PATH...",
		Short: "Run experiments, and say whether the operator recovered",
		Long: `Run backs the target up, makes the fault, watches the operator, puts back what the
operator did not, and gives a verdict. A PATH is a file, a folder, or - for standard input.
If any file is invalid, nothing runs. With no PATH, --component runs bundled experiments.
A file may also hold a Workflow. --in-cluster hands the files to the controller.

` + exitCodesHelp,
		Example: `  operator-chaos run web-service.yaml -n shop --dry-run
  operator-chaos run experiments/ --recursive --report-dir results/
  operator-chaos run --component cert-manager`,
	})
}

const exitCodesHelp = `Exit codes: 0 all Resilient; 1 Failed or Degraded; 2 invalid or refused; 3 Inconclusive,
interrupted, or the cluster could not be used; 4 the cluster is not back as it was.`

// addRunBehavior gives cmd the flags and the action that `run` and `suite` share.
func (a *app) addRunBehavior(flags *suiteFlags, cmd *cobra.Command) *cobra.Command {
	var loading loadFlags
	var inCluster inClusterFlags
	var selection experiments.Selection
	var knowledge knowledgeFlags
	flags.add(cmd)
	inCluster.add(cmd)
	loading.add(cmd)
	cmd.Flags().BoolVar(&flags.runner.Diagnose, "diagnose", false, "after a missed repair, touch the owner to tell a missing watch from missing code")
	addSelectionFlags(cmd, &selection)
	knowledge.add(cmd, "also watch")
	ignored := ignoredFlags()
	cmd.Flags().AddFlagSet(ignored)

	cmd.Args = func(cmd *cobra.Command, paths []string) error {
		if len(selection.Components)+len(selection.Operators) > 0 {
			return nil
		}
		return argsBetween(1, -1)(cmd, paths)
	}
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		ignored.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				a.note("--" + flag.Name + " has no effect here: " + flag.Usage)
			}
		})
		if err := inCluster.check(cmd); err != nil {
			return err
		}
		// The library has one component for each operator, with the same name.
		loaded, err := a.loadRuns(loading, paths, slices.Concat(selection.Components, selection.Operators))
		if err != nil {
			return err
		}
		if err := refuseSelection(cmd, loaded.Documents); err != nil {
			return err
		}
		if err := errors.Join(a.choose(selection, &loaded), a.applyKnowledge(knowledge, &loaded)); err != nil {
			return err
		}
		if inCluster.on && len(paths) == 0 {
			return errors.New("--in-cluster needs a PATH; \"library show\" prints a bundled experiment")
		}
		if inCluster.on {
			return a.runInCluster(cmd, flags, inCluster, loaded.Documents)
		}
		workflows, err := localWorkflows(cmd, loaded.Documents)
		if err != nil {
			return err
		}
		if len(loaded.Experiments) == 1 && len(workflows) == 0 && flags.suite.Repeat == 1 {
			flags.runner.Progress = a.progress.UpdateTransient
		}
		r, err := a.newSuiteRunner(flags)
		if err != nil {
			return err
		}
		return a.saveAndPrint(flags, a.runLocally(cmd.Context(), r, flags, loaded.Experiments, workflows))
	}
	return cmd
}

// ignoredFlags are accepted so that pipelines written for opendatahub-io/operator-chaos keep working. Each flag's
// usage text says why it is not needed here.
func ignoredFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("ignored", pflag.ContinueOnError)
	const locked = "each target is always locked, by its backup"
	flags.String("profile", "", "use --namespace and --set to adapt experiments")
	flags.Bool("distributed-lock", false, locked)
	flags.String("lock-namespace", "", locked+", which --backup-namespace places")
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	return flags
}
