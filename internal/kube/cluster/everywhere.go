package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/workqueue"
)

// Collectable returns every kind that garbage collection can delete, the cluster-scoped ones first.
func (c *Client) Collectable(ctx context.Context) ([]Resource, error) {
	known, err := c.discover(ctx, time.Now().Add(-catalogFresh))
	if err != nil {
		return nil, err
	}
	return slices.Concat(known.collectable(false), known.collectable(true)), nil
}

// OwnershipEverywhere returns who owns what in the whole cluster. Only a cluster-scoped owner needs that.
func (c *Client) OwnershipEverywhere(ctx context.Context) (*Ownership, Gaps, error) {
	owned, gaps, err := c.ListEverywhere(ctx, func(meta Meta) bool { return len(meta.Owners) > 0 })
	return NewOwnership(owned), gaps, err
}

// ListEverywhere returns the objects that keep accepts, of every kind and namespace. Those that have an owner come without
// their labels and annotations. It reads the metadata of the whole cluster, so use a View for what cannot leave one namespace.
func (c *Client) ListEverywhere(ctx context.Context, keep func(Meta) bool) (all []Owned, gaps Gaps, err error) {
	known, err := c.discover(ctx, time.Now().Add(-catalogFresh))
	if err != nil {
		return nil, gaps, err
	}
	resources := slices.Concat(known.collectable(false), known.collectable(true))
	found, errs := make([][]Meta, len(resources)), make([]error, len(resources))
	workqueue.ParallelizeUntil(ctx, 8, len(resources), func(i int) {
		found[i], _, errs[i] = c.ListMeta(ctx, Selection{Resource: resources[i]}, keep)
		for k, meta := range found[i] {
			if len(meta.Owners) > 0 {
				found[i][k].Labels, found[i][k].Annotations = nil, nil
			}
		}
	})
	gaps.Down = known.downWithObjects()
	for i, resource := range resources {
		switch name := resource.GroupResource().String(); {
		case errs[i] == nil, apierrors.IsNotFound(errs[i]):
		case apierrors.IsForbidden(errs[i]):
			gaps.Forbidden = append(gaps.Forbidden, name)
		case scheme.Scheme.IsGroupRegistered(resource.Group):
			return nil, gaps, fmt.Errorf("cannot list %s: %w", name, errs[i])
		default:
			gaps.Down = append(gaps.Down, name)
		}
		for _, meta := range found[i] {
			all = append(all, Owned{meta, &resources[i]})
		}
	}
	return all, gaps, context.Cause(ctx)
}
