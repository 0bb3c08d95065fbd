package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// keptFor is how long a backup stays after its object came back with other data.
const keptFor = 7 * 24 * time.Hour

// Fault describes the fault that a journal is for.
type Fault struct {
	UID, Experiment, Type string
	// TTL counts from when the journal is written.
	TTL time.Duration
	// Held says that the fault is left in force when the process ends.
	Held bool
	// Probe is the owner that a diagnosis may annotate.
	Probe *cluster.Ref
	// Actor is passed to Options.ActAs when another process reverts the fault.
	Actor string
	// Namespace is the experiment's, and Ignore its hypothesis.ignore.
	Namespace string
	Ignore    []string
}

// Journal is the backup of one fault. A Lease shows which process is working on it.
type Journal struct {
	store *Store
	// client acts on the changes' objects.
	client    *cluster.Client
	namespace string
	record    record
	// name and parts are the Secrets that may exist.
	name  string
	parts []string
	lease *lease

	// touched says that a write may have reached the target, and probed that one may have reached its owner.
	touched, probed bool
	// unanswered is the error of a write that may yet take effect.
	unanswered error
	// lifted is the revert that Lift began.
	lifted *reverter
	// others holds the locks of other faults, as they were when the journal was written.
	others Locks
	// stored says that the record was read from the cluster, and writers who could have put it there.
	stored  bool
	writers []rbacv1.Subject
}

// Begin locks what the plan reaches, and stores the changes' objects. It changes nothing else.
func (s *Store) Begin(ctx context.Context, fault Fault, plan change.Plan) (*Journal, error) {
	r := record{UID: fault.UID, Experiment: fault.Experiment, Type: fault.Type, Held: fault.Held, Probe: fault.Probe, Actor: fault.Actor, Changes: plan}
	r.RunIn, r.Ignore = fault.Namespace, fault.Ignore
	r.Created = s.client.Now().UTC()
	r.Expires = r.Created.Add(fault.TTL)
	namespace, err := s.PlaceFor(ctx, plan)
	if err != nil {
		return nil, err
	}
	// Cancelling these writes would only leave objects behind for `clean`.
	ctx = context.WithoutCancel(ctx)
	j := &Journal{store: s, client: s.targets, namespace: namespace, record: r, name: r.name()}
	if err := s.inNamespace(ctx, namespace, func() error { return j.acquire(ctx, nil, ownRun) }); err != nil {
		return nil, j.writeError(ctx, err)
	}
	if err := j.writeAndLock(ctx); err != nil {
		// Whatever this fails to remove is harmless, and `clean` removes it later.
		_ = j.remove(ctx)
		_ = j.lease.release(ctx)
		return nil, j.writeError(ctx, err)
	}
	return j, nil
}

// Replace stores another plan in a journal that has not been applied yet.
func (j *Journal) Replace(ctx context.Context, plan change.Plan) error {
	ctx = context.WithoutCancel(ctx)
	err := j.remove(ctx)
	if err == nil {
		now := j.store.client.Now().UTC()
		j.record.Created, j.record.Expires, j.record.Changes = now, now.Add(j.record.Expires.Sub(j.record.Created)), plan
		err = j.writeAndLock(ctx)
	}
	return j.writeError(ctx, err)
}

// writeAndLock looks for other faults only after the journal is written, so that of two that race, at least one sees the other.
func (j *Journal) writeAndLock(ctx context.Context) (err error) {
	if err = j.write(ctx); err == nil {
		j.others, err = j.store.checkUnlocked(ctx, j.record.UID, j.record.Changes)
	}
	return err
}

// WasLocked reports whether another fault had locked the object when this journal was written.
func (j *Journal) WasLocked(ref cluster.Ref) bool { return j.others.Hold(ref) }

