package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/operator-chaos/operator-chaos/internal/lab/relay"
)

// ErrNested is what Isolate returns to a process that was started inside it.
var ErrNested = errors.New("this is already inside a node: start another from the host")

// isolation holds what a process inside Isolate was given by the host.
type isolation struct {
	// hostListener listens on the host's loopback address. The API server uses the same port inside,
	// so that one kubeconfig works on both sides.
	hostListener net.Listener
	// tempDir is removed when Isolate ends, even if it is killed.
	tempDir string
}

// unusedIsolation is set inside Isolate, and cleared when a node starts there.
var unusedIsolation atomic.Pointer[isolation]

func (i *isolation) port() int { return i.hostListener.Addr().(*net.TCPAddr).Port }

// checkSharedWithHost refuses a folder in which the host would not see the kubeconfig.
func checkSharedWithHost(dir string) error {
	dir, err := filepath.Abs(dir)
	for _, private := range []string{"/run/", "/var/run/", "/var/lib/", "/var/log/"} {
		if strings.HasPrefix(dir+"/", private) {
			return fmt.Errorf("cannot use %s, because the node has a %s of its own: choose another folder, or set TMPDIR", dir, private)
		}
	}
	return err
}

// shareWithSudoUser lets the user who ran sudo read the kubeconfig from their own shell.
func (s *Sandbox) shareWithSudoUser() error {
	uid, err := strconv.Atoi(os.Getenv("SUDO_UID"))
	if err != nil {
		return nil
	}
	for _, dir := range []string{s.isolation.tempDir, s.dir} {
		info, err := os.Stat(dir)
		if err != nil {
			return err
		}
		// Other users may enter the folder but not list it, and each file in it stays private.
		if err := os.Chmod(dir, info.Mode()|0o011); err != nil {
			return err
		}
	}
	return os.Lchown(s.Kubeconfig(), uid, -1)
}

// relay forwards connections from the host to the API server, until hostListener is closed.
func (i *isolation) relay() {
	relay.Serve(i.hostListener, net.JoinHostPort(loopback, strconv.Itoa(i.port())))
}
