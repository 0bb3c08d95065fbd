package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/lab/project"
)

// awaitCRDs waits until discovery has every kind of the manifests' CRDs.
func (l *Lab) awaitCRDs(ctx context.Context) error {
	for _, crd := range l.plan.in(crdStage) {
		var kind schema.GroupKind
		kind.Group, _, _ = unstructured.NestedString(crd.Object, "spec", "group")
		kind.Kind, _, _ = unstructured.NestedString(crd.Object, "spec", "names", "kind")
		err := await(ctx, clusterTimeout, func() error {
			if _, err := l.client.Resolve(ctx, "", kind.String()); err != nil || !l.plan.usedKinds.Has(kind) {
				return err
			}
			return l.backdate(ctx, crd)
		})
		if err != nil {
			return fail(BadManifest, "%s is not served: %v", crd, err)
		}
	}
	return nil
}

// backdate makes a CRD look as if it had been established a minute ago. For its first seconds the API server
// delays each create by 2 s, so that other API servers can catch up, and a lab has no others.
func (l *Lab) backdate(ctx context.Context, crd project.Object) error {
	crds, _, err := l.locate(ctx, crd, "")
	if err != nil {
		return err
	}
	live, err := crds.Get(ctx, crd.GetName(), metav1.GetOptions{})
	if err != nil {
		return err
	}
	conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
	established := slices.IndexFunc(conditions, func(condition any) bool {
		fields, _ := condition.(map[string]any)
		return fields["type"] == "Established" && fields["status"] == "True"
	})
	if established < 0 {
		return errors.New("it is not established")
	}
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/status/conditions/%d/lastTransitionTime", "value": %q}]`,
		established, time.Now().Add(-time.Minute).UTC().Format(time.RFC3339))
	_, err = crds.Patch(ctx, crd.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: installer}, "status")
	return err
}
