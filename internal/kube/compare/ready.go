package compare

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Condition returns the status of a condition, or "" if the object does not have it.
func Condition(object *unstructured.Unstructured, conditionType string) string {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	conditions, _ := field.([]any)
	for _, item := range conditions {
		if condition, _ := item.(map[string]any); condition["type"] == conditionType {
			return fmt.Sprint(condition["status"])
		}
	}
	return ""
}

// Unready says why kstatus does not consider the object current. It returns "" for a current object.
func Unready(object *unstructured.Unstructured) string {
	result, err := status.Compute(object)
	switch {
	case err != nil:
		return "its status cannot be read"
	case result.Status == status.CurrentStatus:
		return ""
	}
	return fmt.Sprintf("%s: %s", result.Status, result.Message)
}

// LessReady says how after is less ready than before. It returns "" if after is as ready.
func LessReady(before, after *unstructured.Unstructured) string {
	// A Pod that has run to its end is not Ready, and is not meant to be.
	if kinds.Pod.Is(after) && phase(after) == "Succeeded" {
		return ""
	}
	// kstatus alone is not enough, since it considers a new custom resource with no status current.
	for _, condition := range []string{"Ready", "Available"} {
		if Condition(before, condition) == "True" && Condition(after, condition) != "True" {
			return "its " + condition + " condition is not True"
		}
	}
	for _, count := range []string{"readyReplicas", "numberReady"} {
		was, _, _ := unstructured.NestedInt64(before.Object, "status", count)
		if wanted, found, _ := unstructured.NestedInt64(after.Object, "spec", "replicas"); found && Autoscaled(before, after) {
			was = min(was, wanted)
		}
		if is, _, _ := unstructured.NestedInt64(after.Object, "status", count); is < was {
			return fmt.Sprintf("%d of %d pods are ready", is, was)
		}
	}
	if Unready(before) == "" {
		return Unready(after)
	}
	return ""
}

// Alive reports whether the object exists, and is not being deleted.
func Alive(object *unstructured.Unstructured) bool {
	return object != nil && object.GetDeletionTimestamp() == nil
}

// Finished reports whether the object is a Pod or Job that has run to its end.
func Finished(object *unstructured.Unstructured) bool {
	traits := kinds.Of(object)
	return slices.Contains(traits.FinishedPhases, phase(object)) ||
		slices.ContainsFunc(traits.FinishedConditions, func(condition string) bool { return Condition(object, condition) == "True" })
}

func phase(object *unstructured.Unstructured) string {
	phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
	return phase
}
