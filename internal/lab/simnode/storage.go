package simnode

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	driver                 = "simulated.operatorchaos.io"
	defaultClass           = "standard"
	defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"
)

// storage does what an external provisioner and resizer do. The controller manager binds the claims.
type storage struct{ client client.Client }

func newClass(name string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: driver, AllowVolumeExpansion: new(true)}
}

// createDefaultClass gives way to a default class from the operator's manifests.
func createDefaultClass(ctx context.Context, reader client.Reader, writer client.Writer) error {
	var classes storagev1.StorageClassList
	if err := reader.List(ctx, &classes); err != nil {
		return err
	}
	if slices.ContainsFunc(classes.Items, func(c storagev1.StorageClass) bool { return c.Annotations[defaultClassAnnotation] == "true" }) {
		return nil
	}
	class := newClass(defaultClass)
	class.Annotations = map[string]string{defaultClassAnnotation: "true"}
	return client.IgnoreAlreadyExists(writer.Create(ctx, class))
}

func (s *storage) reconcileClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	switch {
	case claim.DeletionTimestamp != nil:
		return nil
	case claim.Status.Phase == corev1.ClaimBound:
		return s.resize(ctx, claim)
	case claim.Spec.VolumeName == "" && claim.Spec.StorageClassName != nil && *claim.Spec.StorageClassName != "":
		return s.provision(ctx, claim)
	}
	return nil
}

// provision serves every class, because a sample may name one that only its author's cluster has.
func (s *storage) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	class := newClass(*claim.Spec.StorageClassName)
	if s.client.Get(ctx, client.ObjectKeyFromObject(class), class) != nil {
		if err := s.client.Create(ctx, class); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	name, reclaim := "pvc-"+string(claim.UID), corev1.PersistentVolumeReclaimDelete
	if class.ReclaimPolicy != nil {
		reclaim = *class.ReclaimPolicy
	}
	return client.IgnoreAlreadyExists(s.client.Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": driver}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:    corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode, VolumeAttributesClassName: claim.Spec.VolumeAttributesClassName,
			StorageClassName: class.Name, PersistentVolumeReclaimPolicy: reclaim,
			ClaimRef:               &corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}},
		},
	}))
}

func (s *storage) resize(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	wanted := claim.Spec.Resources.Requests.Storage()
	if wanted.Cmp(*claim.Status.Capacity.Storage()) <= 0 {
		return nil
	}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	unchanged := client.MergeFrom(volume.DeepCopy())
	volume.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: *wanted}
	if err := s.client.Patch(ctx, volume, unchanged); err != nil {
		return err
	}
	claim.Status.Capacity = volume.Spec.Capacity
	return s.client.Status().Update(ctx, claim)
}

func (s *storage) reconcileVolume(ctx context.Context, volume *corev1.PersistentVolume) error {
	isOurs := volume.Spec.CSI != nil && volume.Spec.CSI.Driver == driver
	if isOurs && volume.Status.Phase == corev1.VolumeReleased && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
		return s.client.Delete(ctx, volume)
	}
	return nil
}
