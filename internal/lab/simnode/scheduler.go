package simnode

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// schedule binds a pod once its gates are gone and its claims are bound. Selectors, affinities and resource
// requests are ignored, so that a sample that was written for some other cluster's nodes still runs.
func (p *pods) schedule(ctx context.Context, pod *corev1.Pod) error {
	if len(pod.Spec.SchedulingGates) > 0 || !p.claimsAreBound(ctx, pod) {
		return nil
	}
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: p.chooseNode(pod)},
	}
	return p.client.SubResource("binding").Create(ctx, pod, binding)
}

func (p *pods) claimsAreBound(ctx context.Context, pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.PersistentVolumeClaim == nil {
			return false
		}
		claim := &corev1.PersistentVolumeClaim{}
		err := p.client.Get(ctx, types.NamespacedName{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}, claim)
		return err != nil || claim.Status.Phase != corev1.ClaimBound || claim.DeletionTimestamp != nil
	})
}

// unscheduledBeside returns the pods that may be waiting for a claim.
func (p *pods) unscheduledBeside(ctx context.Context, claim client.Object) (waiting []reconcile.Request) {
	var list corev1.PodList
	_ = p.client.List(ctx, &list, client.InNamespace(claim.GetNamespace())) // The cache fails only when the lab closes.
	for _, pod := range list.Items {
		if pod.Spec.NodeName == "" {
			waiting = append(waiting, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&pod)})
		}
	}
	return waiting
}

// chooseNode spreads the pods of one controller over the nodes.
func (p *pods) chooseNode(pod *corev1.Pod) string {
	if name := pinnedNode(pod); name != "" {
		return name
	}
	var controller types.UID
	if owner := metav1.GetControllerOf(pod); owner != nil {
		controller = owner.UID
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	turn := p.scheduled[controller]
	p.scheduled[controller]++
	return nodeNames[turn%len(nodeNames)]
}

// pinnedNode returns the node that a DaemonSet made the pod for, or "".
func pinnedNode(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 && nodeIP(field.Values[0]) != "" {
				return field.Values[0]
			}
		}
	}
	return ""
}
