// Package simnode stands in for the parts of a cluster that run things: the scheduler, the kubelets, a storage
// driver and a cloud's load balancers. It only writes what they would write. No container runs.
package simnode

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// fieldManager makes the simulator's writes count as the work of Kubernetes, and never as the operator's.
const fieldManager = "kubelet"

// All addresses are from ranges that are reserved for tests, so that an operator that dials one reaches no real machine.
var (
	nodeRange         = netip.MustParsePrefix("192.0.2.0/24")
	podRange          = netip.MustParsePrefix("198.18.0.0/16")
	loadBalancerRange = netip.MustParsePrefix("198.19.0.0/16")
)

// ControllerFlags returns what kube-controller-manager needs beside simulated nodes.
func ControllerFlags() []string {
	return []string{
		// The nodes send no heartbeats, so this controller would evict their pods.
		"--controllers=*,-node-lifecycle-controller",
		// A claim that loses a race with its volume waits for the next sync, which is 15 s away by default.
		"--pvclaimbinder-sync-period=1s",
	}
}

// Add creates the nodes and the default StorageClass, and adds the simulator's controllers to the manager.
func Add(ctx context.Context, mgr manager.Manager, kubeletVersion string) error {
	c := client.WithFieldOwner(mgr.GetClient(), fieldManager)
	if err := errors.Join(createNodes(ctx, c, kubeletVersion), createDefaultClass(ctx, mgr.GetAPIReader(), c)); err != nil {
		return fmt.Errorf("creating the simulated nodes: %w", err)
	}
	pods := &pods{client: c, addresses: &addressPool{prefix: podRange}, scheduled: map[types.UID]int{}}
	storage := &storage{client: c}
	balancers := &loadBalancers{client: c, addresses: &addressPool{prefix: loadBalancerRange}}
	return errors.Join(
		control(mgr, &corev1.Pod{}).Watches(&corev1.PersistentVolumeClaim{}, handler.EnqueueRequestsFromMapFunc(pods.unscheduledBeside)).
			Complete(reconciler(c, pods.reconcile)),
		control(mgr, &corev1.PersistentVolumeClaim{}).Complete(reconciler(c, storage.reconcileClaim)),
		control(mgr, &corev1.PersistentVolume{}).Complete(reconciler(c, storage.reconcileVolume)),
		control(mgr, &corev1.Service{}).Complete(reconciler(c, balancers.reconcile)),
	)
}

func control(mgr manager.Manager, kind client.Object) *builder.Builder {
	return builder.ControllerManagedBy(mgr).For(kind).WithOptions(controller.Options{MaxConcurrentReconciles: 8})
}

type objectReconciler[T client.Object] func(context.Context, T) error

func (f objectReconciler[T]) Reconcile(ctx context.Context, object T) (reconcile.Result, error) {
	err := f(ctx, object)
	// A conflict means that a newer version is on its way, and that version is reconciled in its turn.
	if apierrors.IsConflict(err) {
		err = nil
	}
	return reconcile.Result{}, client.IgnoreNotFound(err)
}

func reconciler[T client.Object](c client.Client, f func(context.Context, T) error) reconcile.Reconciler {
	return reconcile.AsReconciler(c, objectReconciler[T](f))
}

// addressPool hands out a range's addresses in order, and starts again when it runs out.
type addressPool struct {
	prefix netip.Prefix

	mu   sync.Mutex
	last netip.Addr
}

func (p *addressPool) next() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.last = p.last.Next()
	if !p.prefix.Contains(p.last) {
		p.last = p.prefix.Addr().Next()
	}
	return p.last.String()
}
