package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"
	scheduler         = "kube-scheduler"
	kubelet           = "kubelet"
	kubeProxy         = "kube-proxy"

	// completeMarker is written last, so an install without it was interrupted.
	completeMarker = "complete"
)

// binaries maps each component's name to its absolute path.
type binaries map[string]string

// bundle is a set of components that come from one place, so that their versions match.
type bundle struct {
	names         []string
	condaPackages []string
	// condaDir and goDir are folders in the cache. A bundle with no goDir cannot be built from Go modules.
	condaDir, goDir string
}

var (
	controlPlane = bundle{
		names:         []string{etcd, apiServer, controllerManager},
		condaPackages: []string{"kubernetes-server=" + condaVersion, "etcd"},
		condaDir:      "conda-" + condaVersion,
		goDir:         "go-" + moduleVersion,
	}
	wholeCluster = bundle{
		names:         []string{etcd, apiServer, controllerManager, scheduler, kubelet, kubeProxy},
		condaPackages: []string{"kubernetes-server=" + condaVersion, "kubernetes-node=" + condaVersion, "etcd"},
		condaDir:      "conda-node-" + condaVersion,
	}
)

// present returns the user's own binaries, or else those of a finished install. It returns nil if there are neither.
func (b bundle) present() binaries {
	if assets := os.Getenv("KUBEBUILDER_ASSETS"); assets != "" {
		if found := b.in(assets); found != nil {
			return found
		}
	}
	if found := b.in(""); found != nil {
		return found
	}
	cache, err := cacheDir()
	if err != nil {
		return nil
	}
	for _, dir := range []string{b.condaDir, b.goDir} {
		if _, err := os.Stat(filepath.Join(cache, dir, completeMarker)); err != nil {
			continue
		}
		if found := b.in(filepath.Join(cache, dir, "bin")); found != nil {
			return found
		}
	}
	return nil
}

// find installs the bundle unless it is present.
func (b bundle) find(ctx context.Context, progress func(string)) (binaries, error) {
	if found := b.present(); found != nil {
		return found, nil
	}
	cache, err := cacheDir()
	if err != nil {
		return nil, err
	}
	unlock, err := lockCache(ctx, cache, progress)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if found := b.present(); found != nil {
		return found, nil
	}
	condaDir, goDir := filepath.Join(cache, b.condaDir), filepath.Join(cache, b.goDir)
	if conda := findConda(); conda != "" {
		found, err := b.install(condaDir, func() error { return installFromConda(ctx, conda, condaDir, b.condaPackages, progress) })
		if err == nil || ctx.Err() != nil || b.goDir == "" {
			return found, err
		}
		progress(fmt.Sprintf("conda-forge did not work, so Go modules are next: %v", err))
	}
	if b.goDir == "" {
		return nil, b.needsConda()
	}
	return b.install(goDir, func() error { return buildFromModules(ctx, goDir, progress) })
}

func (b bundle) needsConda() error {
	return fmt.Errorf("not all of %s are on PATH: put them there, or install micromamba, which fetches them from conda-forge", strings.Join(b.names, ", "))
}

// in looks for the components in dir, or on PATH if dir is empty. It returns nil unless it finds all of them.
func (b bundle) in(dir string) binaries {
	found := binaries{}
	for _, name := range b.names {
		path := name
		if dir != "" {
			path = dir + string(filepath.Separator) + name // Join would drop a "."
		}
		path, err := exec.LookPath(path)
		if err != nil {
			return nil
		}
		found[name], err = filepath.Abs(path)
		if err != nil {
			return nil
		}
	}
	return found
}

func cacheDir() (string, error) {
	if dir := os.Getenv("OPERATOR_CHAOS_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder to cache the control plane in (%w): set OPERATOR_CHAOS_CACHE", err)
	}
	return filepath.Join(dir, "operator-chaos"), nil
}

// install calls fill, which must put the binaries in dir/bin. It cannot use a temporary folder
// and rename that, because a conda environment cannot be moved.
func (b bundle) install(dir string, fill func() error) (binaries, error) {
	if err := os.RemoveAll(dir); err != nil {
		return nil, err
	}
	if err := fill(); err != nil {
		return nil, err
	}
	found := b.in(filepath.Join(dir, "bin"))
	if found == nil {
		return nil, fmt.Errorf("the install did not leave all of %s in %s", strings.Join(b.names, ", "), filepath.Join(dir, "bin"))
	}
	return found, os.WriteFile(filepath.Join(dir, completeMarker), nil, 0o600)
}

// lockCache makes concurrent processes install one at a time.
func lockCache(ctx context.Context, cache string, progress func(string)) (unlock func(), err error) {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return nil, fmt.Errorf("cannot cache the control plane (%w): set OPERATOR_CHAOS_CACHE to a writable folder", err)
	}
	lock, ended := flock.New(filepath.Join(cache, "lock")), make(chan struct{})
	go func() {
		defer close(ended)
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}()
	// A cancellation ends the goroutine, and with it this wait.
	_ = waitWithProgress(context.WithoutCancel(ctx), ended, "waiting for another process to install the control plane", progress)
	return func() { _ = lock.Unlock() }, err
}
