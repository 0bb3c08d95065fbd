package lab

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/container"
)

// runtimeVariables are the only variables that the operator inherits. They let a language's runtime find its files.
// All others stay out, as they would in a pod, so that it gets neither the user's cluster nor their cloud's credentials.
var runtimeVariables = []string{
	"PATH", "PATHEXT", "SYSTEMROOT", "COMSPEC", "LANG", "LC_*", "TZ", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH",
	"GOROOT", "GOPATH", "GOCACHE", "GOMODCACHE", "GOFLAGS", "GOTOOLCHAIN", "GOCOVERDIR", "CGO_ENABLED",
	"JAVA_HOME", "CLASSPATH", "PYTHON*", "VIRTUAL_ENV", "PYENV_*", "NODE_PATH", "DOTNET_ROOT", "CARGO_HOME", "RUSTUP_HOME",
}

// inheritedEnv returns what the operator keeps of this process's environment, with another home folder.
func inheritedEnv(home string) container.Env {
	env := container.Env{"HOME": home, "USERPROFILE": home}
	// `go run` would otherwise look for its modules and its cache in the new home folder.
	if usersHome, err := os.UserHomeDir(); err == nil {
		env["GOPATH"] = filepath.Join(usersHome, "go")
	}
	if cache, err := os.UserCacheDir(); err == nil {
		env["GOCACHE"] = filepath.Join(cache, "go-build")
	}
	for _, pair := range os.Environ() {
		if name, value, _ := strings.Cut(pair, "="); kinds.MatchesAny(runtimeVariables, strings.ToUpper(name)) {
			env[name] = value
		}
	}
	return env
}

// usersKubeconfigs returns the paths at which the user's kubeconfig may be. It opens none of them.
func usersKubeconfigs() (paths []string) {
	for _, path := range filepath.SplitList(os.Getenv("KUBECONFIG")) {
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			paths = append(paths, absolute)
		}
	}
	if home, err := os.UserHomeDir(); err == nil {
		paths = append(paths, filepath.Join(home, ".kube"))
	}
	// Java ignores HOME, and asks the system.
	if account, err := user.Current(); err == nil {
		paths = append(paths, filepath.Join(account.HomeDir, ".kube"))
	}
	return paths
}
