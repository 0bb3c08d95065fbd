package cli

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/processtest"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestAnAuditThatIsEndedLeavesNoProcess(t *testing.T) {
	t.Parallel()
	sandboxtest.SkipIfShort(t)
	for signal, code := range map[syscall.Signal]int{syscall.SIGINT: reports.ExitInconclusive, syscall.SIGKILL: -1} {
		folder := t.TempDir()
		assert.NilError(t, os.WriteFile(filepath.Join(folder, "web.yaml"), refoperator.Sample("web", refoperator.Spec{}), 0o600))
		audit := exec.CommandContext(t.Context(), "operator-chaos", "audit", "--install", "-", "--resource", "web.yaml", "--", "operator-chaos", demoOperatorCommandName)
		audit.Dir, audit.Stdin, audit.Env = folder, strings.NewReader(refoperator.Manifests()), append(os.Environ(), "TMPDIR="+folder, "XDG_STATE_HOME="+folder)
		stderr, err := audit.StderrPipe()
		assert.NilError(t, err)
		assert.NilError(t, audit.Start())
		for lines := bufio.NewScanner(stderr); !strings.HasPrefix(lines.Text(), "learning"); {
			last := lines.Text()
			assert.Assert(t, lines.Scan(), "it ended with: %s", last)
		}
		started := processtest.Descendants(t, audit.Process.Pid)
		assert.Assert(t, len(started) >= 4, "etcd, the API server, the controller manager and the operator")
		assert.NilError(t, audit.Process.Signal(signal))
		_ = audit.Wait()
		assert.Equal(t, audit.ProcessState.ExitCode(), code)
		processtest.AwaitEnded(t, started)
	}
}
