package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Resource is one kind at one version, as discovery describes it.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// HasStatus is true when status is a subresource. Otherwise status is part of the object's data.
	HasStatus bool

	verbs []string
	// names are the kind in lower case, the plural and the singular, followed by the short names.
	names []string
}

// Ref names one of the resource's objects.
func (r Resource) Ref(namespace, name string) Ref {
	return Ref{r.GroupVersion().String(), r.Kind, r.scope(namespace), name}
}

// Supports reports whether the resource has all of the verbs.
func (r Resource) Supports(verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(r.verbs, verb) })
}

func (r Resource) scope(namespace string) string {
	if r.Namespaced {
		return namespace
	}
	return ""
}

// matches accepts what kubectl accepts: a kind, or a plural, singular or short name. The
// name may be followed by the group, or by the version and the group.
func (r Resource) matches(name, qualifier string) bool {
	return slices.Contains(r.names, name) && (qualifier == "" || qualifier == r.Group || qualifier == r.Version+"."+r.Group)
}

func (r Resource) hasFullName(name string) bool { return slices.Contains(r.names[:3], name) }

// KindError says that a kind, as typed, matches none of the cluster's kinds, or more than one.
type KindError struct {
	Message string
	// Uninstalled says that the whole API group is missing, so the name may well be right.
	Uninstalled bool
}

func (e *KindError) Error() string { return e.Message }

// Resolve finds a kind as kubectl does. With no apiVersion it gives the preferred version.
func (c *Client) Resolve(ctx context.Context, apiVersion, kind string) (Resource, error) {
	known, err := c.discover(ctx, time.Time{})
	if err != nil {
		return Resource{}, err
	}
	if resource, err := known.resolve(apiVersion, kind); err == nil {
		return resource, nil
	}
	// Its CRD may be newer than the catalog.
	known, err = c.discover(ctx, time.Now())
	if err != nil {
		return Resource{}, err
	}
	return known.resolve(apiVersion, kind)
}

// Namesakes returns every kind that goes by this name, whichever of them Resolve would pick.
func (c *Client) Namesakes(ctx context.Context, kind string) (found []schema.GroupKind, err error) {
	known, err := c.discover(ctx, time.Time{})
	if err != nil {
		return nil, err
	}
	name, qualifier, _ := strings.Cut(strings.ToLower(kind), ".")
	for _, resource := range known.resources {
		if resource.matches(name, qualifier) {
			found = append(found, resource.Ref("", "").GroupKind())
		}
	}
	return found, nil
}

// ResolvePreferred is like Resolve, but always returns the kind's preferred version, at which no field is lost.
func (c *Client) ResolvePreferred(ctx context.Context, apiVersion, kind string) (Resource, error) {
	resource, err := c.Resolve(ctx, apiVersion, kind)
	if err != nil {
		return Resource{}, err
	}
	return c.preferred(ctx, schema.GroupKind{Group: resource.Group, Kind: resource.Kind})
}

// preferred ignores versions, because a stored reference may name one that is no longer served.
func (c *Client) preferred(ctx context.Context, kind schema.GroupKind) (Resource, error) {
	if kind.Group == "" {
		return c.Resolve(ctx, "v1", kind.Kind)
	}
	return c.Resolve(ctx, "", kind.String())
}

// ResolveOwner returns the Ref of an owner at its preferred version. A cluster-scoped owner gets no namespace.
func (c *Client) ResolveOwner(ctx context.Context, owner metav1.OwnerReference, namespace string) (Ref, error) {
	resource, err := c.preferred(ctx, OwnerRef(owner, namespace).GroupKind())
	return resource.Ref(namespace, owner.Name), err
}

func (k *catalog) resolve(apiVersion, kind string) (Resource, error) {
	name, qualifier, _ := strings.Cut(strings.ToLower(kind), ".")
	var matches []Resource
	for _, resource := range k.resources {
		if resource.matches(name, qualifier) {
			if resource.GroupVersion().String() == apiVersion {
				return resource, nil
			}
			matches = append(matches, resource)
		}
	}
	for _, version := range k.down {
		if version.String() == apiVersion || len(matches) == 0 && strings.HasSuffix(kind, "."+version.Group) {
			return Resource{}, Transient(fmt.Errorf("the API %s is down", version))
		}
	}
	switch {
	case len(matches) == 0:
		return Resource{}, &KindError{
			Message:     fmt.Sprintf("the cluster has no kind %q (is its CRD installed?)", kind),
			Uninstalled: apiVersion != "" && !slices.ContainsFunc(k.resources, func(r Resource) bool { return r.GroupVersion().String() == apiVersion }),
		}
	case apiVersion != "":
		return Resource{}, &KindError{Message: fmt.Sprintf("the cluster has no kind %q in %s (did you mean apiVersion %s?)", kind, apiVersion, matches[0].GroupVersion())}
	}
	// As in kubectl, a full name wins over a short name, and a built-in kind over a custom one.
	if slices.ContainsFunc(matches, func(r Resource) bool { return r.hasFullName(name) }) {
		matches = slices.DeleteFunc(matches, func(r Resource) bool { return !r.hasFullName(name) })
	}
	// Between two custom kinds, kubectl picks whichever discovery lists first. Here that is an error.
	first := matches[0]
	if other := slices.IndexFunc(matches, func(r Resource) bool { return r.Group != first.Group }); other > 0 && !scheme.Scheme.IsGroupRegistered(first.Group) {
		return Resource{}, &KindError{Message: fmt.Sprintf("kind %q is in both %s and %s: give the apiVersion", kind, first.GroupVersion(), matches[other].GroupVersion())}
	}
	return first, nil
}
