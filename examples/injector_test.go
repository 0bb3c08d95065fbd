package examples

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestInjectorOutsideTheModuleGetsTheWholePath(t *testing.T) {
	t.Parallel()
	config, namespace := sandboxtest.Shared(t).Config(), sandboxtest.Namespace(t)
	program := filepath.Join(t.TempDir(), "injector")
	icmd.RunCommand("go", "build", "-C", "injector", "-o", program).Assert(t, icmd.Success)
	env := icmd.WithEnv(append(os.Environ(), "XDG_STATE_HOME="+t.TempDir(), "KUBECONFIG="+sandboxtest.Kubeconfig(t, config, namespace))...)
	run := func(old, changed string) *icmd.Result {
		experiment := strings.Replace(read(t, "injector", "wrong-port.yaml"), old, changed, 1)
		return icmd.RunCmd(icmd.Command(program, "run", "-"), env, icmd.WithStdin(strings.NewReader(experiment)))
	}
	deploy(t, namespace, map[string]refoperator.Spec{"web": {}})
	sandboxtest.Apply(t, namespace, `{apiVersion: v1, kind: Service, metadata: {name: unowned}, spec: {ports: [{port: 80, targetPort: 8080}]}}`)

	run("", "").Assert(t, icmd.Expected{Out: "Resilient"})
	run("targetPort: 9", "targetPort: 0").Assert(t, icmd.Expected{ExitCode: reports.ExitRefused, Err: ":10: "})
	run("name: web", "name: kube-dns").Assert(t, icmd.Expected{ExitCode: reports.ExitRefused, Out: "deny-list"})

	run("name: web\n      targetPort: 9", "name: unowned\n  hypothesis: {recoveryTimeout: 2s}").Assert(t, icmd.Expected{ExitCode: reports.ExitFailed, Out: "NotRepaired"})
	created := icmd.RunCmd(icmd.Command(program, "create", "WrongPort", "--name", "unowned", "--target-port", "7"), env).Assert(t, icmd.Expected{Err: "A background process"})
	icmd.RunCmd(icmd.Command(program, "destroy", strings.TrimSpace(created.Stdout())), env).Assert(t, icmd.Expected{Out: "Restored"})
	service, err := sandboxtest.Client(t, config).CoreV1().Services(namespace).Get(t.Context(), "unowned", metav1.GetOptions{})
	assert.NilError(t, err)
	assert.Equal(t, service.Spec.Ports[0].TargetPort.IntValue(), 8080)
}
