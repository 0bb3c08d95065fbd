package lab

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// awaitOperatorPod returns the simulated pod of the operator's workload, once all that Kubernetes and cert-manager give it exists.
func (l *Lab) awaitOperatorPod(ctx context.Context) (pod *corev1.Pod, err error) {
	core, w := l.client.Typed.CoreV1(), l.plan.workload
	err = await(ctx, clusterTimeout, func() (err error) {
		pod, err = l.findOperatorPod(ctx)
		if err != nil {
			return err
		}
		for _, secret := range l.plan.issuedSecrets() {
			if _, err := core.Secrets(secret.Namespace).Get(ctx, secret.Name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		_, err = core.ConfigMaps(w.namespace()).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return err
	})
	if err != nil && !isFailure(err) {
		return nil, fail(BadManifest, "the pod of %s does not start: %v", w.Object, err)
	}
	return pod, err
}

func (l *Lab) findOperatorPod(ctx context.Context) (*corev1.Pod, error) {
	w := l.plan.workload
	pods := l.client.Typed.CoreV1().Pods(w.namespace())
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: labels.FormatLabels(w.template.Labels)})
	if err != nil {
		return nil, err
	}
	waitingFor := errors.New("it has not been created")
	for _, pod := range list.Items {
		if pod.DeletionTimestamp != nil || !w.controls(&pod) {
			continue
		}
		if pod.Status.Phase == corev1.PodRunning {
			return &pod, nil
		}
		waitingFor = fmt.Errorf("it is %s, perhaps for want of a claim", pod.Status.Phase)
	}
	// The controller that is refused would only say so in an event. A dry run gets the same answer.
	probe := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: w.GetName() + "-", Labels: w.template.Labels}, Spec: w.template.Spec}
	if len(list.Items) == 0 {
		if _, err := pods.Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); isRefusedForGood(err) {
			return nil, fail(BadManifest, "%s cannot create its pod: %v", w.Object, err)
		}
	}
	return nil, waitingFor
}

// controls tells the workload's pods from those of another that has the same labels, and more.
func (w *workload) controls(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && (owner.Name == w.GetName() || owner.Name == w.GetName()+"-"+pod.Labels["pod-template-hash"])
}

// isRefusedForGood leaves out the two refusals that end when the controller manager has caught up.
func isRefusedForGood(err error) bool {
	return apierrors.IsForbidden(err) && !strings.Contains(err.Error(), `serviceaccount "default" not found`) && !strings.Contains(err.Error(), "status unknown for quota")
}
