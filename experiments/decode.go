package experiments

import (
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
)

// serverFields lists the fields that `kubectl get -o yaml` adds to a section. They are ignored.
var serverFields = map[string][]string{
	"":         {"status"},
	"metadata": fieldNames(reflect.TypeFor[metav1.ObjectMeta]()),
}

// decoder fills an Experiment from expanded nodes. It converts each scalar from the text that was
// typed to the type of its field, so that the name 1.10 does not become 1.1.
type decoder struct {
	*diagnostics
	file *fileReader
	// outsideExperiment is true while decoding the parts of a Document that are not an experiment's spec.
	outsideExperiment bool
}

func (d decoder) experiment(root *yaml.Node) Experiment {
	var e Experiment
	d.lines[""] = root.Line
	d.dropNullParameters(root)
	d.section("", root, reflect.ValueOf(&e).Elem())
	if e.APIVersion == "" {
		d.fail("apiVersion", "apiVersion is missing; write apiVersion: %s", APIVersion)
	}
	if e.Kind == "" {
		d.fail("kind", "kind is missing; write kind: %s", Kind)
	}
	return e
}

// dropNullParameters makes a null parameter empty, so that `namespace: null` does not name
// a namespace called "null". A text parameter keeps the word.
func (d decoder) dropNullParameters(root *yaml.Node) {
	injection := child(child(root, "spec"), "injection")
	for _, t := range d.file.Types {
		if t.Name != scalar(child(injection, "type")) {
			continue
		}
		for _, p := range t.Parameters {
			if value := child(child(injection, "parameters"), p.Name); value != nil && isNull(value) && p.Type != TextValue {
				value.Value = ""
			}
		}
	}
}

func (d decoder) value(path string, node *yaml.Node, into reflect.Value) {
	switch kind := into.Kind(); {
	case kind == reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.value(path, node, into.Elem())
	case kind == reflect.Interface:
		d.value(path, node, into.Elem().Elem())
	case d.outsideExperiment && embedsSpec(into.Type()):
		if d.hasKind(yaml.MappingNode, path, node) {
			d.nestedExperiment(path, node, into)
		}
	case d.outsideExperiment && into.Type() == checkType:
		if d.hasKind(yaml.MappingNode, path, node) {
			d.section(path, node, into)
			validator{d.diagnostics, d.file.Types}.steadyStateCheck(path, into.Interface().(Check))
		}
	case into.Type() == metricsType && node.Kind == yaml.ScalarNode:
		into.Set(reflect.ValueOf(Metrics{URL: node.Value}))
	case kind == reflect.Struct && into.Type() != durationType:
		if d.hasKind(yaml.MappingNode, path, node) {
			d.section(path, node, into)
		}
	case kind == reflect.Map:
		if d.hasKind(yaml.MappingNode, path, node) {
			into.Set(reflect.ValueOf(d.stringMap(path, node)))
		}
	case kind == reflect.Slice:
		if d.hasKind(yaml.SequenceNode, path, node) {
			d.list(path, node, into)
		}
	case d.hasKind(yaml.ScalarNode, path, node):
		d.check(path, setScalar(into, node.Value))
	}
}

