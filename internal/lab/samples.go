package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
)

// CreateSample creates a copy of a sample in a namespace, which it creates if it has to, and returns the stored custom resource.
// What the sample needs from other namespaces, or from the whole cluster, is shared between copies.
func (l *Lab) CreateSample(ctx context.Context, sample project.Sample, namespace string) (*unstructured.Unstructured, error) {
	if _, err := l.createNeeds(ctx, sample, namespace); err != nil {
		return nil, err
	}
	return l.create(ctx, sample.Resource, namespace, nil)
}

// UpdateSample takes a copy from one version of a sample to the next, as `kubectl apply` would.
func (l *Lab) UpdateSample(ctx context.Context, from, to project.Sample, namespace string) error {
	if _, err := l.createNeeds(ctx, to, namespace); err != nil {
		return err
	}
	for _, next := range to.Objects() {
		i := slices.IndexFunc(from.Objects(), next.IsSameAs)
		if i < 0 {
			continue
		}
		if err := l.patch(ctx, from.Objects()[i], next, to.PlaceOf(next, namespace)); err != nil {
			return fmt.Errorf("%s: %s", next, withoutSecrets(err.Error(), from, to))
		}
	}
	return nil
}

func (l *Lab) patch(ctx context.Context, from, to project.Object, namespace string) error {
	objects, _, err := l.locate(ctx, to, namespace)
	if err != nil {
		return err
	}
	patch, err := client.MergeFrom(from.Unstructured).Data(to.Unstructured)
	if err == nil {
		_, err = objects.Patch(ctx, to.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: installer, FieldValidation: metav1.FieldValidationStrict})
	}
	return err
}

// HomeNamespace returns where a sample belongs if there is only one copy of it: in its own namespace if the operator
// watches that, and otherwise in the first one that the operator does watch.
func (l *Lab) HomeNamespace(ctx context.Context, sample project.Sample) (string, error) {
	resource, err := l.client.Resolve(ctx, sample.Resource.GetAPIVersion(), sample.Resource.GetKind())
	if err != nil {
		return "", err
	}
	watched, _, err := l.operator.WatchedNamespaces(resource.GroupResource())
	if own := namespaceOf(sample.Resource); len(watched) == 0 || slices.Contains(watched, own) {
		return own, err
	}
	return watched[0], err
}

// EnsureNamespace returns when the namespace exists and pods can be created in it.
func (l *Lab) EnsureNamespace(ctx context.Context, name string) error {
	if err := l.createNamespace(ctx, name); err != nil {
		return err
	}
	return await(ctx, clusterTimeout, func() error {
		_, err := l.client.Typed.CoreV1().ServiceAccounts(name).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// createNeeds returns the objects that did not exist before.
func (l *Lab) createNeeds(ctx context.Context, sample project.Sample, namespace string) (created []*unstructured.Unstructured, err error) {
	if err := l.EnsureNamespace(ctx, namespace); err != nil {
		return nil, err
	}
	written := namespaceOf(sample.Resource)
	for _, need := range sample.Needs {
		if kinds.Namespace.Is(need.Unstructured) && need.GetName() == written {
			continue
		}
		target := sample.PlaceOf(need, namespace)
		if target != namespace {
			if err := l.EnsureNamespace(ctx, target); err != nil {
				return created, err
			}
		}
		object, err := l.create(ctx, withSubjectsMoved(need, written, namespace), target, nil)
		if err == nil {
			created = append(created, object)
		} else if text := withoutSecrets(err.Error(), sample); text != err.Error() && !apierrors.IsAlreadyExists(err) {
			return created, errors.New(text)
		} else if !apierrors.IsAlreadyExists(err) {
			return created, err
		}
	}
	return created, nil
}

// withoutSecrets hides the values of the samples' Secrets in a text.
func withoutSecrets(text string, samples ...project.Sample) string {
	for _, sample := range samples {
		for _, need := range sample.Needs {
			text = compare.Scrub(text, need.Unstructured)
		}
	}
	return text
}

// withSubjectsMoved makes a RoleBinding follow its ServiceAccounts into the copy's namespace.
func withSubjectsMoved(object project.Object, from, to string) project.Object {
	if !kinds.RoleBinding.Is(object.Unstructured) {
		return object
	}
	object = object.Copy()
	subjects, _ := object.Object["subjects"].([]any)
	for _, subject := range subjects {
		if fields, _ := subject.(map[string]any); fields["namespace"] == from {
			fields["namespace"] = to
		}
	}
	return object
}

func (l *Lab) create(ctx context.Context, manifest project.Object, namespace string, dryRun []string) (*unstructured.Unstructured, error) {
	objects, object, err := l.locate(ctx, manifest, namespace)
	if err == nil {
		object, err = objects.Create(ctx, object, metav1.CreateOptions{FieldManager: installer, FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", manifest, err)
	}
	return object, nil
}

func (l *Lab) acceptedSamples(ctx context.Context, samples []project.Sample) (accepted []project.Sample, err error) {
	var rejections []string
	for _, sample := range samples {
		if err := l.trySample(ctx, sample); err != nil {
			rejections = append(rejections, err.Error())
		} else {
			accepted = append(accepted, sample)
		}
	}
	if len(accepted) == 0 {
		return nil, l.operator.withLog(fail(SampleRejected, "the cluster accepts no sample:\n    %s", strings.Join(rejections, "\n    ")))
	}
	for _, rejection := range rejections {
		l.note("skipped a sample that the cluster rejects: %s", rejection)
	}
	return accepted, nil
}

// trySample creates the resource in a dry run. What it needs is really created for that time, because a webhook may look for it.
func (l *Lab) trySample(ctx context.Context, sample project.Sample) error {
	namespace, err := l.HomeNamespace(ctx, sample)
	if err != nil {
		return fmt.Errorf("%s: %w", sample.Resource, err)
	}
	var created []*unstructured.Unstructured
	err = untilWebhooksAnswer(ctx, func() error {
		needs, err := l.createNeeds(ctx, sample, namespace)
		created = append(created, needs...)
		if err == nil {
			_, err = l.create(ctx, sample.Resource, namespace, []string{metav1.DryRunAll})
		}
		return err
	})
	return cmp.Or(err, l.remove(ctx, created))
}

// remove waits until the objects are gone, so that a real copy of the sample does not find them half deleted.
func (l *Lab) remove(ctx context.Context, created []*unstructured.Unstructured) error {
	for _, object := range slices.Backward(created) {
		objects, _, err := l.locate(ctx, project.Object{Unstructured: object}, object.GetNamespace())
		if err != nil {
			return err
		}
		err = await(ctx, clusterTimeout, func() error {
			err := objects.Delete(ctx, object.GetName(), metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
			if apierrors.IsNotFound(err) {
				return nil
			}
			return cmp.Or(err, errors.New("a finalizer holds it"))
		})
		if err != nil {
			return fmt.Errorf("%s, which the sample needs, cannot be deleted again: %w", cluster.RefOf(object), err)
		}
	}
	return nil
}
