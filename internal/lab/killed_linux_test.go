package lab_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/testing/processtest"
)

func TestKillingTheToolLeavesNoProcess(t *testing.T) {
	needEnclosure(t)
	if os.Getenv(roleVariable) == "tool" {
		from := widgets(t)
		// The operator is the child of a script, as it is under `go run`.
		from.Command = []string{"sh", "-c", from.Command[0] + " & wait"}
		start(t, from, lab.Options{})
		fmt.Println("ready")
		<-t.Context().Done()
	}
	t.Parallel()
	tool := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	tool.Env = append(os.Environ(), roleVariable+"=tool", "TMPDIR="+t.TempDir())
	stdout, err := tool.StdoutPipe()
	assert.NilError(t, err)
	assert.NilError(t, tool.Start())
	t.Cleanup(func() { _ = tool.Process.Kill() }) // The test may fail before it gets that far.
	line, err := bufio.NewReader(stdout).ReadString('\n')
	assert.NilError(t, err)
	assert.Equal(t, line, "ready\n")

	family := processtest.Descendants(t, tool.Process.Pid)
	assert.Equal(t, len(family), 6, "the control plane's three, the supervisor, the script and the operator")
	assert.NilError(t, tool.Process.Kill())
	assert.ErrorContains(t, tool.Wait(), "killed")
	processtest.AwaitEnded(t, family)
}
