package kinds

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Touches reports whether a patch changes the field with these keys.
type Touches func(keys ...string) bool

// IrreversiblePatch says why writing the old values back would not undo a patch, as the end of a
// sentence about the object. It returns "" if that would undo it.
func IrreversiblePatch(object *unstructured.Unstructured, touches Touches) string {
	if rule := Of(object).irreversiblePatch; rule != nil {
		return rule(object, touches)
	}
	return ""
}

const (
	losesVolume  = "could lose a volume's data by that change, which no backup holds"
	cannotGoBack = "could not be changed back"
)

func irreversibleVolumePatch(_ *unstructured.Unstructured, touches Touches) string {
	if touches("spec") {
		return losesVolume
	}
	return ""
}

func irreversibleStatefulSetPatch(set *unstructured.Unstructured, touches Touches) string {
	const policy = "persistentVolumeClaimRetentionPolicy"
	whenScaled, _, _ := unstructured.NestedString(set.Object, "spec", policy, "whenScaled")
	if touches("spec", policy) || whenScaled == "Delete" && (touches("spec", "replicas") || touches("spec", "ordinals")) {
		return losesVolume
	}
	return ""
}

func irreversiblePodPatch(_ *unstructured.Unstructured, touches Touches) string {
	if touches("spec") && !touches("spec", "containers") {
		return cannotGoBack
	}
	return ""
}

func irreversibleJobPatch(_ *unstructured.Unstructured, touches Touches) string {
	if touches("spec", "ttlSecondsAfterFinished") || touches("spec", "activeDeadlineSeconds") {
		return cannotGoBack
	}
	return ""
}
