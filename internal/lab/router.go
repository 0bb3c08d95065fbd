package lab

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/operator-chaos/operator-chaos/internal/lab/simnode"
	"github.com/operator-chaos/operator-chaos/internal/lab/webhooks"
)

const loopback = "127.0.0.1"

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// router is the lab's network, as the API server sees it. It leads to the operator and to the kubelets, and nowhere else.
type router struct {
	lab     *Lab
	kubelet atomic.Pointer[simnode.Kubelet]
}

func (r *router) dial(ctx context.Context, address string) (net.Conn, error) {
	if kubelet := r.kubelet.Load(); kubelet != nil && simnode.IsKubelet(address) {
		return new(net.Dialer).DialContext(ctx, "tcp", kubelet.Address())
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseInt(portText, 10, 32)
	if err != nil {
		return nil, err
	}
	run := r.lab.operator.current.Load()
	if run == nil {
		return nil, errStopped
	}
	if isLoopback(host) || host == run.podIP {
		return run.dial(ctx, int(port))
	}
	services, err := r.lab.client.Typed.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, service := range services.Items {
		if service.Spec.ClusterIP == host && r.leadsToOperator(ctx, &service) {
			return r.dialService(ctx, run, &service, int32(port))
		}
	}
	return nil, fmt.Errorf("nothing answers at %s, because only the operator really runs in the lab", address)
}

// leadsToOperator goes by the Service's selector. An operator with no Deployment has no labels to select, so it gets every Service that a webhook names.
func (r *router) leadsToOperator(ctx context.Context, service *corev1.Service) bool {
	if w := r.lab.plan.workload; !w.isInvented {
		return w.isSelectedBy(service)
	}
	hooks, _ := r.lab.liveWebhooks(ctx) // If this fails, so does the connection.
	return slices.ContainsFunc(hooks, func(hook webhooks.Hook) bool {
		name, _, _ := hook.Service()
		return name == types.NamespacedName{Namespace: service.Namespace, Name: service.Name}
	})
}

func (r *router) dialService(ctx context.Context, run *run, service *corev1.Service, port int32) (net.Conn, error) {
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == port })
	if i < 0 {
		return nil, fmt.Errorf("the Service %s/%s has no port %d", service.Namespace, service.Name, port)
	}
	target, err := r.lab.plan.workload.port(service.Spec.Ports[i].TargetPort)
	if err != nil {
		return nil, err
	}
	return run.dial(ctx, target)
}

// port resolves a port's name.
func (w *workload) port(port intstr.IntOrString) (int, error) {
	if port.Type == intstr.Int {
		return port.IntValue(), nil
	}
	for _, declared := range w.container.Ports {
		if declared.Name == port.StrVal {
			return int(declared.ContainerPort), nil
		}
	}
	if w.isInvented {
		return defaultWebhookPort, nil
	}
	return 0, fmt.Errorf("the operator's container has no port named %s", port.StrVal)
}
