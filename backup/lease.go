package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

const (
	leasePrefix   = "chaos-run-"
	leaseDuration = 10 * time.Second
	renewEvery    = 2 * time.Second

	// A Lease's count of transitions says who holds it: the fault's own run, or a process that ends the fault later.
	ownRun, laterProcess int32 = 0, 1
)

// ErrTakenOver says that another process has taken a run's Lease, to end its fault.
var ErrTakenOver = errors.New("another process took this run's Lease, to end its fault")

// lease shows other processes that this one is working on a journal.
type lease struct {
	store       *Store
	holder      string
	transitions int32
	// lost is closed when the Lease turns out to be gone, or to have another holder.
	lost     chan struct{}
	lostOnce sync.Once
	stop     context.CancelFunc

	mu     sync.Mutex
	stored *coordinationv1.Lease
	// renewedAt is when the last renewal succeeded.
	renewedAt time.Time
	stalls    []Stall
}

// Stall is a period in which the API server may have taken no writes.
type Stall struct{ From, To time.Time }

func (s *Store) findLease(ctx context.Context, namespace, uid string) (*coordinationv1.Lease, error) {
	return get(ctx, s.client.Typed.CoordinationV1().Leases(namespace).Get, leasePrefix+uid)
}

// acquire creates the journal's Lease, or takes over the previous one if that is still as it was
// read. It returns ErrTakenOver if another process was faster.
func (j *Journal) acquire(ctx context.Context, previous *coordinationv1.Lease, transitions int32) error {
	l := &lease{store: j.store, holder: rand.Text(), transitions: transitions, lost: make(chan struct{}), stored: previous}
	if previous == nil {
		l.stored = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: j.namespace, Name: leasePrefix + j.record.UID, Labels: j.record.labels()}}
	}
	if err := l.renew(ctx); err != nil {
		return err
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		// The Lease may expire during an outage. It is still ours unless someone takes it.
		_ = wait.PollUntilContextCancel(ctx, renewEvery, false, func(ctx context.Context) (bool, error) {
			return errors.Is(l.renew(ctx), ErrTakenOver), nil
		})
	}()
	j.lease = l
	return nil
}

func (l *lease) renew(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	began := time.Now()
	err := cluster.Do(ctx, func(ctx context.Context) error {
		leases := l.store.client.Typed.CoordinationV1().Leases(l.stored.Namespace)
		next := l.stored.DeepCopy()
		next.Spec = coordinationv1.LeaseSpec{
			HolderIdentity:       &l.holder,
			LeaseDurationSeconds: ptr.To(int32(leaseDuration.Seconds())),
			LeaseTransitions:     &l.transitions,
			RenewTime:            ptr.To(metav1.NewMicroTime(l.store.client.Now())),
		}
		var err error
		if next.UID == "" {
			next, err = leases.Create(ctx, next, metav1.CreateOptions{})
		} else {
			next, err = leases.Update(ctx, next, metav1.UpdateOptions{})
		}
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || cluster.IsAbsent(err) && l.stored.UID != "" {
			// The conflict may be with a write of our own whose reply was lost.
			next, err = leases.Get(ctx, l.stored.Name, metav1.GetOptions{})
			if cluster.IsAbsent(err) || err == nil && ptr.Deref(next.Spec.HolderIdentity, "") != l.holder {
				return ErrTakenOver
			}
		}
		if err == nil {
			l.stored = next
		}
		return err
	})
	if errors.Is(err, ErrTakenOver) {
		l.lostOnce.Do(func() { close(l.lost) })
	} else if err == nil {
		// A frozen server keeps its watches open, so only a late answer shows it.
		if now := time.Now(); !l.renewedAt.IsZero() && (now.Sub(began) > renewEvery || now.Sub(l.renewedAt) > 2*renewEvery) {
			l.stalls = append(l.stalls, Stall{l.renewedAt, now})
		}
		l.renewedAt = time.Now()
	}
	return err
}

// release deletes the Lease if it is still ours. One that cannot be deleted expires by itself.
func (l *lease) release(ctx context.Context) error {
	l.stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	return cluster.Do(ctx, func(ctx context.Context) error {
		leases := l.store.client.Typed.CoordinationV1().Leases(l.stored.Namespace)
		current, err := leases.Get(ctx, l.stored.Name, metav1.GetOptions{})
		if err != nil || ptr.Deref(current.Spec.HolderIdentity, "") != l.holder {
			return ignoreGone(err)
		}
		err = leases.Delete(ctx, current.Name, *metav1.NewRVDeletionPrecondition(current.ResourceVersion))
		if apierrors.IsConflict(err) {
			return cluster.Transient(err)
		}
		return ignoreGone(err)
	})
}

// leaseExpiry returns when a Lease ends unless it is renewed. It trusts neither the stored duration
// nor a time in the future, so that a forged Lease cannot make anyone wait long.
func leaseExpiry(stored *coordinationv1.Lease, firstSeen time.Time) time.Time {
	renewed := firstSeen
	if stamp := stored.Spec.RenewTime; stamp != nil && stamp.Time.Before(firstSeen) {
		renewed = stamp.Time
	}
	return renewed.Add(leaseDuration)
}
