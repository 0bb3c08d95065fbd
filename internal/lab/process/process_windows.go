package process

import (
	"os"
	"syscall"
)

// Attributes gives a child its own group, so that Ctrl-C reaches only the tool.
func Attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// KillGroup kills only the leader, because Windows cannot kill a group.
func KillGroup(leader *os.Process) {
	_ = leader.Kill() // fails only if it has just ended
}

// TerminateGroup is KillGroup, because Windows has no SIGTERM.
func TerminateGroup(leader *os.Process) { KillGroup(leader) }
