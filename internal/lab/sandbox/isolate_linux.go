package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/operator-chaos/operator-chaos/internal/lab/process"
)

// A process cannot move all its threads into new namespaces, so the program is
// started again for each stage. The environment tells it which one it is.
const (
	stageVariable   = "OPERATOR_CHAOS_NODE_STAGE"
	tempDirVariable = "OPERATOR_CHAOS_NODE_TEMP"

	stageInit   = "init"   // process 1 of the namespaces, which cleans up at the end
	stageSetUp  = "setup"  // its child, which sets up mounts and the network
	stageInside = "inside" // the same child, once that is done

	self = "/proc/self/exe"

	initNamespaces = syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC
)

// These are the file descriptors that the stages inherit.
const (
	hostListenerFD = 3 + iota // a listener on the host's loopback
	cancelFD                  // a pipe that closes when the host's context ends
	hostAliveFD               // a pipe that closes when the host's process ends
)

// Isolate calls run in private network, mount, PID and cgroup namespaces, and returns its exit code.
// There is no route out of them, and Start can add a node there. Everything that run has started ends
// when run returns or when this process ends, even by kill -9.
//
// It does so by running this program again with the same arguments. The program must
// reach this call again, and do nothing before it that may not be repeated. Only the
// first process returns from it.
func Isolate(ctx context.Context, progress func(string), run func(context.Context) int) (code int, err error) {
	switch stage := os.Getenv(stageVariable); {
	case stage == stageInit && os.Getpid() == 1:
		code, err = runInit()
	case stage == stageSetUp && os.Getppid() == 1:
		err = setUpNamespaces(filepath.Base(os.Getenv(tempDirVariable)))
		if err == nil {
			err = errors.Join(os.Setenv(stageVariable, stageInside), syscall.Exec(self, os.Args, os.Environ()))
		}
	case stage == stageInside && isolated():
		code, err = runInside(ctx, run)
	default:
		return runOnHost(ctx, progress)
	}
	if err != nil {
		progress("isolating the node: " + err.Error())
		code = max(code, exitUnusable)
	}
	os.Exit(code)
	return code, nil
}

// exitUnusable is the tool's exit code for a cluster that cannot be used.
const exitUnusable = 3

// isolated reports whether this process, or an ancestor, runs inside Isolate.
func isolated() bool {
	_, err := os.Stat(nodeDir)
	return err == nil
}

// runOnHost is the first stage. It starts the init process and waits for it.
func runOnHost(ctx context.Context, progress func(string)) (int, error) {
	if isolated() {
		return 0, ErrNested
	}
	if err := CheckNode(); err != nil {
		return 0, err
	}
	// Nothing can be downloaded inside.
	if _, err := wholeCluster.find(ctx, progress); err != nil {
		return 0, err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	listenerFile, err := listener.File()
	if err != nil {
		return 0, err
	}
	defer listenerFile.Close()
	initProcess := stageCommand(stageInit, initNamespaces, listenerFile)
	var ends [2]*os.File
	for i := range ends {
		var theirs *os.File
		theirs, ends[i], err = os.Pipe()
		if err != nil {
			return 0, err
		}
		defer theirs.Close()
		defer ends[i].Close()
		initProcess.ExtraFiles = append(initProcess.ExtraFiles, theirs)
	}
	defer context.AfterFunc(ctx, func() { ends[0].Close() })()
	if err := initProcess.Run(); initProcess.ProcessState == nil {
		return 0, fmt.Errorf("isolating the node: %w", err)
	}
	return process.ExitCode(initProcess.ProcessState.Sys().(syscall.WaitStatus)), nil
}

func stageCommand(stage string, namespaces uintptr, inherited ...*os.File) *exec.Cmd {
	return &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), stageVariable+"="+stage),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, ExtraFiles: inherited,
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: namespaces},
	}
}

// runInit is process 1 of the namespaces. It outlives the process on the host, so that it can remove
// the cgroups and the temporary folder, which the kernel does not remove when the namespaces end.
func runInit() (code int, err error) {
	surviveSignals()
	syscall.CloseOnExec(hostAliveFD)
	tempDir, err := os.MkdirTemp("", cgroupPrefix)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(tempDir)) }()
	groups, err := createCgroups(filepath.Base(tempDir))
	defer func() { err = errors.Join(err, groups.remove()) }()
	if err != nil {
		return 0, err
	}

	child := stageCommand(stageSetUp, syscall.CLONE_NEWNS, os.NewFile(hostListenerFD, "host listener"), os.NewFile(cancelFD, "cancel"))
	child.Env = append(child.Env, tempDirVariable+"="+tempDir)
	if err := child.Start(); err != nil {
		return 0, err
	}
	// The child stays in the terminal's process group. This process leaves the group, so that it survives if the group is killed.
	err = syscall.Setpgid(0, 0)
	endAll := func() {
		_ = syscall.Kill(-1, syscall.SIGKILL) // reaches only this PID namespace, which may be empty
		groups.thaw()
	}
	go func() {
		awaitClose(hostAliveFD)
		endAll()
	}()
	for {
		var status syscall.WaitStatus
		switch pid, waitErr := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(waitErr, syscall.ECHILD):
			return code, err
		case pid == child.Process.Pid:
			code = process.ExitCode(status)
			endAll()
		}
	}
}

// surviveSignals removes the program's own signal handlers, because they may exit. It then catches
// the signals and does not ignore them, because the child would inherit an ignored signal.
func surviveSignals() {
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE} {
		if !signal.Ignored(sig) {
			signal.Reset(sig)
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// runInside is the last stage. It prepares for a node to start, and calls run.
func runInside(ctx context.Context, run func(context.Context) int) (int, error) {
	syscall.CloseOnExec(cancelFD)
	file := os.NewFile(hostListenerFD, "host listener")
	hostListener, err := net.FileListener(file)
	if err != nil {
		return 0, err
	}
	defer hostListener.Close()
	i := &isolation{hostListener: hostListener, tempDir: os.Getenv(tempDirVariable)}
	if err := errors.Join(file.Close(), os.Unsetenv(stageVariable), os.Unsetenv(tempDirVariable)); err != nil {
		return 0, err
	}
	unusedIsolation.Store(i)
	go i.relay()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		awaitClose(cancelFD)
		cancel()
	}()
	return run(ctx), nil
}

func awaitClose(pipe uintptr) {
	_, _ = io.Copy(io.Discard, os.NewFile(pipe, "pipe")) // an error also means that the writer is gone
}
