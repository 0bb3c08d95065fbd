package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/semaphore"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/incluster"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

const startAdvice = `install it with "operator-chaos manifests", or run "operator-chaos controller start"`

var errWaitingTimePassed = errors.New("the --waiting-time passed")

// inClusterFlags are the flags that submit a run to the controller.
type inClusterFlags struct {
	on          bool
	account     string
	waitingTime time.Duration
}

func (f *inClusterFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.on, "in-cluster", false, "submit each file as a resource, and follow the controller as it runs it")
	cmd.Flags().StringVar(&f.account, "service-account", "", "with --in-cluster, the `name` of the account to act as, in place of spec.serviceAccountName")
	durationFlag(cmd, &f.waitingTime, "waiting-time", "with --in-cluster, how long to follow each run, which then goes on without you (default to its end)")
}

func (f *inClusterFlags) check(cmd *cobra.Command) error {
	if !f.on && (f.account != "" || f.waitingTime != 0) {
		return usageError(cmd, errors.New("--service-account and --waiting-time need --in-cluster"))
	} else if !f.on {
		return nil
	}
	if cmd.Flags().Changed("trace") {
		return errors.New("--trace cannot go with --in-cluster, since the controller saves no traces")
	}
	return refuseSuiteFlags(cmd, "--in-cluster")
}

// submission is the state of one `run --in-cluster`.
type submission struct {
	*app
	inClusterFlags
	flags  *suiteFlags
	client *incluster.Client
	// stopSubmitting prevents the remaining documents from being submitted.
	stopSubmitting context.CancelCauseFunc
}

func (a *app) runInCluster(cmd *cobra.Command, flags *suiteFlags, in inClusterFlags, documents []experiments.Document) error {
	for _, name := range []string{"settle", "allow-namespace", "diagnose", "backup-namespace"} {
		if cmd.Flags().Changed(name) {
			a.note("--" + name + " has no effect with --in-cluster: the controller has its own settings")
		}
	}
	if _, err := a.newSuiteRunner(flags); err != nil {
		return err
	}
	s := &submission{app: a, inClusterFlags: in, flags: flags}
	var errs []error
	for i := range documents {
		if err := s.applyFlags(&documents[i]); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", documents[i].Source, err))
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	var err error
	s.client, err = incluster.New(a.connection.resolved.Load().config)
	if err != nil {
		return asClusterError(err)
	}
	ctx, cancel := cluster.WithNamedTimeout(cmd.Context(), "the suite's timeout", flags.suite.SuiteTimeout)
	defer cancel()
	defer a.trackRevert()()
	return a.saveAndPrint(flags, s.runAll(ctx, documents))
}

// applyFlags writes into the document the namespace, ServiceAccount, risks and dry-run setting that a local run would
// take from the flags and the kubeconfig.
func (s *submission) applyFlags(d *experiments.Document) error {
	flag, fallback := s.connection.namespace(), s.connection.resolved.Load().defaultNamespace
	_, namespace := experiments.Experiment{Metadata: d.Metadata}.InNamespace(flag, fallback)
	move := func(spec experiments.Spec) (experiments.Spec, string) {
		moved, targetNamespace := experiments.Experiment{Metadata: d.Metadata, Spec: spec}.InNamespace(flag, fallback)
		return moved.Spec, targetNamespace
	}
	for path, part := range api.AllSpecs(d.Spec) {
		if placement := api.PlacementOf(part); s.account != "" {
			placement.ServiceAccountName = s.account
		}
		switch part := part.(type) {
		case *api.ExperimentSpec:
			var targetNamespace string
			part.Spec, targetNamespace = move(part.Spec)
			if path == "spec" && d.Metadata.Namespace == "" {
				namespace = targetNamespace
			}
			part.BlastRadius.DryRun = part.BlastRadius.DryRun || s.flags.runner.DryRun
			part.BlastRadius.AllowRisks = slices.Concat(part.BlastRadius.AllowRisks, s.flags.runner.AllowRisks)
		case *api.StatusCheckSpec:
			moved, _ := move(experiments.Spec{SteadyState: experiments.SteadyState{Checks: part.Checks}})
			part.Checks = moved.SteadyState.Checks
		case *api.ScanSpec:
			part.Namespace = cmp.Or(part.Namespace, flag)
			part.AllowRisks = slices.Concat(part.AllowRisks, s.flags.runner.AllowRisks)
		}
	}
	d.Metadata.Namespace = namespace
	if s.flags.runner.DryRun && d.Kind != experiments.Kind {
		return fmt.Errorf("the controller has no dry run of a %s; leave out --in-cluster", d.Kind)
	}
	return api.RefuseNetworkAccess(d.Spec)
}

func (s *submission) runAll(ctx context.Context, documents []experiments.Document) reports.Report {
	submitCtx, stopSubmitting := context.WithCancelCause(ctx)
	defer stopSubmitting(nil)
	s.stopSubmitting = stopSubmitting
	slots, parts := semaphore.NewWeighted(int64(s.flags.suite.Parallel)), make([]reports.Report, len(documents))
	var mu sync.Mutex
	merged := func() reports.Report {
		mu.Lock()
		defer mu.Unlock()
		report := reports.New()
		for _, part := range parts {
			report.Results, report.Notes = append(report.Results, part.Results...), append(report.Notes, part.Notes...)
		}
		return report
	}
	var group sync.WaitGroup
	for i, d := range documents {
		// Acquire fails only when its context ends, and this one never does.
		_ = slots.Acquire(context.WithoutCancel(ctx), 1)
		group.Go(func() {
			defer slots.Release(1)
			report := reports.New(skipIfStopped(submitCtx, s.flags, d, merged())...)
			if len(report.Results) == 0 {
				report = s.run(ctx, d)
			}
			s.storeResults(report.Results...)
			mu.Lock()
			defer mu.Unlock()
			parts[i] = report
		})
	}
	group.Wait()
	return merged()
}

func (s *submission) run(ctx context.Context, d experiments.Document) reports.Report {
	run, err := s.client.Submit(ctx, d)
	switch {
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err), apierrors.IsForbidden(err):
		return reports.New(resultWithVerdict(d, reports.Refused, err.Error()))
	case err != nil:
		return reports.New(resultWithVerdict(d, reports.Inconclusive, err.Error()))
	}
	s.printStatus("submitted " + incluster.Name(run))
	run, err = s.follow(ctx, d, run)
	if err != nil {
		return reports.New(s.resultWithoutVerdict(context.WithoutCancel(ctx), d, run, err))
	}
	return s.reportOf(d, run)
}

