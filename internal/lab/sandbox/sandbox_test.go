package sandbox

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"gotest.tools/v3/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/operator-chaos/operator-chaos/internal/lab/process"
)

// skipIfShort is sandboxtest.SkipIfShort, which this package cannot import.
func skipIfShort(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("this test needs a cluster, and -short starts none")
	}
}

func TestLifecycle(t *testing.T) {
	skipIfShort(t)
	t.Setenv("ETCD_DATA_DIR", t.TempDir()) // etcd refuses to start if it sees this beside the flag
	ctx, dir := t.Context(), filepath.Join(t.TempDir(), "new")
	defaultAccount := func(config *rest.Config) error {
		_, err := corev1client.NewForConfigOrDie(config).ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err
	}
	var beforeControllers error
	s, err := Start(ctx, Options{Dir: dir, Progress: func(line string) { t.Log(line) },
		BeforeControllers: func(_ context.Context, config *rest.Config) error {
			beforeControllers = defaultAccount(config)
			return nil
		}})
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, s.Stop()) })

	t.Run("the hook runs before the controllers", func(t *testing.T) {
		assert.ErrorType(t, beforeControllers, apierrors.IsNotFound)
		config, err := clientcmd.BuildConfigFromFlags("", s.Kubeconfig())
		assert.NilError(t, err)
		assert.NilError(t, defaultAccount(config))
	})

	t.Run("strangers are kept out", func(t *testing.T) {
		assert.Assert(t, defaultAccount(rest.AnonymousClientConfig(s.Config())) != nil)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(s.Config().CAData)
		noCertificate := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		response, err := noCertificate.Get(loopbackURL(s.etcdPort) + "/health")
		if err == nil {
			response.Body.Close()
			t.Fatal("etcd answered a client with no certificate")
		}
	})

	t.Run("files are private", func(t *testing.T) {
		if runtime.GOOS == "windows" {
			t.Skip("Windows has no mode bits")
		}
		for _, path := range []string{dir, s.Kubeconfig(), s.stateDir(), filepath.Join(dir, "etcd.log")} {
			info, err := os.Stat(path)
			assert.NilError(t, err)
			assert.Check(t, info.Mode().Perm()&0o077 == 0, "%s is %s", path, info.Mode())
		}
	})

	t.Run("its folder cannot be taken", func(t *testing.T) {
		_, err := Start(ctx, Options{Dir: dir})
		assert.ErrorContains(t, err, "is in the way")
		_, err = os.Stat(s.Kubeconfig())
		assert.NilError(t, err)
	})

	t.Run("another process can attach to it, but not restart or stop it", func(t *testing.T) {
		attached, err := Attach(s.Kubeconfig())
		assert.NilError(t, err)
		assert.Equal(t, attached.Kubeconfig(), s.Kubeconfig())
		assert.ErrorContains(t, attached.RestartAPIServer(ctx, nil), "another process runs")
		assert.NilError(t, attached.Stop())
		assert.NilError(t, defaultAccount(attached.Config()))
		_, err = os.Stat(s.Kubeconfig())
		assert.NilError(t, err)

		elsewhere := filepath.Join(t.TempDir(), "kubeconfig")
		assert.NilError(t, WriteKubeconfig(elsewhere, s.Config(), ""))
		_, err = Attach(elsewhere)
		assert.ErrorContains(t, err, "is not the kubeconfig of a running sandbox")
	})

	t.Run("a restart keeps the address and the data", func(t *testing.T) {
		configMaps := corev1client.NewForConfigOrDie(s.Config()).ConfigMaps("default")
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "kept"}}, metav1.CreateOptions{})
		assert.NilError(t, err)
		assert.NilError(t, s.RestartAPIServer(ctx, func() { assert.Check(t, defaultAccount(s.Config()) != nil) }))
		_, err = configMaps.Get(ctx, "kept", metav1.GetOptions{})
		assert.NilError(t, err)
	})

	t.Run("Stop leaves only the logs", func(t *testing.T) {
		assert.NilError(t, s.Stop())
		for _, p := range []*process.Process{s.etcd, s.apiServer, s.controllers} {
			select {
			case <-p.Exited():
			default:
				t.Error(p.Failure("still runs"))
			}
		}
		left, err := fs.Glob(os.DirFS(dir), "*")
		assert.NilError(t, err)
		assert.DeepEqual(t, left, []string{"etcd.log", "kube-apiserver.log", "kube-controller-manager.log"})
		assert.ErrorContains(t, s.RestartAPIServer(ctx, nil), "after Stop")
	})
}

func TestLostPortIsRetried(t *testing.T) {
	skipIfShort(t)
	s := &Sandbox{}
	assert.NilError(t, s.claim(""))
	t.Cleanup(func() { assert.Check(t, s.Stop()) })
	var err error
	s.binaries, err = controlPlane.find(t.Context(), func(line string) { t.Log(line) })
	assert.NilError(t, err)
	s.credentials, err = writeCredentials(s.stateDir())
	assert.NilError(t, err)
	rival, err := net.Listen("tcp", loopback+":0")
	assert.NilError(t, err)
	defer rival.Close()

	attempts := 0
	assert.NilError(t, onFreePorts(func(ports []int) error {
		if attempts++; attempts == 1 {
			ports[0] = rival.Addr().(*net.TCPAddr).Port
		}
		return s.startEtcd(t.Context(), ports[0], ports[1])
	}))
	assert.Assert(t, attempts >= 2)
}

func TestOtherFailuresAreNotRetried(t *testing.T) {
	attempts := 0
	err := onFreePorts(func([]int) error {
		attempts++
		return errors.New("unknown flag")
	})
	assert.Error(t, err, "unknown flag")
	assert.Equal(t, attempts, 1)
}
