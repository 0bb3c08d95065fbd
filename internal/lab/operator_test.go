package lab_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

var widgetResource = schema.GroupResource{Group: "example.com", Resource: "widgets"}

func createWidget(t *testing.T, c client.Client, namespace, spec string) client.Object {
	t.Helper()
	return create(t, c, fmt.Sprintf(`{apiVersion: example.com/v1, kind: Widget, metadata: {namespace: %s, generateName: w-}, spec: {%s}}`, namespace, spec))
}

// report returns what the operator sees, with the content of the files under file.0, file.1 and so on.
func report(t *testing.T, c client.Client, namespace string, files ...string) map[string]string {
	t.Helper()
	widget := createWidget(t, c, namespace, "read: ["+strings.Join(files, ", ")+"]")
	return awaitObject[corev1.ConfigMap](t, c, namespace, widget.GetName(), nil).Data
}

func assertWebhooksWork(t *testing.T, l *lab.Lab, c client.Client, namespace string) {
	t.Helper()
	widget, err := l.CreateSample(t.Context(), l.Samples()[0], namespace)
	assert.NilError(t, err)
	assert.DeepEqual(t, widget.Object["spec"], map[string]any{"admitted": true})
	awaitObject[corev1.ConfigMap](t, c, namespace, "needed", nil)

	widget.SetAPIVersion("example.com/v1beta1")
	// The API server may not have seen a new caBundle yet.
	sandboxtest.Eventually(t, func() error { return c.Get(t.Context(), client.ObjectKeyFromObject(widget), widget) })
	assert.Equal(t, widget.Object["convertedTo"], "example.com/v1beta1")
}

// awaitFailure waits for Check to fail. It then deletes the Widget that was the cause, and restarts the operator.
func awaitFailure(t *testing.T, l *lab.Lab, c client.Client, cause client.Object) (err error) {
	t.Helper()
	sandboxtest.Await(t, "Check fails", func() bool {
		err = l.Operator().Check(t.Context())
		return err != nil
	})
	assert.NilError(t, c.Delete(t.Context(), cause))
	l.Operator().Kill()
	assert.NilError(t, l.Operator().Start(t.Context()))
	return err
}

