// Package webhooks gives one view of the admission webhooks in a configuration and the conversion webhook in a CRD.
package webhooks

import (
	"cmp"
	"encoding/base64"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// ConfigurationKinds returns the two kinds that hold admission webhooks.
func ConfigurationKinds() []schema.GroupVersionKind {
	return []schema.GroupVersionKind{
		admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration"),
		admissionv1.SchemeGroupVersion.WithKind("ValidatingWebhookConfiguration"),
	}
}

// Kinds returns every kind that can hold a webhook.
func Kinds() []schema.GroupVersionKind {
	return append(ConfigurationKinds(), schema.FromAPIVersionAndKind(kinds.CustomResourceDefinition.APIVersion, kinds.CustomResourceDefinition.Name))
}

// IsConfiguration reports whether the object is a mutating or a validating webhook configuration.
func IsConfiguration(object *unstructured.Unstructured) bool {
	return slices.Contains(ConfigurationKinds(), object.GroupVersionKind())
}

// Hook is one webhook. It shares its content with the object that it is in.
type Hook struct {
	// Name is the webhook's own, or that of its CRD.
	Name         string
	clientConfig map[string]any
}

// In returns the object's webhooks. Objects of other kinds have none.
func In(object *unstructured.Unstructured) (hooks []Hook) {
	if kinds.CustomResourceDefinition.Is(object) {
		field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", "conversion", "webhook")
		if hook, found := hookOf(field); found {
			hook.Name = object.GetName()
			return []Hook{hook}
		}
	}
	for _, entry := range entries(object) {
		if hook, found := hookOf(entry); found {
			hooks = append(hooks, hook)
		}
	}
	return hooks
}

func entries(object *unstructured.Unstructured) []any {
	if !IsConfiguration(object) {
		return nil
	}
	list, _ := object.Object["webhooks"].([]any)
	return list
}

func hookOf(entry any) (Hook, bool) {
	fields, _ := entry.(map[string]any)
	name, _ := fields["name"].(string)
	clientConfig, found := fields["clientConfig"].(map[string]any)
	return Hook{name, clientConfig}, found
}

// Remove takes a webhook out of its object. A CRD is left with no conversion between its versions.
func Remove(object *unstructured.Unstructured, name string) {
	if !IsConfiguration(object) {
		unstructured.RemoveNestedField(object.Object, "spec", "conversion")
		return
	}
	object.Object["webhooks"] = slices.DeleteFunc(entries(object), func(entry any) bool {
		hook, _ := hookOf(entry)
		return hook.Name == name
	})
}

// Service returns the Service that the webhook is called through. It returns false for a webhook that has a URL.
func (h Hook) Service() (service types.NamespacedName, port int32, found bool) {
	service.Namespace, _, _ = unstructured.NestedString(h.clientConfig, "service", "namespace")
	service.Name, found, _ = unstructured.NestedString(h.clientConfig, "service", "name")
	number, _, _ := unstructured.NestedInt64(h.clientConfig, "service", "port")
	return service, int32(cmp.Or(number, 443)), found
}

// URL returns "" for a webhook that has a Service.
func (h Hook) URL() string {
	url, _ := h.clientConfig["url"].(string)
	return url
}

// Bundle returns the caBundle as PEM. It returns nil for a placeholder that is not base64.
func (h Hook) Bundle() []byte {
	encoded, _ := h.clientConfig["caBundle"].(string)
	bundle, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return nil
	}
	return bundle
}

// SetBundle changes the caBundle in the webhook's object.
func (h Hook) SetBundle(bundle []byte) {
	h.clientConfig["caBundle"] = base64.StdEncoding.EncodeToString(bundle)
}
