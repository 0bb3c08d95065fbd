// Package process runs a child in a process group of its own, with its output in a log file.
package process

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	readyTimeout = 3 * time.Minute
	probeTimeout = 2 * time.Second
	probePause   = 50 * time.Millisecond
	tailLines    = 15
	tailBytes    = 8 << 10
)

// Process is a child in a process group of its own, whose output goes to a log file.
type Process struct {
	cmd      *exec.Cmd
	logPath  string
	logStart int64 // where this process's output begins
	exited   chan struct{}
	exitErr  error // set before exited is closed
}

// Start appends the command's output to the log file. Unless the command has attributes of its own,
// Ctrl-C does not reach it, and on Linux it dies with this process.
func Start(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{cmd: cmd, logPath: logPath, exited: make(chan struct{})}
	p.logStart, err = log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = log, log
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = Attributes()
	}

	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the forking thread ends, so that
		// thread is kept from other goroutines for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.exitErr = cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait waits for the process to end, and returns an error unless it succeeded.
func (p *Process) Wait() error {
	<-p.exited
	return p.exitErr
}

// Kill ends the process and its own children, and waits for it.
func (p *Process) Kill() {
	select {
	case <-p.exited:
	default:
		KillGroup(p.cmd.Process)
		<-p.exited
	}
}

// Await repeats the probe until it passes, and gives up as soon as the process exits.
func (p *Process) Await(ctx context.Context, probe func(context.Context) error) error {
	var probeErr error
	err := wait.PollUntilContextTimeout(ctx, probePause, readyTimeout, true, func(context.Context) (bool, error) {
		select {
		case <-p.exited:
			return false, p.Failure(fmt.Sprintf("ended before it was ready (%s)", p.cmd.ProcessState))
		default:
		}
		// The probe does not use the poll's context, so that its last error is not just the poll's timeout.
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		probeErr = probe(probeCtx)
		return probeErr == nil, nil
	})
	switch {
	case !wait.Interrupted(err):
		return err
	case ctx.Err() != nil:
		return fmt.Errorf("waiting for %s: %w", filepath.Base(p.cmd.Path), ctx.Err())
	}
	return p.Failure(fmt.Sprintf("is not ready after %s (%v)", readyTimeout, probeErr))
}

// Failure returns an error that says what the process did, and shows the end of its log.
func (p *Process) Failure(what string) error {
	return fmt.Errorf("%s %s; its log ends:\n%s", p.cmd.Path, what, p.LogTail())
}

// LogTail returns the last lines that the process wrote, indented.
func (p *Process) LogTail() string {
	log, err := p.readEndOfLog()
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	return "    " + strings.Join(lines[max(0, len(lines)-tailLines):], "\n    ")
}

func (p *Process) readEndOfLog() ([]byte, error) {
	log, err := os.Open(p.logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(log, max(p.logStart, info.Size()-tailBytes), tailBytes))
}

// ExitCode follows the shell's convention for signals.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
