package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// KeptStandard is a Standard in a kept backup, with the commands that apply that backup and that drop it.
type KeptStandard struct {
	change.Standard
	Restore, Drop string
}

// Standards returns what earlier runs have kept about objects that came back wrong in a namespace. Another caller may
// keep backups elsewhere, so it looks in every usual place that this one may read.
func (s *Store) Standards(ctx context.Context, namespace string) (all []KeptStandard, err error) {
	for _, place := range appendNew(nil, s.home(), SystemNamespace, namespace) {
		heads, err := s.listSecrets(ctx, place, fmt.Sprintf("%s,%s,%s=%s", ownObjects, labelStandards, labelNamespace, namespace))
		if ignoreForbidden(err) != nil {
			return nil, err
		}
		for _, head := range heads {
			j, err := s.openKept(ctx, place, head.Name)
			if err != nil {
				return nil, err
			} else if j == nil {
				continue
			}
			for _, standard := range j.record.Standards {
				all = append(all, KeptStandard{standard, j.describe(j.name, "").Command, s.Command("destroy " + j.record.UID + " --force-remove")})
			}
		}
	}
	return all, nil
}

// openKept returns nil for anything but a kept backup that can be read. `clean` reports one that is damaged.
func (s *Store) openKept(ctx context.Context, namespace, name string) (*Journal, error) {
	if !strings.HasPrefix(name, keptPrefix) {
		return nil, nil
	}
	head, err := s.secret(ctx, namespace, name)
	if head == nil {
		return nil, ignoreForbidden(err)
	}
	j, err := s.open(ctx, head)
	if cluster.IsTransient(err) {
		return nil, err
	}
	return j, nil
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