// reportOf names the run's results after the document in the file, not after the resource's generated name.
func (s *submission) reportOf(d experiments.Document, run api.Run) reports.Report {
	report := run.Status.Report()
	for i := range report.Results {
		result := &report.Results[i]
		result.Cluster = cmp.Or(result.Cluster, s.connection.address())
		if rest, ours := strings.CutPrefix(result.Experiment, run.Name); ours {
			result.Experiment, result.Source = d.Metadata.Name+rest, d.Source
		}
		build := s.flags.runner.Build
		build.Image = cmp.Or(build.Image, result.Build.Image)
		result.Job, result.Build = s.flags.runner.Job, build
		s.flags.accept.mark(result)
	}
	return report
}

// keep stores a result as soon as the controller reports it.
func (s *submission) keep(result reports.Result) {
	if !result.DryRun && result.Verdict != reports.Skipped {
		s.history.Result(result.Cluster, result)
	}
	s.storeResults(result)
}

// follow waits for the verdict. An interrupt aborts the run, and still waits for its revert.
func (s *submission) follow(ctx context.Context, d experiments.Document, run api.Run) (api.Run, error) {
	ctx, cancel := cluster.WithNamedTimeout(ctx, "the --timeout", s.flags.suite.Timeout)
	defer cancel()
	waitCtx := context.WithoutCancel(ctx)
	if s.waitingTime > 0 {
		waitCtx, cancel = context.WithTimeoutCause(waitCtx, s.waitingTime, errWaitingTimePassed)
		defer cancel()
	}
	submitted := run
	defer context.AfterFunc(ctx, func() {
		if err := s.client.Abort(waitCtx, submitted, context.Cause(ctx).Error()); err != nil {
			s.warn(fmt.Errorf("cannot abort %s, so it goes on: %w", incluster.Name(submitted), err))
		}
	})()
	var lastMessage string
	kept := map[string]bool{}
	return s.client.Follow(waitCtx, run, func(run api.Run) bool {
		for _, result := range s.reportOf(d, run).Results {
			if !kept[result.UID] {
				kept[result.UID] = true
				s.keep(result)
			}
		}
		if message := run.Status.Message; run.Status.Verdict == "" && message != "" && message != lastMessage {
			lastMessage = message
			s.printStatus(d.Metadata.Name + ": " + strings.TrimPrefix(message, run.Name+"."))
		}
		return run.Status.Verdict != ""
	})
}

// resultWithoutVerdict builds the result of a run that could not be followed to its verdict.
func (s *submission) resultWithoutVerdict(ctx context.Context, d experiments.Document, run api.Run, err error) reports.Result {
	result, name := resultWithVerdict(d, reports.Inconclusive, ""), incluster.Name(run)
	result.UID = cmp.Or(run.Status.UID, result.UID)
	noController := errors.Is(err, incluster.ErrNoController)
	switch {
	case errors.Is(err, incluster.ErrGone):
		result.Reason = name + " was deleted before it had a verdict"
	case run.Status.Phase == "" && (noController || errors.Is(err, errWaitingTimePassed)):
		s.stopSubmitting(incluster.ErrNoController)
		result.Reason = fmt.Sprintf("%v, or none took up %s in time; %s", incluster.ErrNoController, name, startAdvice)
		// If the resource stayed, it would inject its fault whenever a controller next starts.
		if err := s.client.Delete(ctx, run); err != nil {
			result.Notes = []string{"the resource is still there, and runs when a controller starts: " + err.Error()}
		}
	default:
		uid := cmp.Or(run.Status.UID, string(run.UID))
		result.Reason = fmt.Sprintf("%v, so the verdict of %s is not known", err, name)
		result.Notes = []string{"to see it: " + s.connection.command("status", uid), "to end it: " + s.connection.command("destroy", uid)}
		if noController {
			s.stopSubmitting(incluster.ErrNoController)
		}
		if noController && len(run.Status.Faults) > 0 {
			result.Revert = reports.Incomplete
		}
	}
	return result
}
