package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Anyone who can write a Secret can write a journal. This file keeps such a journal from using the rights of whoever reverts it.

// untrusted is the error of a backup that is readable, but is stored where anyone may have written it.
type untrusted struct{ place, would string }

func (u *untrusted) Error() string {
	return fmt.Sprintf("it lies in %s but would %s; if you trust all who write Secrets there, add --backup-namespace %[1]s", u.place, u.would)
}

func isUntrusted(err error) bool { return errors.As(err, new(*untrusted)) }

// trusts reports whether only those who run faults can write Secrets in the namespace.
func (s *Store) trusts(place string) bool {
	return place == SystemNamespace || place == s.options.Namespace
}

// Confines reports whether the plan's journal goes to a namespace that is not trusted, and so may hold nothing from another.
func (s *Store) Confines(ctx context.Context, plan change.Plan) bool {
	// If there is no place at all, PlaceFor says so.
	place, err := s.NamespaceFor(ctx, plan.Namespace())
	return err == nil && !s.trusts(place)
}

// confine limits an untrusted journal to its own namespace. The owner of a diagnosis may be anywhere,
// since a revert only takes an annotation off it, and only if that holds the journal's own UID.
func (s *Store) confine(ctx context.Context, r record, place string) error {
	if s.trusts(place) {
		return nil
	}
	if slices.ContainsFunc(r.Changes, isExec) {
		return &untrusted{place, "call " + r.Type + " on this machine"}
	}
	for item := range r.written() {
		ref := item.Ref()
		resource, err := s.client.Resolve(ctx, ref.APIVersion, ref.Kind)
		if err != nil {
			return err
		}
		if resource.Ref(ref.Namespace, ref.Name).Namespace != place {
			return &untrusted{place, "write to " + resource.Ref(ref.Namespace, ref.Name).String()}
		}
	}
	return nil
}

// vet allows a write of a stored, untrusted journal only if everyone who could have written that journal could make the
// write themselves. A caller whose own journals go to the same namespace is one of its tenants, and trusts it as its own.
func (j *Journal) vet(ctx context.Context, w write) error {
	s := j.store
	if !j.stored || s.trusts(j.namespace) || s.options.ActAs != nil {
		return nil
	}
	if own, err := s.NamespaceFor(ctx, j.namespace); own == j.namespace || err != nil && !isRefusal(err) {
		return err
	}
	ref := cluster.RefOf(w.object)
	resource, err := s.client.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return err
	}
	// The API server checks who writes these for more than the verb: for the rights that they grant, and for a pod's privileges.
	if kind := resource.Ref("", "").GroupKind(); w.action != remove && (kinds.For(kind).GrantsRights || kinds.Pod.Matches(kind)) {
		return &untrusted{j.namespace, "write " + ref.String()}
	}
	if j.writers == nil {
		if j.writers, err = s.secretWriters(ctx, j.namespace); err != nil {
			return cannotVet(j.namespace, err)
		}
	}
	right := cluster.Right{Namespace: j.namespace, Group: resource.Group, Resource: resource.Resource, Verb: w.verb()}
	for _, writer := range j.writers {
		if allowed, err := s.client.Allows(ctx, writer, right); err != nil {
			return cannotVet(j.namespace, err)
		} else if !allowed {
			return &untrusted{j.namespace, fmt.Sprintf("%s, which the %s %s may not do although it could have written this backup", right, writer.Kind, writer.Name)}
		}
	}
	return nil
}

func cannotVet(place string, err error) error {
	if cluster.IsTransient(err) {
		return err
	}
	return &untrusted{place, fmt.Sprintf("write with the caller's rights, and those of its possible authors are unknown (%v)", err)}
}

// secretWriters returns those whom the namespace's own bindings allow to write a Secret. Whoever
// may do that in every namespace could write to the backup namespace as well, and is trusted anyway.
func (s *Store) secretWriters(ctx context.Context, namespace string) ([]rbacv1.Subject, error) {
	bindings, err := cluster.Call(ctx, func(ctx context.Context) (*rbacv1.RoleBindingList, error) {
		return s.client.Typed.RbacV1().RoleBindings(namespace).List(ctx, metav1.ListOptions{})
	})
	if err != nil {
		return nil, err
	}
	var subjects []rbacv1.Subject
	for _, binding := range bindings.Items {
		subjects = appendNew(subjects, binding.Subjects...)
	}
	writers := []rbacv1.Subject{}
	for _, subject := range subjects {
		for _, verb := range []string{"create", "update", "patch"} {
			allowed, err := s.client.Allows(ctx, subject, cluster.Right{Namespace: namespace, Resource: "secrets", Verb: verb})
			if err != nil {
				return nil, err
			}
			if allowed {
				writers = append(writers, subject)
				break
			}
		}
	}
	return writers, nil
}
