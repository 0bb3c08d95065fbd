package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// ErrNoJournal says that the cluster holds no journal with that UID.
var ErrNoJournal = errors.New("the cluster holds no backup with that UID")

// find returns the journal with the UID. If a run has both a journal and a kept backup, kept says which to prefer.
func (s *Store) find(ctx context.Context, scope Scope, uid string, kept bool) (*survey, *entry, error) {
	v, err := s.survey(ctx, scope)
	if err != nil {
		return nil, nil, err
	}
	v.onlyUID = uid
	matches, errs := make([]*entry, len(v.heads)), make([]error, len(v.heads))
	workqueue.ParallelizeUntil(ctx, maxParallel, len(v.heads), func(i int) { matches[i], errs[i] = v.inspect(ctx, v.heads[i]) })
	matches = slices.DeleteFunc(matches, func(e *entry) bool { return e == nil })
	if len(matches) == 0 {
		if err := errors.Join(append(errs, ctx.Err())...); err != nil {
			return nil, nil, err
		}
		if len(v.notes) > 0 {
			return nil, nil, fmt.Errorf("%w (%s)", ErrNoJournal, v.notes[0])
		}
		return nil, nil, ErrNoJournal
	}
	// A tenant can give a journal of its own any UID, so those in the backup namespace come first.
	rank := func(e *entry) (rank int) {
		if e.Namespace != s.home() {
			rank += 2
		}
		if (e.State == Kept) != kept {
			rank++
		}
		return rank
	}
	found := slices.MinFunc(matches, func(a, b *entry) int { return rank(a) - rank(b) })
	if found.journal == nil {
		found.State = Unreadable
	}
	return v, found, nil
}

// Destroy ends the fault with the UID, even if its run is still alive. If forceInto is set, it first
// saves the backup in that folder. It then releases finalizers that block the revert, and deletes
// the journal even if that cannot be reverted.
func (s *Store) Destroy(ctx context.Context, scope Scope, uid, forceInto string) (Finding, error) {
	v, e, err := s.find(ctx, scope, uid, false)
	if err != nil {
		return Finding{}, err
	}
	plan := planRevert
	var saved, parts []string
	if forceInto != "" {
		var path string
		if path, parts, err = v.save(ctx, e, forceInto); err != nil {
			return e.Finding, fmt.Errorf("cannot save the backup, so nothing was removed: %w", err)
		}
		plan, saved = planForcedRevert, []string{"saved the backup to " + path}
	}
	revertible := e.State != Unreadable && e.State != Kept
	if revertible {
		r := e.journal.reverter(plan)
		if err := v.takeOver(ctx, e, r); err != nil {
			return e.Finding, err
		}
		// An outage does not show that the journal cannot be reverted.
		revertible = r.outcome.Err == nil || e.Command != "" || cluster.IsOutage(r.outcome.Err)
	}
	if forceInto != "" && !revertible {
		if e.State == Kept {
			e.Notes = nil
		}
		if err = s.remove(ctx, e.Namespace, uid, e.Name, parts); err == nil {
			e.Action = Dropped
		}
	}
	e.Notes = append(saved, e.Notes...)
	return e.Finding, err
}

// save writes a journal's Secrets as they are, readable or not, so that `kubectl create -f` can bring the journal back.
func (v *survey) save(ctx context.Context, e *entry, folder string) (path string, parts []string, err error) {
	list := corev1.SecretList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "SecretList"}, Items: []corev1.Secret{*e.head}}
	needed, unknown := partNames(e.head)
	for _, at := range v.parts {
		if at.namespace != e.Namespace || !strings.HasPrefix(at.name, partPrefix+e.UID) || unknown == nil && !slices.Contains(needed, at.name) {
			continue
		}
		part, err := v.store.secret(ctx, at.namespace, at.name)
		if err != nil {
			return "", nil, err
		}
		if part != nil {
			list.Items, parts = append(list.Items, *part), append(parts, part.Name)
		}
	}
	for i, secret := range list.Items {
		list.Items[i].TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}
		list.Items[i].ObjectMeta = metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name, Labels: secret.Labels}
	}
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", nil, err
	}
	// CreateTemp makes a new file that only the user can read.
	file, err := os.CreateTemp(folder, e.UID+"-*.json")
	if err != nil {
		return "", nil, err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(list), file.Sync(), file.Close()); err != nil {
		return "", nil, err
	}
	path, err = filepath.Abs(file.Name())
	return path, parts, err
}
