// Package sandbox starts and stops a real Kubernetes control plane on loopback:
// etcd, kube-apiserver and kube-controller-manager. Inside Isolate it can have a
// real node too.
package sandbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/operator-chaos/operator-chaos/internal/lab/process"
)

// Options configures Start. The zero value works.
type Options struct {
	// Dir receives the kubeconfig, the logs and the state; Stop leaves only the logs.
	// When empty, it is a temporary folder that Stop removes.
	Dir string
	// Progress is called with a line of text that says what Start is waiting for.
	Progress func(string)
	// BeforeControllers runs once the API server is ready. Install CRDs here: a
	// garbage collector that is already running learns of them only every 30 s.
	BeforeControllers func(context.Context, *rest.Config) error
	// EnforceOwnerRights turns on the admission plugin OwnerReferencesPermissionEnforcement, as OpenShift does.
	EnforceOwnerRights bool
	// Dial, if set, makes the API server's connections to webhooks, Services, pods and kubelets. The address has
	// an IP of the cluster, or the host of a webhook's URL. Simulated nodes use it in place of a network.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// AuditedUser, if set, has their requests written to AuditLog, without the bodies.
	AuditedUser string
	// ControllerFlags are added to those of kube-controller-manager.
	ControllerFlags []string
	// Node adds a scheduler, a kubelet, kube-proxy and containerd. A node can start only inside
	// Isolate, and only once. Its pods end when Isolate does.
	Node bool
	// Images maps image names to folders. Start loads each folder as an image, as LoadImage does.
	Images map[string]string
}

// Sandbox is a running control plane.
type Sandbox struct {
	dir                string
	temporary          bool
	attached           bool       // another process owns it
	isolation          *isolation // nil if there is no node
	binaries           binaries
	credentials        credentials
	enforceOwnerRights bool
	apiServerFlags     []string
	egress             *http.Server // nil without Options.Dial
	etcdPort           int
	apiPort            int

	mu                           sync.Mutex
	stopped                      bool
	etcd, apiServer, controllers *process.Process
	nodeProcesses                []*process.Process
}

// Start returns once the API server and the controllers work. The context bounds
// only the start: the sandbox runs until Stop.
func Start(ctx context.Context, opts Options) (*Sandbox, error) {
	if opts.Progress == nil {
		opts.Progress = func(string) {}
	}
	s := &Sandbox{enforceOwnerRights: opts.EnforceOwnerRights}
	if opts.Node {
		s.isolation = unusedIsolation.Swap(nil)
		if s.isolation == nil {
			return nil, errors.New("sandbox: a node starts only inside Isolate, and only once")
		}
		if err := checkSharedWithHost(cmp.Or(opts.Dir, s.isolation.tempDir)); err != nil {
			return nil, fmt.Errorf("sandbox: %w", err)
		}
	}
	if err := s.claim(opts.Dir); err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	if err := s.start(ctx, opts); err != nil {
		return nil, fmt.Errorf("sandbox: %w", errors.Join(err, s.Stop()))
	}
	return s, nil
}

// Attach returns the sandbox that another process runs, given the path of its kubeconfig.
// Only that process can restart or stop it.
func Attach(kubeconfig string) (*Sandbox, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	s := &Sandbox{dir: filepath.Dir(kubeconfig), attached: true}
	s.credentials = credentials{certPEM: string(config.CAData), adminToken: config.BearerToken}
	_, err = os.Stat(filepath.Join(s.stateDir(), tokenFile))
	if err == nil {
		s.apiPort, err = strconv.Atoi(strings.TrimPrefix(config.Host, "https://"+loopback+":"))
	}
	if err != nil {
		return nil, fmt.Errorf("sandbox: %s is not the kubeconfig of a running sandbox", kubeconfig)
	}
	return s, nil
}

// claim takes the folder for this sandbox, unless that would overwrite a
// kubeconfig or another sandbox's state.
func (s *Sandbox) claim(dir string) (err error) {
	s.temporary = dir == ""
	if s.temporary {
		parent := ""
		if s.isolation != nil {
			parent = s.isolation.tempDir
		}
		dir, err = os.MkdirTemp(parent, "operator-chaos-sandbox-")
		if err != nil {
			return err
		}
	}
	s.dir, err = filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	for _, path := range []string{s.Kubeconfig(), s.stateDir()} {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is in the way: choose another folder, or remove it if a killed sandbox left it", path)
		}
	}
	return os.Mkdir(s.stateDir(), 0o700)
}

