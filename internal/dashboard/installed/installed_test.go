//go:build linux

// Package installed_test tests the dashboard as the manifests install it: as a pod on a real node.
package installed_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/client-go/util/cert"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/incluster/manifests"
	"github.com/operator-chaos/operator-chaos/internal/testing/nodetest"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

func TestMain(m *testing.M) { os.Exit(nodetest.Main(m)) }

func TestThePodServesTLSAndActsAsItsCaller(t *testing.T) {
	const image, name = "operator-chaos:test", "operator-chaos-dashboard"
	config := nodetest.Require(t).Config()
	nodetest.Program(t, image, "cmd/operator-chaos")
	assert.NilError(t, manifests.Apply(t.Context(), config, manifests.Values{
		"image": image, "controller.replicas": 0, "webhook.enabled": false, "dashboard.tlsSecret": name,
	}))
	core, namespace := sandboxtest.Client(t, config).CoreV1(), nodetest.Namespace(t)
	certificate, key, err := cert.GenerateSelfSignedCertKey(name, nil, nil)
	assert.NilError(t, err)
	_, err = core.Secrets(backup.SystemNamespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Type: corev1.SecretTypeTLS, Data: map[string][]byte{corev1.TLSCertKey: certificate, corev1.TLSPrivateKeyKey: key},
	}, metav1.CreateOptions{})
	assert.NilError(t, err)
	sandboxtest.Apply(t, namespace, `apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: viewer}
roleRef: {kind: ClusterRole, name: operator-chaos-viewer}
subjects: [{kind: ServiceAccount, name: default}]`)
	token, err := core.ServiceAccounts(namespace).CreateToken(t.Context(), "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	assert.NilError(t, err)

	pod, roots := nodetest.Available(t, backup.SystemNamespace, name)[0], x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: name}}}
	status := func(path, token string) int {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("https://%s:8080%s", pod.Status.PodIP, path), nil)
		assert.NilError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := client.Do(request)
		assert.NilError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	for _, path := range []string{"/api/v1/experiments?namespace=", "/views/overview?namespace="} {
		assert.Equal(t, status(path+namespace, token.Status.Token), http.StatusOK)
		assert.Equal(t, status(path+"default", token.Status.Token), http.StatusForbidden)
		assert.Equal(t, status(path+namespace, ""), http.StatusUnauthorized)
	}
}

func TestByDefaultOnlyAForwardedPortReachesThePod(t *testing.T) {
	const image, name = "operator-chaos:test", "operator-chaos-dashboard"
	config := nodetest.Require(t).Config()
	nodetest.Program(t, image, "cmd/operator-chaos")
	assert.NilError(t, manifests.Apply(t.Context(), config, manifests.Values{"image": image, "controller.replicas": 0, "webhook.enabled": false}))
	typed := sandboxtest.Client(t, config)
	var pod corev1.Pod
	sandboxtest.Await(t, "a pod with no certificate", func() bool {
		pod = nodetest.Available(t, backup.SystemNamespace, name)[0]
		return len(pod.Spec.Containers[0].VolumeMounts) == 1
	})

	transport, upgrader, err := spdy.RoundTripperFor(config)
	assert.NilError(t, err)
	address := typed.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	sandboxtest.Eventually(t, func() error {
		ready, stop, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		defer close(stop)
		forwarder, err := portforward.NewOnAddresses(spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, address), []string{"127.0.0.1"}, []string{":8080"}, stop, ready, nil, nil)
		assert.NilError(t, err)
		go func() { ended <- forwarder.ForwardPorts() }()
		select {
		case err := <-ended:
			return err
		case <-ready:
		}
		ports, err := forwarder.GetPorts()
		assert.NilError(t, err)
		response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/healthz", ports[0].Local))
		if err != nil {
			return err
		}
		assert.Check(t, response.StatusCode == http.StatusOK, response.Status)
		return response.Body.Close()
	})
	_, err = net.Dial("tcp", net.JoinHostPort(pod.Status.PodIP, "8080"))
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
}
