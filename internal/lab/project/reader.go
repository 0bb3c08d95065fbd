package project

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// reader reads paths as the user typed them, and collects notes on what it skips.
type reader struct {
	dir       string
	stdin     io.Reader
	stdinUsed bool
	notes     []string
}

// manifests reads the paths in order. An object that comes again replaces the earlier one, as it would with kubectl apply.
func (r *reader) manifests(paths []string) ([]Object, error) {
	if len(paths) == 0 {
		paths = []string{defaultManifests}
	}
	var all []Object
	for _, path := range paths {
		objects, err := r.read(path)
		if err != nil {
			return nil, err
		}
		if len(objects) == 0 {
			return nil, fmt.Errorf("%s holds no Kubernetes objects", displayName(path))
		}
		for _, object := range objects {
			all = append(slices.DeleteFunc(all, object.IsSameAs), object)
		}
	}
	return all, nil
}

func displayName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

func (r *reader) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(r.dir, path)
}

func (r *reader) read(path string) ([]Object, error) {
	if path == "-" {
		return r.readStdin()
	}
	if isKustomization(path) && exists(r.absolute(path)) {
		path = filepath.Dir(path)
	}
	if r.isFolder(path) {
		return r.readFolder(path)
	}
	content, err := os.ReadFile(r.absolute(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, phrase.WithoutPath(err))
	}
	return decode(path, content)
}

func (r *reader) isFolder(path string) bool {
	info, err := os.Stat(r.absolute(path))
	return err == nil && info.IsDir()
}

func (r *reader) readStdin() ([]Object, error) {
	if r.stdin == nil || r.stdinUsed {
		return nil, errors.New("standard input can be read only once: give - for one path at most")
	}
	r.stdinUsed = true
	content, err := io.ReadAll(r.stdin)
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	return decode(displayName("-"), content)
}

// readFolder builds a kustomization. It reads any other folder with all that is below it.
func (r *reader) readFolder(path string) ([]Object, error) {
	if hasKustomization(r.absolute(path)) {
		objects, err := kustomize(r.absolute(path), path)
		if err != nil {
			return nil, explainUngenerated(r.dir, fmt.Errorf("%s: %w", path, err))
		}
		return objects, nil
	}
	if exists(r.absolute(path), "Chart.yaml") {
		return nil, fmt.Errorf("%s is a Helm chart: pipe `helm template --include-crds %[1]s` into --install -", path)
	}
	entries, err := os.ReadDir(r.absolute(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, phrase.WithoutPath(err))
	}
	var all []Object
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || !entry.IsDir() && !isManifestFile(entry.Name()) {
			continue
		}
		child := filepath.Join(path, entry.Name())
		objects, err := r.read(child)
		if errors.Is(err, errNotAnObject) {
			r.notes = append(r.notes, fmt.Sprintf("skipped %s, because not all of its documents are Kubernetes objects", child))
		} else if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}
