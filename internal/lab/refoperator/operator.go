// Package refoperator is a small operator for the demo and the tests. A WebApp owns
// a ConfigMap, a Secret, a Service and optionally a Deployment, and its spec.bugs
// switches on the faults that operator-chaos is meant to find.
package refoperator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const operatorName = "webapp-operator"

// discardGlobalLog sets controller-runtime's global logger, which prints a stack trace if it is still unset after 30
// s. Each operator has a logger of its own.
var discardGlobalLog = sync.OnceFunc(func() { ctrllog.SetLogger(logr.Discard()) })

// Options configures Start. The zero value works.
type Options struct {
	// Crash is what the Crash bug calls. When nil, the crash is only logged.
	Crash func()
	// Namespace limits the operator to one namespace. Two operators must not share any.
	Namespace string
	// Log receives the operator's log; nil discards it.
	Log io.Writer
	// MetricsAddress is where metrics are served. If it is empty, a free port of 127.0.0.1 is used.
	MetricsAddress string
	// HealthAddress, if set, serves /healthz and /readyz.
	HealthAddress string
	// Candidate, if set, turns on leader election with this identity. The Lease is webapp-operator in Namespace.
	Candidate string
	// LeaseDuration is how long a leader that stops renewing keeps the Lease.
	LeaseDuration time.Duration
}

// Operator is a running reference operator.
type Operator struct {
	history    *history
	metricsURL string
	cancel     context.CancelFunc
	done       chan struct{}
	err        error // set before done is closed
}

// Start runs the operator until Stop or the end of ctx, and returns once its caches
// are synced. InstallCRD must have run.
func Start(ctx context.Context, config *rest.Config, opts Options) (*Operator, error) {
	ctx, cancel := context.WithCancel(ctx)
	o := &Operator{history: &history{records: map[objectKey]record{}}, cancel: cancel, done: make(chan struct{})}
	if err := o.start(ctx, config, opts); err != nil {
		cancel()
		return nil, fmt.Errorf("starting the reference operator: %w", err)
	}
	return o, nil
}

// Serve runs the operator as a program does: against the cluster of KUBECONFIG or of its pod, until the context ends.
func Serve(ctx context.Context, opts Options) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	opts.Log, opts.Crash = os.Stderr, func() { os.Exit(1) }
	operator, err := Start(ctx, config, opts)
	if err != nil {
		return err
	}
	return operator.Wait()
}

func (o *Operator) start(ctx context.Context, config *rest.Config, opts Options) error {
	mgr, err := newManager(config, opts)
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	r := &reconciler{
		client:    client.WithFieldOwner(mgr.GetClient(), operatorName),
		apiReader: mgr.GetAPIReader(),
		history:   o.history,
		crash:     opts.Crash,
		reconciles: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
			Name: "webapp_reconciles_total",
			Help: "Reconciles of each WebApp.",
		}, []string{"namespace", "name"}),
	}
	if err := r.watch(ctx, mgr); err != nil {
		return err
	}

	// Serve the metrics here, because the manager's server does not reveal which port it got.
	listener, err := net.Listen("tcp", cmp.Or(opts.MetricsAddress, "127.0.0.1:0"))
	if err != nil {
		return err
	}
	o.metricsURL = "http://" + listener.Addr().String() + "/metrics"
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(prometheus.Gatherers{metrics.Registry, registry}, promhttp.HandlerOpts{}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // Serve returns when the server is closed.

	syncCtx, stopWaiting := context.WithTimeout(ctx, readyTimeout)
	defer stopWaiting()
	go func() {
		defer close(o.done)
		defer stopWaiting()
		o.err = errors.Join(mgr.Start(ctx), server.Close())
		if o.err != nil {
			mgr.GetLogger().Error(o.err, "stopped")
		}
	}()
	if !mgr.GetCache().WaitForCacheSync(syncCtx) {
		o.Stop()
		return cmp.Or(o.err, fmt.Errorf("its caches did not sync: %w", syncCtx.Err()))
	}
	return nil
}

func newManager(config *rest.Config, opts Options) (manager.Manager, error) {
	discardGlobalLog()
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.QPS, config.UserAgent = -1, operatorName
	options := manager.Options{
		Scheme:  scheme,
		Logger:  logr.FromSlogHandler(slog.NewTextHandler(cmp.Or(opts.Log, io.Discard), nil)),
		Metrics: metricsserver.Options{BindAddress: "0"},

		HealthProbeBindAddress: opts.HealthAddress,
	}
	if opts.Namespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{opts.Namespace: {}}
	}
	if opts.Candidate != "" {
		if err := configureLeaderElection(&options, config, opts); err != nil {
			return nil, err
		}
	}
	mgr, err := manager.New(config, options)
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping))
}

// configureLeaderElection builds its own lock, because the manager's default lock has a new identity on each start.
// A crashed leader would then have to wait for its own old Lease to expire before it could crash again.
func configureLeaderElection(options *manager.Options, config *rest.Config, opts Options) (err error) {
	renewDeadline := opts.LeaseDuration * 3 / 4
	options.LeaderElection, options.LeaderElectionID, options.LeaderElectionReleaseOnCancel = true, operatorName, true
	options.LeaseDuration, options.RenewDeadline, options.RetryPeriod = &opts.LeaseDuration, &renewDeadline, new(opts.LeaseDuration/8)
	options.LeaderElectionResourceLockInterface, err = resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock,
		opts.Namespace, operatorName, resourcelock.ResourceLockConfig{Identity: opts.Candidate}, config, renewDeadline)
	return err
}

// MetricsURL returns the URL of the metrics. webapp_reconciles_total{namespace,name} counts only this operator's
// reconciles, while controller-runtime's metrics cover the whole process.
func (o *Operator) MetricsURL() string { return o.metricsURL }

// LastRecovery is how long the object's latest recreation took: from when the
// operator saw the deletion to when its create returned.
func (o *Operator) LastRecovery(namespace, kind, name string) (time.Duration, bool) {
	r := o.history.get(objectKey{namespace, kind, name})
	return r.recovery, !r.recreatedAt.IsZero()
}

// Wait returns when the operator has ended, with an error if it lost its Lease or failed.
func (o *Operator) Wait() error {
	<-o.done
	return o.err
}

// Stop ends the operator and waits for it. It is safe to repeat.
func (o *Operator) Stop() {
	o.cancel()
	<-o.done
}
