package project

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"gotest.tools/v3/assert"
)

const (
	account = "apiVersion: v1\nkind: ServiceAccount\nmetadata:\n  name: manager\n"
	config  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\ndata:\n  text: |\n    één\n    two\n"
	widget  = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: small\n"
)

func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		assert.NilError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		assert.NilError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func titles(objects []Object) (all []string) {
	for _, object := range objects {
		all = append(all, object.Title())
	}
	return all
}

func scaffold() map[string]string {
	return map[string]string{
		"PROJECT":                           "version: \"3\"",
		"cmd/main.go":                       "package main",
		"config/default/kustomization.yaml": "namespace: shop\nnamePrefix: shop-\nresources: [../crd]",
		"config/crd/kustomization.yaml":     "resources: [bases/widgets.yaml]",
		"config/crd/bases/widgets.yaml":     account,
		"config/samples/kustomization.yaml": "resources: [listed.yaml]",
		"config/samples/listed.yaml":        widget,
		"config/samples/unlisted.yaml":      strings.ReplaceAll(widget, "small", "large"),
	}
}

func TestScaffoldedProjectNeedsNoOptions(t *testing.T) {
	p, err := Load(Options{Dir: folderWith(t, scaffold())})
	assert.NilError(t, err)
	assert.Equal(t, p.MainPackage, "./cmd")
	assert.DeepEqual(t, titles(p.Manifests), []string{"ServiceAccount shop/shop-manager"})
	assert.Equal(t, len(p.Samples), 1)
	assert.Equal(t, p.Samples[0].Resource.String(), "config/samples: Widget small")
}

func TestUngeneratedProjectIsToldToMakeManifests(t *testing.T) {
	files := scaffold()
	delete(files, "config/crd/bases/widgets.yaml")
	_, err := Load(Options{Dir: folderWith(t, files)})
	assert.Error(t, err, "the project's manifests need bases/widgets.yaml, which has not been generated yet: run `make manifests` first")

	files["config/crd/bases/widgets.yaml"] = "kind: ["
	_, err = Load(Options{Dir: folderWith(t, files)})
	assert.ErrorContains(t, err, "widgets.yaml")
	assert.Assert(t, !strings.Contains(err.Error(), "make manifests"), err)
}

func TestEveryEncodingLoadsTheSame(t *testing.T) {
	clean := account + "---\n" + config
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		assert.NilError(t, err)
		return text
	}
	item := func(text string) string {
		return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
	}
	want, err := decode("clean", []byte(clean))
	assert.NilError(t, err)
	for name, text := range map[string]string{
		"BOM":             "\uFEFF" + clean,
		"CRLF":            windows,
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
		"empty documents": "---\n# nothing\n---\n" + account + "---\n\n--- # next\n" + config + "---\n",
		"List":            "apiVersion: v1\nkind: List\nitems:\n" + item(account) + item(config),
	} {
		dir := folderWith(t, map[string]string{"plain/all.yaml": text, "built/all.yaml": text, "built/kustomization.yaml": "\uFEFFresources:\r\n- all.yaml", "widget.yaml": widget})
		for _, path := range []string{"plain/all.yaml", "plain", "built", "built/kustomization.yaml", "-"} {
			t.Run(name+" from "+path, func(t *testing.T) {
				p, err := Load(Options{Dir: dir, Install: []string{path}, Resources: []string{"widget.yaml"}, Command: []string{"manager"}, Stdin: strings.NewReader(text)})
				assert.NilError(t, err)
				assert.DeepEqual(t, titles(p.Manifests), titles(want))
				assert.DeepEqual(t, p.Manifests[1].Object, want[1].Object)
			})
		}
	}
}

