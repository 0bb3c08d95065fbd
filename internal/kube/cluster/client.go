// Package cluster is the connection to one Kubernetes cluster. It resolves kinds, reads
// and writes any object, and runs the watches that experiments share.
package cluster

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// Client talks to one cluster as one caller. It is safe for concurrent use.
type Client struct {
	// Typed is for the tool's own Secrets, Leases and access reviews.
	Typed kubernetes.Interface

	// ReadOnly is like Typed, but rejects writes. It is for code that must change nothing.
	ReadOnly kubernetes.Interface

	config    *rest.Config
	server    string
	dynamic   dynamic.Interface
	raw       rest.Interface
	clockSkew atomic.Int64

	catalogMu sync.Mutex
	catalog   *catalog

	viewsMu sync.Mutex
	views   map[string]*View
}

// New returns a Client. It makes no request.
func New(config *rest.Config) (*Client, error) {
	c := &Client{config: rest.CopyConfig(config), server: Address(config), views: map[string]*View{}}
	config = WithTimeLimits(config)
	// The default of 5 requests a second would be most of a run's time.
	config.QPS, config.RateLimiter = -1, nil
	config.UserAgent = "operator-chaos"
	config.WarningHandler = rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return clockReader{next, c} })

	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the connection settings: %w", err)
	}
	c.Typed, err = kubernetes.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, fmt.Errorf("cannot use the connection settings: %w", err)
	}
	guarded := *httpClient
	guarded.Transport = readOnly{httpClient.Transport}
	c.ReadOnly, err = kubernetes.NewForConfigAndClient(config, &guarded)
	if err != nil {
		return nil, fmt.Errorf("cannot use the connection settings: %w", err)
	}
	c.raw, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), httpClient)
	if err != nil {
		return nil, fmt.Errorf("cannot use the connection settings: %w", err)
	}
	c.dynamic = dynamic.New(c.raw)
	return c, nil
}

var credentialsInURL = regexp.MustCompile(`^([^/@]*//)?[^/]*@|[?#].*$`)

// Address returns the API server's address without a user, a password or a query, so that it can be shown and stored.
func Address(config *rest.Config) string { return credentialsInURL.ReplaceAllString(config.Host, "$1") }

// Server returns the API server's Address.
func (c *Client) Server() string { return c.server }

// Config returns the settings that the Client was made from.
func (c *Client) Config() *rest.Config { return rest.CopyConfig(c.config) }

// Now returns the time by the API server's clock. Leases and ttls are written on one
// machine and read on another, and those machines' clocks may disagree.
func (c *Client) Now() time.Time { return time.Now().Add(time.Duration(c.clockSkew.Load())) }

type clockReader struct {
	next   http.RoundTripper
	client *Client
}

func (r clockReader) RoundTrip(request *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := r.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if stamp, err := http.ParseTime(response.Header.Get("Date")); err == nil && time.Since(sent) < time.Second {
		clockSkew := time.Until(stamp)
		// The Date header has whole seconds only, so a small difference is just rounding.
		if clockSkew.Abs() < 2*time.Second {
			clockSkew = 0
		}
		r.client.clockSkew.Store(int64(clockSkew))
	}
	return response, nil
}

// Objects returns the client for a resource's objects in a namespace.
func (c *Client) Objects(resource Resource, namespace string) dynamic.ResourceInterface {
	return c.dynamic.Resource(resource.GroupVersionResource).Namespace(resource.scope(namespace))
}

// Find reads an object. It returns nil, and no error, when there is none.
func (c *Client) Find(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	resource, err := c.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return nil, err
	}
	return c.find(ctx, resource, ref.Namespace, ref.Name)
}

func (c *Client) find(ctx context.Context, resource Resource, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return c.Objects(resource, namespace).Get(ctx, name, metav1.GetOptions{})
	})
	if IsAbsent(err) {
		return nil, nil
	}
	return object, err
}
