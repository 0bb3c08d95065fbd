package change

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// Hazard is a loss that a change may cause, and that no revert could undo. The safety check refuses it unless its Risk is allowed.
type Hazard struct {
	Risk experiments.Risk
	// Reason ends a sentence that begins with the fault.
	Reason string
}

// Hazards lists those of every change.
func (p Plan) Hazards() (all []Hazard) {
	for _, c := range p {
		all = slices.Concat(all, c.hazards, c.unlistedDependents(), c.lostStatus(), c.endangeredData(p.Family()))
	}
	return all
}

// mayDelete returns what the change deletes, or could get pruned.
func (c Change) mayDelete() []Item {
	if c.InvitesPruning() {
		return c.Pruned().Doomed()
	}
	return c.Doomed()
}

// NeedsEveryKind reports whether the change may delete an object that could well own anything: a custom resource or a Namespace.
func (c Change) NeedsEveryKind() bool {
	return slices.ContainsFunc(c.mayDelete(), func(item Item) bool {
		return kinds.IsCustom(item.Object) && item.Fate == Restore || kinds.Namespace.Is(item.Object)
	})
}

// unlistedDependents lets most deletions pass where the caller may not list every kind, since Orphans then protects what it
// cannot see. That does not work in an API that is down, which garbage collection cannot see either.
func (c Change) unlistedDependents() []Hazard {
	unlisted := c.Gaps.Down
	if c.NeedsEveryKind() {
		unlisted = slices.Concat(unlisted, slices.DeleteFunc(slices.Clone(c.Gaps.Forbidden), kinds.SeldomOwned))
	}
	if len(unlisted) == 0 || len(c.mayDelete()) == 0 || kinds.Pod.Is(c.Target.Object) {
		return nil
	}
	return []Hazard{{experiments.UnlistedDependents, "could delete dependents that no backup would hold, because these kinds cannot be listed: " + phrase.Abridge(unlisted)}}
}

// lostStatus covers the moment between the two writes that restore a custom resource, in which its operator sees no status.
func (c Change) lostStatus() (hazards []Hazard) {
	for _, item := range c.mayDelete() {
		if steps := kinds.OneTimeSteps(item.Object); len(steps) > 0 && item.Fate == Restore {
			hazards = append(hazards, Hazard{experiments.LostStatus, fmt.Sprintf("could make the operator of %s repeat the step that %s records, since a new object starts with no status",
				item.Ref(), phrase.Abridge(slices.Sorted(maps.Keys(steps))))})
		}
	}
	return hazards
}

// endangeredData finds the claims and the like that the change does not delete itself, but that a controller may delete in answer to it.
func (c Change) endangeredData(family []Item) (hazards []Hazard) {
	add := func(how string, object *unstructured.Unstructured) {
		if data := kinds.ExternalData(object); data != "" {
			hazards = append(hazards, Hazard{experiments.ExternalData, fmt.Sprintf("%s %s, which %s", how, cluster.RefOf(object), data)})
		}
	}
	for _, claim := range c.podClaims {
		add("replaces pods, and with them", claim)
	}
	for _, item := range c.Reached() {
		if item.Fate == Survives {
			add("leaves only its other owners to keep", item.Object)
		}
	}
	if c.Touches("spec") && kinds.IsCustom(c.Target.Object) {
		add("changes the spec of", c.Target.Object)
	}
	finalized, scalesDown := c.finalized(), c.mayScaleDown()
	for _, item := range family {
		switch {
		case item.Fate == Owner, len(finalized) == 0 && !scalesDown:
		case item.Fate == Nearby && kinds.Namespace.Is(item.Object):
			hazards = append(hazards, Hazard{experiments.ExternalData, "runs a finalizer that could delete " + item.Ref().String() + ", whose contents no backup holds"})
		case isRelated(item.Object, finalized), item.Fate == Nearby && item.Ref().Namespace != c.Namespace():
			add("runs a finalizer that could delete", item.Object)
		case scalesDown && (isRelated(item.Object, []*unstructured.Unstructured{c.Target.Object}) || c.isAbove(item)):
			add("could make the operator scale down, and delete", item.Object)
		}
	}
	return hazards
}

