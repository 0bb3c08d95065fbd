// Package enclosure runs a local program the way that a pod runs a container. On Linux the program gets its own
// mounts, network, host name and process tree, and that needs no root. Everywhere, it ends when this process does.
//
// An enclosure prevents accidents. It is not a security boundary.
package enclosure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/lab/process"
)

// Spec describes a program to run.
type Spec struct {
	// Path is the program's absolute path. Args begins with its name.
	Path string
	Args []string
	Env  []string
	Dir  string
	// Pod is nil for a program that shares the machine's files and network.
	Pod *Pod
}

// Pod is what a program sees in place of the machine. Its network has no route out.
type Pod struct {
	Hostname string
	// IP is the address that it has besides 127.0.0.1.
	IP string
	// Mounts are added to the machine's files. Their targets need not exist, and are not created on the machine.
	Mounts []Mount
	// Visible lists paths of the machine that stay where they are, even if a mount covers their folder.
	Visible []string
	// Hidden lists files and folders of the machine that look empty.
	Hidden []string
	// Connections to the address Listen inside are passed on to the address Forward outside.
	Listen, Forward string
	// Scratch is a folder of the machine in which the new root is put together.
	Scratch string
}

// Mount shows the machine's file or folder Source at Target.
type Mount struct{ Source, Target string }

// Process is a running program.
type Process struct {
	*process.Process
	// orders is the supervisor's standard input. The kernel closes it if this process is killed.
	orders  io.WriteCloser
	network *network // nil without a Pod
}

// Start runs the program, with its output appended to the log file.
func Start(spec Spec, logPath string) (*Process, error) {
	self, err := ownProgram()
	if err != nil {
		return nil, err
	}
	supervisor := &exec.Cmd{Path: self, Args: []string{supervisorName}, SysProcAttr: supervisorAttributes(spec.Pod != nil)}
	p := &Process{}
	if spec.Pod != nil {
		p.network, err = newNetwork(supervisor)
		if err != nil {
			return nil, err
		}
	}
	if err := p.start(supervisor, spec, logPath); err != nil {
		p.network.close()
		return nil, err
	}
	go func() {
		<-p.Exited()
		p.network.close()
	}()
	return p, nil
}

func (p *Process) start(supervisor *exec.Cmd, spec Spec, logPath string) (err error) {
	p.orders, err = supervisor.StdinPipe()
	if err == nil {
		p.Process, err = process.Start(supervisor, logPath)
	}
	for _, inherited := range supervisor.ExtraFiles {
		inherited.Close()
	}
	if err != nil {
		return err
	}
	// The spec does not go into arguments, because other users can read those.
	err = json.NewEncoder(p.orders).Encode(spec)
	if err == nil && spec.Pod != nil {
		err = p.network.forward(spec.Pod.Forward)
	}
	if err != nil {
		p.Kill()
		return p.Failure(fmt.Sprintf("could not be set up (%v)", err))
	}
	return nil
}

// Check says why programs cannot have a Pod on this machine, or returns nil if they can. It tries one in the scratch folder.
func Check(scratch string) error {
	log, err := os.CreateTemp(scratch, "check-*.log")
	if err != nil {
		return err
	}
	defer os.Remove(log.Name())
	defer log.Close()
	p, err := Start(Spec{Pod: &Pod{Hostname: "check", IP: "192.0.2.1", Listen: "192.0.2.2:443", Scratch: scratch}}, log.Name())
	if err == nil {
		return p.Wait()
	}
	if said, _ := io.ReadAll(log); len(said) > 1 {
		return errors.New(string(said[:len(said)-1]))
	}
	return err
}

// Dial connects to a TCP port of the program. Without a Pod, that is a port of the machine's loopback address.
func (p *Process) Dial(ctx context.Context, port int) (net.Conn, error) {
	if p.network != nil {
		return p.network.dial(port)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", loopbackAddress(port))
}

func loopbackAddress(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Stop sends the program SIGTERM, and kills it if it still runs after the grace period or at the end of the context.
func (p *Process) Stop(ctx context.Context, grace time.Duration) {
	_ = json.NewEncoder(p.orders).Encode(terminateOrder) // This fails only if it has already ended.
	select {
	case <-p.Exited():
	case <-ctx.Done():
	case <-time.After(grace):
	}
	p.Kill()
}

// Kill ends the program and its children with SIGKILL, and waits for that.
func (p *Process) Kill() {
	p.orders.Close()
	<-p.Exited()
}
