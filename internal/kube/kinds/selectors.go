package kinds

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// SelectedKeys returns the keys of the target's labels by which a selector in the holder's spec finds it.
//
// No schema says what kind a selector is for, so this goes by names: a ruleSelector finds a kind with "rule" in its name,
// and the plain selector of a ServiceMonitor finds Services. Any other plain selector finds pods.
func SelectedKeys(holder, target *unstructured.Unstructured) (keys []string) {
	spec, _ := holder.Object["spec"].(map[string]any)
	kind := strings.ToLower(target.GetKind())
	for _, field := range slices.Sorted(maps.Keys(spec)) {
		subject, isSelector := strings.CutSuffix(strings.ToLower(field), "selector")
		isForKind := strings.Contains(kind, subject)
		if subject == "" || subject == "label" {
			isForKind = Pod.Is(target) || IsCustom(holder) && strings.HasPrefix(holder.GetKind(), target.GetKind())
		}
		if fields, _ := spec[field].(map[string]any); isSelector && isForKind {
			keys = append(keys, keysIfMatches(fields, target.GetLabels())...)
		}
	}
	return keys
}

// keysIfMatches takes both forms of a selector: a LabelSelector, and a plain map of labels.
func keysIfMatches(fields map[string]any, set labels.Set) (keys []string) {
	if fields["matchLabels"] == nil && fields["matchExpressions"] == nil {
		fields = map[string]any{"matchLabels": fields}
	}
	var written metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &written) != nil {
		return nil
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil || !selector.Matches(set) {
		return nil
	}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		keys = append(keys, requirement.Key())
	}
	return keys
}