func TestFolderIsReadWithoutItsSampleAndLaterPathsWin(t *testing.T) {
	p, err := Load(Options{Install: []string{"deploy", "mine.yaml"}, Resources: []string{"deploy/crs/widget.yaml"}, Command: []string{"manager"},
		Dir: folderWith(t, map[string]string{
			"deploy/rbac/account.yml": account, "deploy/config.yaml": config, "deploy/values.yaml": "replicas: 1", "deploy/README.md": "# [",
			"deploy/crs/widget.yaml": widget, "mine.yaml": "\n---\n" + config,
		})})
	assert.NilError(t, err)
	assert.DeepEqual(t, titles(p.Manifests), []string{"ServiceAccount manager", "ConfigMap settings"})
	assert.Equal(t, p.Manifests[1].Source, "mine.yaml:2")
	assert.Equal(t, len(p.Notes), 1)
	assert.Assert(t, strings.Contains(p.Notes[0], "values.yaml"))
}

func TestSampleIsTheResourceThatNamesTheOthers(t *testing.T) {
	const gadget = "apiVersion: example.com/v1\nkind: Gadget\nmetadata: {name: top}\nspec: {parts: [{widgetRef: small}]}\n"
	p := &Project{Dir: folderWith(t, map[string]string{"samples/all.yaml": widget + "---\n" + gadget + "---\n" + config})}
	samples, err := p.LoadSamples("samples/all.yaml")
	assert.NilError(t, err)
	assert.Equal(t, len(samples), 1)
	assert.DeepEqual(t, titles(samples[0].Objects()), []string{"Widget small", "ConfigMap settings", "Gadget top"})

	samples, err = p.LoadSamples("samples")
	assert.NilError(t, err)
	assert.Equal(t, len(samples), 2)
	assert.DeepEqual(t, titles(samples[0].Objects()), []string{"ConfigMap settings", "Widget small"})
	assert.DeepEqual(t, titles(samples[1].Objects()), []string{"Widget small", "ConfigMap settings", "Gadget top"})
}

func TestBadInputSaysWhatAndWhere(t *testing.T) {
	dir := folderWith(t, map[string]string{
		"good.yaml": account, "widget.yaml": widget, "empty.yaml": "# nothing", "chart/Chart.yaml": "name: x",
		"syntax.yaml":   account + "---\nkind: Secret\n\tname: x\n",
		"nameless.yaml": account + "---\n{apiVersion: v1, kind: Secret}",
		"prose.yaml":    "hello",
		"template.yaml": "kind: Secret\nstringData: {{ hunter2 }}",
	})
	install := func(paths ...string) func(*Options) { return func(o *Options) { o.Install = paths } }
	for want, change := range map[string]func(*Options){
		"syntax.yaml:7: found a tab character":                     install("syntax.yaml"),
		"nameless.yaml:5: the Secret needs a string in metadata.n": install("nameless.yaml"),
		"prose.yaml:1: this is not a Kubernetes object":            install("prose.yaml"),
		"template.yaml:1: invalid map key (if this is a Helm":      install("template.yaml"),
		"empty.yaml holds no Kubernetes objects":                   install("empty.yaml"),
		"absent.yaml: no such file":                                install("absent.yaml"),
		"chart is a Helm chart":                                    install("chart"),
		"standard input can be read only once":                     install("-", "-"),
		"give its manifests with --install PATH":                   install(),
		"good.yaml holds no custom resource":                       func(o *Options) { o.Resources = []string{"good.yaml"} },
		"--env number 2 is not of the form NAME=VALUE":             func(o *Options) { o.Env = []string{"A=b", "hunter2"} },
		"--env cannot set KUBECONFIG":                              func(o *Options) { o.Env = []string{"KUBECONFIG=mine"} },
		"leave out --kubeconfig":                                   func(o *Options) { o.Command = []string{"manager", "--kubeconfig", "mine"} },
	} {
		opts := Options{Dir: dir, Install: []string{"good.yaml"}, Resources: []string{"widget.yaml"}, Command: []string{"manager"}, Stdin: strings.NewReader(account)}
		change(&opts)
		_, err := Load(opts)
		assert.ErrorContains(t, err, want)
		assert.Assert(t, !strings.Contains(err.Error(), "hunter2"), err)
	}
}
