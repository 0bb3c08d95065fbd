package simnode

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type loadBalancers struct {
	client    client.Client
	addresses *addressPool
}

// reconcile only adds addresses. The API server removes them when a Service changes its type.
func (l *loadBalancers) reconcile(ctx context.Context, service *corev1.Service) error {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return nil
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: cmp.Or(service.Spec.LoadBalancerIP, l.addresses.next())}}
	return l.client.Status().Update(ctx, service)
}
