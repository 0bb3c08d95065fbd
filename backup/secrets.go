package backup

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// errLocked is the error of writing a journal for a target that already has one.
var errLocked = errors.New("the target has another journal")

func isRefusal(err error) bool { return errors.As(err, new(*Refusal)) }

// get reads a Secret or a Lease through a typed client. It returns nil if there is none.
func get[T any](ctx context.Context, request func(context.Context, string, metav1.GetOptions) (*T, error), name string) (*T, error) {
	object, err := cluster.Call(ctx, func(ctx context.Context) (*T, error) { return request(ctx, name, metav1.GetOptions{}) })
	if err != nil {
		return nil, ignoreGone(err)
	}
	return object, nil
}

// deleteIfPresent deletes a Secret or a Lease, unless it is gone or fails the preconditions.
func deleteIfPresent(ctx context.Context, request func(context.Context, string, metav1.DeleteOptions) error, name string, only *metav1.Preconditions) error {
	return ignoreGone(cluster.Do(ctx, func(ctx context.Context) error { return request(ctx, name, metav1.DeleteOptions{Preconditions: only}) }))
}

// isChanged reports whether a write failed because its object was changed or deleted after it was read.
func isChanged(err error) bool { return cluster.IsAbsent(err) || apierrors.IsConflict(err) }

// ignoreGone treats "already gone" and "no longer ours" as success.
func ignoreGone(err error) error {
	if isChanged(err) {
		return nil
	}
	return err
}

func ignoreForbidden(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (s *Store) secrets(namespace string) corev1client.SecretInterface {
	return s.client.Typed.CoreV1().Secrets(namespace)
}

func (s *Store) secret(ctx context.Context, namespace, name string) (*corev1.Secret, error) {
	return get(ctx, s.secrets(namespace).Get, name)
}

// write stores the head last, so that a journal that can be found is complete. It is safe to repeat.
func (s *Store) write(ctx context.Context, namespace string, secrets []*corev1.Secret) error {
	for _, secret := range slices.Backward(secrets) {
		_, err := cluster.Call(ctx, func(ctx context.Context) (*corev1.Secret, error) {
			return s.secrets(namespace).Create(ctx, secret, metav1.CreateOptions{})
		})
		switch {
		case err == nil, apierrors.IsAlreadyExists(err) && strings.HasPrefix(secret.Name, partPrefix):
			continue
		case cluster.IsTransient(err):
			return err
		}
		// An earlier attempt may have succeeded with its reply lost, and so filled the quota.
		existing, readErr := s.secret(ctx, namespace, secret.Name)
		switch {
		case readErr != nil:
			return readErr
		case existing != nil && isSame(existing, secret):
		case existing != nil, apierrors.IsAlreadyExists(err):
			return errLocked
		default:
			return err
		}
	}
	return nil
}

// isSame tells our Secret from another run's with the same name. Only one run can use the name of a kept backup.
func isSame(existing, ours *corev1.Secret) bool {
	return existing.Labels[labelUID] == ours.Labels[labelUID] &&
		(strings.HasPrefix(ours.Name, keptPrefix) || bytes.Equal(existing.Data[keyPayload], ours.Data[keyPayload]))
}

// read returns the record of a head Secret.
func (s *Store) read(ctx context.Context, head *corev1.Secret) (record, error) {
	if isForeign(head) {
		return decodeForeign(head)
	}
	names, err := partNames(head)
	if err != nil {
		return record{}, err
	}
	untrusted := s.options.Untrusted || s.options.ActAs != nil && !s.trusts(head.Namespace)
	size := len(head.Data[keyPayload])
	var parts []*corev1.Secret
	for _, name := range names {
		if !uidPattern.MatchString(head.Labels[labelUID]) || !checksumPattern.Match(head.Data[keyChecksum]) {
			return record{}, damaged("its uid label or checksum is malformed")
		}
		part, err := s.secret(ctx, head.Namespace, name)
		if err != nil {
			return record{}, err
		}
		if part == nil {
			return record{}, damaged("its part %s is missing", name)
		}
		if size += len(part.Data[keyPayload]); untrusted && size > maxUntrustedSize {
			return record{}, errTooLarge
		}
		parts = append(parts, &corev1.Secret{Data: map[string][]byte{keyPayload: part.Data[keyPayload]}})
	}
	return decode(head, parts, untrusted)
}

// remove deletes the head first, so that no journal is ever found with a part missing. It leaves a
// head that has since become another run's.
func (s *Store) remove(ctx context.Context, namespace, uid, name string, parts []string) error {
	head, err := s.secret(ctx, namespace, name)
	if head != nil && uidOf(head) == uid {
		err = deleteIfPresent(ctx, s.secrets(namespace).Delete, name, metav1.NewUIDPreconditions(string(head.UID)))
	}
	for i := 0; i < len(parts) && err == nil; i++ {
		err = deleteIfPresent(ctx, s.secrets(namespace).Delete, parts[i], nil)
	}
	return err
}

func uidOf(head *corev1.Secret) string {
	if uid := head.Labels[labelUID]; uidPattern.MatchString(uid) && !isForeign(head) {
		return uid
	}
	return derivedUID(head)
}
