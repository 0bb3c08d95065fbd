package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/util/workqueue"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	ownObjects  = labelManagedBy + "=" + managedBy
	maxParallel = 16
)

// Scope says which journals to look for.
type Scope struct {
	// Namespace picks the journals whose target is there, or whose experiment ran there. Empty is all.
	Namespace string
	// Fallback is another namespace to look in, for a caller who may not list all namespaces.
	Fallback string
}

type place struct{ namespace, name string }

// survey lists the Secrets and Leases of journals as they were at one moment.
type survey struct {
	store        *Store
	scope        Scope
	heads, parts []place
	leases       map[place]*coordinationv1.Lease
	at           time.Time
	notes        []string
	// onlyUID, if set, narrows the scope to one fault.
	onlyUID string
}

func (s *Store) survey(ctx context.Context, scope Scope) (*survey, error) {
	if scope.Namespace != "" && len(validation.IsDNS1123Label(scope.Namespace)) > 0 {
		return nil, fmt.Errorf("%q cannot name a namespace", scope.Namespace)
	}
	v := &survey{store: s, scope: scope, leases: map[place]*coordinationv1.Lease{}}
	err := v.add(ctx, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		var read []string
		own := cmp.Or(scope.Namespace, scope.Fallback, metav1.NamespaceDefault)
		for _, namespace := range slices.Compact([]string{s.home(), own}) {
			if err = v.add(ctx, namespace); err == nil {
				read = append(read, namespace)
			} else if !apierrors.IsForbidden(err) {
				return nil, fmt.Errorf("cannot list the backups in %s: %w", namespace, err)
			}
		}
		if len(read) == 0 {
			return nil, fmt.Errorf("the caller may list Secrets and Leases neither in %s nor in %s: name the target's namespace with --namespace", s.home(), own)
		}
		v.notes, err = []string{"looked only in " + strings.Join(read, " and ") + ": the caller may not list Secrets and Leases everywhere"}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot list the backups: %w", err)
	}
	v.at = s.client.Now()
	return v, nil
}

// listSecrets lists only metadata, and only with our label, so that no other Secret is ever fetched.
func (s *Store) listSecrets(ctx context.Context, namespace, selector string) ([]cluster.Meta, error) {
	resource, err := s.client.Resolve(ctx, kinds.Secret.APIVersion, kinds.Secret.Name)
	if err != nil {
		return nil, err
	}
	secrets, _, err := s.client.ListMeta(ctx, cluster.Selection{Resource: resource, Namespace: namespace, Labels: selector},
		func(meta cluster.Meta) bool { return strings.HasPrefix(meta.Name, "chaos-backup-") })
	return secrets, err
}

// add lists Secrets before Leases. A run creates its Lease first, so no live journal is seen without one.
func (v *survey) add(ctx context.Context, namespace string) error {
	secrets, err := v.store.listSecrets(ctx, namespace, ownObjects)
	if err != nil {
		return err
	}
	leases, err := cluster.Call(ctx, func(ctx context.Context) (*coordinationv1.LeaseList, error) {
		return v.store.client.Typed.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{LabelSelector: ownObjects + "," + labelUID})
	})
	if err != nil {
		return err
	}
	for _, secret := range secrets {
		switch {
		case !v.covers(&metav1.ObjectMeta{Namespace: secret.Namespace, Labels: secret.Labels}):
		case strings.HasPrefix(secret.Name, partPrefix):
			v.parts = append(v.parts, place{secret.Namespace, secret.Name})
		default:
			v.heads = append(v.heads, place{secret.Namespace, secret.Name})
		}
	}
	for i, lease := range leases.Items {
		if lease.Name == leasePrefix+lease.Labels[labelUID] {
			v.leases[place{lease.Namespace, lease.Labels[labelUID]}] = &leases.Items[i]
		}
	}
	return nil
}

func (v *survey) covers(object metav1.Object) bool {
	// The other tool stores its backups beside their target, with no such label.
	target, labelled := object.GetLabels()[labelNamespace]
	if !labelled {
		target = object.GetNamespace()
	}
	// Format 1 does not say where the fault in a cluster-scoped target ran, so every namespace covers it.
	runIn := cmp.Or(object.GetLabels()[labelRunIn], target, v.scope.Namespace)
	return v.scope.Namespace == "" || v.scope.Namespace == target || v.scope.Namespace == runIn
}

// entry is one head Secret, with its journal if that can be read.
type entry struct {
	Finding
	head    *corev1.Secret
	journal *Journal
	lease   *coordinationv1.Lease
	// leaseEnds is when the Lease expires unless it is renewed.
	leaseEnds time.Time
}

