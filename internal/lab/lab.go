// Package lab runs an operator from its repository, in a throwaway cluster that needs no root and no Docker.
//
// A lab is a sandbox with simulated nodes and the operator's manifests. The operator runs as a local process,
// the way that its Deployment describes it. The folders below this one hold the parts.
package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/lab/sandbox"
	"github.com/operator-chaos/operator-chaos/internal/lab/simnode"
)

const (
	defaultReadyTimeout = time.Minute
	// clusterTimeout limits each wait for Kubernetes itself.
	clusterTimeout = time.Minute
)

// Options configures Start. The zero value works.
type Options struct {
	// Dir receives the kubeconfig and the logs, and Close leaves only the logs. The default is a temporary folder that Close removes.
	Dir string
	// Progress is called with a line that says what Start is waiting for. Calls do not overlap.
	Progress func(string)
	// ReadyTimeout limits each wait for the operator to become ready. The default is a minute.
	ReadyTimeout time.Duration
	// NoEnclosure runs the operator as on a machine that does not allow namespaces.
	NoEnclosure bool
	// Proxy, if set, returns the host:port at which the operator reaches the API server. It is called once, before
	// the operator starts. The proxy must serve the certificate, and pass on each request with its own credentials.
	Proxy func(apiServer *rest.Config, certificate tls.Certificate) (address string, err error)
}

// Lab is a running cluster with an operator in it.
type Lab struct {
	opts     Options
	dir      string
	plan     *plan
	sandbox  *sandbox.Sandbox
	client   *cluster.Client
	router   *router
	operator *Operator
	samples  []project.Sample
	// postponed holds the manifests that could not be applied before the operator ran.
	postponed []project.Object

	// cleanups are called in reverse by Close.
	cleanups []func() error
	closing  sync.Once

	mu    sync.Mutex
	notes []string
}

// Start returns when the operator is ready and the cluster has accepted a sample in a dry run. If the project is at
// fault, the error is a *Failure. The context bounds only the start: the lab runs until Close.
func Start(ctx context.Context, p *project.Project, opts Options) (*Lab, error) {
	opts.ReadyTimeout = cmp.Or(opts.ReadyTimeout, defaultReadyTimeout)
	l := &Lab{opts: opts, notes: slices.Clone(p.Notes)}
	err := l.start(ctx, p)
	if err == nil {
		return l, nil
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		failure.Notes, err = l.Notes(), failure
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("starting the lab: %w", context.Cause(ctx))
	}
	if closeErr := l.Close(); closeErr != nil {
		err = errors.Join(err, closeErr)
	}
	return nil, err
}

func (l *Lab) start(ctx context.Context, p *project.Project) (err error) {
	if err := l.claimDir(); err != nil {
		return err
	}
	l.plan, err = newPlan(p, l.note)
	if err != nil {
		return err
	}
	l.operator, err = newOperator(l, p)
	if err != nil {
		return err
	}
	l.router = &router{lab: l}
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.operator.prepare(groupCtx) })
	group.Go(func() error { return l.startCluster(groupCtx) })
	if err := group.Wait(); err != nil {
		return err
	}
	l.progress("starting the operator")
	if err := l.operator.connect(); err != nil {
		return err
	}
	l.onClose(l.operator.close)
	if err := l.operator.Start(ctx); err != nil {
		return err
	}
	if err := l.installRemaining(ctx); err != nil {
		return err
	}
	l.samples, err = l.acceptedSamples(ctx, p.Samples)
	// A sample may only have been rejected because the operator has died.
	return cmp.Or(l.operator.Check(ctx), err)
}

func (l *Lab) claimDir() (err error) {
	if l.opts.Dir != "" {
		l.dir, err = filepath.Abs(l.opts.Dir)
		return cmp.Or(err, os.MkdirAll(l.dir, 0o700))
	}
	l.dir, err = l.temporaryDir("", "operator-chaos-lab-")
	return err
}

// temporaryDir returns the absolute path of a private folder that Close removes.
func (l *Lab) temporaryDir(parent, prefix string) (string, error) {
	dir, err := os.MkdirTemp(parent, prefix)
	if err != nil {
		return "", err
	}
	dir, err = filepath.Abs(dir)
	l.onClose(func() error { return os.RemoveAll(dir) })
	return dir, err
}

// startCluster does everything that does not need the operator's program.
func (l *Lab) startCluster(ctx context.Context) (err error) {
	l.sandbox, err = sandbox.Start(ctx, sandbox.Options{
		Dir: l.dir, Progress: l.progress, EnforceOwnerRights: true, BeforeControllers: l.installFirst,
		Dial: l.router.dial, AuditedUser: l.plan.workload.user(), ControllerFlags: simnode.ControllerFlags(),
	})
	if err != nil {
		return err
	}
	l.onClose(l.sandbox.Stop)
	if err := l.startStandIns(ctx); err != nil {
		return err
	}
	return l.installWebhooks(ctx)
}

// Config returns a new administrator's config.
func (l *Lab) Config() *rest.Config { return l.sandbox.Config() }

// Kubeconfig returns the path of the administrator's kubeconfig.
func (l *Lab) Kubeconfig() string { return l.sandbox.Kubeconfig() }

// Operator returns the operator, which Start has left running.
func (l *Lab) Operator() *Operator { return l.operator }

// Samples returns the samples that the cluster accepts. None of them has been created.
func (l *Lab) Samples() []project.Sample { return slices.Clone(l.samples) }

// Notes says what was skipped, and where this lab differs from what the manifests ask for.
func (l *Lab) Notes() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.notes)
}

// Close ends every process and discards the cluster. It is safe to repeat.
func (l *Lab) Close() (err error) {
	l.closing.Do(func() {
		for _, cleanup := range slices.Backward(l.cleanups) {
			err = errors.Join(err, cleanup())
		}
	})
	return err
}

func (l *Lab) onClose(cleanup func() error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cleanups = append(l.cleanups, cleanup)
}

func (l *Lab) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

func (l *Lab) progress(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.opts.Progress != nil {
		l.opts.Progress(line)
	}
}

// await repeats try until it passes, and returns its last error after the limit. A *Failure ends the wait at once.
func await(ctx context.Context, limit time.Duration, try func() error) (err error) {
	deadline := time.Now().Add(limit)
	cluster.Poll(ctx, 10*time.Millisecond, 50*time.Millisecond, func() bool {
		err = try()
		return err == nil || isFailure(err) || time.Now().After(deadline)
	})
	return cmp.Or(ctx.Err(), err)
}
