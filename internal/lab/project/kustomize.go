package project

import (
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func isKustomization(file string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(file))
}

func hasKustomization(dir string) bool {
	return slices.ContainsFunc(konfig.RecognizedKustomizationFileNames(), func(name string) bool { return exists(dir, name) })
}

func isManifestFile(file string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(file)))
}

// plainTextDisk lets kustomize read the encodings that the other files may have.
type plainTextDisk struct{ filesys.FileSystem }

func (d plainTextDisk) ReadFile(path string) ([]byte, error) {
	content, err := d.FileSystem.ReadFile(path)
	if err != nil || !isManifestFile(path) && !isKustomization(path) {
		return content, err
	}
	return toPlainText(content)
}

// kustomize does what `kustomize build` does, and keeps the objects in the order in which they are listed.
func kustomize(dir, source string) ([]Object, error) {
	resources, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(plainTextDisk{filesys.MakeFsOnDisk()}, dir)
	if err != nil {
		return nil, err
	}
	text, err := resources.AsYaml()
	if err != nil {
		return nil, err
	}
	objects, err := decode(source, text)
	for i := range objects {
		objects[i].Source = source // The lines of kustomize's output are in no file.
	}
	return objects, err
}
