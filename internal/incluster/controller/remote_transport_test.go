package controller

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func TestEachEventOfARemoteWatchIsLimited(t *testing.T) {
	const mebibyte, events = 1 << 20, maxResponseBytes>>20 + 2
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("watch") {
			http.Redirect(w, r, r.URL.Path+"?watch=true", http.StatusFound)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		const event = `{"type":"ADDED",%s"object":{"apiVersion":"v1","kind":"ConfigMap"}}`
		for range events {
			fmt.Fprintf(w, event, strings.Repeat(" ", mebibyte))
		}
		if r.URL.Path == "/api/v1/configmaps" {
			_, _ = io.WriteString(w, fmt.Sprintf(event, strings.Repeat("\n", maxResponseBytes+4*mebibyte)))
		}
	}))
	defer server.Close()
	client, err := dynamic.NewForConfig(&rest.Config{Host: server.URL, Transport: singleHostTransport{server.Client().Transport, server.Listener.Addr().String()}})
	assert.NilError(t, err)

	stream, err := client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}).Watch(t.Context(), metav1.ListOptions{})
	assert.NilError(t, err)
	defer stream.Stop()
	for range events {
		assert.Equal(t, (<-stream.ResultChan()).Type, watch.Added)
	}
	last := <-stream.ResultChan()
	assert.Equal(t, last.Type, watch.Error)
	assert.Check(t, is.ErrorContains(apierrors.FromObject(last.Object), "limit of 32 MiB"))

	_, err = client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "secrets"}).List(t.Context(), metav1.ListOptions{})
	assert.ErrorContains(t, err, "limit of 32 MiB", "a list that is redirected to a watch")
}
