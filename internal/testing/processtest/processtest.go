// Package processtest helps tests show that no process is left behind. It needs Linux's /proc.
package processtest

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"
)

// Descendants returns the children of a process, their children, and so on.
func Descendants(t *testing.T, pid int) (found []procfs.Proc) {
	t.Helper()
	all, err := procfs.AllProcs()
	assert.NilError(t, err)
	for _, candidate := range all {
		if stat, err := candidate.Stat(); err == nil && stat.PPID == pid {
			found = append(append(found, candidate), Descendants(t, candidate.PID)...)
		}
	}
	return found
}

// AwaitEnded waits until each process is gone, or is a zombie, as it stays in a container with no init.
func AwaitEnded(t *testing.T, processes []procfs.Proc) {
	t.Helper()
	poll.WaitOn(t, func(poll.LogT) poll.Result {
		for _, process := range processes {
			if stat, err := process.Stat(); err == nil && stat.State != "Z" {
				return poll.Continue("%s (%d) still runs", stat.Comm, stat.PID)
			}
		}
		return poll.Success()
	}, poll.WithTimeout(time.Minute))
}
