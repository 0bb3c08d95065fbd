package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use: "operator-chaos",
		Long: `operator-chaos breaks what a Kubernetes operator maintains, watches what the operator
does, puts everything back, and says whether the operator kept its promise.

New here? Run "operator-chaos audit" in your operator's repository. It needs no cluster.`,
		Version:       currentBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.connection.addFlags(root.PersistentFlags())
	root.PersistentFlags().BoolVarP(&a.verbose, "verbose", "v", false, "show timelines, and diffs in full")
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(usageError)
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Test an operator",
		a.auditCommand(),
		a.runCommand(),
		a.scanCommand(),
		a.cleanCommand(),
		a.reportCommand(),
		a.dashboardCommand(),
		a.suiteCommand(),
		a.judgeCommand(),
	)
	group("Write experiments",
		a.initCommand(),
		a.validateCommand(),
		a.preflightCommand(),
		a.typesCommand(),
		a.libraryCommand(),
	)
	group("Make a fault by hand",
		a.createCommand(),
		a.statusCommand(),
		a.destroyCommand(),
		a.restoreCommand(),
		a.prepareCommand(),
		a.revokeCommand(),
	)
	group("Run inside the cluster",
		a.manifestsCommand(),
		a.controllerCommand(),
		a.agentCommand(),
	)
	group("Try it without a cluster",
		a.demoCommand(),
		a.sandboxCommand(),
	)
	root.AddCommand(a.versionCommand(), a.timerCommand(), demoOperatorCommand())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		parentCommand(completion).Args = nil
	}
	return root
}

// usageError adds a pointer to --help to an error in the command line.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
}

// argsBetween accepts between least and most arguments. A negative most means that there is no upper limit.
func argsBetween(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, fmt.Errorf("%s needs %s", cmd.Name(), strings.TrimPrefix(cmd.Use, cmd.Name()+" ")))
		case most >= 0 && len(args) > most:
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}

// parentCommand makes cmd a command that only groups its children, and that rejects an unknown subcommand.
func parentCommand(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	// Otherwise a mistyped name would be reported as an unknown flag of the parent.
	cmd.FParseErrWhitelist.UnknownFlags = true
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, child := range cmd.Commands() {
			if !child.Hidden {
				names = append(names, child.Name())
			}
		}
		if len(args) == 0 {
			return usageError(cmd, fmt.Errorf("%s needs one of: %s", cmd.Name(), strings.Join(names, ", ")))
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("%s has no %q (did you mean %q?)", cmd.Name(), args[0], near[0])
		}
		return fmt.Errorf("%s has no %q; it has: %s", cmd.Name(), args[0], strings.Join(names, ", "))
	}
	return cmd
}
