package scan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// drifts lists the ways to change an object. One that does not apply to the object returns an injection with no type.
var drifts = []struct {
	fault  string
	inject func(*unstructured.Unstructured) experiments.Injection
}{
	{"data", driftData},
	{"selector", driftSelector},
	{"replicas", driftReplicas},
	{"label", driftLabel},
	{"owner", driftOwner},
}

// withDrifts returns the chosen tests of an object: those that change it, and then its deletion. They share the deletion's
// steady state, owner and blast radius. An object that its controller would replace is not changed, since the replacement would stay.
func (w *writer) withDrifts(object *unstructured.Unstructured, deletion Test) (tests []Test) {
	mayDrift := deletion.Skip == "" && !compare.Generated(object) && !kinds.Of(object).ReplacedOnDrift
	for _, drift := range drifts {
		if !mayDrift || !slices.Contains(w.Faults, drift.fault) {
			continue
		}
		test := deletion
		test.Experiment.Spec.Injection = drift.inject(object)
		if test.Experiment.Spec.Injection.Type == "" {
			continue
		}
		test.Fault, test.Experiment.Metadata.Name = drift.fault, w.name("drift-"+drift.fault, object)
		// The operator is expected to repair the object even if it only labels it, and does not own it.
		test.Experiment.Spec.Hypothesis.Expect = experiments.Repair
		tests = append(tests, test)
	}
	if slices.Contains(w.Faults, deleteFault) {
		tests = append(tests, deletion)
	}
	return tests
}

// injectionOn returns an injection of a fault type that accepts any kind.
func injectionOn(object *unstructured.Unstructured, faultType string, own map[string]string) experiments.Injection {
	parameters := map[string]string{"apiVersion": object.GetAPIVersion(), "kind": object.GetKind(), "name": object.GetName()}
	maps.Copy(parameters, own)
	return experiments.Injection{Type: faultType, Parameters: parameters}
}

// ownKeys returns the keys of a map in order, without those that others have added to the operator's object.
func ownKeys(object *unstructured.Unstructured, path ...string) []string {
	fields, _, _ := unstructured.NestedMap(object.Object, path...)
	others := managers.OthersFields(object, object, nil)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(key string) bool {
		return slices.ContainsFunc(others, fieldpath.Keys(append(slices.Clip(path), key)...).Overlaps)
	})
}

func firstKey(object *unstructured.Unstructured, path ...string) string {
	return append(ownKeys(object, path...), "")[0]
}

func driftData(object *unstructured.Unstructured) experiments.Injection {
	key := firstKey(object, "data")
	if key == "" {
		key = firstKey(object, "binaryData")
	}
	if !kinds.Of(object).HoldsData || key == "" || object.Object["immutable"] == true {
		return experiments.Injection{}
	}
	parameters := map[string]string{"resourceType": object.GetKind(), "name": object.GetName(), "key": key}
	// The API server takes only JSON in a pull secret.
	if secretType, _ := object.Object["type"].(string); strings.HasPrefix(secretType, "kubernetes.io/docker") &&
		(key == corev1.DockerConfigKey || key == corev1.DockerConfigJsonKey) {
		parameters["value"] = `{"chaos-drifted": {}}`
	}
	return experiments.Injection{Type: "ConfigDrift", Parameters: parameters}
}

func driftSelector(object *unstructured.Unstructured) experiments.Injection {
	key := firstKey(object, "spec", "selector")
	if !kinds.Service.Is(object) || key == "" {
		return experiments.Injection{}
	}
	return injectionOn(object, "CRDMutation", map[string]string{"path": fieldpath.Key("spec.selector", key)})
}

func driftReplicas(object *unstructured.Unstructured) experiments.Injection {
	switch replicas, _, _ := unstructured.NestedInt64(object.Object, "spec", "replicas"); {
	case compare.Autoscaled(object, object):
	case replicas > 0 && kinds.Deployment.Is(object):
		return experiments.Injection{Type: "DeploymentScaleZero", Parameters: map[string]string{"name": object.GetName()}}
	case replicas > 0 && kinds.StatefulSet.Is(object):
		return injectionOn(object, "CRDMutation", map[string]string{"path": "spec.replicas", "value": "0"})
	}
	return experiments.Injection{}
}

func driftLabel(object *unstructured.Unstructured) experiments.Injection {
	keys := ownKeys(object, "metadata", "labels")
	if len(keys) == 0 {
		return experiments.Injection{}
	}
	key := "app.kubernetes.io/name"
	if !slices.Contains(keys, key) {
		key = keys[0]
	}
	return injectionOn(object, "LabelStomping", map[string]string{"labelKey": key})
}

func driftOwner(object *unstructured.Unstructured) experiments.Injection {
	if len(object.GetOwnerReferences()) == 0 {
		return experiments.Injection{}
	}
	return injectionOn(object, "OwnerRefOrphan", nil)
}