func (c Change) isAbove(item Item) bool {
	return slices.ContainsFunc(c.ownership.Descendants(c.Target.Object.GetUID(), 0), func(owned cluster.Owned) bool { return owned.UID == item.Object.GetUID() })
}

// mayScaleDown reports whether the change lowers a number in a custom resource's spec, removes a part of it, or turns something off.
func (c Change) mayScaleDown() bool {
	return kinds.IsCustom(c.Target.Object) && slices.ContainsFunc(c.Edits, func(edit Edit) bool {
		was, is := edit.Path.Value(c.Target.Object.Object), edit.value()
		before, wasNumber := was.(int64)
		after, isNumber := is.(int64)
		return edit.Under("spec") && (fieldpath.IsAbsent(is) || is == false || is == int64(0) || is == "Removed" || wasNumber && isNumber && after < before)
	})
}

// readPodClaims finds what the disturbed pods own, such as the claim of an ephemeral volume.
func (c *Change) readPodClaims(ctx context.Context, client *cluster.Client) error {
	for _, pod := range c.Disturbed {
		for _, owned := range c.ownership.Dependents(pod.GetUID()) {
			if !kinds.PersistentVolumeClaim.Matches(owned.Ref().GroupKind()) {
				continue
			}
			if claim, err := client.Find(ctx, owned.Ref()); err != nil {
				return err
			} else if claim != nil {
				c.podClaims = append(c.podClaims, claim)
			}
		}
	}
	return nil
}

// TokenHolders returns the running pods that outlive a ServiceAccount which the change deletes, and its token.
func (c Change) TokenHolders() []*unstructured.Unstructured {
	return slices.DeleteFunc(slices.Clone(c.Disturbed), func(pod *unstructured.Unstructured) bool {
		return !kinds.HasStarted(pod) || !kinds.MountsToken(pod) || !slices.ContainsFunc(c.Doomed(), func(item Item) bool {
			return kinds.ServiceAccount.Is(item.Object) && item.Ref().Name == kinds.AccountOf(pod)
		})
	})
}

// readTokenHolders finds the pods that run as a ServiceAccount which the change may delete. A token is bound to its
// account's uid, and the kubelet renews it only after most of an hour.
func (c *Change) readTokenHolders(ctx context.Context, client *cluster.Client) error {
	doomed := c.mayDelete()
	for _, account := range doomed {
		if !kinds.ServiceAccount.Is(account.Object) {
			continue
		}
		resource, err := client.Resolve(ctx, kinds.Pod.APIVersion, kinds.Pod.Name)
		if err != nil {
			return err
		}
		pods, err := client.List(ctx, cluster.Selection{
			Resource: resource, Namespace: account.Ref().Namespace, Fields: "spec.serviceAccountName=" + account.Ref().Name,
			Keep: func(pod *unstructured.Unstructured) bool {
				return kinds.MountsToken(pod) && !compare.Finished(pod) && pod.GetDeletionTimestamp() == nil &&
					!slices.ContainsFunc(doomed, func(item Item) bool { return item.Object.GetUID() == pod.GetUID() })
			},
		})
		var running []string
		for _, pod := range pods {
			if kinds.HasStarted(pod) {
				running = append(running, cluster.RefOf(pod).String())
			}
		}
		if apierrors.IsForbidden(err) {
			running = []string{"its pods, which the caller may not list,"}
		} else if err != nil {
			return err
		}
		if len(running) > 0 {
			c.hazards = append(c.hazards, Hazard{experiments.StaleTokens, fmt.Sprintf("could leave %s without a valid token of %s for most of an hour", phrase.Abridge(running), account.Ref())})
		}
		if c.Action == injectors.Delete {
			c.Disturbed = append(c.Disturbed, pods...)
		}
	}
	return nil
}
