package controller

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/runner"
)

const probeTimeout = 10 * time.Second

// remote reads a RemoteCluster's kubeconfig, impersonating the placement's ServiceAccount.
func (c *controller) remote(ctx context.Context, namespace string, placement api.Placement) (remote, error) {
	name := placement.RemoteCluster
	object, err := c.objects(api.RemoteClusterKind, namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return remote{}, refuse("the RemoteCluster %s/%s does not exist", namespace, name)
	} else if err != nil {
		return remote{}, err
	}
	document, err := api.Parse(object, nil)
	if err != nil {
		return remote{}, refuse("RemoteCluster %s: %w", name, err)
	}
	spec := document.Spec.(*api.RemoteClusterSpec)
	core, err := corev1client.NewForConfig(impersonating(c.config, accountUser(namespace, placement.ServiceAccountName)))
	if err != nil {
		return remote{}, err
	}
	secret, err := core.Secrets(namespace).Get(ctx, spec.KubeconfigSecret.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return remote{}, refuse("cannot read the kubeconfig of RemoteCluster %s: %w", name, err)
	} else if err != nil {
		return remote{}, err
	}
	key := cmp.Or(spec.KubeconfigSecret.Key, api.DefaultKubeconfigKey)
	if secret.Data[key] == nil {
		return remote{}, refuse("the Secret %s of RemoteCluster %s has no key %.80q", secret.Name, name, key)
	}
	found, err := parseKubeconfig(secret.Data[key], spec.Context, c.RemoteServers)
	if err != nil {
		return remote{}, refuse("the kubeconfig of RemoteCluster %s is refused: %w", name, err)
	}
	return found, nil
}

func (c *controller) watchRemoteClusters(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).
		For(metadataOf(api.RemoteClusterKind), changedOrAnnotated()).
		Complete(reconcile.Func(c.reconcileRemoteCluster))
}

// reconcileRemoteCluster checks that the cluster is reachable, and reverts its abandoned backups and expired faults.
func (c *controller) reconcileRemoteCluster(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object, err := c.objects(api.RemoteClusterKind, request.Namespace).Get(ctx, request.Name, metav1.GetOptions{})
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	stored, err := api.Decode[api.RemoteCluster](object)
	var target remote
	if err == nil {
		err = c.checkAuthor(ctx, object)
	}
	if err == nil {
		err = c.checkAccount(ctx, request.Namespace, stored.Spec.ServiceAccountName)
	}
	if err == nil {
		target, err = c.remote(ctx, request.Namespace, api.Placement{ServiceAccountName: stored.Spec.ServiceAccountName, RemoteCluster: request.Name})
	}
	status, reason := api.RemoteClusterStatus{ObservedGeneration: object.GetGeneration(), Conditions: stored.Status.Conditions}, "Refused"
	if err == nil {
		status.Server, reason = target.config.Host, "Unreachable"
		status.Version, err = target.version()
	}
	c.setReady(object, &status.Conditions, reason, err)
	if err := c.updateStatus(ctx, object, status); err != nil {
		return reconcile.Result{}, err
	}
	if err == nil {
		c.clean(ctx, target.config, runner.Options{DefaultNamespace: cmp.Or(target.namespace, request.Namespace), Custody: runner.Custody{ActAs: target.actAs(ctx, target.namespace)}})
	}
	return reconcile.Result{RequeueAfter: tenantCleanupInterval}, nil
}

// actAs returns the function that chooses who reverts a journal on the remote cluster. Journals in ownNamespace are
// trusted only if the kubeconfig has so few rights that it must store its own journals there. Otherwise anyone who
// can write a Secret in that namespace would gain the kubeconfig's rights.
func (r remote) actAs(ctx context.Context, ownNamespace string) func(string, string, bool) *rest.Config {
	isConfined := sync.OnceValue(func() bool {
		client, err := cluster.New(r.config)
		if err != nil {
			return false
		}
		place, err := backup.NewStore(client, backup.Options{}).NamespaceFor(ctx, ownNamespace)
		return err == nil && place == ownNamespace
	})
	return func(_, namespace string, trusted bool) *rest.Config {
		if trusted || namespace == ownNamespace && isConfined() {
			return nil
		}
		return impersonating(r.config, accountUser(namespace, tenantCleanupAccount))
	}
}

func (r remote) version() (string, error) {
	config := rest.CopyConfig(r.config)
	config.Timeout = probeTimeout
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return "", fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	version, err := server.ServerVersion()
	if err != nil {
		return "", err
	}
	return truncate(version.GitVersion, 100), nil
}
