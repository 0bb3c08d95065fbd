package simnode

import (
	"context"
	"net/netip"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const kubeletPort = 10250

// There are three nodes in three zones, because operators of quorum systems count them.
var nodeNames = []string{"node-a", "node-b", "node-c"}

// nodeIP returns "" for a node that is not simulated.
func nodeIP(name string) string {
	address := nodeRange.Addr()
	for _, simulated := range nodeNames {
		address = address.Next()
		if simulated == name {
			return address.String()
		}
	}
	return ""
}

// IsKubelet reports whether a host and port are those of a simulated node's kubelet.
func IsKubelet(address string) bool {
	parsed, err := netip.ParseAddrPort(address)
	return err == nil && nodeRange.Contains(parsed.Addr()) && parsed.Port() == kubeletPort
}

func createNodes(ctx context.Context, c client.Client, version string) error {
	for _, name := range nodeNames {
		node := newNode(name, version)
		if err := c.Create(ctx, node); err != nil {
			return err
		}
		// The API server taints each new node as not ready, and the controller that would lift the taint is off.
		tainted := client.MergeFrom(node.DeepCopy())
		node.Spec.Taints = nil
		if err := c.Patch(ctx, node, tainted); err != nil {
			return err
		}
	}
	return nil
}

func newNode(name, version string) *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("1000"), corev1.ResourceMemory: resource.MustParse("4Ti"),
		corev1.ResourceEphemeralStorage: resource.MustParse("100Ti"), corev1.ResourcePods: resource.MustParse("10000"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH,
			corev1.LabelTopologyRegion: "lab", corev1.LabelTopologyZone: "zone-of-" + name,
		}},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeIP(name)}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: kubeletPort}},
			NodeInfo:        corev1.NodeSystemInfo{KubeletVersion: version, OperatingSystem: "linux", Architecture: runtime.GOARCH},
			Conditions: []corev1.NodeCondition{{
				Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
			}},
		},
	}
}
