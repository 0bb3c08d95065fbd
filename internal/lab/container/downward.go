package container

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

var subscripted = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.*)'\]$`)

// downward returns a value of the downward API.
func (c *Container) downward(field *corev1.ObjectFieldSelector, amount *corev1.ResourceFieldSelector) (string, error) {
	switch {
	case field != nil:
		return podField(c.Pod, field.FieldPath)
	case amount != nil:
		return c.resourceField(amount), nil
	}
	return "", errors.New("the lab does not know this kind of valueFrom")
}

func podField(pod *corev1.Pod, path string) (string, error) {
	if match := subscripted.FindStringSubmatch(path); match != nil {
		if match[1] == "labels" {
			return pod.Labels[match[2]], nil
		}
		return pod.Annotations[match[2]], nil
	}
	value, found := map[string]string{
		"metadata.name": pod.Name, "metadata.namespace": pod.Namespace, "metadata.uid": string(pod.UID),
		"metadata.labels": formatMap(pod.Labels), "metadata.annotations": formatMap(pod.Annotations),
		"spec.nodeName": pod.Spec.NodeName, "spec.serviceAccountName": pod.Spec.ServiceAccountName,
		"status.hostIP": pod.Status.HostIP, "status.hostIPs": pod.Status.HostIP, "status.podIP": pod.Status.PodIP, "status.podIPs": pod.Status.PodIP,
	}[path]
	if !found {
		return "", fmt.Errorf("the lab does not know the field %s", path)
	}
	return value, nil
}

func formatMap(entries map[string]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, entries[key]))
	}
	return strings.Join(lines, "\n")
}

// resourceField rounds up, as the kubelet does.
func (c *Container) resourceField(field *corev1.ResourceFieldSelector) string {
	resources := c.Spec.Resources
	for _, other := range c.Pod.Spec.Containers {
		if other.Name == field.ContainerName {
			resources = other.Resources
		}
	}
	side, name, _ := strings.Cut(field.Resource, ".")
	amount := resources.Requests[corev1.ResourceName(name)]
	if side == "limits" {
		amount = resources.Limits[corev1.ResourceName(name)]
		if amount.IsZero() {
			amount = unlimited(corev1.ResourceName(name))
		}
	}
	divisor := 1000.0
	if !field.Divisor.IsZero() {
		divisor = float64(field.Divisor.MilliValue())
	}
	return strconv.FormatInt(int64(math.Ceil(float64(amount.MilliValue())/divisor)), 10)
}

// unlimited stands for the node's capacity. The cores are the machine's, because operators set GOMAXPROCS from them.
func unlimited(name corev1.ResourceName) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI)
	}
	return resource.MustParse("64Gi")
}
