// Package demo audits the reference operator, with two of its bugs switched on.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/audit"
	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/ui/progress"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// ErrUnexpectedVerdict is returned if the audit did not find exactly the bugs that were switched on.
var ErrUnexpectedVerdict = errors.New("the demo did not go as it should")

var (
	bugs     = []refoperator.Bug{refoperator.MissingWatch, refoperator.Leak}
	findings = map[string]reports.Code{
		"webapp-web.delete-service-web": reports.NotRecreated, "webapp-web.selector-service-web": reports.NotRepaired, "webapp-web.teardown": reports.NotCleanedUp,
	}
)

// Options configures Run.
type Options struct {
	reports.TextOptions
	// Operator is a command that calls refoperator.Serve.
	Operator []string
	// Listen, if set, is the address of a dashboard that stays open on the demo's cluster until the context ends.
	Listen string
}

// Run runs the demo. It writes the results to out and the progress to display, and stops everything that it started.
func Run(ctx context.Context, out io.Writer, display *progress.Progress, options Options) (err error) {
	display.Println("This demo audits a small operator that has two bugs. It starts a real control plane on 127.0.0.1, and never touches your own cluster.")
	folder, err := os.MkdirTemp("", "operator-chaos-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	l, err := startLab(ctx, folder, options.Operator, display)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	report, err := audit.Run(ctx, l, audit.Options{
		// A trial that finds a bug lasts its whole timeout, so that is short.
		Only: []string{"delete", "data", "selector", "replicas", "teardown"}, RecoveryTimeout: 4 * time.Second,
		Runner: runner.Options{Progress: display.UpdateLive}, Status: display.Println,
	})
	if err := errors.Join(err, context.Cause(ctx)); err != nil {
		return err
	}
	fmt.Fprintln(out)
	options.Table = true
	err = errors.Join(report.WriteText(out, options.TextOptions), check(report))
	if options.Listen != "" {
		err = errors.Join(err, serveDashboard(ctx, out, l.Config(), options.Listen, report, filepath.Join(folder, "results")))
	}
	return err
}

func startLab(ctx context.Context, folder string, operator []string, display *progress.Progress) (*lab.Lab, error) {
	sample := filepath.Join(folder, "web.yaml")
	if err := os.WriteFile(sample, refoperator.Sample("web", refoperator.Spec{Bugs: bugs, Replicas: new(int32(2))}), 0o600); err != nil {
		return nil, err
	}
	p, err := project.Load(project.Options{Dir: folder, Install: []string{"-"}, Stdin: strings.NewReader(refoperator.Manifests()), Resources: []string{sample}, Command: operator})
	if err != nil {
		return nil, err
	}
	return lab.Start(ctx, p, lab.Options{Progress: display.Println})
}

func check(report reports.Report) error {
	found := map[string]reports.Code{}
	for _, result := range report.Results {
		if len(result.Violations) > 0 {
			found[result.Experiment] = result.Violations[0].Code
		} else if result.Verdict != reports.Resilient {
			return fmt.Errorf("%w: %s was %s", ErrUnexpectedVerdict, result.Experiment, result.Verdict)
		}
	}
	if !maps.Equal(found, findings) {
		return fmt.Errorf("%w: it found %v, and should find %v", ErrUnexpectedVerdict, found, findings)
	}
	return nil
}
