package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/internal/results/accept"
	"github.com/operator-chaos/operator-chaos/reports"
)

// acceptFlag is --accept.
type acceptFlag struct {
	path string
	// file is nil unless the flag was given and has been read.
	file *accept.File
}

func (f *acceptFlag) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.path, "accept", "", "pass the findings in this `file`, which \"report --format accept\" writes")
}

func (f *acceptFlag) read() (err error) {
	if f.path != "" {
		f.file, err = accept.Read(f.path)
	}
	return err
}

func (f *acceptFlag) mark(result *reports.Result) {
	if f.file != nil {
		f.file.Mark(result, time.Now())
	}
}

func (f *acceptFlag) markAll(results []reports.Result) {
	for i := range results {
		f.mark(&results[i])
	}
}

// notes names the entries that no longer match the results.
func (f *acceptFlag) notes(results []*reports.Result) []string {
	if f.file == nil {
		return nil
	}
	return f.file.Notes(results, time.Now())
}

// addNotes is notes for a whole report. A dry run judges nothing, so it says nothing about any entry.
func (f *acceptFlag) addNotes(report *reports.Report) {
	var results []*reports.Result
	for i := range report.Results {
		if !report.Results[i].DryRun {
			results = append(results, &report.Results[i])
		}
	}
	if len(results) > 0 {
		report.Notes = append(report.Notes, f.notes(results)...)
	}
}
