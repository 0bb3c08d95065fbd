package lab_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

func isReady(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

func testSimulatedNodes(t *testing.T, l *lab.Lab, c client.Client) {
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
	patch := func(t *testing.T, object client.Object, patch string) {
		t.Helper()
		assert.NilError(t, c.Patch(t.Context(), object, client.RawPatch(types.StrategicMergePatchType, []byte(patch))))
	}
	const containers = `containers: [{name: main, image: "app:1"}]`
	template := func(name string) string {
		return fmt.Sprintf(`selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {%s}}`, name, containers)
	}

	run("a Job completes", func(t *testing.T) {
		create(t, c, `{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, `+containers+`}}}}`)
		awaitObject(t, c, "default", "once", func(job *batchv1.Job) bool { return job.Status.Succeeded == 1 && job.Status.CompletionTime != nil })
	})
	run("a DaemonSet runs on each node", func(t *testing.T) {
		create(t, c, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: each}, spec: {`+template("each")+`}}`)
		awaitObject(t, c, "default", "each", func(set *appsv1.DaemonSet) bool { return set.Status.NumberReady == 3 })
	})
	run("claims bind, grow and give up their volumes", func(t *testing.T) {
		claim := `{metadata: {name: %s}, spec: {%s accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
		set := create(t, c, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {`+template("db")+
			`, volumeClaimTemplates: [`+fmt.Sprintf(claim, "data", "")+`, `+fmt.Sprintf(claim, "logs", "storageClassName: of-some-cloud,")+`]}}`)
		awaitObject(t, c, "default", "db-0", isReady)
		logs := awaitObject[corev1.PersistentVolumeClaim](t, c, "default", "logs-db-0", nil)
		assert.Equal(t, logs.Status.Phase, corev1.ClaimBound)
		patch(t, logs, `{"spec": {"resources": {"requests": {"storage": "2Gi"}}}}`)
		awaitObject(t, c, "default", logs.Name, func(claim *corev1.PersistentVolumeClaim) bool {
			return claim.Status.Capacity.Storage().String() == "2Gi"
		})
		volume := awaitObject[corev1.PersistentVolume](t, c, "", logs.Spec.VolumeName, nil)
		assert.Equal(t, volume.Spec.Capacity.Storage().String(), "2Gi")

		assert.NilError(t, c.Delete(t.Context(), set))
		assert.NilError(t, c.Delete(t.Context(), logs))
		awaitGone(t, c, volume)
	})
	run("a LoadBalancer gets an address", func(t *testing.T) {
		create(t, c, `{apiVersion: v1, kind: Service, metadata: {name: public}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`)
		awaitObject(t, c, "default", "public", func(s *corev1.Service) bool { return len(s.Status.LoadBalancer.Ingress) == 1 })
	})
	run("a pod waits for its readiness gate, and restarts with a new image", func(t *testing.T) {
		create(t, c, `{apiVersion: v1, kind: Pod, metadata: {name: gated}, spec: {readinessGates: [{conditionType: example.com/open}], `+containers+`}}`)
		pod := awaitObject(t, c, "default", "gated", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		assert.Assert(t, !isReady(pod))
		open := `{"status": {"conditions": [{"type": "example.com/open", "status": "True"}]}}`
		assert.NilError(t, c.Status().Patch(t.Context(), pod, client.RawPatch(types.StrategicMergePatchType, []byte(open))))
		awaitObject(t, c, "default", "gated", isReady)
		patch(t, pod, `{"spec": {"containers": [{"name": "main", "image": "app:2"}]}}`)
		awaitObject(t, c, "default", "gated", func(pod *corev1.Pod) bool { return pod.Status.ContainerStatuses[0].RestartCount == 1 })
	})
	run("logs and exec succeed with no output", func(t *testing.T) {
		create(t, c, `{apiVersion: v1, kind: Pod, metadata: {name: shell}, spec: {restartPolicy: Never, initContainers: [{name: init, image: init}], `+containers+`}}`)
		awaitObject(t, c, "default", "shell", isReady)
		core := sandboxtest.Client(t, l.Config()).CoreV1()
		logs, err := core.Pods("default").GetLogs("shell", &corev1.PodLogOptions{}).DoRaw(t.Context())
		assert.NilError(t, err)
		assert.Equal(t, string(logs), "")
		_, err = core.Pods("default").ProxyGet("http", "shell", "8080", "/", nil).DoRaw(t.Context())
		assert.Assert(t, err != nil, "a simulated pod serves nothing")

		url := core.RESTClient().Post().Namespace("default").Resource("pods").Name("shell").SubResource("exec").
			VersionedParams(&corev1.PodExecOptions{Command: []string{"false"}, Stdin: true, Stdout: true, Stderr: true}, scheme.ParameterCodec).URL()
		for name, connect := range map[string]func() (remotecommand.Executor, error){
			"SPDY": func() (remotecommand.Executor, error) {
				return remotecommand.NewSPDYExecutor(l.Config(), http.MethodPost, url)
			},
			"WebSocket": func() (remotecommand.Executor, error) {
				return remotecommand.NewWebSocketExecutor(l.Config(), http.MethodGet, url.String())
			},
			"older WebSocket": func() (remotecommand.Executor, error) {
				return remotecommand.NewWebSocketExecutorForProtocols(l.Config(), http.MethodGet, url.String(), "v4.channel.k8s.io")
			},
		} {
			executor, err := connect()
			assert.NilError(t, err)
			var stdout, stderr bytes.Buffer
			assert.Check(t, executor.StreamWithContext(t.Context(), remotecommand.StreamOptions{Stdin: strings.NewReader("input"), Stdout: &stdout, Stderr: &stderr}), name)
			assert.Equal(t, stdout.String()+stderr.String(), "")
		}
	})
}
