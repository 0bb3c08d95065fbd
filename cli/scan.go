package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

func (a *app) scanCommand() *cobra.Command {
	flags, options := suiteFlags{table: true}, runner.ScanOptions{Depth: 1}
	var emitDir string
	var knowledge knowledgeFlags
	cmd := &cobra.Command{
		Use:   "scan KIND[/NAME]",
		Short: "Test everything that an object owns, with no YAML",
		Long: `Scan finds what an object owns, deletes each in turn, and says which the operator brought
back. With no NAME it takes every object of the KIND. Without --allow-dangerous it only
lists its plan. An object that is refused is listed, and does not fail the scan. Nor does an
advisory. With --knowledge it tests the objects that the file names, and needs no KIND.

` + exitCodesHelp,
		Example: `  operator-chaos scan prometheus/main -n monitoring
  operator-chaos scan prometheus/main -n monitoring --allow-dangerous --exclude secret`,
		Args: func(cmd *cobra.Command, args []string) error {
			return argsBetween(1-min(1, len(knowledge.paths())), 2)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			owner := strings.Join(args, "/")
			var named bool
			options.Kind, options.Name, named = strings.Cut(owner, "/")
			if len(args) > 0 && options.Kind == "" || named && (options.Name == "" || strings.Contains(options.Name, "/")) {
				return usageError(cmd, fmt.Errorf("%q is neither KIND nor KIND/NAME", owner))
			}
			if options.RecoveryTimeout == 0 && cmd.Flags().Changed("recovery-timeout") || options.RecoveryTimeout > time.Hour {
				return errors.New("--recovery-timeout must be above zero, and at most 1h")
			}
			if options.Knowledge, err = experiments.LoadKnowledge(knowledge.paths()...); err != nil {
				return err
			}
			for i, k := range options.Knowledge {
				// With an owner, --namespace says where that is, and not where its operator is.
				if len(args) == 0 && a.connection.namespace() != "" {
					options.Knowledge[i] = k.MovedTo(a.connection.namespace())
				}
			}
			var emitErr error
			if emitDir != "" {
				options.Emit = func(suite []experiments.Experiment) error {
					emitErr = a.emit(emitDir, suite)
					return emitErr
				}
			}
			flags.runner.DryRun = flags.runner.DryRun || !options.AllowDangerous
			r, err := a.newSuiteRunner(&flags)
			if err != nil {
				return err
			}
			options.Suite = flags.suite
			report, err := r.Scan(cmd.Context(), options)
			switch {
			case emitErr != nil:
				return fmt.Errorf("cannot write the experiments to %s: %w; nothing was changed", emitDir, phrase.WithoutPath(emitErr))
			case errors.Is(err, runner.ErrInvalidScan):
				return err
			case err != nil:
				return asClusterError(err)
			}
			if err := a.saveAndPrint(&flags, report); err != nil {
				return err
			}
			if !slices.ContainsFunc(report.Results, func(r reports.Result) bool { return r.Score != nil }) && !flags.runner.DryRun {
				return errors.New("nothing was tested: every object was refused or skipped")
			}
			return nil
		},
	}
	flags.add(cmd)
	cmd.Flags().BoolVar(&options.AllowDangerous, "allow-dangerous", false, "really make the faults; each object is backed up first")
	cmd.Flags().BoolVar(&options.Faults, "faults", false, "also drift each object's data, selector, replicas, label and owner, and show a matrix")
	wordsFlag(cmd, &options.Only, "only", "make only these `faults`", reports.ScanFaults()...)
	wordsFlag(cmd, &options.Skip, "skip", "leave out these `faults`", reports.ScanFaults()...)
	knowledge.add(cmd, "test")
	numberFlag(cmd, &options.Depth, "depth", 1, 100, "how many levels of ownership to follow")
	cmd.Flags().StringVarP(&options.Selector, "selector", "l", "", "also test the objects with these `labels`, for an operator that sets no owner")
	cmd.Flags().StringSliceVar(&options.Include, "include", nil, "test only this `KIND[/NAME]`, where NAME may hold *; can be repeated")
	cmd.Flags().StringSliceVar(&options.Exclude, "exclude", nil, "leave this `KIND[/NAME]` alone; can be repeated")
	durationFlag(cmd, &options.RecoveryTimeout, "recovery-timeout", "how long the operator has for each object (default 1m0s)")
	cmd.Flags().StringVar(&emitDir, "emit", "", "write the experiments as files in this `folder`; none is overwritten")
	return cmd
}

// emit writes each experiment to a file in folder. It never overwrites a file, since the user may have edited it.
func (a *app) emit(folder string, suite []experiments.Experiment) error {
	written := 0
	for _, experiment := range suite {
		content, err := experiment.YAML()
		if err != nil {
			return err
		}
		path := filepath.Join(folder, experiment.Metadata.Name+".yaml")
		switch err := writeNewFile(path, content); {
		case err == nil:
			written++
		case !errors.Is(err, fs.ErrExist):
			return err
		default:
			if existing, _ := os.ReadFile(path); !bytes.Equal(existing, content) {
				a.note(path + " differs from what the scan would write, and was left as it is")
			}
		}
	}
	a.printStatus("wrote " + phrase.Count(written, "new experiment") + " to " + folder)
	return nil
}
