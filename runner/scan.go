package runner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/fault"
	"github.com/operator-chaos/operator-chaos/internal/engine/scan"
	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

// ScanOptions says what a Scan tests.
type ScanOptions struct {
	// Kind and Name are the owner. With no Name, every object of the Kind is one.
	Kind, Name string
	// Namespace is the owner's, in place of the Runner's.
	Namespace string
	// Depth is how many levels of ownership to follow. Zero is one: the direct children.
	Depth int
	// Selector adds the objects with these labels, for operators that set no owner reference.
	Selector string
	// Include and Exclude hold KIND or KIND/NAME, where NAME may have wildcards.
	Include, Exclude []string
	// Forbid is added to each test's forbiddenResources. Unlike Exclude, no risk that is allowed lifts it.
	Forbid []string
	// Faults also drifts each object, as far as it has them: a data key, a Service's selector, replicas, a label, the owner reference.
	Faults bool
	// Only chooses among reports.ScanFaults in place of Faults, and Skip leaves some out.
	Only, Skip []string
	// Knowledge adds the objects that it names, and gives defaults. With it, Kind may be empty.
	Knowledge []experiments.Knowledge
	// RecoveryTimeout is each experiment's; zero is the knowledge's, or else 60 s.
	RecoveryTimeout time.Duration
	// AllowDangerous is the opt-in. Without it, the scan only lists its plan.
	AllowDangerous bool
	// AllowRisks is added to the Runner's, for this scan.
	AllowRisks []experiments.Risk
	// Emit, if set, is given the experiments that the safety check would allow, before any runs. An error ends the scan.
	Emit func([]experiments.Experiment) error
	// Suite says how the experiments are run.
	Suite SuiteOptions
}

// ErrInvalidScan marks the error of a scan that is asked for wrongly.
var ErrInvalidScan = scan.ErrInvalid

// Scan finds what an object owns, and deletes each in turn along the usual
// path, with diagnosis on. The error is for a scan that could not be planned.
func (r *Runner) Scan(ctx context.Context, options ScanOptions) (reports.Report, error) {
	return r.ScanQueued(ctx, r.ownTicket(), options)
}

// ScanQueued is Scan for a caller with a queue of its own. The scan has its namespace to itself, since another fault could hide what the owner owns.
func (r *Runner) ScanQueued(ctx context.Context, ticket Ticket, options ScanOptions) (reports.Report, error) {
	_, namespace := experiments.Experiment{}.InNamespace(cmp.Or(options.Namespace, r.options.Namespace), r.options.DefaultNamespace)
	faults, err := scan.Faults(options.Faults, options.Only, options.Skip)
	if err != nil {
		return reports.New(), err
	}
	claim := fault.NamespaceClaim(namespace)
	for _, knowledge := range options.Knowledge {
		for _, resource := range knowledge.ManagedResources() {
			more := fault.NamespaceClaim(cmp.Or(resource.Namespace, namespace))
			claim.ReliesOn, claim.Disturbs = append(claim.ReliesOn, more.ReliesOn...), append(claim.Disturbs, more.Disturbs...)
		}
	}
	claim.Experiment, claim.Server = "a scan", r.client.Server()
	turn := ticket.Queue.Join(ticket.Group, claim)
	var lastWrite time.Time
	defer func() { turn.End(lastWrite) }()
	if _, err := turn.Wait(ctx); err != nil {
		return reports.New(), err
	}
	cluster.Sleep(ctx, time.Until(turn.Written.Add(executor.QuietPeriod)))
	view := r.client.OpenView(namespace)
	defer view.Close()
	// A caller who cannot read the backups has nowhere to write one either, and each test says so.
	faulted, err := r.store.Faulted(ctx, backup.Scope{Namespace: namespace})
	if cluster.IsTransient(err) {
		return reports.New(), err
	}
	kept, err := r.store.Standards(ctx, namespace)
	if err != nil {
		return reports.New(), err
	}
	var standards []change.Standard
	for _, k := range kept {
		standards = append(standards, k.Standard)
	}
	risks := slices.Concat(r.options.AllowRisks, options.AllowRisks)
	plan, err := scan.Find(ctx, r.client, scan.Query{
		Kind: options.Kind, Name: options.Name, Namespace: namespace, Depth: max(1, options.Depth), Selector: options.Selector,
		Include: options.Include, Exclude: options.Exclude, RecoveryTimeout: options.RecoveryTimeout, Faults: faults, Knowledge: options.Knowledge, Faulted: faulted, Standards: standards,
		Forbid: options.Forbid, ExcludedMayGo: slices.Contains(risks, experiments.ExcludedDependents),
	})
	if err != nil {
		return reports.New(), err
	}
	scanner := *r
	// The claims of its jobs would conflict with the claim of the scan itself.
	scanner.scheduler = new(scheduler.Scheduler)
	// Each test names its own namespace.
	scanner.options.Namespace = ""
	scanner.options.Diagnose, scanner.options.DryRun = true, r.options.DryRun || !options.AllowDangerous
	scanner.options.AllowRisks = risks
	var jobs []*job
	var emitted []experiments.Experiment
	for _, test := range plan.Tests {
		repeats := scanner.repeated(test.Experiment, options.Suite)
		if test.Skip != "" {
			repeats = repeats[:1]
			repeats[0].result.Repetition = 0
			repeats[0].skip(test.Skip)
		} else {
			emitted = append(emitted, test.Experiment)
		}
		for _, j := range repeats {
			j.result.Scanned, j.result.Target, j.locate = true, reports.Object(test.Target), test.Locate
			j.result.ScanFault, j.result.Step = test.Fault, ticket.Step
			for _, owner := range test.Owners {
				j.family = append(j.family, fault.ClaimName(owner))
			}
		}
		jobs = append(jobs, repeats...)
	}
	if options.Emit != nil {
		if err := options.Emit(scanner.unrefused(ctx, emitted)); err != nil {
			return reports.New(), err
		}
	}
	// Each job has its own copy of its experiment, so the rest of the plan can be collected while they run.
	notes := plan.Notes
	report := scanner.runJobs(ctx, jobs, options.Suite)
	report.Notes = notes
	for i, result := range report.Results {
		report.Results[i].Notes = slices.DeleteFunc(slices.Clone(result.Notes), func(note string) bool { return slices.Contains(notes, note) })
	}
	if !scanner.options.DryRun {
		lastWrite = time.Now()
	}
	if !options.AllowDangerous {
		report.Notes = append(report.Notes, "this is only the plan: --allow-dangerous runs it")
	}
	return report, nil
}

// unrefused leaves out what would fail every later run of the emitted files.
func (r *Runner) unrefused(ctx context.Context, all []experiments.Experiment) (kept []experiments.Experiment) {
	planner := *r
	planner.options.DryRun, planner.options.TraceDir, planner.options.Progress = true, "", func(reports.Progress) {}
	for i, result := range planner.Suite(ctx, all, SuiteOptions{Parallel: 16}).Results {
		if result.Verdict != reports.Refused {
			kept = append(kept, all[i])
		}
	}
	return kept
}
