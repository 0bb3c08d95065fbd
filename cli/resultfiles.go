package cli

import (
	"fmt"

	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// resultFiles is the report that the command is writing to --report-dir.
type resultFiles struct {
	*stored.Writer
	folder string
}

func storeError(what, folder string, err error) error {
	return fmt.Errorf("cannot store %s in %s: %w", what, folder, phrase.WithoutPath(err))
}

// openResultFiles writes to each folder that the flags name, so that one that is full is found before any fault.
func (a *app) openResultFiles(f *suiteFlags) error {
	if folder := f.runner.TraceDir; folder != "" {
		if err := checkWritable(folder); err != nil {
			return storeError("traces", folder, err)
		}
	}
	if f.reportDir == "" {
		return nil
	}
	if err := checkWritable(f.reportDir); err != nil {
		return storeError("results", f.reportDir, err)
	}
	writer, err := stored.Begin(f.reportDir)
	if err == nil {
		a.resultFiles = &resultFiles{writer, f.reportDir}
	}
	return err
}

// storeResults puts finished results on disk. If that fails it stops the command, since more faults would only
// produce more results that cannot be kept.
func (a *app) storeResults(results ...reports.Result) {
	if a.resultFiles == nil {
		return
	}
	for _, result := range results {
		if err := a.resultFiles.Add(result); err != nil {
			a.stop(storeError("results", a.resultFiles.folder, err))
			return
		}
	}
}

// finishResultFiles stores the whole report, and returns its path. Without --report-dir it does nothing.
func (a *app) finishResultFiles(report reports.Report) (string, error) {
	files := a.resultFiles
	if files == nil {
		return "", nil
	}
	a.resultFiles = nil
	path, err := files.Finish(report)
	if err != nil {
		return "", storeError("results", files.folder, err)
	}
	return path, nil
}

func (a *app) abandonResultFiles() {
	if a.resultFiles == nil {
		return
	}
	if err := a.resultFiles.Abandon(); err != nil {
		a.warn(err)
	}
}
