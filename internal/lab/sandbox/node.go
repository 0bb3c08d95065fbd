package sandbox

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// Each node has its own network and its own /run, so all nodes can use the same values.
const (
	// NodeName is the name of the Node.
	NodeName = "node"
	// NodeIP is where a process inside Isolate listens for pods and the API server.
	NodeIP = "10.88.0.1"
	// CRISocket is containerd's socket.
	CRISocket = "/run/containerd/containerd.sock"
)

const (
	containerd   = "containerd"
	bridge       = "node0"
	podRange     = "10.88.0.0/16"
	serviceRange = "10.96.0.0/12"
	nodeDir      = "/run/operator-chaos-node"

	schedulerPort = 10259
)

//go:embed nodeconfig
var nodeConfig embed.FS

// cniDir finds the CNI plugins where distributions put them, or returns "".
func cniDir() string {
	for _, dir := range []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"} {
		if (bundle{names: []string{"bridge", "host-local", "loopback"}}).in(dir) != nil {
			return dir
		}
	}
	return ""
}

func (s *Sandbox) writeNodeConfig() error {
	values := map[string]string{
		"NodeDir": nodeDir, "NodeIP": NodeIP, "Bridge": bridge, "PodRange": podRange, "CNIDir": cniDir(),
		"CRISocket": CRISocket, "PauseImage": pauseImage,
		"CertFile": filepath.Join(s.stateDir(), certFile), "KeyFile": filepath.Join(s.stateDir(), keyFile),
	}
	files, err := fs.Glob(nodeConfig, "nodeconfig/*")
	if err != nil {
		return err
	}
	for _, file := range files {
		var text strings.Builder
		if err := template.Must(template.ParseFS(nodeConfig, file)).Option("missingkey=error").Execute(&text, values); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(nodeDir, filepath.Base(file)), []byte(text.String()), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// startNode returns once pods can be scheduled and Services are routed.
func (s *Sandbox) startNode(ctx context.Context) error {
	if err := s.writeNodeConfig(); err != nil {
		return err
	}
	core, err := corev1client.NewForConfig(s.Config())
	if err != nil {
		return err
	}
	const kubeconfig, hostname = "--kubeconfig=" + componentsKubeconfig, "--hostname-override=" + NodeName
	sched, err := s.launch(scheduler, kubeconfig, "--leader-elect=false", "--bind-address="+loopback,
		"--tls-cert-file="+certFile, "--tls-private-key-file="+keyFile)
	if err != nil {
		return err
	}
	s.nodeProcesses = append(s.nodeProcesses, sched)
	if err := s.startOnNode(ctx, containerd, containerdAnswers, "--config="+nodeDir+"/containerd.toml"); err != nil {
		return err
	}
	if err := s.loadBaseImages(ctx); err != nil {
		return err
	}
	if err := s.startOnNode(ctx, kubelet, func(ctx context.Context) error { return nodeTakesPods(ctx, core) },
		kubeconfig, hostname, "--config="+nodeDir+"/kubelet.yaml", "--node-ip="+NodeIP); err != nil {
		return err
	}
	health := rest.AnonymousClientConfig(s.Config())
	health.Host = loopbackURL(schedulerPort)
	if err := awaitOK(ctx, sched, "/readyz", health); err != nil {
		return err
	}
	return s.startOnNode(ctx, kubeProxy, servicesAreRouted,
		kubeconfig, hostname, "--proxy-mode=nftables", "--masquerade-all", "--oom-score-adj=0", "--iptables-min-sync-period=0",
		// Any value but zero would change kernel settings that the node shares with the host.
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0")
}

func (s *Sandbox) startOnNode(ctx context.Context, name string, ready func(context.Context) error, args ...string) error {
	p, err := s.launch(name, args...)
	if err != nil {
		return err
	}
	s.nodeProcesses = append(s.nodeProcesses, p)
	return p.Await(ctx, ready)
}

func ctr(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "ctr", append([]string{"--address=" + CRISocket, "--namespace=k8s.io"}, args...)...)
}

func containerdAnswers(ctx context.Context) error { return dial(ctx, "unix", CRISocket) }

func servicesAreRouted(ctx context.Context) error {
	// A connection begun before the rules exist is never translated, so each try is short.
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	return dial(ctx, "tcp", APIServiceIP+":443")
}

func dial(ctx context.Context, network, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	return conn.Close()
}

func nodeTakesPods(ctx context.Context, core corev1client.NodesGetter) error {
	node, err := core.Nodes().Get(ctx, NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionTrue {
			return errors.New(condition.Message)
		}
	}
	// A new Node has a taint until it is seen to be ready.
	if len(node.Spec.Taints) > 0 {
		return fmt.Errorf("the node has the taint %s", node.Spec.Taints[0].Key)
	}
	return nil
}