func (d decoder) section(path string, node *yaml.Node, into reflect.Value) {
	for key, value := range pairs(node) {
		at := fieldpath.Key(path, key.Value)
		f, known := fieldNamed(into.Type(), key.Value)
		earlierProblems := len(d.problems)
		switch {
		case known && isBareAnchor(value) && (f.Type.Kind() == reflect.String || f.Key == expectedValueField):
			d.lines[at] = key.Line
			d.failBareAnchor(at)
		case known && isNull(value) && (f.Key != expectedValueField || value.Value == ""):
			// As in Kubernetes, a null field counts as left out.
		case known:
			d.lines[at] = key.Line
			d.value(at, value, into.FieldByIndex(f.Index))
		case slices.Contains(serverFields[path], key.Value):
		case path == "" && (value.Anchor != "" || strings.HasPrefix(key.Value, "x-")):
			// Such a key is only there to define anchors.
		case at == "spec.serviceAccountName" && !d.outsideExperiment:
			d.lines[at] = key.Line
			d.noteUnused(at, "outside the controller")
		case at == "spec.remoteCluster" && !d.outsideExperiment:
			d.failAt(key.Line, "only the controller reaches spec.remoteCluster; use run --in-cluster, or remove it")
		case d.outsideExperiment:
			d.failAt(key.Line, "unknown field %.80q in %s%s", key.Value, sectionName(path), suggest(key.Value, fieldNames(into.Type())))
			d.alreadyReported[fieldpath.Key(path, closestName(key.Value, fieldNames(into.Type())))] = true
		default:
			advice, intended := adviceForUnknownKey(key.Value, path, fieldNames(into.Type()), d.file.Types)
			d.failAt(key.Line, "unknown field %.80q in %s%s", key.Value, sectionName(path), advice)
			d.alreadyReported[intended] = true
		}
		if known && isDescriptive(at) {
			d.demoteProblems(earlierProblems)
		}
	}
}

// stringMap reads labels, annotations or parameters. A null entry counts as left out,
// except among parameters, where dropNullParameters has decided what it means.
func (d decoder) stringMap(path string, node *yaml.Node) map[string]string {
	texts := map[string]string{}
	for key, value := range pairs(node) {
		at := fieldpath.Key(path, key.Value)
		d.lines[at] = key.Line
		if isBareAnchor(value) {
			d.failBareAnchor(at)
		}
		if d.hasKind(yaml.ScalarNode, at, value) && (!isNull(value) || path == parametersPath) {
			texts[key.Value] = value.Value
		}
	}
	if len(texts) == 0 {
		return nil
	}
	return texts
}

// failBareAnchor refuses a text such as &secret, which would otherwise be read as empty. The
// error does not quote it, because it may be a password.
func (d decoder) failBareAnchor(path string) {
	d.fail(path, `%s begins with "&", which YAML reads as an anchor; put the value in quotes`, path)
}

func (d decoder) list(path string, node *yaml.Node, into reflect.Value) {
	for i, entry := range node.Content {
		if len(d.problems) > maxProblems {
			return
		}
		at := item(path, i)
		d.lines[at] = entry.Line
		into.Set(reflect.Append(into, reflect.Zero(into.Type().Elem())))
		if isNull(entry) {
			d.fail(at, "%s is empty; fill it in or remove it", at)
			continue
		}
		d.value(at, entry, into.Index(i))
	}
}

// hasKind reports whether the node has the wanted kind, and adds an error if not. The
// error does not quote the node, which could be a Secret's value.
func (d decoder) hasKind(want yaml.Kind, path string, node *yaml.Node) bool {
	switch {
	case node.Kind == want && node.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, node.Tag):
		d.fail(path, `%s begins with "!", which YAML reads as a tag; put the value in quotes`, path)
	case node.Kind == want:
		return true
	case want == yaml.ScalarNode:
		d.fail(path, "%s must be a single value, not %s; put it in quotes if it is text", path, nodeKindNames[node.Kind])
	case want == yaml.SequenceNode:
		d.fail(path, `%s must be a list, not %s; begin each entry with "- "`, path, nodeKindNames[node.Kind])
	default:
		d.fail(path, `%s must hold "key: value" lines, not %s`, path, nodeKindNames[node.Kind])
	}
	return false
}

var (
	plainTags     = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq"}
	nodeKindNames = map[yaml.Kind]string{yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "a map"}
)

func setScalar(into reflect.Value, text string) error {
	switch into.Kind() {
	case reflect.String:
		into.SetString(text)
	case reflect.Int:
		n, err := parseInteger(text)
		into.SetInt(int64(n))
		return err
	case reflect.Bool:
		b, err := parseBoolean(text)
		into.SetBool(b)
		return err
	default:
		d, err := parseDuration(text)
		if err != nil {
			return err
		}
		into.Set(reflect.ValueOf(metav1.Duration{Duration: d}))
	}
	return nil
}
