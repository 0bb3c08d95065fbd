package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

const operatorsModule = "../testdata/operators"

// operator is a tool dependency of operatorsModule.
type operator struct {
	name, module, command, crds string
	flags                       []string
	// resource is the file of the custom resource to scan.
	resource string
}

var operators = []operator{{
	name: "prometheus-operator", module: "github.com/prometheus-operator/prometheus-operator", command: "/cmd/operator",
	crds: "example/prometheus-operator-crd", resource: "prometheus.yaml",
	flags: []string{"--web.listen-address=127.0.0.1:0"},
}, {
	name: "KubeRay", module: "github.com/ray-project/kuberay/ray-operator",
	crds: "config/crd/bases", resource: "raycluster.yaml",
	flags: []string{"--metrics-addr=0", "--health-probe-bind-address=0", "--enable-leader-election=false"},
}}

func TestMain(m *testing.M) {
	os.Exit(sandboxtest.Main(m, installCRDs))
}

// installCRDs applies them from the module cache.
func installCRDs(ctx context.Context, config *rest.Config) error {
	crds := dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	for _, o := range operators {
		folder, err := exec.CommandContext(ctx, "go", "-C", operatorsModule, "list", "-m", "-f", "{{.Dir}}", o.module).Output()
		if err != nil {
			return fmt.Errorf("finding %s: %w", o.module, err)
		}
		files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(folder)), o.crds, "*.yaml"))
		if err != nil {
			return err
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			crd := &unstructured.Unstructured{}
			if err := yaml.Unmarshal(text, crd); err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
			if _, err := crds.Apply(ctx, crd.GetName(), crd, metav1.ApplyOptions{FieldManager: "e2e"}); err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
	}
	return nil
}

// build returns the operator's program. Go builds it again only when the module has changed.
func (o operator) build(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	assert.NilError(t, err)
	folder, err := filepath.Abs(filepath.Join(cmp.Or(os.Getenv("OPERATOR_CHAOS_CACHE"), filepath.Join(cache, "operator-chaos")), "operators"))
	assert.NilError(t, err)
	program := filepath.Join(folder, filepath.Base(o.module+o.command))
	// Unoptimised, they build sooner. The standard library is already built.
	icmd.RunCommand("go", "-C", operatorsModule, "build", "-gcflags=all=-N -l -dwarf=false", "-gcflags=std=", "-ldflags=-s -w",
		"-o", program, o.module+o.command).Assert(t, icmd.Success)
	return program
}

// start runs the program against the sandbox until the test ends.
func (o operator) start(t *testing.T, program string) {
	t.Helper()
	var log strings.Builder
	process := exec.CommandContext(t.Context(), program, o.flags...)
	process.Env = []string{"KUBECONFIG=" + sandboxtest.Shared(t).Kubeconfig()}
	process.Stdout, process.Stderr = &log, &log
	assert.NilError(t, process.Start())
	t.Cleanup(func() {
		_ = process.Wait() // killed with the test's context
		if t.Failed() {
			t.Logf("the end of %s's log:\n%s", o.name, log.String()[max(0, log.Len()-2000):])
		}
	})
}

// deploy makes the custom resource in a new namespace.
func (o operator) deploy(t *testing.T) *unstructured.Unstructured {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(operatorsModule, o.resource))
	assert.NilError(t, err)
	return sandboxtest.Apply(t, sandboxtest.Namespace(t), string(text))[0]
}
