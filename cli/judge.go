package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/verify"
)

func (a *app) judgeCommand() *cobra.Command {
	var flags suiteFlags
	cmd := &cobra.Command{
		Use:   "judge TRACE...",
		Short: "Work out the results of saved traces again, with no cluster",
		Long: `Judge reads the traces that --trace saved, and prints the result of each run with the
same exit code. A TRACE is a file, a folder of such files, or - for standard input.

` + exitCodesHelp,
		Example: `  operator-chaos run web-service.yaml --trace traces
  operator-chaos judge traces -v`,
		Args: argsBetween(1, -1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := flags.accept.read(); err != nil {
				return err
			}
			report := reports.New()
			var unread error
			for _, path := range paths {
				results, err := a.judgePath(path)
				report.Results, unread = append(report.Results, results...), errors.Join(unread, err)
			}
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			if len(report.Results) == 0 {
				return unread
			}
			flags.accept.markAll(report.Results)
			flags.accept.addNotes(&report)
			// A suite that was killed leaves whole traces beside one that is cut off.
			code, printErr := flags.exitCode(report), a.printReport(&flags, report)
			if unread != nil {
				return &exitError{max(code, reports.ExitRefused), unread}
			}
			return exit(code, printErr)
		},
	}
	flags.addResultFlags(cmd)
	return cmd
}

// judgePath returns the results of a folder in the order in which their runs started.
func (a *app) judgePath(path string) (results []reports.Result, err error) {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == trace.Extension {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s holds no trace: their names end in %s", path, trace.Extension)
	}
	for _, file := range files {
		events, readErr := a.readTrace(file)
		if readErr == nil {
			results = append(results, verify.Judge(events))
		}
		err = errors.Join(err, readErr)
	}
	slices.SortStableFunc(results, func(a, b reports.Result) int { return a.StartedAt.Compare(b.StartedAt) })
	return results, err
}

func (a *app) readTrace(path string) ([]trace.Event, error) {
	if path == "-" {
		return trace.Read(a.stdin)
	}
	return trace.ReadFile(path)
}
