package kinds

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// RestoredStatus returns the status to write back to a custom resource that now has this generation. It is empty
// for Kubernetes' own kinds, whose controllers work their status out again.
func RestoredStatus(stored *unstructured.Unstructured, generation int64) map[string]any {
	if !IsCustom(stored) {
		return nil
	}
	status := runtime.DeepCopyJSON(child(stored.Object, "status"))
	// Generations count from 1 again. With the old number, an operator could ignore the next changes to the spec.
	for _, part := range append([]any{status}, entries(status, "conditions")...) {
		fields, _ := part.(map[string]any)
		if observed, found := fields["observedGeneration"]; observed == stored.GetGeneration() {
			fields["observedGeneration"] = generation
		} else if found {
			fields["observedGeneration"] = int64(0)
		}
	}
	return status
}

// Unreconciled returns a copy of a custom resource whose status has all its data, but no longer says that it is ready.
func Unreconciled(stored *unstructured.Unstructured) *unstructured.Unstructured {
	object := stored.DeepCopy()
	status := child(object.Object, "status")
	drop(status, "ready", "readyReplicas", "availableReplicas")
	if status["observedGeneration"] != nil {
		status["observedGeneration"] = int64(0)
	}
	for _, entry := range entries(status, "conditions") {
		if condition, _ := entry.(map[string]any); condition["status"] == "True" && !oneTimeStep.MatchString(fmt.Sprint(condition["type"])) {
			condition["status"] = "Unknown"
		}
	}
	return object
}

var derivedField = regexp.MustCompile(`^(conditions|observedGeneration|phase|state|ready|message|reason|selector|labelSelector|\w*[rR]eplicas)$`)

// StatusHoldsData reports whether a custom resource's status has more than what any reconcile writes anew.
func StatusHoldsData(object *unstructured.Unstructured) bool {
	return IsCustom(object) && slices.ContainsFunc(slices.Collect(maps.Keys(child(object.Object, "status"))), func(key string) bool { return !derivedField.MatchString(key) })
}

var oneTimeStep = regexp.MustCompile(`(?i:seed|initiali[sz]|bootstrap|provisioned|migrat|imported)|(?i:external|instance|cluster|system|database)(ID|Id)$|^(arn|id)$`)

// OneTimeSteps returns the parts of a custom resource's status that seem to record a step which must not be done
// twice, such as seeding a database, by their path. No schema says which those are, so it goes by their names.
func OneTimeSteps(object *unstructured.Unstructured) map[string]any {
	found := map[string]any{}
	if !IsCustom(object) {
		return found
	}
	var walk func(path string, fields map[string]any)
	walk = func(path string, fields map[string]any) {
		for key, value := range fields {
			text, _ := value.(string)
			if inner, isMap := value.(map[string]any); isMap && !oneTimeStep.MatchString(key) {
				walk(path+"."+key, inner)
			} else if oneTimeStep.MatchString(key) && isSet(value) || key == "phase" && oneTimeStep.MatchString(text) {
				found[path+"."+key] = value
			}
		}
	}
	walk("status", child(object.Object, "status"))
	for _, entry := range entries(object.Object["status"], "conditions") {
		condition, _ := entry.(map[string]any)
		if name, _ := condition["type"].(string); condition["status"] == "True" && oneTimeStep.MatchString(name) {
			found["status.conditions[type="+name+"]"] = true
		}
	}
	return found
}

func isSet(value any) bool {
	list, _ := value.([]any)
	fields, _ := value.(map[string]any)
	if list != nil || fields != nil {
		return len(list)+len(fields) > 0
	}
	return value != nil && !reflect.ValueOf(value).IsZero()
}
