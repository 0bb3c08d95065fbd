package sandboxtest

import (
	"context"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

const customKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[3]s.%[1]s, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: %[1]s
  names: {kind: %[2]s, plural: %[3]s}
  scope: %[4]s
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}},
      subresources: {status: {}, scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}}`

// CustomKind returns a function for Main that installs a kind at v1, with the subresources status and scale, and no schema. The scope is Namespaced or Cluster.
func CustomKind(group, kind, scope string) func(context.Context, *rest.Config) error {
	return func(ctx context.Context, config *rest.Config) error {
		client, crd, plural := dynamic.NewForConfigOrDie(config), &unstructured.Unstructured{}, strings.ToLower(kind)+"s"
		if err := yaml.Unmarshal(fmt.Appendf(nil, customKind, group, kind, plural, scope), crd); err != nil {
			return err
		}
		definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
		if _, err := client.Resource(definitions).Create(ctx, crd, metav1.CreateOptions{}); err != nil {
			return err
		}
		return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			_, err := client.Resource(schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}).List(ctx, metav1.ListOptions{})
			return err == nil, nil
		})
	}
}
