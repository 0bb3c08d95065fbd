package backup

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

const (
	// annotationLocks lists the keys of all that a fault reaches. It is on the head, where a list of metadata shows it.
	annotationLocks = "chaos.operatorchaos.io/locks"
	// maxLocks keeps that annotation within the API server's limit of 256 KiB.
	maxLocks = 20_000
)

func lockKey(ref cluster.Ref) string {
	return fmt.Sprintf("%.5x", sha256.Sum256([]byte(strings.Join([]string{ref.GroupKind().Group, ref.Kind, ref.Namespace, ref.Name}, "/"))))
}

// lockName is the same for every journal of one target, so of two runs that race for it, exactly one can create its journal.
func lockName(target cluster.Ref) string {
	return fmt.Sprintf("%s%s-%s", headPrefix, cluster.Slug(target.Kind+"-"+target.Name, 200), lockKey(target))
}

// reach returns the objects that a plan locks: its targets, and what goes with them. A family is shared, and so is not locked.
func reach(plan change.Plan) (refs []cluster.Ref) {
	for _, c := range plan {
		for _, item := range c.Items() {
			refs = append(refs, item.Ref())
		}
	}
	return refs
}

// neededMark begins the key of an owner that a revert needs. Other faults may patch that owner, but may not delete it.
const neededMark = "^"

func ownerKeys(plan change.Plan) (keys []string) {
	for _, c := range plan {
		for _, owner := range c.Target.Object.GetOwnerReferences() {
			// An owner is in the same namespace, or in none.
			keys = appendNew(keys, neededMark+lockKey(cluster.OwnerRef(owner, c.Target.Object.GetNamespace())), neededMark+lockKey(cluster.OwnerRef(owner, "")))
		}
	}
	return keys
}

// Locked is the Refusal of a fault that could run once another is over.
type Locked struct{ Refusal }

func (l *Locked) Unwrap() error { return &l.Refusal }

// Locks holds the UID of the fault that has locked each object.
type Locks map[string]string

// Hold reports whether a fault has locked the object.
func (l Locks) Hold(ref cluster.Ref) bool { return l[lockKey(ref)] != "" }

// locks reads those of every fault but one, in each namespace where a journal that reaches these objects could be.
func (s *Store) locks(ctx context.Context, except string, refs ...cluster.Ref) (Locks, error) {
	locks, places := Locks{}, appendNew(nil, s.home(), SystemNamespace)
	for _, ref := range refs {
		places = appendNew(places, change.NamespaceOf(ref))
	}
	for _, place := range places {
		heads, err := s.listSecrets(ctx, place, ownObjects+","+labelUID)
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, fmt.Errorf("cannot tell what other faults have locked: %w", err)
		}
		for _, head := range heads {
			if uid := head.Labels[labelUID]; uid != except && strings.HasPrefix(head.Name, headPrefix) && uidPattern.MatchString(uid) {
				// A journal in format 1 locks only its target, whose key ends its name.
				for _, key := range append(strings.Fields(head.Annotations[annotationLocks]), head.Name[strings.LastIndex(head.Name, "-")+1:]) {
					locks[key] = uid
				}
			}
		}
	}
	return locks, nil
}

// CheckUnlocked returns a Refusal if another fault has locked anything that the plan reaches.
func (s *Store) CheckUnlocked(ctx context.Context, plan change.Plan) error {
	_, err := s.checkUnlocked(ctx, "", plan)
	return err
}

func (s *Store) checkUnlocked(ctx context.Context, own string, plan change.Plan) (Locks, error) {
	refs := reach(plan)
	locks, err := s.locks(ctx, own, refs...)
	if i := slices.IndexFunc(refs, locks.Hold); i >= 0 {
		return nil, s.lockedBy(locks[lockKey(refs[i])], plan, refs[i])
	}
	for _, c := range plan {
		for _, item := range c.Doomed() {
			if uid := locks[neededMark+lockKey(item.Ref())]; uid != "" {
				return nil, s.lockedBy(uid, plan, item.Ref())
			}
		}
	}
	return locks, err
}

func (s *Store) lockedBy(uid string, plan change.Plan, locked cluster.Ref) error {
	subject := locked.String()
	if locked != plan.Target() {
		subject = fmt.Sprintf("the fault in %s reaches %s, which", plan.Target(), subject)
	}
	return &Locked{Refusal{fmt.Sprintf("%s is locked by the fault %s: wait for its run to end, or end it now with `%s`", subject, uid, s.Command("destroy "+uid))}}
}

// LocksNear reads the locks that could hold the plan's objects, or its family.
func (s *Store) LocksNear(ctx context.Context, plan change.Plan) (Locks, error) {
	return s.locks(ctx, "", reach(plan)...)
}

// OthersLocks reads what other faults have locked now.
func (j *Journal) OthersLocks(ctx context.Context) (Locks, error) {
	return j.store.locks(ctx, j.record.UID, reach(j.record.Changes)...)
}