// inspect reads a journal and finds its state, without waiting. It returns nil if the journal is gone or out of scope.
func (v *survey) inspect(ctx context.Context, at place) (*entry, error) {
	head, err := v.store.secret(ctx, at.namespace, at.name)
	if head == nil || !v.covers(head) || v.onlyUID != "" && uidOf(head) != v.onlyUID {
		return nil, err
	}
	e := &entry{head: head, Finding: Finding{UID: uidOf(head), Namespace: at.namespace, Name: at.name, CreatedAt: head.CreationTimestamp.UTC(), Action: Left}}
	e.journal, err = v.store.open(ctx, head)
	if cluster.IsTransient(err) {
		return nil, err
	} else if err != nil {
		// A run that is ending removes its parts just after its head.
		if again, readErr := v.store.secret(ctx, at.namespace, at.name); again == nil || again.UID != head.UID {
			return nil, readErr
		}
		e.State, e.Notes, e.Untrusted = Unreadable, []string{err.Error()}, isUntrusted(err)
	}
	if err := v.readLease(ctx, e); err != nil {
		return nil, err
	}
	now := v.store.client.Now()
	if now.Before(e.leaseEnds) && e.lease != nil {
		// This holds for an unreadable journal too: its run may be of a newer version, or have its own backup namespace.
		e.State = Live
	}
	if e.journal == nil {
		return e, nil
	}
	r := e.journal.record
	e.Experiment, e.Type, e.Target, e.CreatedAt, e.ExpiresAt = r.Experiment, r.Type, reports.Object(r.Changes.Target()), r.Created, r.Expires
	switch {
	case r.Kept != "":
		e.State, e.Notes = Kept, []string{fmt.Sprintf("%s; `%s` applies it", r.Kept, e.journal.describe(at.name, "").Command)}
	case e.State == Live:
	case e.lease != nil, !r.Held:
		e.State = Orphan
	case now.Before(r.Expires):
		e.State, e.Notes = Held, []string{fmt.Sprintf("`%s` ends it before its ttl", v.store.Command("destroy "+e.UID))}
	default:
		e.State = Expired
	}
	return e, nil
}

// readLease uses the listed Lease unless that has expired since it was listed. With many journals the
// list is old by the time of the last one, whose run may have started or renewed its Lease meanwhile.
func (v *survey) readLease(ctx context.Context, e *entry) (err error) {
	listed := v.leases[place{e.Namespace, e.UID}]
	if listed != nil {
		e.lease, e.leaseEnds = listed, leaseExpiry(listed, v.at)
		if e.leaseEnds.Before(v.at) || v.store.client.Now().Before(e.leaseEnds) {
			return nil
		}
	}
	e.lease, err = v.store.findLease(ctx, e.Namespace, e.UID)
	if e.lease != nil && (listed == nil || listed.ResourceVersion != e.lease.ResourceVersion) {
		e.leaseEnds = leaseExpiry(e.lease, v.store.client.Now())
	}
	return err
}

// each inspects every journal and calls visit for it. An error from visit makes the Finding Incomplete.
func (v *survey) each(ctx context.Context, visit func(*entry) error) []Finding {
	found := make([]Finding, len(v.heads))
	workqueue.ParallelizeUntil(ctx, maxParallel, len(v.heads), func(i int) {
		at := v.heads[i]
		if e, err := v.inspect(ctx, at); err != nil {
			found[i] = Finding{Namespace: at.namespace, Name: at.name, State: Unreadable, Action: Incomplete, Notes: []string{err.Error()}}
		} else if e != nil {
			if err := visit(e); err != nil {
				e.Action, e.Notes = Incomplete, append(e.Notes, err.Error())
			}
			found[i] = e.Finding
		}
	})
	return slices.DeleteFunc(found, func(f Finding) bool { return f.State == "" })
}

// Faulted returns the objects that faults in force have deleted or patched, as they were before. Owners come before their dependents.
func (s *Store) Faulted(ctx context.Context, scope Scope) (objects []*unstructured.Unstructured, err error) {
	v, err := s.survey(ctx, scope)
	if err != nil {
		return nil, err
	}
	for _, at := range v.heads {
		if strings.HasPrefix(at.name, keptPrefix) {
			continue
		}
		e, err := v.inspect(ctx, at)
		if err != nil {
			return nil, err
		} else if e == nil || e.journal == nil {
			continue
		}
		for _, c := range e.journal.record.Changes {
			for _, item := range c.Reached() {
				if item.Exists() {
					objects = append(objects, item.Object)
				}
			}
		}
	}
	return objects, nil
}

// List returns the journals. It changes nothing and waits for nothing.
func (s *Store) List(ctx context.Context, scope Scope) (Survey, error) {
	v, err := s.survey(ctx, scope)
	if err != nil {
		return Survey{}, err
	}
	return Survey{v.each(ctx, func(*entry) error { return nil }), v.notes}, context.Cause(ctx)
}
