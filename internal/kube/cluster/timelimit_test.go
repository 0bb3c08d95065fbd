package cluster_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gotest.tools/v3/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

// delays say how long each part of a request takes, on synctest's clock.
type delays struct{ login, header, body time.Duration }

func (d delays) connect(t *testing.T, timeout time.Duration) *cluster.Client {
	answers := map[string]string{
		"/api":                                   `{"kind":"APIVersions","versions":["v1"]}`,
		"/apis":                                  `{"kind":"APIGroupList"}`,
		"/api/v1":                                `{"kind":"APIResourceList","groupVersion":"v1","resources":[{"name":"pods","kind":"Pod","namespaced":true}]}`,
		"/api/v1/namespaces/shop/pods":           `{"type":"ADDED","object":{"apiVersion":"v1","kind":"Pod"}}`,
		"/api/v1/namespaces/shop/pods/web":       `{"apiVersion":"v1","kind":"Pod"}`,
		"/api/v1/namespaces/shop/pods/web/proxy": `{}`,
	}
	config := &rest.Config{Host: "http://cluster.invalid", Timeout: timeout, Transport: roundTripFunc(func(request *http.Request) (*http.Response, error) {
		ctx := request.Context()
		if !cluster.Sleep(ctx, d.header) {
			return nil, ctx.Err()
		}
		body, writer := io.Pipe()
		go func() {
			if cluster.Sleep(ctx, d.body) {
				_, _ = io.Copy(writer, strings.NewReader(answers[request.URL.Path]))
			}
			writer.CloseWithError(ctx.Err())
		}()
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}, nil
	})}
	// client-go adds an exec plugin in the same way, and does not interrupt it either.
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(request *http.Request) (*http.Response, error) {
			time.Sleep(d.login)
			return next.RoundTrip(request)
		})
	})
	client, err := cluster.New(config)
	assert.NilError(t, err)
	return client
}

func TestTimeLimits(t *testing.T) {
	find := func(ctx context.Context, client *cluster.Client) error {
		_, err := client.Find(ctx, cluster.Ref{APIVersion: "v1", Kind: "Pod", Namespace: "shop", Name: "web"})
		return err
	}
	get := func(ctx context.Context, client *cluster.Client) error {
		_, err := client.Typed.CoreV1().Pods("shop").Get(ctx, "web", metav1.GetOptions{})
		return err
	}
	watch := func(ctx context.Context, client *cluster.Client) error {
		stream, err := client.Typed.CoreV1().Pods("shop").Watch(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		defer stream.Stop()
		if event := <-stream.ResultChan(); event.Type != "ADDED" {
			return errors.New("the watch was cut short")
		}
		return nil
	}
	check := func(ctx context.Context, client *cluster.Client) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return client.Typed.CoreV1().RESTClient().Get().Namespace("shop").Resource("pods").Name("web").SubResource("proxy").Do(ctx).Error()
	}
	for name, c := range map[string]struct {
		request func(context.Context, *cluster.Client) error
		delays  delays
		timeout time.Duration
		want    string
	}{
		"a login of a minute":              {find, delays{login: time.Minute}, 0, ""},
		"a login beyond the chosen limit":  {find, delays{login: time.Minute}, time.Second, ""},
		"a silent server":                  {find, delays{login: time.Minute, header: time.Hour}, 0, "cluster.invalid: it gave no answer within 35s"},
		"a slow server, with a long limit": {find, delays{header: 50 * time.Second}, time.Minute, ""},
		"a slow server, with a short one":  {find, delays{header: 2 * time.Second}, time.Second, "no answer within 1s"},
		"a slow first body":                {find, delays{body: 20 * time.Second}, 0, ""},
		"a body that stalls":               {get, delays{body: time.Hour}, 0, "no answer within 35s"},
		"a quiet watch":                    {watch, delays{body: time.Hour}, time.Second, ""},
		"a watch that is never answered":   {watch, delays{header: time.Hour}, time.Second, "no answer within 1s"},
		"an http check":                    {check, delays{header: 3 * time.Second}, time.Second, ""},
		"an http check behind a login":     {check, delays{login: time.Minute}, 0, "the login took up all the time"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				err := c.request(t.Context(), c.delays.connect(t, c.timeout))
				if c.want == "" {
					assert.NilError(t, err)
					return
				}
				assert.ErrorContains(t, err, c.want)
				assert.Assert(t, cluster.IsOutage(err))
			})
		})
	}
}
