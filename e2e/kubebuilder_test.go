package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"

	"github.com/operator-chaos/operator-chaos/reports"
)

const kubebuilderModule = "sigs.k8s.io/kubebuilder/v4@v4.16.0"

func TestFreshKubebuilderProjectIsAuditedWithNoFlag(t *testing.T) {
	skipUnlessAsked(t)
	tools, dir := t.TempDir(), filepath.Join(t.TempDir(), "memcached")
	assert.NilError(t, os.Mkdir(dir, 0o700))
	run := func(program, arguments string) {
		t.Helper()
		icmd.RunCmd(icmd.Cmd{Command: append([]string{program}, strings.Fields(arguments)...), Dir: dir, Env: append(os.Environ(), "GOBIN="+tools)}).Assert(t, icmd.Success)
	}
	kubebuilder := filepath.Join(tools, "kubebuilder")
	run("go", "install "+kubebuilderModule)
	run(kubebuilder, "init --domain example.com --repo example.com/memcached")
	run(kubebuilder, "create api --group cache --version v1alpha1 --kind Memcached --plugins deploy-image/v1-alpha --image memcached:1.6 --image-container-port 11211 --run-as-user 1001 --make=false --manifests=false")
	run(kubebuilder, "create webhook --group cache --version v1alpha1 --kind Memcached --defaulting --programmatic-validation --make=false")

	audit(t, dir).Assert(t, icmd.Expected{ExitCode: reports.ExitRefused, Err: "run `make manifests` first"})

	run("make", "generate manifests")
	assert.DeepEqual(t, failures(t, dir), map[string]string{})
}
