package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/internal/results/accept"
	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/results/atomicfile"
	"github.com/operator-chaos/operator-chaos/internal/results/render"
	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

const acceptFormat = "accept"

type reportOptions struct {
	*app
	format, file, failOn string
	baseline             []string
	pushgateway, job     string
	accept               acceptFlag
	allowMissingJobs     bool
}

func (a *app) reportCommand() *cobra.Command {
	r := reportOptions{app: a, format: render.Formats[0].Name, failOn: "never"}
	cmd := &cobra.Command{
		Use:   "report PATH...",
		Short: "Merge stored results into a summary, JUnit, HTML and more",
		Long: `Report merges what --report-dir or -o json stored, and needs no cluster. A PATH is a file,
a folder, or - for standard input. A damaged file is named, and the rest are reported.`,
		Example: `  operator-chaos report results/ --format html --output report.html
  operator-chaos report tonight/ --baseline last-night/ --fail-on new
  operator-chaos report results/ --format accept --output accepted.yaml`,
		Args: argsBetween(1, -1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if (r.failOn == "regression" || r.failOn == "new") && len(r.baseline) == 0 {
				return usageError(cmd, fmt.Errorf("--fail-on %s needs --baseline", r.failOn))
			}
			if r.accept.path != "" && !cmd.Flags().Changed("fail-on") && r.format != acceptFormat {
				r.failOn = "degraded"
			}
			for _, format := range render.Formats {
				if !cmd.Flags().Changed("format") && strings.EqualFold(filepath.Ext(r.file), format.Suffix) {
					r.format = format.Name
				}
			}
			return r.run(cmd.Context(), paths)
		},
	}
	var formats []string
	for _, format := range render.Formats {
		formats = append(formats, format.Name)
	}
	choiceFlag(cmd, &r.format, "format", "o", "the format", append(formats, acceptFormat)...)
	choiceFlag(cmd, &r.failOn, "fail-on", "", "when to exit with 1, which with --accept is degraded by default", "never", "regression", "new", "degraded", "failed")
	cmd.Flags().StringVar(&r.file, "output", "", "write to this `file`, not to standard output; with no --format, its suffix picks one")
	cmd.Flags().StringArrayVar(&r.baseline, "baseline", nil, "compare with the earlier results at this `path`; can be repeated")
	cmd.Flags().BoolVar(&r.allowMissingJobs, "allow-missing-jobs", false, "pass although a component or a job of the baseline has no results")
	r.accept.add(cmd)
	cmd.Flags().StringVar(&r.pushgateway, "pushgateway", "", "also push the metrics to the Prometheus Pushgateway at this `URL`")
	cmd.Flags().StringVar(&r.job, "pushgateway-job", "operator-chaos", "the `job` whose metrics the push replaces")
	return cmd
}

func (r *reportOptions) run(ctx context.Context, paths []string) (err error) {
	var gateway *render.Pushgateway
	if r.pushgateway != "" {
		gateway, err = render.NewPushgateway(r.pushgateway, r.job)
		if err != nil {
			return err
		}
	}
	agg, err := r.aggregate(paths)
	if err != nil {
		return err
	}
	if err := r.write(agg); err != nil {
		return err
	}
	if gateway != nil {
		if err := gateway.Push(ctx, agg); err != nil {
			return err
		}
	}
	return r.gate(agg)
}

func (r *reportOptions) aggregate(paths []string) (agg *aggregate.Report, err error) {
	if err := r.accept.read(); err != nil {
		return nil, err
	}
	results, err := r.readResults(paths)
	if err != nil {
		return nil, err
	}
	r.accept.markAll(results.Results)
	if len(r.baseline) == 0 {
		agg = aggregate.New(results)
	} else if agg, err = r.againstBaseline(results); err != nil {
		return nil, err
	}
	for _, note := range r.accept.notes(agg.LatestRuns()) {
		if !slices.Contains(agg.Notes, note) {
			agg.Notes = append(agg.Notes, note)
		}
	}
	return agg, nil
}

func (r *reportOptions) againstBaseline(results stored.Collection) (*aggregate.Report, error) {
	baseline, err := r.readResults(r.baseline)
	if err != nil {
		return nil, fmt.Errorf("the baseline: %w", err)
	}
	for i := range baseline.Results {
		// The baseline counts as older than any expiry, so that an entry which has expired makes a regression.
		if result := &baseline.Results[i]; r.accept.file != nil && result.CountsAs().Fails() {
			r.accept.file.Mark(result, time.Time{})
		}
	}
	agg := aggregate.Against(results, baseline)
	if r.allowMissingJobs {
		agg.Baseline.MissingJobs = nil
	}
	return agg, nil
}

func (r *reportOptions) readResults(paths []string) (stored.Collection, error) {
	collection, err := stored.Reader{Stdin: r.stdin, Output: r.file}.Read(paths...)
	if err != nil {
		return collection, err
	}
	for _, problem := range collection.Unreadable {
		r.warn(errors.New(problem))
	}
	if len(collection.Results) == 0 {
		return collection, fmt.Errorf("no readable results in %s; \"run --report-dir FOLDER\" stores some", strings.Join(paths, ", "))
	}
	return collection, nil
}

func (r *reportOptions) toStdout() bool { return r.file == "" || r.file == "-" }

// writer returns the function that writes the format. An accept file that exists is added to, since it holds people's reasons.
func (r *reportOptions) writer() (func(io.Writer, *aggregate.Report) error, error) {
	if r.format != acceptFormat {
		return render.Formats[slices.IndexFunc(render.Formats, func(f render.Format) bool { return f.Name == r.format })].Write, nil
	}
	file := cmp.Or(r.accept.file, &accept.File{})
	if !r.toStdout() {
		if existing, err := accept.Read(r.file); err == nil {
			file = existing
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, accept.ErrEmpty) {
			return nil, fmt.Errorf("%w; the file was left as it is", err)
		}
	}
	return func(w io.Writer, agg *aggregate.Report) error { return file.Write(w, agg.LatestRuns()) }, nil
}

func (r *reportOptions) write(agg *aggregate.Report) error {
	write, err := r.writer()
	if err != nil {
		return err
	}
	if r.toStdout() {
		return ignoreBrokenPipe(write(r.stdout, agg))
	}
	if err := atomicfile.Write(r.file, func(w io.Writer) error { return write(w, agg) }); err != nil {
		return fmt.Errorf("cannot write %s: %w", r.file, phrase.WithoutPath(err))
	}
	r.printStatus("wrote " + r.file)
	return nil
}
