package process

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"
)

func TestChildHasItsOwnGroupAndDiesWithItsParent(t *testing.T) {
	if log := os.Getenv("PROCESS_TEST_CHILD_LOG"); log != "" { // this is the parent to be killed
		p, err := Start(exec.Command("sleep", "60"), log)
		assert.NilError(t, err)
		fmt.Println(p.cmd.Process.Pid)
		<-p.exited
		return
	}
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "PROCESS_TEST_CHILD_LOG="+filepath.Join(t.TempDir(), "log"))
	stdout, err := parent.StdoutPipe()
	assert.NilError(t, err)
	assert.NilError(t, parent.Start())
	var child int
	_, err = fmt.Fscan(stdout, &child)
	assert.NilError(t, err)
	group, err := syscall.Getpgid(child)
	assert.Check(t, err)
	assert.Check(t, group == child)

	assert.NilError(t, parent.Process.Kill())
	assert.ErrorContains(t, parent.Wait(), "killed")
	poll.WaitOn(t, func(poll.LogT) poll.Result {
		// In a container with no init, it stays a zombie.
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", child)); err != nil || strings.Contains(string(stat), ") Z ") {
			return poll.Success()
		}
		return poll.Continue("process %d outlived its parent", child)
	})
}