// The cases share one lab, and run in order.
func TestOperatorRunsAsItsDeploymentDescribesIt(t *testing.T) {
	needEnclosure(t)
	t.Parallel()
	var proxied atomic.Int64
	proxy := httptest.NewUnstartedServer(nil)
	t.Cleanup(proxy.Close)
	from := widgets(t, "rbac.yaml", "enclosed.yaml")
	from.Resources, from.Env = append(from.Resources, "rejected.yaml"), append(from.Env, "SHAPE=square")
	l, c := start(t, from, lab.Options{Proxy: func(apiServer *rest.Config, certificate tls.Certificate) (string, error) {
		forwarder := faultproxy.Forwarder(t, apiServer)
		proxy.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			proxied.Add(1)
			forwarder.ServeHTTP(w, r)
		})
		proxy.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		proxy.StartTLS()
		return proxy.Listener.Addr().String(), nil
	}})
	operator := l.Operator()

	t.Run("notes say what was left out", func(t *testing.T) {
		assertContains(t, strings.Join(l.Notes(), "\n"),
			"ServiceMonitor widgets/metrics, because it needs a CRD", "rejected.yaml:1: Widget bad: admission webhook", "this Widget is no good",
			"Deployment widgets/widgets is taken to be the operator", "do not run: rbac-proxy", "skipped the webhook dashboard.example.com", "fieldOfTheFuture")
		assert.Equal(t, len(l.Samples()), 1)
	})
	t.Run("its requests go through the proxy", func(t *testing.T) {
		assert.Assert(t, proxied.Load() > 0)
		_, all, err := operator.WatchedNamespaces(widgetResource)
		assert.NilError(t, err)
		assert.Assert(t, all)
	})
	t.Run("arguments, environment and files", func(t *testing.T) {
		seen := report(t, c, "default", "/etc/widgets/SHAPE", "/colour.txt", "/var/run/widgets/db/password", "/var/run/widgets/namespace",
			"/var/run/secrets/kubernetes.io/serviceaccount/namespace", usersKubeconfig, "crd.yaml")
		var pods corev1.PodList
		assert.NilError(t, c.List(t.Context(), &pods, client.MatchingLabels{"app": "widgets"}))
		assert.Equal(t, len(pods.Items), 1)
		for key, want := range map[string]string{
			"args":     "--leader-elect|--health=:8081|--note=blue and square for $(COLOUR) and $(UNKNOWN)",
			"hostname": pods.Items[0].Name, "env.POD": pods.Items[0].Name, "env.APP": "widgets", "env.CORES": "2", "env.MEBIBYTES": "128",
			"env.PASSWORD": "correct-horse", "env.COLOUR": "blue", "env.SHAPE": "square", "env.KUBECONFIG": "", "env.CLOUD_SECRET_KEY": "",
			"file.0": "round", "file.1": "blue", "file.2": "correct-horse", "file.3": "widgets", "file.4": "widgets", "file.5": "",
		} {
			assert.Check(t, cmp.Equal(seen[key], want), key)
		}
		assertContains(t, seen["file.6"], "kind: CustomResourceDefinition")
	})
	t.Run("admission and conversion", func(t *testing.T) {
		assertWebhooksWork(t, l, c, "copy")
		awaitObject[corev1.ConfigMap](t, c, "widgets", "installed", nil)
	})
	t.Run("cert-manager", func(t *testing.T) {
		serving := awaitObject[corev1.Secret](t, c, "widgets", "serving", nil)
		assert.NilError(t, c.Delete(t.Context(), serving))
		awaitObject(t, c, "widgets", "serving", func(s *corev1.Secret) bool { return s.UID != serving.UID })
		create(t, c, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
  metadata: {name: late, annotations: {cert-manager.io/inject-ca-from: widgets/serving}},
  webhooks: [{name: late.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: widgets, name: webhooks}}}]}`)
		awaitObject(t, c, "", "late", func(late *admissionv1.ValidatingWebhookConfiguration) bool {
			return string(late.Webhooks[0].ClientConfig.CABundle) == string(serving.Data["ca.crt"])
		})
	})
	t.Run("stop, kill and start", func(t *testing.T) {
		assert.ErrorContains(t, operator.Start(t.Context()), "already running")
		operator.Stop(t.Context())
		<-operator.Exited()
		assertContains(t, operator.LogTail(), "Wait completed, proceeding to shutdown")
		assert.NilError(t, operator.Check(t.Context()))
		_, err := l.CreateSample(t.Context(), l.Samples()[0], "offline")
		assert.ErrorContains(t, err, "the operator is not running")

		assert.NilError(t, operator.Start(t.Context()))
		operator.Kill()
		assert.NilError(t, operator.Start(t.Context()))
		assertWebhooksWork(t, l, c, "restarted")
		awaitObject[corev1.ConfigMap](t, c, "restarted", "good", nil)
	})
	t.Run("an exit shows the log without its secrets", func(t *testing.T) {
		err := awaitFailure(t, l, c, createWidget(t, c, "default", "exit: true"))
		assertFailure(t, err, lab.Exited, "exit status 1", "cannot log in with ***")
	})
	t.Run("a denied request is named", func(t *testing.T) {
		err := awaitFailure(t, l, c, createWidget(t, c, "default", "listSecrets: true"))
		assertFailure(t, err, lab.Denied, "system:serviceaccount:widgets:manager", "list secrets in the namespace default")
		err = awaitFailure(t, l, c, createWidget(t, c, "default", "blockOwnerDeletion: true"))
		assertFailure(t, err, lab.Denied, "create configmaps", "cannot set blockOwnerDeletion")
	})
	t.Run("endless writes are named", func(t *testing.T) {
		assert.NilError(t, operator.AwaitQuiet(t.Context(), 100*time.Millisecond, time.Minute))
		widget := createWidget(t, c, "default", "restless: true")
		var err error
		sandboxtest.Await(t, "it is found restless", func() bool {
			// On a busy machine even this operator can pause for long enough.
			err = operator.AwaitQuiet(t.Context(), 300*time.Millisecond, 600*time.Millisecond)
			return err != nil
		})
		assertFailure(t, err, lab.NeverSettles, "create configmaps "+widget.GetName())
	})
}

func TestWithoutAnEnclosureAnOperatorSignsItsOwnWebhooks(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NilError(t, err)
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	manifests, err := os.ReadFile("testdata/widgets/selfsigning.yaml")
	assert.NilError(t, err)
	from := widgets(t, "rbac.yaml", "-")
	from.Stdin = strings.NewReader(strings.ReplaceAll(string(manifests), "WEBHOOK_PORT", port))
	dir := t.TempDir()
	l, c := start(t, from, lab.Options{NoEnclosure: true, Dir: dir, Progress: func(line string) {
		if line == "starting the operator" { // The port is kept from other tests until now.
			listener.Close()
		}
	}})
	assertContains(t, l.Notes()[0], "without a pod-like enclosure")

	home, err := l.HomeNamespace(t.Context(), l.Samples()[0])
	assert.NilError(t, err)
	assert.Equal(t, home, "shop")
	assertWebhooksWork(t, l, c, home)
	seen := report(t, c, home)
	assertContains(t, seen["args"], "--leader-elect=false", "--cert-dir="+dir)
	assertContains(t, seen["env.KUBECONFIG"], dir)
	assertContains(t, seen["env.HOME"], dir)

	assert.NilError(t, l.Close())
	<-l.Operator().Exited()
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	assert.NilError(t, err)
	for _, path := range left {
		assert.Check(t, cmp.Equal(filepath.Ext(path), ".log"), path)
	}
}

func TestReferenceOperatorOnSimulatedNodes(t *testing.T) {
	needEnclosure(t)
	t.Parallel()
	l, c := start(t, referenceOperator(t), lab.Options{})
	assert.Equal(t, len(l.Notes()), 0)
	t.Run("the sample's pods become Ready, and go with it", func(t *testing.T) {
		t.Parallel()
		app, err := l.CreateSample(t.Context(), l.Samples()[0], "shop")
		assert.NilError(t, err)
		awaitObject(t, c, "shop", "web", func(d *appsv1.Deployment) bool { return d.Status.AvailableReplicas == 2 })
		var pods corev1.PodList
		assert.NilError(t, c.List(t.Context(), &pods, client.InNamespace("shop")))
		assert.Assert(t, pods.Items[0].Spec.NodeName != pods.Items[1].Spec.NodeName)
		assert.NilError(t, l.Operator().Check(t.Context()))

		assert.NilError(t, c.Delete(t.Context(), app, client.PropagationPolicy(metav1.DeletePropagationBackground)))
		awaitGone(t, c, &pods.Items[0])
	})
	testSimulatedNodes(t, l, c)
}
