package cluster_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

func TestMain(m *testing.M) { os.Exit(sandboxtest.MainShared(m)) }

func connect(t *testing.T) *cluster.Client {
	t.Helper()
	client, err := cluster.New(sandboxtest.Shared(t).Config())
	assert.NilError(t, err)
	return client
}

func TestKindsResolveAsInKubectl(t *testing.T) {
	client := connect(t)
	for typed, want := range map[string]string{
		"Service": "v1 Service", "service": "v1 Service", "svc": "v1 Service", "services": "v1 Service",
		"deploy": "apps/v1 Deployment", "deployments.apps": "apps/v1 Deployment", "deployment.v1.apps": "apps/v1 Deployment",
		"hpa": "autoscaling/v2 HorizontalPodAutoscaler", "hpa.v1.autoscaling": "autoscaling/v1 HorizontalPodAutoscaler", "Event": "v1 Event", "ev": "v1 Event",
	} {
		resource, err := client.Resolve(t.Context(), "", typed)
		assert.NilError(t, err)
		assert.Equal(t, resource.GroupVersion().String()+" "+resource.Kind, want)
	}
}

func TestUnknownKindsSayWhy(t *testing.T) {
	client := connect(t)
	for _, c := range []struct {
		apiVersion, kind, says string
		uninstalled            bool
	}{
		{"", "Servise", `no kind "Servise"`, false},
		{"v1", "Deployment", "did you mean apiVersion apps/v1", false},
		{"absent.example.com/v1", "Thing", "is its CRD installed", true},
	} {
		_, err := client.Resolve(t.Context(), c.apiVersion, c.kind)
		assert.ErrorContains(t, err, c.says)
		kind, _ := errors.AsType[*cluster.KindError](err)
		assert.Equal(t, kind.Uninstalled, c.uninstalled)
	}
}

func TestBareNotFoundIsNoAbsence(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	client, err := cluster.New(&rest.Config{Host: server.URL})
	assert.NilError(t, err)
	_, err = client.Typed.CoreV1().Secrets("a").Get(t.Context(), "b", metav1.GetOptions{})
	assert.Assert(t, err != nil && !cluster.IsAbsent(err))

	_, err = connect(t).Typed.CoreV1().Secrets("default").Get(t.Context(), "absent", metav1.GetOptions{})
	assert.Assert(t, cluster.IsAbsent(err))
}

func TestNowFollowsTheServersClock(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
	}))
	defer server.Close()
	client, err := cluster.New(&rest.Config{Host: server.URL})
	assert.NilError(t, err)
	// A slow answer says nothing of the clock, so ask until one is quick.
	poll.WaitOn(t, func(poll.LogT) poll.Result {
		_, _ = client.Typed.Discovery().ServerVersion()
		if ahead := time.Until(client.Now()); ahead.Round(time.Minute) != time.Hour {
			return poll.Continue("it is %s ahead", ahead)
		}
		return poll.Success()
	})
}

func TestReadOnlyAllowsOnlyReadsAndDryRuns(t *testing.T) {
	namespace := sandboxtest.Namespace(t)
	configMaps := connect(t).ReadOnly.CoreV1().ConfigMaps(namespace)
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	_, err := configMaps.Create(t.Context(), object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	assert.NilError(t, err)
	_, err = configMaps.Create(t.Context(), object, metav1.CreateOptions{})
	assert.ErrorContains(t, err, "may only read")
	assert.Assert(t, !cluster.IsTransient(err))
	assert.ErrorContains(t, configMaps.Delete(t.Context(), "kube-root-ca.crt", metav1.DeleteOptions{}), "may only read")
	_, err = configMaps.Get(t.Context(), "a", metav1.GetOptions{})
	assert.Assert(t, cluster.IsAbsent(err))
}

func TestMirrorShowsEveryStateInOrder(t *testing.T) {
	client, namespace := connect(t), sandboxtest.Namespace(t)
	sandboxtest.Apply(t, namespace, `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {step: "0"}}`)
	resource, err := client.Resolve(t.Context(), "v1", "ConfigMap")
	assert.NilError(t, err)
	mirror := client.NewMirror()
	defer mirror.Close()
	set := mirror.Add(cluster.Selection{Resource: resource, Namespace: namespace, Name: "a"})
	assert.NilError(t, mirror.Start(t.Context()))

	configMaps := client.Typed.CoreV1().ConfigMaps(namespace)
	for _, step := range []string{"1", "2"} {
		_, err := configMaps.Patch(t.Context(), "a", types.MergePatchType, []byte(`{"data":{"step":"`+step+`"}}`), metav1.PatchOptions{})
		assert.NilError(t, err)
	}
	assert.NilError(t, configMaps.Delete(t.Context(), "a", metav1.DeleteOptions{}))

	var seen []any
	for set.Object() != nil {
		seen = append(seen, set.Object().Object["data"].(map[string]any)["step"])
		_, ok := mirror.Next(t.Context(), time.Now().Add(time.Minute))
		assert.Assert(t, ok)
	}
	assert.DeepEqual(t, seen, []any{"0", "1", "2"})
}

func TestSilentServerIsGivenUpOnButNotABusyOne(t *testing.T) {
	resolve := func(host string) error {
		client, err := cluster.New(&rest.Config{Host: host, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
		if err == nil {
			_, err = client.Resolve(t.Context(), "v1", "Secret")
		}
		return err
	}
	asked, givenUp, fromBusy := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	noteAsked := sync.OnceFunc(func() { close(asked) })
	busy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		noteAsked()
		<-givenUp
		w.WriteHeader(http.StatusForbidden)
	}))
	defer busy.Close()
	// This one listens, but never gets as far as a handshake.
	silent := httptest.NewUnstartedServer(nil)
	defer silent.Close()

	go func() { fromBusy <- resolve(busy.URL) }()
	<-asked
	fromSilent := resolve("https://" + silent.Listener.Addr().String())
	close(givenUp)

	assert.ErrorContains(t, fromSilent, "it gave no answer within 6s")
	assert.ErrorContains(t, <-fromBusy, "it refuses the caller")
}

func TestAnAddressHoldsNoCredentials(t *testing.T) {
	for host, want := range map[string]string{
		"https://bob:p@ss@cluster.example:6443/k8s?token=secret": "https://cluster.example:6443/k8s",
		"bob:secret@cluster.example":                             "cluster.example",
		"https://[::1]:6443/clusters/a@b":                        "https://[::1]:6443/clusters/a@b",
	} {
		assert.Equal(t, cluster.Address(&rest.Config{Host: host}), want)
	}
}
