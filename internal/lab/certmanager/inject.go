package certmanager

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/operator-chaos/operator-chaos/internal/lab/webhooks"
)

const (
	fromCertificate = Group + "/inject-ca-from"
	fromSecret      = Group + "/inject-ca-from-secret"
)

func asksForInjection(object client.Object) bool {
	return object.GetAnnotations()[fromCertificate] != "" || object.GetAnnotations()[fromSecret] != ""
}

func (s *standIn) inject(ctx context.Context, object *unstructured.Unstructured) error {
	if !asksForInjection(object) {
		return nil
	}
	bundle := s.authority.Bundle()
	if namespace, name, found := strings.Cut(object.GetAnnotations()[fromSecret], "/"); found {
		secret := &corev1.Secret{}
		if err := s.reader.Get(ctx, types.NamespacedName{Namespace: namespace, Name: name}, secret); err != nil {
			return err
		}
		bundle = secret.Data[caKey]
	}
	before := object.DeepCopy()
	for _, hook := range webhooks.In(object) {
		hook.SetBundle(bundle)
	}
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return s.client.Update(ctx, object)
}
