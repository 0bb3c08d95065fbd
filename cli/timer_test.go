package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

// timersWith returns the running timers that have the variable, such as KUBECONFIG=FILE, in their environment. It
// finds none on a system without /proc.
func timersWith(variable string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); !bytes.HasSuffix(line, []byte("\x00ttl-timer\x00")) {
			continue
		}
		environment, _ := os.ReadFile(filepath.Join(filepath.Dir(file), "environ"))
		if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(file))); err == nil && slices.Contains(strings.Split(string(environment), "\x00"), variable) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// leaveNoTimer makes a test wait for the timers that it started, and ends those of a test that has failed.
func leaveNoTimer(t testing.TB, variable string) {
	t.Cleanup(func() {
		defer func() {
			for _, pid := range timersWith(variable) {
				if process, err := os.FindProcess(pid); err == nil {
					_ = process.Kill()
				}
			}
		}()
		sandboxtest.Await(t, "the timers to exit", func() bool { return t.Failed() || len(timersWith(variable)) == 0 })
	})
}
