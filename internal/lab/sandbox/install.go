package sandbox

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/lab/process"
)

const (
	condaVersion = "1.34.3"
	// moduleVersion is the version of k8s.io/kubernetes in controlplane.mod.
	moduleVersion = "v1.37.2"

	progressInterval = 10 * time.Second
)

// The module that builds the control plane. Its files have other names here
// because a folder with a go.mod can be neither embedded nor installed.
var (
	//go:embed controlplane.mod
	goMod []byte
	//go:embed controlplane.sum
	goSum []byte
)

func findConda() string {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return ""
}

func installFromConda(ctx context.Context, conda, dir string, packages []string, progress func(string)) error {
	progress(fmt.Sprintf("installing Kubernetes %s from conda-forge into %s (once)", condaVersion, dir))
	cmd := exec.Command(conda, append([]string{"create", "--yes", "--quiet", "--prefix", dir,
		"--override-channels", "--channel", "conda-forge"}, packages...)...)
	return runWithProgress(ctx, cmd, dir+".log", "still installing", progress)
}

func buildFromModules(ctx context.Context, dir string, progress func(string)) error {
	goTool, err := exec.LookPath("go")
	if err != nil {
		return fmt.Errorf("found no %s, %s and %s, and no Go to build them: install Go, or put all three on PATH or in KUBEBUILDER_ASSETS",
			etcd, apiServer, controllerManager)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, content := range map[string][]byte{"go.mod": goMod, "go.sum": goSum} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	progress(fmt.Sprintf("building Kubernetes %s from Go modules into %s (once; 10 to 15 minutes on two cores)", moduleVersion, dir))
	for _, target := range []struct{ name, pkg string }{
		{etcd, "go.etcd.io/etcd/server/v3"},
		{apiServer, "k8s.io/kubernetes/cmd/kube-apiserver"},
		{controllerManager, "k8s.io/kubernetes/cmd/kube-controller-manager"},
	} {
		output := filepath.Join(dir, "bin", target.name)
		if runtime.GOOS == "windows" {
			output += ".exe"
		}
		// Without gitVersion, clients cannot parse the server's version.
		cmd := exec.Command(goTool, "build", "-o", output,
			"-ldflags", "-s -w -X k8s.io/component-base/version.gitVersion="+moduleVersion, target.pkg)
		cmd.Dir = dir
		// GOFLAGS is not merely emptied: `go env -w` would fill it again.
		cmd.Env = append(cmd.Environ(), "GOFLAGS=-mod=readonly -buildvcs=false", "GOWORK=off", "GO111MODULE=on",
			"GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
		progress("building " + target.name)
		if err := runWithProgress(ctx, cmd, dir+".log", "still building "+target.name, progress); err != nil {
			return err
		}
	}
	return nil
}

// runWithProgress runs a long command, and reports regularly that it is still running.
func runWithProgress(ctx context.Context, cmd *exec.Cmd, logPath, activity string, progress func(string)) error {
	p, err := process.Start(cmd, logPath)
	if err != nil {
		return err
	}
	defer p.Kill()
	if err := waitWithProgress(ctx, p.Exited(), activity, progress); err != nil {
		return err
	}
	if err := p.Wait(); err != nil {
		return p.Failure(fmt.Sprintf("failed (%v)", err))
	}
	return nil
}

// waitWithProgress waits for done, and reports regularly what it is waiting for.
func waitWithProgress(ctx context.Context, done <-chan struct{}, activity string, progress func(string)) error {
	began := time.Now()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			progress(fmt.Sprintf("%s (%s)", activity, time.Since(began).Round(time.Second)))
		}
	}
}
