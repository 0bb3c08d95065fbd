// Package certmanager stands in for cert-manager. It gives each Certificate its Secret, makes Issuers Ready,
// and injects CA bundles into webhook configurations and CRDs.
package certmanager

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/webhooks"
)

const (
	// Group is cert-manager's API group.
	Group = "cert-manager.io"

	fieldManager          = "cert-manager"
	caKey                 = "ca.crt"
	certificateAnnotation = Group + "/certificate-name"
)

var (
	version         = schema.GroupVersion{Group: Group, Version: "v1"}
	certificateKind = version.WithKind("Certificate")
	issuerKind      = version.WithKind("Issuer")
	clusterKind     = version.WithKind("ClusterIssuer")
)

// CRDs returns definitions of Certificate, Issuer and ClusterIssuer that accept any content.
func CRDs() []*unstructured.Unstructured {
	return []*unstructured.Unstructured{newCRD(certificateKind, "Namespaced"), newCRD(issuerKind, "Namespaced"), newCRD(clusterKind, "Cluster")}
}

func newCRD(kind schema.GroupVersionKind, scope string) *unstructured.Unstructured {
	plural := strings.ToLower(kind.Kind) + "s"
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": kinds.CustomResourceDefinition.APIVersion, "kind": kinds.CustomResourceDefinition.Name,
		"metadata": map[string]any{"name": plural + "." + Group},
		"spec": map[string]any{
			"group": Group, "scope": scope, "names": map[string]any{"kind": kind.Kind, "plural": plural},
			"versions": []any{map[string]any{
				"name": kind.Version, "served": true, "storage": true, "subresources": map[string]any{"status": map[string]any{}},
				"schema": map[string]any{"openAPIV3Schema": map[string]any{"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
			}},
		},
	}}
}

// SecretOf returns the name of the Secret that a Certificate asks for, or "" for any other object.
func SecretOf(object *unstructured.Unstructured) string {
	if object.GroupVersionKind() != certificateKind {
		return ""
	}
	name, _, _ := unstructured.NestedString(object.Object, "spec", "secretName")
	return name
}

type standIn struct {
	client    client.Client
	reader    client.Reader // It does not cache.
	authority *Authority
}

// Add adds the stand-in's controllers to the manager. The CRDs must be served.
func Add(mgr manager.Manager, authority *Authority) error {
	s := &standIn{client.WithFieldOwner(mgr.GetClient(), fieldManager), mgr.GetAPIReader(), authority}
	control := func(kind schema.GroupVersionKind) *builder.Builder {
		return builder.ControllerManagedBy(mgr).For(emptyObject(kind))
	}
	errs := []error{
		control(certificateKind).WatchesMetadata(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(certificateOf)).Complete(s.reconciler(certificateKind, s.issue)),
		control(issuerKind).Complete(s.reconciler(issuerKind, s.markReady)),
		control(clusterKind).Complete(s.reconciler(clusterKind, s.markReady)),
	}
	for _, kind := range webhooks.Kinds() {
		errs = append(errs, builder.ControllerManagedBy(mgr).For(emptyObject(kind), builder.OnlyMetadata, builder.WithPredicates(predicate.NewPredicateFuncs(asksForInjection))).
			Complete(s.reconciler(kind, s.inject)))
	}
	return errors.Join(errs...)
}

func emptyObject(kind schema.GroupVersionKind) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object
}

func (s *standIn) reconciler(kind schema.GroupVersionKind, act func(context.Context, *unstructured.Unstructured) error) reconcile.Func {
	return func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		object := emptyObject(kind)
		if err := s.reader.Get(ctx, request.NamespacedName, object); err != nil || object.GetDeletionTimestamp() != nil {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		return reconcile.Result{}, act(ctx, object)
	}
}

// certificateOf lets a deleted Secret be issued again.
func certificateOf(_ context.Context, secret client.Object) []reconcile.Request {
	name := secret.GetAnnotations()[certificateAnnotation]
	if name == "" {
		return nil
	}
	return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: secret.GetNamespace(), Name: name}}}
}

func (s *standIn) issue(ctx context.Context, certificate *unstructured.Unstructured) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: certificate.GetNamespace(), Name: SecretOf(certificate)}, Type: corev1.SecretTypeTLS}
	err := s.reader.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	if len(secret.Data[corev1.TLSCertKey]) > 0 && isReady(certificate) {
		return nil
	}
	isNew := apierrors.IsNotFound(err)
	var content struct {
		Spec struct {
			Request        `json:",inline"`
			SecretTemplate metav1.ObjectMeta `json:"secretTemplate"`
		} `json:"spec"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(certificate.Object, &content); err != nil {
		return reconcile.TerminalError(err)
	}
	secret.Data, err = s.authority.Issue(content.Spec.Request)
	if err != nil {
		return err
	}
	if isNew {
		secret.Labels, secret.Annotations = content.Spec.SecretTemplate.Labels, content.Spec.SecretTemplate.Annotations
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, certificateAnnotation, certificate.GetName())
	if isNew {
		err = s.client.Create(ctx, secret)
	} else {
		err = s.client.Update(ctx, secret)
	}
	if err != nil {
		return err
	}
	return s.markReady(ctx, certificate)
}

// isReady reports whether markReady has seen this generation of the object.
func isReady(object *unstructured.Unstructured) bool {
	conditions, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	if len(conditions) == 0 {
		return false
	}
	ready, _ := conditions[0].(map[string]any)
	return ready["observedGeneration"] == object.GetGeneration()
}

func (s *standIn) markReady(ctx context.Context, object *unstructured.Unstructured) error {
	if isReady(object) {
		return nil
	}
	unchanged := client.MergeFrom(object.DeepCopy())
	object.Object["status"] = map[string]any{"conditions": []any{map[string]any{
		"type": "Ready", "status": "True", "reason": "Ready", "observedGeneration": object.GetGeneration(),
		"lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
	}}}
	return s.client.Status().Patch(ctx, object, unchanged)
}
