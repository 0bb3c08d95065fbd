// Package controller reconciles the custom resources. It is a thin layer over the workflow engine and the runner: it
// chooses the identity that they use, stores their progress in the status, and makes sure that every fault is
// reverted in the end.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/runner"
)

// DefaultMaxConcurrent is Options.MaxConcurrent when that is zero.
const DefaultMaxConcurrent = 25

const (
	// controllerName is the name of the installed ServiceAccount and Service.
	controllerName = "operator-chaos-controller"
	// disabledAddr is the address that turns a server off.
	disabledAddr = "0"
	// shutdownTimeout must be shorter than the pod's termination grace period.
	shutdownTimeout = 110 * time.Second
	workers         = 8
)

var errStopping = errors.New("the controller is stopping")

// Options configures Start. The zero value works, and opens no port.
type Options struct {
	// MetricsAddr, HealthAddr and WebhookAddr are host:port. Empty or "0" turns one off.
	MetricsAddr, HealthAddr, WebhookAddr string
	// LeaderElection is needed wherever two controllers may run at once. Without it, each would treat the other's
	// runs as abandoned.
	LeaderElection bool
	// MaxConcurrent bounds the experiments and scans that run at once.
	MaxConcurrent int
	// CleanAs is the ServiceAccount in operator-chaos-system that reverts faults made from the command line. If it
	// is empty, the controller uses its own identity.
	CleanAs string
	// RemoteServers holds the only servers that a RemoteCluster may name, as HOST or HOST:PORT. HOST may have wildcards.
	RemoteServers []string
	// AllowAnyAccount runs resources that the admission policy has not checked.
	AllowAnyAccount bool
	// AllowNamespaces and Settle are passed on to runner.Options.
	AllowNamespaces []string
	Settle          time.Duration
	Log             logr.Logger
}

// controller is what the reconcilers share.
type controller struct {
	Options
	config  *rest.Config
	dynamic dynamic.Interface
	typed   kubernetes.Interface
	events  events.EventRecorder
	metrics *metrics
	types   []experiments.FaultType
	queue   *scheduler.Queue
	runners runnerPool
	// reverter reverts the faults whose journals are in this cluster.
	reverter *runner.Runner
	// recoveryDone is closed once the faults that the previous controller left have been reverted, or
	// recoveryTimeout has passed.
	recoveryDone chan struct{}
}

// Start runs the controller until ctx ends or it loses the leader election. Before it returns, it reverts the faults
// of the runs that are in progress.
func Start(ctx context.Context, config *rest.Config, options Options) error {
	c, err := newController(config, options)
	if err != nil {
		return err
	}
	if err := c.checkInstall(ctx); err != nil {
		return err
	}
	mgr, err := manager.New(c.config, manager.Options{
		Logger:                        c.Log,
		Metrics:                       metricsserver.Options{BindAddress: cmp.Or(c.MetricsAddr, disabledAddr)},
		HealthProbeBindAddress:        c.HealthAddr,
		LeaderElection:                c.LeaderElection,
		LeaderElectionID:              api.LeaderLease,
		LeaderElectionNamespace:       backup.SystemNamespace,
		LeaderElectionReleaseOnCancel: true,
		GracefulShutdownTimeout:       new(shutdownTimeout),
		Cache:                         cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Controller:                    ctrlconfig.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: workers},
	})
	if err != nil {
		return err
	}
	c.events = mgr.GetEventRecorder("operator-chaos")
	runs := newRunReconciler(c, mgr.GetCache())
	// A manager that loses its leadership does not wait for what it started.
	defer runs.stop()
	if cmp.Or(c.MetricsAddr, disabledAddr) != disabledAddr {
		unregister, err := c.metrics.register(runs.countActiveFaults)
		if err != nil {
			return err
		}
		defer unregister()
	}
	if err := errors.Join(
		runs.watch(mgr), c.watchSchedules(mgr), c.watchRemoteClusters(mgr), c.serveWebhook(ctx, mgr),
		mgr.Add(manager.RunnableFunc(c.cleanPeriodically)),
		mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func newController(config *rest.Config, options Options) (c *controller, err error) {
	if options.Log.GetSink() == nil {
		options.Log = logr.FromSlogHandler(slog.DiscardHandler)
	}
	c = &controller{
		Options: options, config: rest.CopyConfig(config), metrics: newMetrics(), types: injectors.Types(injectors.Builtin()),
		queue: scheduler.NewQueue(cmp.Or(options.MaxConcurrent, DefaultMaxConcurrent)), runners: runnerPool{byUser: map[string]*pooledRunner{}},
		recoveryDone: make(chan struct{}),
	}
	c.config.QPS, c.config.UserAgent = -1, "operator-chaos"
	bounded := cluster.WithTimeLimits(c.config)
	c.dynamic, err = dynamic.NewForConfig(bounded)
	if err != nil {
		return nil, err
	}
	c.reverter, err = runner.New(c.config, runner.Options{DefaultNamespace: backup.SystemNamespace, Custody: runner.Custody{ActAs: c.actAs}})
	if err != nil {
		return nil, err
	}
	c.typed, err = kubernetes.NewForConfig(bounded)
	return c, err
}

// checkInstall reports a missing CRD or permission at once. Otherwise the only symptom would be a cache that never
// syncs.
func (c *controller) checkInstall(ctx context.Context) error {
	for _, kind := range api.Kinds() {
		if _, err := c.objects(kind, "").List(ctx, metav1.ListOptions{Limit: 1}); apierrors.IsNotFound(err) {
			return api.NotInstalled(kind)
		} else if err != nil {
			return fmt.Errorf("cannot list %s: %w", kind.Resource().Resource, err)
		}
	}
	if !c.LeaderElection {
		return nil
	}
	// The Lease needs the namespace, which `manifests --crds` does not create. An installed controller has no right
	// to create it, but there it already exists.
	_, err := c.typed.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: backup.SystemNamespace}}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (c *controller) objects(kind api.Kind, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(kind.Resource()).Namespace(namespace)
}

// metadataOf returns an empty metadata-only object of a kind. The cache holds only metadata. Specs and statuses are
// read from the API server, so they are never stale and finished runs do not fill the memory.
func metadataOf(kind api.Kind) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind.GroupVersionKind())
	return object
}

// changedOrAnnotated ignores the controller's own status writes. An annotation may be an approval.
func changedOrAnnotated() builder.Predicates {
	return builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
}

// recordEvent records a Kubernetes Event and logs the same message.
func (c *controller) recordEvent(object *unstructured.Unstructured, warning bool, reason, message string) {
	const maxNote = 1000
	severity := corev1.EventTypeNormal
	if warning {
		severity = corev1.EventTypeWarning
	}
	c.events.Eventf(object, nil, severity, reason, "Run", "%s", truncate(message, maxNote))
	c.Log.Info(reason, "kind", object.GetKind(), "namespace", object.GetNamespace(), "name", object.GetName(), "message", message)
}
