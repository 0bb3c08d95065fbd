package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// KeptStandard is a Standard in a kept backup, with the commands that apply that backup and that drop it.
type KeptStandard struct {
	change.Standard
	Restore, Drop string
}

// Standards returns what earlier runs have kept, beside this journal, about objects that came back wrong in its namespace.
func (j *Journal) Standards(ctx context.Context) (all []KeptStandard, err error) {
	heads, err := j.store.listSecrets(ctx, j.namespace, fmt.Sprintf("%s,%s,%s=%s", ownObjects, labelStandards, labelNamespace, j.record.Changes.Namespace()))
	for _, listed := range heads {
		if listed.Name != keptPrefix+listed.Labels[labelUID] {
			continue
		}
		head, err := j.store.secret(ctx, j.namespace, listed.Name)
		if err != nil {
			return nil, err
		} else if head == nil {
			continue
		}
		r, err := j.store.read(ctx, head)
		// `clean` reports a backup that is damaged.
		if err != nil && !errors.As(err, new(*unreadable)) {
			return nil, err
		} else if err != nil {
			continue
		}
		for _, standard := range r.Standards {
			all = append(all, KeptStandard{standard, j.describe(head.Name, "").Command, j.store.Command("destroy " + r.UID + " --force-remove")})
		}
	}
	return all, err
}

// isStillNeeded reports whether an object is still as wrong as the backup's run left it. When in doubt it says yes.
func (j *Journal) isStillNeeded(ctx context.Context) bool {
	return slices.ContainsFunc(j.record.Standards, func(standard change.Standard) bool {
		objects, err := standard.Mistake.Target.ListCandidates(ctx, j.client)
		return err != nil && !errors.As(err, new(*cluster.KindError)) || slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool {
			_, wrong := standard.Correct(object)
			return wrong
		})
	})
}
