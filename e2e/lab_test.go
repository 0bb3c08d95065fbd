package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/icmd"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

func skipUnlessAsked(t *testing.T) {
	t.Helper()
	if os.Getenv("OPERATOR_CHAOS_E2E") != "1" {
		t.Skip("builds real operators, which takes minutes: set OPERATOR_CHAOS_E2E=1")
	}
}

func startLab(t *testing.T, opts project.Options) *lab.Lab {
	t.Helper()
	began := time.Now()
	p, err := project.Load(opts)
	assert.NilError(t, err)
	l, err := lab.Start(t.Context(), p, lab.Options{Progress: func(line string) { t.Logf("%.1fs: %s", time.Since(began).Seconds(), line) }})
	assert.NilError(t, err)
	t.Logf("%.1fs: ready, with the notes %q", time.Since(began).Seconds(), l.Notes())
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(l.Operator().LogTail())
		}
		assert.Check(t, l.Close())
	})
	return l
}

// createAndAwaitPods creates the first sample, and waits until its pods are Ready and the operator is quiet.
func createAndAwaitPods(t *testing.T, l *lab.Lab, namespace string, count int) {
	t.Helper()
	_, err := l.CreateSample(t.Context(), l.Samples()[0], namespace)
	assert.NilError(t, err)
	sandboxtest.Eventually(t, func() error {
		assert.NilError(t, l.Operator().Check(t.Context()))
		pods, err := sandboxtest.Client(t, l.Config()).CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
		assert.NilError(t, err)
		ready := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
			return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
		})
		if len(ready) != count {
			return fmt.Errorf("%d of %d pods are Ready", len(ready), count)
		}
		return nil
	})
	assert.NilError(t, l.Operator().AwaitQuiet(t.Context(), time.Second, time.Minute))
}

func restart(t *testing.T, l *lab.Lab) {
	t.Helper()
	began := time.Now()
	l.Operator().Kill()
	assert.NilError(t, l.Operator().Start(t.Context()))
	t.Logf("killed and ready again in %.1fs", time.Since(began).Seconds())
}

func TestPublishedManifestsRunInTheLab(t *testing.T) {
	skipUnlessAsked(t)
	for _, c := range []struct {
		operator operator
		// install is a path in the operator's module.
		install string
		pods    int
	}{
		{operators[0], "bundle.yaml", 1},
		{operators[1], "config/default", 2},
		{operators[1], "config/default-with-webhooks", 2},
	} {
		t.Run(c.operator.name+"/"+c.install, func(t *testing.T) {
			module := icmd.RunCommand("go", "-C", operatorsModule, "list", "-m", "-f", "{{.Dir}}", c.operator.module).Assert(t, icmd.Success).Stdout()
			l := startLab(t, project.Options{
				Install:   []string{filepath.Join(strings.TrimSpace(module), c.install)},
				Resources: []string{filepath.Join(operatorsModule, c.operator.resource)},
				Command:   []string{c.operator.build(t)},
			})
			assert.Assert(t, strings.HasSuffix(l.Operator().User(), "-operator"), "it runs as %s", l.Operator().User())
			createAndAwaitPods(t, l, "first", c.pods)
			restart(t, l)
			createAndAwaitPods(t, l, "second", c.pods)
		})
	}
}
