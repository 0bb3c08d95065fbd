package lab_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
)

// scaffolded returns a kubebuilder project whose program runs the statement, and then idles.
func scaffolded(t *testing.T, body string) project.Options {
	t.Helper()
	dir := t.TempDir()
	assert.NilError(t, os.CopyFS(filepath.Join(dir, "config"), os.DirFS("testdata/widgets")))
	for name, content := range map[string]string{
		"PROJECT": "", "go.mod": "module example.com/widgets\n", "main.go": "package main\nimport \"time\"\nfunc main() { " + body + "; time.Sleep(time.Hour) }\n",
	} {
		assert.NilError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return project.Options{Dir: dir, Install: []string{"config/crd.yaml"}, Resources: []string{"config/good.yaml"}}
}

func TestHonestStart(t *testing.T) {
	t.Parallel()
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	run("the operator does not build", func(t *testing.T) {
		_, err := tryStart(t, scaffolded(t, "reconcile()"), lab.Options{})
		assertFailure(t, err, lab.BuildFailed, "does not build", "main.go:3:15: undefined: reconcile")
	})
	run("the command does not exist", func(t *testing.T) {
		from := widgets(t)
		from.Command = []string{"./bin/absent"}
		_, err := tryStart(t, from, lab.Options{})
		assertFailure(t, err, lab.BuildFailed, filepath.Join("bin", "absent"))
	})
	run("the operator is built, and never gets ready", func(t *testing.T) {
		from := scaffolded(t, `println("waiting for my database")`)
		_, err := tryStart(t, from, lab.Options{ReadyTimeout: 2 * time.Second})
		assertFailure(t, err, lab.NotReady, "it has made no request", "waiting for my database")
	})
	run("a manifest is refused", func(t *testing.T) {
		from := widgets(t, "-")
		from.Stdin = strings.NewReader("\n---\n{apiVersion: v1, kind: Secret, metadata: {name: pin}, stringData: {pin: 918273}}")
		_, err := tryStart(t, from, lab.Options{})
		assertFailure(t, err, lab.BadManifest, "standard input:2: Secret pin cannot be applied", "cannot unmarshal number")
		assert.Assert(t, !strings.Contains(err.Error(), "918273"))
	})
	run("the operator lacks a right", func(t *testing.T) {
		needEnclosure(t)
		from := referenceOperator(t)
		manifests, err := os.ReadFile("refoperator/config/operator.yaml")
		assert.NilError(t, err)
		from.Install[1], from.Stdin = "-", strings.NewReader(strings.Replace(string(manifests), "configmaps, secrets", "configmaps", 1))
		l, err := tryStart(t, from, lab.Options{})
		if err == nil { // On a busy machine the denied watch can come after the operator seems ready.
			err = l.Operator().AwaitQuiet(t.Context(), time.Minute, time.Minute)
		}
		failure := assertFailure(t, err, lab.Denied, "system:serviceaccount:webapp-system:webapp-operator", "watch secrets")
		assert.Equal(t, failure.Requests[0].Resource, "secrets")
	})
	run("with no Deployment, its webhook rejects the only sample", func(t *testing.T) {
		needEnclosure(t)
		from := widgets(t)
		from.Resources = []string{"rejected.yaml"}
		_, err := tryStart(t, from, lab.Options{})
		failure := assertFailure(t, err, lab.SampleRejected, "rejected.yaml:1: Widget bad", "this Widget is no good", "Serving webhook server")
		assertContains(t, failure.Notes[0], "runs as an administrator")
	})
}
