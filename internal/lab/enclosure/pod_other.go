//go:build !linux

package enclosure

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"

	"github.com/operator-chaos/operator-chaos/internal/lab/process"
)

var errNeedsLinux = errors.New("only Linux has namespaces")

type network struct{}

func ownProgram() (string, error) { return os.Executable() }

func supervisorAttributes(bool) *syscall.SysProcAttr { return process.Attributes() }

func enter(*Pod) error { return errNeedsLinux }

func newNetwork(*exec.Cmd) (*network, error) { return nil, errNeedsLinux }

func (*network) forward(string) error { return errNeedsLinux }

func (*network) dial(int) (net.Conn, error) { return nil, errNeedsLinux }

func (*network) close() {}
