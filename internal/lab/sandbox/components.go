package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/internal/lab/process"
)

const componentsKubeconfig = "components.kubeconfig"

func (s *Sandbox) startEtcd(ctx context.Context, clientPort, peerPort int) (err error) {
	s.etcdPort = clientPort
	// Client certificates keep the machine's other users out of the cluster's data.
	s.etcd, err = s.launch(etcd,
		"--data-dir=etcd-"+strconv.Itoa(clientPort), "--unsafe-no-fsync",
		"--listen-client-urls="+loopbackURL(clientPort), "--advertise-client-urls="+loopbackURL(clientPort),
		"--cert-file="+certFile, "--key-file="+keyFile, "--trusted-ca-file="+certFile, "--client-cert-auth",
		"--listen-peer-urls="+loopbackURL(peerPort), "--initial-advertise-peer-urls="+loopbackURL(peerPort),
		"--initial-cluster=default="+loopbackURL(peerPort),
		"--peer-cert-file="+certFile, "--peer-key-file="+keyFile, "--peer-trusted-ca-file="+certFile, "--peer-client-cert-auth",
	)
	if err != nil {
		return err
	}
	cert, key := []byte(s.credentials.certPEM), []byte(s.credentials.keyPEM)
	return awaitOK(ctx, s.etcd, "/health", &rest.Config{
		Host:            loopbackURL(clientPort),
		TLSClientConfig: rest.TLSClientConfig{CAData: cert, CertData: cert, KeyData: key},
	})
}

func (s *Sandbox) startAPIServer(ctx context.Context) error {
	// The server refuses to publish a loopback address as the kubernetes Service's endpoint.
	network := []string{"--bind-address=" + loopback, "--advertise-address=" + loopback, "--endpoint-reconciler-type=none"}
	if s.isolation != nil {
		network = []string{
			"--bind-address=0.0.0.0", "--advertise-address=" + NodeIP, // all addresses of the private network
			"--kubelet-preferred-address-types=InternalIP", "--kubelet-certificate-authority=" + certFile,
			"--kubelet-client-certificate=" + certFile, "--kubelet-client-key=" + keyFile,
		}
	}
	var admission string
	if s.enforceOwnerRights {
		admission = "OwnerReferencesPermissionEnforcement"
	}
	server, err := s.launch(apiServer, append(slices.Concat(network, s.apiServerFlags),
		"--enable-admission-plugins="+admission,
		"--etcd-servers="+loopbackURL(s.etcdPort),
		"--etcd-cafile="+certFile, "--etcd-certfile="+certFile, "--etcd-keyfile="+keyFile,
		"--secure-port="+strconv.Itoa(s.apiPort),
		"--cert-dir=.", "--tls-cert-file="+certFile, "--tls-private-key-file="+keyFile,
		"--token-auth-file="+tokenFile, "--authorization-mode=RBAC",
		"--service-account-key-file="+signingKeyFile, "--service-account-signing-key-file="+signingKeyFile,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-cluster-ip-range="+serviceRange, "--allow-privileged",
	)...)
	if err != nil {
		return err
	}
	s.apiServer = server
	return awaitOK(ctx, server, "/readyz", s.Config())
}

func (s *Sandbox) startControllers(ctx context.Context, extraFlags []string) error {
	config := s.Config()
	config.BearerToken = s.credentials.controllersToken
	if err := WriteKubeconfig(filepath.Join(s.stateDir(), componentsKubeconfig), config, ""); err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(s.Config())
	if err != nil {
		return err
	}
	// This ConfigMap's owner does not exist, so its deletion shows that the garbage collector is running.
	orphan, err := core.ConfigMaps(metav1.NamespaceSystem).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Name:            "sandbox-orphan",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "absent", UID: uuid.NewUUID()}},
	}}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("probing the garbage collector: %w", err)
	}
	s.controllers, err = s.launch(controllerManager, append(slices.Clone(extraFlags),
		"--kubeconfig="+componentsKubeconfig, "--leader-elect=false", "--secure-port=0",
		"--service-account-private-key-file="+signingKeyFile, "--root-ca-file="+certFile,
		"--kube-api-qps=1000", "--kube-api-burst=2000",
		// The default is a folder under /usr, which it would create.
		"--flex-volume-plugin-dir=volume-plugins",
	)...)
	if err != nil {
		return err
	}
	return s.controllers.Await(ctx, func(ctx context.Context) error {
		if _, err := core.ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{}); err != nil {
			return err
		}
		if _, err := core.ConfigMaps(orphan.Namespace).Get(ctx, orphan.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the garbage collector is not running"), err)
		}
		return nil
	})
}

// launch runs a component in the state folder, which the flags' paths are relative to.
func (s *Sandbox) launch(name string, args ...string) (*process.Process, error) {
	cmd := exec.Command(cmp.Or(s.binaries[name], name), args...)
	cmd.Dir = s.stateDir()
	cmd.Env = slices.DeleteFunc(os.Environ(), configuresComponent)
	return process.Start(cmd, filepath.Join(s.dir, name+".log"))
}

// configuresComponent reports whether a NAME=value would reconfigure a component,
// or point it at another cluster or a proxy.
func configuresComponent(variable string) bool {
	name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
	return strings.HasPrefix(name, "ETCD_") || strings.HasPrefix(name, "KUBE") || strings.HasSuffix(name, "_PROXY")
}

// awaitOK waits for a health endpoint. Only this sandbox has the certificate, so another
// program that has taken the port cannot be mistaken for the process.
func awaitOK(ctx context.Context, p *process.Process, path string, config *rest.Config) error {
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return err
	}
	return p.Await(ctx, func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+path, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s answers %s", path, response.Status)
		}
		return nil
	})
}
