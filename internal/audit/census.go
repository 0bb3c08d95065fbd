package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// census watches the whole lab, and hands each new object to the copy that it was made for.
type census struct {
	mu     sync.Mutex
	copies []*resourceCopy
	// sole, if set, is the only copy in use, and gets all that names no other.
	sole    *resourceCopy
	holders map[types.UID]*resourceCopy
	// underNeeds holds the objects that were made for something that a sample needs, and not for the sample.
	underNeeds map[types.UID]bool
}

// startCensus watches until the context ends. What exists now belongs to no copy.
func startCensus(ctx context.Context, client *cluster.Client) (*census, error) {
	resources, err := client.Collectable(ctx)
	if err != nil {
		return nil, err
	}
	c := &census{holders: map[types.UID]*resourceCopy{}, underNeeds: map[types.UID]bool{}}
	var synced []cache.InformerSynced
	for _, resource := range resources {
		// A Lease is renewed all the time, and holds nothing that lasts.
		if kinds.Lease.Matches(resource.Ref("", "").GroupKind()) {
			continue
		}
		objects := client.Objects(resource, metav1.NamespaceAll)
		_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
			ObjectType: &unstructured.Unstructured{}, Handler: c,
			ListerWatcher: &cache.ListWatch{
				ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
					return objects.List(ctx, options)
				},
				WatchFuncWithContext: objects.Watch,
			},
		})
		go informer.RunWithContext(ctx)
		synced = append(synced, informer.HasSynced)
	}
	limited, cancel := cluster.WithNamedTimeout(ctx, "the time to list the lab's objects", clusterTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(limited.Done(), synced...) {
		return nil, fmt.Errorf("watching the lab: %w", context.Cause(limited))
	}
	return c, nil
}

func (c *census) enrol(copied *resourceCopy, sole bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if copied.hasOwnNamespace() {
		c.copies = append(c.copies, copied)
	}
	c.sole = nil
	if sole {
		c.sole = copied
	}
}

// OnAdd, OnUpdate and OnDelete are for the informers.
func (c *census) OnAdd(added any, existedBefore bool) {
	object, _ := added.(*unstructured.Unstructured)
	c.mu.Lock()
	defer c.mu.Unlock()
	holder := c.sole
	if i := slices.IndexFunc(c.copies, func(other *resourceCopy) bool { return other.isNamedIn(object.GetNamespace(), object.GetName()) }); i >= 0 {
		holder = c.copies[i]
	}
	switch {
	case existedBefore, holder == nil:
	case c.isUnderNeed(object, holder):
		c.underNeeds[object.GetUID()] = true
	case isMember(object, holder):
		c.holders[object.GetUID()] = holder
		holder.see(object, false)
	}
}

func (c *census) OnUpdate(before, after any) {
	was, _ := before.(*unstructured.Unstructured)
	is, _ := after.(*unstructured.Unstructured)
	if was.GetUID() != is.GetUID() {
		// The watch was down while the object was replaced.
		c.pass(was, true)
		c.OnAdd(is, false)
	} else if was.GetResourceVersion() != is.GetResourceVersion() {
		c.pass(is, false)
	}
}

func (c *census) OnDelete(deleted any) {
	if missed, ok := deleted.(cache.DeletedFinalStateUnknown); ok {
		deleted = missed.Obj
	}
	if object, ok := deleted.(*unstructured.Unstructured); ok {
		c.pass(object, true)
	}
}

func (c *census) pass(object *unstructured.Unstructured, gone bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if holder := c.holders[object.GetUID()]; holder != nil {
		holder.see(object, gone)
	}
	if gone {
		delete(c.holders, object.GetUID())
	}
}

func (c *census) isUnderNeed(object *unstructured.Unstructured, of *resourceCopy) bool {
	owners := object.GetOwnerReferences()
	return len(owners) > 0 && !cluster.RefOf(object).Same(of.resource) && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool {
		return !c.underNeeds[owner.UID] && !of.needs(cluster.OwnerRef(owner, object.GetNamespace()))
	})
}

// isMember goes by exclusion: in a lab, whatever Kubernetes, the sample and the audit did not make is the operator's.
func isMember(object *unstructured.Unstructured, of *resourceCopy) bool {
	ref, creators := cluster.RefOf(object), managers.Creators(object)
	switch {
	case ref.Same(of.resource):
		return true
	case of.needs(ref), kinds.Of(object).DefaultName == ref.Name, strings.HasPrefix(ref.Namespace+ref.Name, journalNamespace):
		return false
	}
	return kinds.PersistentVolumeClaim.Is(object) || !creators.AreKubernetes()
}
