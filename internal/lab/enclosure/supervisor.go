package enclosure

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/operator-chaos/operator-chaos/internal/lab/process"
)

const (
	// supervisorName is the supervisor's only argument, and so the name that ps shows.
	supervisorName = "operator-chaos-supervisor"
	terminateOrder = "terminate"
	// exitCannotRun is what a shell returns for a command that it cannot run.
	exitCannotRun = 127
)

// Start runs the same program again as the supervisor of each child, because only a new process can enter new namespaces,
// and only a second process can clean up after kill -9. That process must not reach main, which may be a test's.
func init() {
	if len(os.Args) != 1 || os.Args[0] != supervisorName {
		return
	}
	code, err := supervise(json.NewDecoder(os.Stdin))
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = exitCannotRun
	}
	os.Exit(code)
}

func supervise(orders *json.Decoder) (int, error) {
	var spec Spec
	if err := orders.Decode(&spec); err != nil {
		return 0, err
	}
	if spec.Pod != nil {
		if err := enter(spec.Pod); err != nil {
			return 0, err
		}
	}
	if spec.Path == "" { // Check only wants to know that it got this far.
		return 0, nil
	}
	// A nil Env would mean this process's own environment.
	program := &exec.Cmd{Path: spec.Path, Args: spec.Args, Env: append([]string{}, spec.Env...), Dir: spec.Dir, Stdout: os.Stdout, Stderr: os.Stderr}
	runtime.LockOSThread() // The parent-death signal is tied to the thread that starts the program.
	program.SysProcAttr = process.Attributes()
	if err := program.Start(); err != nil {
		return 0, err
	}
	go func() {
		for order := ""; orders.Decode(&order) == nil; {
			process.TerminateGroup(program.Process)
		}
		process.KillGroup(program.Process)
	}()
	if err := program.Wait(); program.ProcessState == nil {
		return 0, err
	}
	process.KillGroup(program.Process)
	return process.ExitCode(program.ProcessState.Sys().(syscall.WaitStatus)), nil
}
