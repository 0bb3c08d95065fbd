package lab

import (
	"context"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab/container"
	"github.com/operator-chaos/operator-chaos/internal/lab/enclosure"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
)

// volumeSyncPeriod is how soon a mounted Secret or ConfigMap shows a change. An operator that makes its own certificate waits for that.
const volumeSyncPeriod = 500 * time.Millisecond

var errStopped = errors.New("the operator is not running")

// Operator is the operator's process. Its methods may be called from several goroutines.
type Operator struct {
	lab     *Lab
	project *project.Project
	// dir holds the program, its volumes and its home folder.
	dir     string
	volumes *container.Volumes
	// program is an absolute path.
	program  string
	enclosed bool
	// apiAddress is the host:port by which the operator reaches the API server.
	apiAddress string
	// asOperator acts with the operator's rights.
	asOperator *cluster.Client
	requests   *requestLog

	// lifecycle is held while the process is started, and while the lab closes.
	lifecycle sync.Mutex
	closed    bool
	// current is the latest run, which may have ended.
	current atomic.Pointer[run]
}

// run is one life of the process.
type run struct {
	*enclosure.Process
	container *container.Container
	podIP     string
	startedAt time.Time
	// endedByUs is true if Stop or Kill ended it.
	endedByUs atomic.Bool
	// syncEnded is closed when its volumes are no longer written to.
	syncEnded chan struct{}
}

func (r *run) hasEnded() bool {
	select {
	case <-r.Exited():
		return true
	default:
		return false
	}
}

func (r *run) dial(ctx context.Context, port int) (net.Conn, error) {
	if r.hasEnded() {
		return nil, errStopped
	}
	return r.Dial(ctx, port)
}

func newOperator(l *Lab, p *project.Project) (*Operator, error) {
	dir, err := l.temporaryDir(l.dir, "operator-")
	return &Operator{lab: l, project: p, dir: dir, volumes: &container.Volumes{Root: filepath.Join(dir, "files")}}, err
}

// connect is the one place that decides the address by which the operator reaches the API server.
func (o *Operator) connect() error {
	config := o.lab.Config()
	server, err := url.Parse(config.Host)
	if err != nil {
		return err
	}
	o.apiAddress = server.Host
	if proxy := o.lab.opts.Proxy; proxy != nil {
		certificate, err := o.lab.sandbox.Certificate()
		if err != nil {
			return err
		}
		o.apiAddress, err = proxy(rest.AnonymousClientConfig(config), certificate)
		if err != nil {
			return err
		}
	}
	o.requests = &requestLog{path: o.lab.sandbox.AuditLog()}
	// Impersonated requests stay out of the operator's record.
	config.Impersonate.UserName = o.User()
	o.asOperator, err = cluster.New(config)
	return err
}

// User returns the name by which the API server knows the operator.
func (o *Operator) User() string { return o.lab.plan.workload.user() }

// Namespace returns the namespace of the operator's Deployment.
func (o *Operator) Namespace() string { return o.lab.plan.workload.namespace() }

// LogPath returns the file that holds the output of all its runs. Nothing in it is masked.
func (o *Operator) LogPath() string { return filepath.Join(o.lab.dir, "operator.log") }

// Start runs the operator again after it has ended, and returns when it is ready: its readiness probe passes,
// its webhooks answer, and it watches its custom resources. If it does not get there, the error is a *Failure.
func (o *Operator) Start(ctx context.Context) error {
	run, err := o.launch(ctx)
	if err != nil {
		return err
	}
	return o.awaitReady(ctx, run)
}

func (o *Operator) launch(ctx context.Context) (*run, error) {
	o.lifecycle.Lock()
	defer o.lifecycle.Unlock()
	previous := o.current.Load()
	switch {
	case o.closed:
		return nil, errors.New("the lab is closed")
	case previous != nil && !previous.hasEnded():
		return nil, errors.New("the operator is already running")
	case previous != nil:
		<-previous.syncEnded
		if err := o.releaseLeases(ctx, previous); err != nil {
			return nil, err
		}
	}
	pod, err := o.lab.awaitOperatorPod(ctx)
	if err != nil {
		return nil, err
	}
	r := &run{podIP: pod.Status.PodIP, syncEnded: make(chan struct{})}
	if !o.enclosed {
		pod.Status.PodIP = loopback // It can only listen on the machine's addresses.
	}
	r.container, err = container.New(o.lab.client.Typed.CoreV1(), pod, o.lab.plan.workload.container.Name)
	if err != nil {
		return nil, err
	}
	spec, err := o.describeProcess(ctx, r.container)
	if err != nil {
		return nil, fail(BadManifest, "the container %s of %s cannot start: %v", r.container.Spec.Name, o.lab.plan.workload.Object, err)
	}
	r.startedAt = time.Now()
	r.Process, err = enclosure.Start(spec, o.LogPath())
	if err != nil {
		return nil, err
	}
	o.current.Store(r)
	go o.syncVolumes(r)
	return r, nil
}

func (o *Operator) syncVolumes(r *run) {
	defer close(r.syncEnded)
	for {
		select {
		case <-r.Exited():
			return
		case <-time.After(volumeSyncPeriod):
			// A kubelet also keeps the old files if it cannot get new ones.
			_ = o.volumes.Sync(context.Background(), r.container)
		}
	}
}

// Stop sends SIGTERM, and kills the operator if it outlasts its pod's grace period. It does nothing if the operator has ended.
func (o *Operator) Stop(ctx context.Context) {
	o.end(func(r *run) {
		seconds := ptr.Deref(r.container.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		r.Stop(ctx, time.Duration(seconds)*time.Second)
	})
}

// Kill ends the operator with SIGKILL, and waits for that. The next Start releases its leader lock.
func (o *Operator) Kill() { o.end(func(r *run) { r.Kill() }) }

// end does not take the lifecycle lock, so that Kill can cut a slow Stop short.
func (o *Operator) end(how func(*run)) {
	if r := o.current.Load(); r != nil && !r.hasEnded() {
		r.endedByUs.Store(true)
		how(r)
	}
}

func (o *Operator) close() error {
	o.lifecycle.Lock()
	defer o.lifecycle.Unlock()
	o.closed = true
	o.Kill()
	if r := o.current.Load(); r != nil {
		<-r.syncEnded
	}
	return nil
}

// Exited returns a channel that is closed when the latest run ends, for whatever reason. Each Start makes a new channel.
func (o *Operator) Exited() <-chan struct{} { return o.current.Load().Exited() }
