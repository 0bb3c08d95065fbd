package project

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
)

// These are the places that kubebuilder and operator-sdk use.
const (
	defaultManifests = "config/default"
	defaultSamples   = "config/samples"
)

// generatedFile matches the files that `make manifests` writes.
var generatedFile = regexp.MustCompile(`'(bases/[^']+\.yaml|manifests\.yaml|role\.yaml)'`)

func isScaffolded(dir string) bool { return exists(dir, "PROJECT") }

func findMainPackage(dir string) (string, error) {
	for _, folder := range []string{"./cmd", ".", "./cmd/manager"} {
		if exists(dir, folder, "main.go") {
			return folder, nil
		}
	}
	return "", errors.New("found no cmd/main.go, main.go or cmd/manager/main.go to build: give the operator's command after --")
}

// explainUngenerated replaces kustomize's long error if the cause is a file that was never generated.
func explainUngenerated(dir string, err error) error {
	missing := generatedFile.FindStringSubmatch(err.Error())
	if missing == nil || !isScaffolded(dir) {
		return err
	}
	if found, _ := filepath.Glob(filepath.Join(dir, "config", "*", missing[1])); len(found) > 0 {
		return err
	}
	return fmt.Errorf("the project's manifests need %s, which has not been generated yet: run `make manifests` first", missing[1])
}
