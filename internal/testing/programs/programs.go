// Package programs gives tests the programs that they run: those of this module, and those installed on the machine.
package programs

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
	"gotest.tools/v3/assert"
)

// OperatorChaos returns the path of an up-to-date operator-chaos.
func OperatorChaos(t testing.TB) string {
	t.Helper()
	return Build(t, "cmd/operator-chaos")
}

// Build builds the main package in a folder of this module, with env added to the environment, and returns the program's path.
//
// All tests build into the module's bin folder, as `make build` does. The go command leaves a program alone if it is
// up to date, so each program is linked only once, however many packages use it.
func Build(t testing.TB, folder string, env ...string) string {
	t.Helper()
	root := Root(t)
	once, _ := builds.LoadOrStore(folder, sync.OnceValues(func() (string, error) { return build(root, folder, env) }))
	program, err := once.(func() (string, error))()
	assert.NilError(t, err)
	return program
}

// builds maps a folder to the func() (string, error) that builds it, once for all tests of this process.
var builds sync.Map

func build(root, folder string, env []string) (string, error) {
	program := filepath.Join(root, "bin", path.Base(folder))
	if err := os.MkdirAll(filepath.Dir(program), 0o755); err != nil {
		return "", err
	}
	// The tests of another package may be building the same program.
	lock := flock.New(program + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()

	// The tag is the Makefile's, or each would link the other's program again.
	command := exec.Command("go", "build", "-C", root, "-tags", "kustomize_disable_go_plugin_support", "-o", program, "./"+folder)
	command.Env = append(os.Environ(), env...)
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", folder, err, output)
	}
	// go test notes the files that a test looks at, so it will not reuse a result that an older program gave.
	_, err := os.Stat(program)
	return program, err
}

// Root returns the folder that holds this module's go.mod.
func Root(t testing.TB) string {
	t.Helper()
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	assert.NilError(t, err)
	return filepath.Dir(strings.TrimSpace(string(goMod)))
}

// Installed returns the path of the first of these programs that is on PATH.
// If none is, it skips the test, or fails it if OPERATOR_CHAOS_REQUIRE_TOOLS=1.
func Installed(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if found, err := exec.LookPath(name); err == nil {
			return found
		}
	}
	stop := t.Skipf
	if os.Getenv("OPERATOR_CHAOS_REQUIRE_TOOLS") == "1" {
		stop = t.Fatalf
	}
	stop("this test needs %s on PATH", strings.Join(names, " or "))
	return ""
}
