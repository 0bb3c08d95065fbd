// Package project reads what a lab is made from: an operator's manifests, its sample resources, and how to run it.
// It needs no cluster.
package project

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Options holds what the user gave on the command line. In a kubebuilder or operator-sdk project, the zero value works.
type Options struct {
	// Dir is the folder that relative paths start from, and that the operator runs in. The default is the current folder.
	Dir string
	// Install lists files, folders and kustomizations. "-" is Stdin.
	Install []string
	// Resources lists the files that hold the samples.
	Resources []string
	// Env holds NAME=VALUE pairs for the operator.
	Env []string
	// Command runs the operator.
	Command []string
	Stdin   io.Reader
}

// Project is an operator with its manifests and samples.
type Project struct {
	// Dir is an absolute path.
	Dir       string
	Manifests []Object
	Samples   []Sample
	Env       []string
	// Command runs the operator. If it is empty, MainPackage has to be built.
	Command     []string
	MainPackage string
	// Notes says what was left out.
	Notes []string
}

// Load reads the files, and fills in the defaults of a project that has a PROJECT file.
func Load(opts Options) (*Project, error) {
	dir, err := filepath.Abs(opts.Dir)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(checkEnv(opts.Env), checkCommand(opts.Command)); err != nil {
		return nil, err
	}
	p := &Project{Dir: dir, Env: opts.Env, Command: opts.Command}
	files := &reader{dir: dir, stdin: opts.Stdin}
	if !isScaffolded(dir) && (len(opts.Command) == 0 || len(opts.Install) == 0 || len(opts.Resources) == 0) {
		return nil, fmt.Errorf("%s has no PROJECT file, so it is not a kubebuilder or operator-sdk project: give %s", dir, missingFlags(opts))
	}
	if len(opts.Command) == 0 {
		p.MainPackage, err = findMainPackage(dir)
		if err != nil {
			return nil, err
		}
	}
	p.Manifests, err = files.manifests(opts.Install)
	if err != nil {
		return nil, err
	}
	p.Samples, err = files.samples(opts.Resources)
	if err != nil {
		return nil, err
	}
	// A folder of manifests often holds the sample too. Installing it would make a copy that nobody asked for.
	p.Manifests = slices.DeleteFunc(p.Manifests, func(manifest Object) bool {
		return slices.ContainsFunc(p.Samples, func(sample Sample) bool { return sample.Resource.IsSameAs(manifest) })
	})
	p.Notes = files.notes
	return p, nil
}

func missingFlags(opts Options) string {
	var missing []string
	if len(opts.Install) == 0 {
		missing = append(missing, "its manifests with --install PATH")
	}
	if len(opts.Resources) == 0 {
		missing = append(missing, "a custom resource with --resource FILE")
	}
	if len(opts.Command) == 0 {
		missing = append(missing, "the operator after --")
	}
	return strings.Join(missing, ", and ")
}

// ChoosesCluster reports whether an environment variable tells a Kubernetes client which cluster to use.
func ChoosesCluster(name string) bool {
	return slices.Contains([]string{"KUBECONFIG", "KUBERNETES_MASTER", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"}, strings.ToUpper(name))
}

func checkEnv(env []string) error {
	for i, pair := range env {
		// The pair is not shown, because it may be a password whose name was forgotten.
		name, _, hasValue := strings.Cut(pair, "=")
		if !hasValue || name == "" {
			return fmt.Errorf("--env number %d is not of the form NAME=VALUE", i+1)
		}
		if ChoosesCluster(name) {
			return fmt.Errorf("--env cannot set %s, because the operator may only use the lab's cluster", name)
		}
	}
	return nil
}

func checkCommand(command []string) error {
	for i, word := range command {
		flag, value, hasValue := strings.Cut(word, "=")
		if !hasValue && i+1 < len(command) {
			value = command[i+1]
		}
		if (flag == "--kubeconfig" || flag == "-kubeconfig") && value != "" && value != "$(KUBECONFIG)" {
			return errors.New("the operator may only use the lab's cluster: leave out --kubeconfig, or write '--kubeconfig=$(KUBECONFIG)' in single quotes")
		}
	}
	return nil
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}
