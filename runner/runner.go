// Package runner runs experiments, suites and scans on a cluster, and cleans up after runs that died.
// Each experiment is planned, waits for its turn, and is then carried out by the executor.
package runner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

// DefaultSettle is how long things must stay correct, unless Options says otherwise.
const DefaultSettle = 2 * time.Second

// Options configures a Runner. The zero value works.
type Options struct {
	// Namespace moves every experiment there, as --namespace does.
	Namespace string
	// DefaultNamespace serves an experiment that names none, as a kubeconfig's does.
	DefaultNamespace string
	// BackupNamespace holds the journals, in place of operator-chaos-system.
	BackupNamespace string
	// AllowNamespaces lifts the protection of these namespaces, except kube-system's.
	AllowNamespaces []string
	// AllowRisks is added to each experiment's blastRadius.allowRisks.
	AllowRisks []experiments.Risk
	// Settle is how long everything must stay correct for a run to end.
	Settle time.Duration
	// Diagnose touches the owner after a missed repair, to tell a missing watch from missing code.
	Diagnose bool
	// DryRun stops each experiment after the safety check.
	DryRun bool
	// TraceDir, if set, is a folder in which the trace of each run is saved.
	TraceDir string
	// Injectors adds types of fault to the built-in ones.
	Injectors []injectors.Injector

	// Custody is for this module's controller and dashboard. Other programs leave it zero.
	Custody Custody

	// Job and Build go into each result. If Build has no image, each run looks for that in the cluster.
	Job   string
	Build reports.Build

	// Accept may mark a result's violations as accepted, before anything else sees it. Those do not fail a suite.
	Accept func(*reports.Result)
	// Progress is told what each run is doing, and Record of each change of a
	// fault's state. All three are called from many goroutines.
	Progress func(reports.Progress)
	Record   func(reports.Transition)
}

// Runner runs experiments on one cluster. It is safe for concurrent use. Experiments that
// run at the same time share its watches, and those under one owner run one at a time.
type Runner struct {
	options   Options
	client    *cluster.Client
	keeper    *cluster.Client
	store     *backup.Store
	injectors []injectors.Injector
	scheduler *scheduler.Scheduler
}

// New returns a Runner. It makes no request.
func New(config *rest.Config, options Options) (*Runner, error) {
	client, err := cluster.New(config)
	if err != nil {
		return nil, err
	}
	r := &Runner{client: client, scheduler: new(scheduler.Scheduler)}
	if options.Custody.Keeper != nil {
		if r.keeper, err = cluster.New(options.Custody.Keeper); err != nil {
			return nil, err
		}
	}
	r = r.With(options)
	return r, checkTypes(injectors.Types(r.injectors))
}

// With returns a Runner with other options that shares this one's connections, watches and scheduler. Injectors stay as they are.
func (r *Runner) With(options Options) *Runner {
	if r.store != nil {
		options.Injectors = r.options.Injectors
	}
	options.Settle = cmp.Or(options.Settle, DefaultSettle)
	if options.Progress == nil {
		options.Progress = func(reports.Progress) {}
	}
	if options.Accept == nil {
		options.Accept = func(*reports.Result) {}
	}
	if options.Record == nil {
		options.Record = func(reports.Transition) {}
	}
	store := backup.NewStore(r.client, backup.Options{Namespace: options.BackupNamespace, Keeper: r.keeper, ActAs: options.Custody.ActAs, Untrusted: options.Custody.Untrusted, Injectors: options.Injectors, Settle: options.Settle})
	return &Runner{options: options, client: r.client, keeper: r.keeper, scheduler: r.scheduler, store: store, injectors: append(injectors.Builtin(), options.Injectors...)}
}

// checkTypes makes sure that a type's name finds one injector, and fits into a journal's label.
func checkTypes(types []experiments.FaultType) error {
	for i, t := range types {
		if t.Name == "" || len(validation.IsValidLabelValue(t.Name)) > 0 {
			return fmt.Errorf("%q cannot name a type of fault: use up to 63 letters, digits and inner \"-\", \"_\" or \".\"", t.Name)
		}
		if slices.ContainsFunc(types[:i], func(other experiments.FaultType) bool { return other.Name == t.Name }) {
			return fmt.Errorf("two injectors have the type %s", t.Name)
		}
	}
	return nil
}
