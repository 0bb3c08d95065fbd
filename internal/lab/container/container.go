// Package container works out what a kubelet would give a container: its environment, its arguments, and the files in its volumes.
package container

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// tokenSeconds is long, because the tokens are never renewed.
const tokenSeconds = 30 * 24 * 60 * 60

// Container is one container of a pod that exists in the cluster.
type Container struct {
	Pod  *corev1.Pod
	Spec *corev1.Container
	core corev1client.CoreV1Interface

	mu sync.Mutex
	// tokens holds a token for each audience.
	tokens map[string]string
	// secrets holds each value that was read from a Secret, and each token.
	secrets map[string]bool
}

// New returns the pod's container with this name.
func New(core corev1client.CoreV1Interface, pod *corev1.Pod, name string) (*Container, error) {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == name })
	if i < 0 {
		return nil, fmt.Errorf("the pod %s has no container %s", pod.Name, name)
	}
	return &Container{Pod: pod, Spec: &pod.Spec.Containers[i], core: core, tokens: map[string]string{}, secrets: map[string]bool{}}, nil
}

// Token returns a token of the pod's ServiceAccount. An empty audience means the API server.
func (c *Container) Token(ctx context.Context, audience string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if token, found := c.tokens[audience]; found {
		return token, nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenSeconds))}}
	if audience != "" {
		request.Spec.Audiences = []string{audience}
	}
	issued, err := c.core.ServiceAccounts(c.Pod.Namespace).CreateToken(ctx, c.Pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("getting a token for the ServiceAccount %s: %w", c.Pod.Spec.ServiceAccountName, err)
	}
	c.tokens[audience], c.secrets[issued.Status.Token] = issued.Status.Token, true
	return issued.Status.Token, nil
}

// SecretValues returns the tokens and the Secrets' values that the container has been given.
func (c *Container) SecretValues() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.secrets))
}

// source is a Secret or a ConfigMap that the container refers to.
type source struct {
	kind, name string
	optional   *bool
}

func secretSource(name string, optional *bool) source    { return source{"Secret", name, optional} }
func configMapSource(name string, optional *bool) source { return source{"ConfigMap", name, optional} }

func (s source) isOptional() bool { return s.optional != nil && *s.optional }

// read returns no data for an optional source that does not exist.
func (c *Container) read(ctx context.Context, from source) (data map[string][]byte, err error) {
	if from.kind == "Secret" {
		data, err = c.readSecret(ctx, from.name)
	} else {
		data, err = c.readConfigMap(ctx, from.name)
	}
	switch {
	case !apierrors.IsNotFound(err):
		return data, err
	case from.isOptional():
		return nil, nil
	}
	return nil, fmt.Errorf("the %s %s/%s does not exist", from.kind, c.Pod.Namespace, from.name)
}

// readKeys is read for a reference to single keys, which must exist unless the source is optional.
func (c *Container) readKeys(ctx context.Context, from source, keys ...string) (map[string][]byte, error) {
	data, err := c.read(ctx, from)
	if err != nil || from.isOptional() {
		return data, err
	}
	for _, key := range keys {
		if _, found := data[key]; !found {
			return nil, fmt.Errorf("the %s %s/%s has no key %q", from.kind, c.Pod.Namespace, from.name, key)
		}
	}
	return data, nil
}

func (c *Container) readSecret(ctx context.Context, name string) (map[string][]byte, error) {
	secret, err := c.core.Secrets(c.Pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, value := range secret.Data {
		c.secrets[string(value)] = true
	}
	return secret.Data, nil
}

func (c *Container) readConfigMap(ctx context.Context, name string) (map[string][]byte, error) {
	configMap, err := c.core.ConfigMaps(c.Pod.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return data, nil
}
