package sandbox

import (
	"fmt"
	"os/exec"
	"strings"
)

// output runs a short command. If the command fails, the error includes its output.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return string(out), fmt.Errorf("%s: %w: %s", cmd, err, strings.TrimSpace(string(out)))
	}
	return string(out), nil
}
