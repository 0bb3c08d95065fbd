package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// quotaObjection matches the message of the quota admission. Reading that saves the caller the right to read quotas.
var quotaObjection = regexp.MustCompile(`exceeded quota: .*, used: (\S+), limited: (\S+)`)

// Rehearse tries each change and its revert as dry runs on the server. It sets the Objection of
// every Item that could not be deleted or put back.
func Rehearse(ctx context.Context, client *cluster.Client, plan change.Plan) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallel)
	var blocked string
	group.Go(func() (err error) {
		if blocked, err = blocksOwnRevert(ctx, client, plan); err != nil {
			return fmt.Errorf("cannot tell whether a webhook would block the revert: %w", err)
		}
		return nil
	})
	// The items are written to only at the end, since all rehearsals read the plan.
	objections := map[*change.Item]*string{}
	for i, c := range plan {
		items := []*change.Item{&plan[i].Target}
		for k := range c.Reached()[1:] {
			items = append(items, &plan[i].Cascade[k])
		}
		oneByOne := c.DeletedOneByOne()
		for _, item := range items {
			objection := new(string)
			objections[item] = objection
			group.Go(func() (err error) {
				*objection, err = rehearse(ctx, client, c, *item, oneByOne)
				if cluster.IsAbsent(err) {
					return fmt.Errorf("there is nowhere to create %s: %w", item.Ref(), err)
				} else if err != nil {
					return fmt.Errorf("cannot tell whether %s could be put back: %w", item.Ref(), err)
				}
				return nil
			})
		}
	}
	err := group.Wait()
	for item, objection := range objections {
		item.Objection = *objection
	}
	plan[0].Target.Objection = cmp.Or(plan[0].Target.Objection, blocked)
	return err
}

// rehearse returns an objection to changing the item, or an error if the cluster gave no answer.
func rehearse(ctx context.Context, client *cluster.Client, c change.Change, item change.Item, oneByOne []change.Item) (string, error) {
	object := item.Object.DeepCopy()
	try := func(a action) error { return write{action: a, object: object, dryRun: true}.send(ctx, client) }
	switch {
	case c.Action == injectors.Create:
		switch err := try(create); {
		case apierrors.IsAlreadyExists(err):
			return "already exists, and a fault overwrites nothing", nil
		case cluster.IsAbsent(err):
			// A missing namespace counts as a missing target, not as a refusal.
			return "", err
		case err != nil:
			return objection("cannot be created", err)
		}
		return objectUnlessAllowed(ctx, client, "delete", object, "could not be removed again: the caller may not delete it")
	case c.Action == injectors.Patch && (c.Touches("subjects") || c.Touches("rules") || c.Touches("aggregationRule")):
		return locksCallerOut(ctx, client, object)
	case c.Touches("metadata", "ownerReferences"), item.Fate == change.Survives:
		return rehearseAdoption(ctx, client, object)
	case c.Action != injectors.Delete:
		return "", nil
	}
	if reason, err := locksCallerOut(ctx, client, object); reason != "" || err != nil {
		return reason, err
	}
	if item.Object == c.Target.Object || slices.ContainsFunc(oneByOne, func(other change.Item) bool { return other.Object == item.Object }) {
		if err := ignoreGone(try(remove)); err != nil {
			return objection("cannot be deleted", err)
		}
	}
	if item.Fate == change.Restore {
		// The object itself holds its addresses and ports now, and a restore does without them if it must.
		kinds.ReleaseAll(object)
		if err := try(recreate); !apierrors.IsAlreadyExists(err) && !fillsOwnQuota(err) {
			return objection("could not be put back", err)
		}
	}
	return "", nil
}

// rehearseAdoption writes owner references with new uids. Admission may ask more of whoever sets one than of whoever removes it.
func rehearseAdoption(ctx context.Context, client *cluster.Client, object *unstructured.Unstructured) (string, error) {
	owners, adopted := object.GetOwnerReferences(), object.DeepCopy()
	for i := range owners {
		owners[i].UID = uuid.NewUUID()
	}
	adopted.SetOwnerReferences(owners)
	if err := ignoreGone(write{action: adopt, object: adopted, current: object, dryRun: true}.send(ctx, client)); err != nil {
		return objection("would lose an owner reference that the caller could not patch back", err)
	}
	return "", nil
}

// StatusHazards finds the custom resources whose status holds data that the caller may not write back.
func StatusHazards(ctx context.Context, client *cluster.Client, plan change.Plan) (hazards []change.Hazard, err error) {
	for _, c := range plan {
		for _, item := range c.Doomed() {
			if item.Fate != change.Restore || !kinds.StatusHoldsData(item.Object) {
				continue
			}
			lacking, err := client.MissingRights(ctx, statusRights(ctx, client, item.Ref()))
			if err != nil {
				return nil, err
			}
			if len(lacking) > 0 {
				hazards = append(hazards, change.Hazard{Risk: experiments.LostStatus, Reason: fmt.Sprintf("would lose the status of %s, because the caller may not %s", item.Ref(), lacking[0])})
			}
		}
	}
	return hazards, nil
}

func objection(prefix string, err error) (string, error) {
	if !errors.As(err, new(apierrors.APIStatus)) || cluster.IsTransient(err) || apierrors.IsUnauthorized(err) {
		return "", err
	}
	return prefix + ": " + err.Error(), nil
}

func objectUnlessAllowed(ctx context.Context, client *cluster.Client, verb string, object *unstructured.Unstructured, reason string) (string, error) {
	rights, err := rightsOn(ctx, client, cluster.RefOf(object), verb)
	if err != nil {
		return "", err
	}
	if lacking, err := client.MissingRights(ctx, rights); len(lacking) == 0 {
		return "", err
	}
	return reason, nil
}

// fillsOwnQuota reports whether a quota objects only because it still counts the object itself.
func fillsOwnQuota(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsForbidden(err) || !errors.As(err, &status) {
		return false
	}
	match := quotaObjection.FindStringSubmatch(status.Status().Message)
	return match != nil && slices.EqualFunc(strings.Split(match[1], ","), strings.Split(match[2], ","), func(used, hard string) bool {
		_, used, _ = strings.Cut(used, "=")
		_, hard, _ = strings.Cut(hard, "=")
		usedAmount, usedErr := resource.ParseQuantity(used)
		hardAmount, hardErr := resource.ParseQuantity(hard)
		return usedErr == nil && hardErr == nil && usedAmount.Cmp(hardAmount) <= 0
	})
}
