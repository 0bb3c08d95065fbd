package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/lab/webhooks"
)

const (
	// installer is the field manager of the manifests and the samples. It is the tool that a person would have used.
	installer = "kubectl-create"
	// propagationLimit is how long the API server may take to learn of a changed webhook or CRD.
	propagationLimit = 5 * time.Second
)

// A stage is a group of manifests that are installed together. They are listed in order.
type stage int

const (
	namespaceStage stage = iota
	crdStage
	builtInStage
	// customStage holds what may have to wait for the operator, or for the controller manager.
	customStage
	// webhookStage comes after the operator's pod exists, because its webhooks could block that pod.
	webhookStage
)

func stageOf(object *unstructured.Unstructured) stage {
	switch {
	case kinds.Namespace.Is(object):
		return namespaceStage
	case kinds.CustomResourceDefinition.Is(object):
		return crdStage
	case webhooks.IsConfiguration(object):
		return webhookStage
	case kinds.IsCustom(object) || kinds.Pod.Is(object):
		return customStage
	}
	return builtInStage
}

func (p *plan) in(wanted stage) []project.Object {
	return slices.DeleteFunc(slices.Clone(p.manifests), func(manifest project.Object) bool { return stageOf(manifest.Unstructured) != wanted })
}

// installFirst runs before the controller manager starts, so that its garbage collector knows the CRDs at once.
func (l *Lab) installFirst(ctx context.Context, config *rest.Config) (err error) {
	l.progress("installing the manifests")
	l.client, err = cluster.New(config)
	if err != nil {
		return err
	}
	if err := l.installAll(ctx, l.plan.in(namespaceStage)); err != nil {
		return err
	}
	namespaces := sets.New(metav1.NamespaceDefault)
	for _, manifest := range l.plan.manifests {
		namespaces.Insert(namespaceOf(manifest))
	}
	for name := range namespaces {
		if err := l.createNamespace(ctx, name); err != nil {
			return fail(BadManifest, "the manifests use a namespace that cannot be created: %v", err)
		}
	}
	if err := l.installAll(ctx, slices.Concat(l.plan.in(crdStage), l.plan.in(builtInStage))); err != nil {
		return err
	}
	if err := l.awaitCRDs(ctx); err != nil {
		return err
	}
	for _, manifest := range l.plan.in(customStage) {
		if l.install(ctx, manifest) != nil {
			l.postponed = append(l.postponed, manifest)
		}
	}
	return nil
}

func (l *Lab) installWebhooks(ctx context.Context) error {
	if _, err := l.awaitOperatorPod(ctx); err != nil {
		return err
	}
	return l.installAll(ctx, l.plan.in(webhookStage))
}

// installRemaining tries again what failed before the operator ran, which may serve its conversion or install its CRD.
func (l *Lab) installRemaining(ctx context.Context) error {
	for _, manifest := range l.postponed {
		err := untilWebhooksAnswer(ctx, func() error { return l.install(ctx, manifest) })
		if errors.As(err, new(*cluster.KindError)) && !slices.Contains(l.plan.customGroups, manifest.GroupVersionKind().Group) {
			l.note("skipped %s, because it needs a CRD of %s, which is not among the manifests", manifest, manifest.GetAPIVersion())
		} else if err != nil {
			return l.operator.withLog(fail(BadManifest, "%s cannot be applied: %v", manifest, err))
		}
	}
	return nil
}

// untilWebhooksAnswer repeats a request while it fails in a way that a webhook's new caBundle may be about to mend.
func untilWebhooksAnswer(ctx context.Context, request func() error) error {
	return cluster.Retry(ctx, propagationLimit, request)
}

func (l *Lab) installAll(ctx context.Context, manifests []project.Object) error {
	var group errgroup.Group
	group.SetLimit(8)
	errs := make([]error, len(manifests))
	for i, manifest := range manifests {
		group.Go(func() error {
			if err := l.install(ctx, manifest); err != nil {
				errs[i] = fail(BadManifest, "%s cannot be applied: %v", manifest, err)
			}
			return errs[i]
		})
	}
	if group.Wait() == nil {
		return nil
	}
	// The first in the files is reported, so that the message is the same on every run.
	return cmp.Or(errs...)
}

// install does not use server-side apply, which is slow for large CRDs, and whose errors quote a Secret's values.
func (l *Lab) install(ctx context.Context, manifest project.Object) error {
	objects, object, err := l.locate(ctx, manifest, namespaceOf(manifest))
	if err != nil {
		return err
	}
	_, err = objects.Create(ctx, object, metav1.CreateOptions{FieldManager: installer, FieldValidation: metav1.FieldValidationStrict})
	if _, unknownFields, found := strings.Cut(fmt.Sprint(err), "strict decoding error: "); found {
		// Helm accepts such fields, and they may be from a newer Kubernetes.
		l.note("%s: ignored %s", manifest, unknownFields)
		_, err = objects.Create(ctx, object, metav1.CreateOptions{FieldManager: installer})
	}
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	patch, err := object.MarshalJSON()
	if err == nil {
		_, err = objects.Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: installer})
	}
	return err
}

// locate returns the client for a manifest's kind, and a copy of the manifest that is in the namespace if its kind has one.
func (l *Lab) locate(ctx context.Context, manifest project.Object, namespace string) (dynamic.ResourceInterface, *unstructured.Unstructured, error) {
	resource, err := l.client.Resolve(ctx, manifest.GetAPIVersion(), manifest.GetKind())
	if err != nil {
		return nil, nil, err
	}
	object := manifest.DeepCopy()
	object.SetNamespace(resource.Ref(namespace, "").Namespace)
	return l.client.Objects(resource, namespace), object, nil
}

func (l *Lab) createNamespace(ctx context.Context, name string) error {
	_, err := l.client.Typed.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{FieldManager: installer})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
