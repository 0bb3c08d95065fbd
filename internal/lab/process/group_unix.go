//go:build unix

package process

import (
	"os"
	"syscall"
)

// KillGroup kills a process that leads a group, and the rest of that group.
func KillGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGKILL) // fails only if the group has just ended
}

// TerminateGroup asks a process that leads a group to end, and the rest of that group too.
func TerminateGroup(leader *os.Process) {
	_ = syscall.Kill(-leader.Pid, syscall.SIGTERM) // fails only if the group has just ended
}
