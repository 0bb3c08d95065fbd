package simnode

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

type pods struct {
	client    client.Client
	addresses *addressPool

	mu sync.Mutex
	// scheduled counts the pods of each controller.
	scheduled map[types.UID]int
}

// reconcile takes a pod one step further. Each write causes the next reconcile.
func (p *pods) reconcile(ctx context.Context, pod *corev1.Pod) error {
	deleted := pod.DeletionTimestamp != nil
	hasEnded := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	switch {
	case pod.Spec.NodeName == "" && !deleted:
		return p.schedule(ctx, pod)
	case nodeIP(pod.Spec.NodeName) == "":
		return nil
	case hasEnded && deleted:
		return p.client.Delete(ctx, pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	case hasEnded:
		return nil
	}
	before := pod.Status.DeepCopy()
	switch {
	case deleted && belongsToJob(pod):
		end(pod, corev1.PodFailed, corev1.ContainerStateTerminated{ExitCode: 143, Reason: "Error"})
	case deleted, belongsToJob(pod) && pod.Status.Phase == corev1.PodRunning:
		end(pod, corev1.PodSucceeded, completed)
	default:
		p.run(pod)
	}
	if equality.Semantic.DeepEqual(before, &pod.Status) {
		return nil
	}
	return p.client.Status().Update(ctx, pod)
}

// belongsToJob decides which pods finish. A restart policy of Never does not, because operators also give it to servers.
func belongsToJob(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.APIVersion == kinds.Job.APIVersion && owner.Kind == kinds.Job.Name
}

var completed = corev1.ContainerStateTerminated{Reason: "Completed"}

func (p *pods) run(pod *corev1.Pod) {
	status := &pod.Status
	if status.PodIP == "" {
		status.HostIP, status.PodIP = nodeIP(pod.Spec.NodeName), p.addresses.next()
		if pod.Spec.HostNetwork {
			status.PodIP = status.HostIP
		}
		status.HostIPs, status.PodIPs = []corev1.HostIP{{IP: status.HostIP}}, []corev1.PodIP{{IP: status.PodIP}}
	}
	status.Phase, status.ObservedGeneration = corev1.PodRunning, pod.Generation
	status.StartTime = cmp.Or(status.StartTime, new(metav1.Now()))
	status.ContainerStatuses = runContainers(pod, pod.Spec.Containers, status.ContainerStatuses)
	status.InitContainerStatuses = runContainers(pod, pod.Spec.InitContainers, status.InitContainerStatuses)
	for i, container := range pod.Spec.InitContainers {
		if isSidecar := container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways; !isSidecar {
			terminate(&status.InitContainerStatuses[i], completed)
		}
	}
	for _, condition := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady} {
		setCondition(status, condition, corev1.ConditionTrue, "")
	}
	if gatesAreOpen(pod) {
		setCondition(status, corev1.PodReady, corev1.ConditionTrue, "")
	} else {
		setCondition(status, corev1.PodReady, corev1.ConditionFalse, "ReadinessGatesNotReady")
	}
}

// runContainers keeps the status of a container that has started, and restarts one whose image has changed.
func runContainers(pod *corev1.Pod, containers []corev1.Container, before []corev1.ContainerStatus) (after []corev1.ContainerStatus) {
	for _, container := range containers {
		var restarts int32
		if i := slices.IndexFunc(before, func(s corev1.ContainerStatus) bool { return s.Name == container.Name }); i >= 0 {
			if before[i].Image == container.Image {
				after = append(after, before[i])
				continue
			}
			restarts = before[i].RestartCount + 1
		}
		after = append(after, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, ImageID: container.Image, Ready: true, Started: new(true), RestartCount: restarts,
			ContainerID: fmt.Sprintf("simulated://%s-%s-%d", pod.UID, container.Name, restarts),
			State:       corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}},
		})
	}
	return after
}

func gatesAreOpen(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		})
	})
}

func end(pod *corev1.Pod, phase corev1.PodPhase, how corev1.ContainerStateTerminated) {
	status, reason := &pod.Status, "PodCompleted"
	if phase == corev1.PodFailed {
		reason = "PodFailed"
	}
	status.Phase = phase
	for i := range status.InitContainerStatuses {
		terminate(&status.InitContainerStatuses[i], how)
	}
	for i := range status.ContainerStatuses {
		terminate(&status.ContainerStatuses[i], how)
		status.ContainerStatuses[i].Ready = false
	}
	setCondition(status, corev1.ContainersReady, corev1.ConditionFalse, reason)
	setCondition(status, corev1.PodReady, corev1.ConditionFalse, reason)
}

func terminate(container *corev1.ContainerStatus, how corev1.ContainerStateTerminated) {
	if running := container.State.Running; running != nil {
		how.StartedAt, how.FinishedAt, how.ContainerID = running.StartedAt, metav1.Now(), container.ContainerID
		container.State, container.Started = corev1.ContainerState{Terminated: &how}, new(false)
	}
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, value corev1.ConditionStatus, reason string) {
	condition := corev1.PodCondition{Type: kind, Status: value, Reason: reason, LastTransitionTime: metav1.Now()}
	switch i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
	case i < 0:
		status.Conditions = append(status.Conditions, condition)
	case status.Conditions[i].Status != value:
		status.Conditions[i] = condition
	}
}