func (s *Sandbox) start(ctx context.Context, opts Options) (err error) {
	needed := controlPlane
	if opts.Node {
		needed = wholeCluster
	}
	s.binaries, err = needed.find(ctx, opts.Progress)
	if err != nil {
		return err
	}
	s.credentials, err = writeCredentials(s.stateDir())
	if err != nil {
		return err
	}
	if err := errors.Join(s.startEgress(opts.Dial), s.configureAudit(opts.AuditedUser)); err != nil {
		return err
	}
	opts.Progress("starting etcd and kube-apiserver")
	if err := onFreePorts(func(ports []int) error { return s.startEtcd(ctx, ports[0], ports[1]) }); err != nil {
		return err
	}
	if err := onFreePorts(func(ports []int) error {
		s.apiPort = ports[0]
		if opts.Node {
			s.apiPort = s.isolation.port()
		}
		return s.startAPIServer(ctx)
	}); err != nil {
		return err
	}
	if err := WriteKubeconfig(s.Kubeconfig(), s.Config(), "default"); err != nil {
		return err
	}
	if opts.BeforeControllers != nil {
		if err := opts.BeforeControllers(ctx, s.Config()); err != nil {
			return err
		}
	}
	opts.Progress("starting kube-controller-manager")
	if err := s.startControllers(ctx, opts.ControllerFlags); err != nil || !opts.Node {
		return err
	}
	opts.Progress("starting containerd, kube-scheduler, kubelet and kube-proxy")
	if err := s.startNode(ctx); err != nil {
		return err
	}
	for name, dir := range opts.Images {
		if err := s.LoadImage(ctx, name, dir); err != nil {
			return err
		}
	}
	return s.shareWithSudoUser()
}

// Config returns a new administrator's config, with no client-side throttling.
// Its address is 127.0.0.1, which Go never sends through an HTTP proxy.
func (s *Sandbox) Config() *rest.Config {
	return &rest.Config{
		Host:            loopbackURL(s.apiPort),
		BearerToken:     s.credentials.adminToken,
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(s.credentials.certPEM)},
		QPS:             -1,
	}
}

// Certificate returns the API server's own certificate. A proxy that serves it is trusted by every client of the sandbox.
func (s *Sandbox) Certificate() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(s.credentials.certPEM), []byte(s.credentials.keyPEM))
}

// Kubeconfig returns the path of the administrator's kubeconfig.
func (s *Sandbox) Kubeconfig() string { return filepath.Join(s.dir, "kubeconfig") }

func (s *Sandbox) stateDir() string { return filepath.Join(s.dir, "state") }

// RestartAPIServer kills the API server, calls whileDown (if not nil), starts the
// server on the same port and waits until it is ready. whileDown must not call Stop.
func (s *Sandbox) RestartAPIServer(ctx context.Context, whileDown func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attached {
		return errors.New("sandbox: cannot restart an API server that another process runs")
	}
	if s.stopped {
		return errors.New("sandbox: cannot restart the API server after Stop")
	}
	s.apiServer.Kill()
	if whileDown != nil {
		whileDown()
	}
	return s.startAPIServer(ctx)
}

// Stop ends the processes and discards the cluster. It is safe to repeat.
func (s *Sandbox) Stop() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped || s.attached {
		return nil
	}
	s.stopped = true
	// No state is kept, so a graceful shutdown would only cost time.
	for _, p := range append(s.nodeProcesses, s.controllers, s.apiServer, s.etcd) {
		if p != nil {
			p.Kill()
		}
	}
	if s.egress != nil {
		_ = s.egress.Close() // Its only client has just been killed.
	}
	if s.temporary {
		return os.RemoveAll(s.dir)
	}
	return errors.Join(os.RemoveAll(s.stateDir()), os.RemoveAll(s.Kubeconfig()))
}
