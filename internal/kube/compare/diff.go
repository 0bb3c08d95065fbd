package compare

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/ui/plainjson"
	"github.com/operator-chaos/operator-chaos/reports"
)

// longestValue limits the length of a value in a report, since a ConfigMap's value can be a megabyte long.
const longestValue = 2000

// listKeys are the fields that identify the entries of a keyed list. The order of such a list does not matter.
var listKeys = []string{"mountPath", "name", "containerPort", "port", "key", "type", "ip", "topologyKey"}

// diff returns the differences between two unstructured objects, as a report shows them.
func diff(before, after map[string]any) (found []reports.Difference) {
	for _, d := range fieldpath.Diff(nil, before, after, splitForReport) {
		found = append(found, difference(d.Path.String(), d.Before, d.After))
	}
	return found
}

// InOrder returns the differences under a path. Unlike Objects it leaves nothing out, and minds the order of lists. It is not for Secrets.
func InOrder(path fieldpath.Path, before, after *unstructured.Unstructured) (found []reports.Difference) {
	byPosition := func(at fieldpath.Path, before, after any) ([]fieldpath.Pair, bool) {
		was, _ := before.([]any)
		if is, isList := after.([]any); isList {
			return fieldpath.PairIndexes(was, is)
		}
		return splitForReport(at, before, after)
	}
	for _, d := range fieldpath.Diff(path, path.Value(before.Object), path.Value(after.Object), byPosition) {
		found = append(found, difference(d.Path.String(), d.Before, d.After))
	}
	return found
}

// splitForReport splits two values into the smallest parts that a reader would recognise.
func splitForReport(at fieldpath.Path, before, after any) ([]fieldpath.Pair, bool) {
	was, wasMap := before.(map[string]any)
	is, isMap := after.(map[string]any)
	// A map that was added or removed is reported field by field. The exceptions are a
	// keyed list's entry, and an empty map, because `emptyDir: {}` means something.
	addedOrRemoved := after == nil && len(was) > 0 || before == nil && len(is) > 0
	if wasMap && isMap || addedOrRemoved && at.Last().Kind != fieldpath.Match {
		return fieldpath.PairKeys(was, is), true
	}
	wasList, wasOK := before.([]any)
	isList, isOK := after.([]any)
	if !wasOK || !isOK {
		return nil, false
	}
	// Init containers have names too, but their order matters.
	if len(at) < 2 || at.Last() != (fieldpath.Step{Kind: fieldpath.Quoted, Key: "initContainers"}) {
		for _, key := range listKeys {
			if pairs, ok := fieldpath.PairEntries(wasList, isList, byField(key)); ok {
				slices.SortFunc(pairs, func(a, b fieldpath.Pair) int { return strings.Compare(a.Step.Value, b.Step.Value) })
				return pairs, true
			}
		}
	}
	return fieldpath.PairIndexes(wasList, isList)
}

// byField identifies a list's entry by the value of one of its fields.
func byField(key string) func(entry any) (fieldpath.Step, bool) {
	return func(entry any) (fieldpath.Step, bool) {
		fields, _ := entry.(map[string]any)
		return fieldpath.Step{Kind: fieldpath.Match, Key: key, Value: fmt.Sprint(fields[key])}, fields[key] != nil
	}
}

func union[V any](a, b map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, a)
	maps.Copy(all, b)
	return all
}

func difference(path string, before, after any) reports.Difference {
	return reports.Difference{Path: path, Before: abbreviated(before), After: abbreviated(after)}
}

func abbreviated(value any) json.RawMessage {
	encoded := encode(value)
	if len(encoded) <= longestValue {
		return encoded
	}
	text, isText := value.(string)
	if !isText {
		text = string(encoded)
	}
	return encode(fmt.Sprintf("%.*s… (%d bytes)", longestValue/2, text, len(text)))
}

func encode(value any) []byte {
	line, _ := plainjson.Line(value) // A value that was decoded from JSON can always be encoded.
	return bytes.TrimSpace(line)
}