func (j *Journal) writeError(ctx context.Context, err error) error {
	switch {
	case err == nil, isRefusal(err):
		return err
	case errors.Is(err, errLocked):
		if err := j.store.CheckUnlocked(ctx, j.record.Changes); err != nil {
			return err
		}
		return &Locked{Refusal{j.record.Changes.Target().String() + " was locked by another run"}}
	}
	return fmt.Errorf("cannot write the backup in %s: %w", j.namespace, err)
}

func (j *Journal) write(ctx context.Context) error {
	secrets, err := j.record.encode()
	if err != nil {
		return err
	}
	j.addParts(secrets)
	return j.store.write(ctx, j.namespace, secrets)
}

func (j *Journal) addParts(secrets []*corev1.Secret) {
	for _, part := range secrets[1:] {
		j.parts = appendNew(j.parts, part.Name)
	}
}

func (j *Journal) remove(ctx context.Context) error {
	return j.store.remove(ctx, j.namespace, j.record.UID, j.name, j.parts)
}

// keep stores the record as a kept backup, whose name locks nothing, and returns that name.
func (j *Journal) keep(ctx context.Context, r record, reason string, from time.Time) (string, error) {
	r.Kept, r.Held, r.Probe, r.Expires = reason, false, nil, from.UTC().Add(keptFor)
	secrets, err := r.encode()
	if err != nil {
		return "", err
	}
	return r.name(), j.store.write(ctx, j.namespace, secrets)
}

// ensureStored writes the journal again if someone removed it. If the target has another journal
// by now, ours becomes a kept backup.
func (j *Journal) ensureStored(ctx context.Context) error {
	head, err := j.store.secret(ctx, j.namespace, j.name)
	if err != nil || head != nil && uidOf(head) == j.record.UID {
		return err
	}
	j.name = j.record.name()
	err = j.store.inNamespace(ctx, j.namespace, func() error { return j.write(ctx) })
	if errors.Is(err, errLocked) {
		j.name, err = j.keep(ctx, j.record, "it could not be restored", j.store.client.Now())
	}
	return err
}

// open returns the Journal of a stored head, with no Lease yet.
func (s *Store) open(ctx context.Context, head *corev1.Secret) (*Journal, error) {
	r, err := s.read(ctx, head)
	if err == nil {
		err = s.confine(ctx, r, head.Namespace)
	}
	if err != nil {
		return nil, err
	}
	client, err := s.actor(r, head.Namespace)
	if err != nil {
		return nil, err
	}
	parts, _ := partNames(head)
	return &Journal{store: s, client: client, namespace: head.Namespace, record: r, name: head.Name, parts: parts, stored: true, touched: true, probed: r.Probe != nil}, nil
}

// Namespace returns where the journal is stored.
func (j *Journal) Namespace() string { return j.namespace }

// Expires returns the end of the fault's ttl.
func (j *Journal) Expires() time.Time { return j.record.Expires }

// Covers reports whether the journal would put back all that the plan changes.
func (j *Journal) Covers(plan change.Plan) bool {
	return change.Covers(j.record.Changes, plan)
}

// Lost is closed when another process has taken the fault over.
func (j *Journal) Lost() <-chan struct{} { return j.lease.lost }

func (j *Journal) wasTakenOver() bool {
	if j.lease == nil {
		return false
	}
	select {
	case <-j.lease.lost:
		return true
	default:
		return false
	}
}

// Stalls returns the periods in which the API server took no write of the Lease.
func (j *Journal) Stalls() []Stall {
	j.lease.mu.Lock()
	defer j.lease.mu.Unlock()
	return slices.Clone(j.lease.stalls)
}

// Confirm proves that nobody has taken the fault over, so that nobody else has reverted it.
func (j *Journal) Confirm(ctx context.Context) error { return j.lease.renew(ctx) }

// LeaveActive leaves the fault in force. The journal stays for whoever ends the fault later.
func (j *Journal) LeaveActive(ctx context.Context) error {
	return j.lease.release(context.WithoutCancel(ctx))
}
