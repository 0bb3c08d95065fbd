package lab

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// releaseLeases frees the leader locks of a run that has ended, as client-go does when a leader steps down.
// The next run would otherwise wait some 15 s for them to expire.
func (o *Operator) releaseLeases(ctx context.Context, ended *run) error {
	requests, err := o.Requests(ended.startedAt)
	if err != nil {
		return err
	}
	written := sets.New[types.NamespacedName]()
	for _, request := range requests {
		if request.groupResource() == leases && request.Name != "" && request.Verb != "get" && request.Verb != "watch" && request.succeeded() {
			written.Insert(types.NamespacedName{Namespace: request.Namespace, Name: request.Name})
		}
	}
	for name := range written {
		if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return o.releaseLease(ctx, name) }); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("releasing the operator's Lease %s: %w", name, err)
		}
	}
	return nil
}

func (o *Operator) releaseLease(ctx context.Context, name types.NamespacedName) error {
	inNamespace := o.lab.client.Typed.CoordinationV1().Leases(name.Namespace)
	lease, err := inNamespace.Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	// A Lease that belongs to a custom resource is the operator's work, and not its lock.
	if owner := metav1.GetControllerOf(lease); owner != nil && owner.Kind != kinds.Pod.Name || lease.Spec.HolderIdentity == nil {
		return nil
	}
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(""), new(int32(1))
	_, err = inNamespace.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}
