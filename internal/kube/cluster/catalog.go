package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

// catalogFresh is how long a catalog counts as current, so that a burst of look-ups shares one request.
const catalogFresh = time.Second

// catalog is one reading of the API server's discovery.
//
// client-go's RESTMapper cannot replace it. The mapper knows no verbs or subresources, and treats an API that is
// down as not installed. It also guesses where a guess could aim a fault at the wrong object: between
// custom kinds that share a name, and for a group whose name is the start of another's.
type catalog struct {
	readAt time.Time
	// resources are in discovery's order, with each group's preferred version first.
	resources []Resource
	// down lists the group versions whose API did not answer.
	down []schema.GroupVersion
}

// discover returns a catalog that was read after notBefore.
func (c *Client) discover(ctx context.Context, notBefore time.Time) (*catalog, error) {
	c.catalogMu.Lock()
	defer c.catalogMu.Unlock()
	if c.catalog != nil && c.catalog.readAt.After(notBefore) {
		return c.catalog, nil
	}
	read, err := Call(ctx, c.readCatalog)
	if noAnswer, ok := errors.AsType[noAnswerError](err); ok {
		err = noAnswer
	}
	if apierrors.IsForbidden(err) {
		// The discovery client drops the server's own message.
		return nil, fmt.Errorf("cannot use the cluster at %s: it refuses the caller; check the credentials, and any --as (403: %w)", c.server, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot use the cluster at %s: %w", c.server, err)
	}
	c.catalog = read
	return read, nil
}

func (c *Client) readCatalog(ctx context.Context) (*catalog, error) {
	groups, lists, err := discovery.NewDiscoveryClient(c.Typed.Discovery().RESTClient()).ServerGroupsAndResourcesWithContext(ctx)
	down, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, err
	}
	served := map[string][]metav1.APIResource{}
	for _, list := range lists {
		served[list.GroupVersion] = list.APIResources
	}
	if len(served["v1"]) == 0 {
		return nil, Transient(errors.New("it does not serve the Kubernetes API"))
	}
	read := &catalog{readAt: time.Now(), down: slices.Collect(maps.Keys(down))}
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			read.add(schema.GroupVersion{Group: group.Name, Version: version.Version}, served[version.GroupVersion])
			delete(served, version.GroupVersion)
		}
	}
	return read, nil
}

func (k *catalog) add(version schema.GroupVersion, served []metav1.APIResource) {
	for _, api := range served {
		if strings.Contains(api.Name, "/") {
			continue
		}
		k.resources = append(k.resources, Resource{
			GroupVersionResource: version.WithResource(api.Name),
			Kind:                 api.Kind,
			Namespaced:           api.Namespaced,
			HasStatus:            slices.ContainsFunc(served, func(sub metav1.APIResource) bool { return sub.Name == api.Name+"/status" }),
			verbs:                api.Verbs,
			names:                append([]string{strings.ToLower(api.Kind), api.Name, api.SingularName}, api.ShortNames...),
		})
	}
}

// downWithObjects names the APIs that are down, apart from those for metrics, which store nothing.
func (k *catalog) downWithObjects() (names []string) {
	for _, version := range k.down {
		if !strings.HasSuffix(version.Group, "metrics.k8s.io") {
			names = append(names, version.String())
		}
	}
	return names
}

// collectable returns the namespaced or the cluster-scoped kinds that garbage collection can delete, each once.
func (k *catalog) collectable(namespaced bool) []Resource {
	var found []Resource
	seen := map[schema.GroupResource]bool{{Resource: "events"}: true, {Group: "events.k8s.io", Resource: "events"}: true}
	for _, resource := range k.resources {
		if resource.Namespaced == namespaced && resource.Supports("list", "watch", "delete") && !seen[resource.GroupResource()] {
			seen[resource.GroupResource()] = true
			found = append(found, resource)
		}
	}
	return found
}
