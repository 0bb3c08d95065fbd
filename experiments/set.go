package experiments

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/schemagen"
)

// setPattern splits at the first "=" outside brackets, as in checks[name=web].namespace=shop.
var setPattern = regexp.MustCompile(`(?s)^((?:[^=\[]|\[[^\]]*\])*)=(.*)$`)

// override is one --set flag.
type override struct {
	// flag is what messages call the override. It leaves out the value, which could be a Secret's.
	flag  string
	value string
	// path is as it was typed, until resolve has checked it against a kind of document and has set list.
	path fieldpath.Path
	list bool
	// unused is the error to report if no document has the field. It is nil for a field of an experiment, and once a
	// document has taken the value.
	unused *Error
	// line is given to the nodes that the override writes, so that an error can name the
	// flag. It is -1 for the first flag, -2 for the second, and so on.
	line int
}

func parseOverride(position int, text string, l Loader) (override, *Error) {
	m := setPattern.FindStringSubmatch(text)
	if m == nil {
		typed, _, _ := strings.Cut(text, "=")
		typed, _, _ = strings.Cut(strings.ReplaceAll(typed, ":", " "), " ")
		return override{}, &Error{File: "--set " + typed, Message: "write path=value, such as injection.parameters.name=web"}
	}
	o := override{flag: "--set " + m[1], value: m[2], line: -1 - position}
	if err := checkText(text); err != nil {
		return override{}, &Error{File: o.flag, Message: err.Error()}
	}
	var err error
	o.path, err = fieldpath.Parse(m[1])
	if err != nil {
		return override{}, &Error{File: o.flag, Message: err.Error()}
	}
	_, err = o.resolve(plainSpecType, l.Types)
	if err == nil {
		return o, nil
	}
	o.unused = &Error{File: o.flag, Message: err.Error()}
	for _, kind := range slices.Sorted(maps.Keys(l.Bodies)) {
		spec := reflect.TypeOf(l.Bodies[kind]()).Elem()
		inBody, err := o.resolve(spec, l.Types)
		if err == nil {
			return o, nil
		}
		// This kind knows the start of the path, so its error is the one that helps.
		if len(inBody.path) > 1 && inBody.path[0].Key == "spec" && !hasField(plainSpecType, inBody.path[1].Key) {
			o.unused.Message = err.Error()
		}
	}
	return override{}, o.unused
}

// plainSpecType has the fields that a file may give an experiment, even where only the controller uses them.
var plainSpecType = reflect.TypeFor[struct {
	Spec
	ServiceAccountName string `json:"serviceAccountName"`
	RemoteCluster      string `json:"remoteCluster"`
}]()

// override applies the --set flags, in order, to a document whose spec has the given type. A flag for which that type
// has no field applies to each experiment inside the document.
func (d decoder) override(root *yaml.Node, spec reflect.Type) {
	for i, typed := range d.file.overrides {
		var err error
		if o, unknown := typed.resolve(spec, d.file.Types); unknown == nil {
			d.file.overrides[i].unused = nil
			err = o.apply(root, o.path)
		} else if o, unknown := typed.resolve(plainSpecType, d.file.Types); unknown == nil {
			for _, experiment := range experimentsIn(child(root, "spec"), spec) {
				err = cmp.Or(err, o.apply(experiment, o.path[1:]))
			}
		}
		if err != nil {
			d.failAt(typed.line, "%v (in %s)", err, d.file.name)
		}
	}
}

// experimentsIn returns the specs of the experiments in a node that is to be decoded as t.
func experimentsIn(node *yaml.Node, t reflect.Type) (specs []*yaml.Node) {
	switch {
	case node == nil || isNull(node):
	case embedsSpec(t):
		return []*yaml.Node{node}
	case t.Kind() == reflect.Pointer:
		return experimentsIn(node, t.Elem())
	case t.Kind() == reflect.Slice:
		for _, entry := range node.Content {
			specs = append(specs, experimentsIn(entry, t.Elem())...)
		}
	default:
		for _, f := range schemagen.Fields(t) {
			specs = append(specs, experimentsIn(child(node, f.Key), f.Type)...)
		}
	}
	return specs
}

func hasField(t reflect.Type, name string) bool {
	_, has := fieldNamed(t, name)
	return has
}

// resolve checks the path against a document whose spec has the given type, and returns the override with its path in
// full. The path may start at the root or at spec. With an error, it holds the steps that were understood.
func (o override) resolve(spec reflect.Type, types []FaultType) (override, error) {
	path, first := o.path, o.path[0].Key
	o.path = nil
	if !hasField(experimentType, first) && (hasField(spec, first) || closestName(first, fieldNames(experimentType)) == "") {
		path = append(fieldpath.Path{{Key: "spec"}}, path...)
	}
	t, at := experimentType, ""
	for len(path) > 0 {
		step := path[0]
		path = path[1:]
		switch {
		case t.Kind() == reflect.Slice && !isKey(step):
			t = t.Elem()
		case t.Kind() == reflect.Slice:
			return o, fmt.Errorf("%s is a list; choose from it with [0], [*] or [name=web]", at)
		case !isKey(step):
			return o, fmt.Errorf("%s is not a list", sectionName(at))
		case t.Kind() == reflect.Map:
			for ; len(path) > 0 && path[0].Kind == fieldpath.Word; path = path[1:] {
				step.Key += "." + path[0].Key
			}
			t, at = t.Elem(), fieldpath.Key(at, step.Key)
		case schemagen.Fields(t) == nil:
			return o, fmt.Errorf("%s is a single value, and has no field %q", at, step.Key)
		default:
			f, ok := fieldNamed(t, step.Key)
			if !ok {
				if t == plainSpecType {
					t = reflect.TypeFor[Spec]() // "name" is more likely misplaced than short for serviceAccountName.
				}
				advice, _ := adviceForUnknownKey(step.Key, at, fieldNames(t), types)
				return o, fmt.Errorf("unknown field %q in %s%s", step.Key, sectionName(at), strings.Replace(advice, checkIndentation, "", 1))
			}
			t, at = f.Type, fieldpath.Key(at, step.Key)
			if at == "spec" {
				t = spec
			}
		}
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		o.path = append(o.path, step)
	}
	o.list = t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.String
	if !o.list && t != metricsType && (schemagen.Fields(t) != nil || t.Kind() == reflect.Map || t.Kind() == reflect.Slice) {
		return o, fmt.Errorf("%s holds several fields; set them one at a time", at)
	}
	return o, nil
}

func isKey(step fieldpath.Step) bool {
	return step.Kind == fieldpath.Word || step.Kind == fieldpath.Quoted
}

// apply writes the value at path below node, creating what is missing on the way.
func (o override) apply(node *yaml.Node, path fieldpath.Path) error {
	if len(path) == 0 {
		*node = o.node()
		return nil
	}
	step, want := path[0], yaml.SequenceNode
	if isKey(step) {
		want = yaml.MappingNode
	}
	switch {
	case isNull(node):
		*node = yaml.Node{Kind: want, Line: o.line}
	case node.Kind == yaml.ScalarNode && o.path[max(0, len(o.path)-len(path)-1)].Key == "metrics":
		*node = yaml.Node{Kind: want, Line: node.Line, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: "url", Line: node.Line}, new(*node)}}
	case node.Kind != want:
		return nil // The file has the wrong shape here, which the decoder reports.
	}
	chosen, err := o.choose(node, step, len(path) == 1)
	for _, next := range chosen {
		err = errors.Join(err, o.apply(next, path[1:]))
	}
	return err
}

// choose returns the children of node that a step leads to.
func (o override) choose(node *yaml.Node, step fieldpath.Step, last bool) ([]*yaml.Node, error) {
	blank := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: o.line}
	switch step.Kind {
	case fieldpath.Every:
		return node.Content, nil
	case fieldpath.Index:
		if step.Index > len(node.Content) {
			return nil, fmt.Errorf("[%d] is past the end of the list, whose next entry is [%d]", step.Index, len(node.Content))
		}
		if step.Index == len(node.Content) {
			node.Content = append(node.Content, blank)
		}
		return node.Content[step.Index : step.Index+1], nil
	case fieldpath.Match:
		var matches []*yaml.Node
		for _, entry := range node.Content {
			if scalar(child(entry, step.Key)) == step.Value {
				matches = append(matches, entry)
			}
		}
		if len(matches) == 0 {
			return nil, fmt.Errorf("no entry has %s=%s", step.Key, step.Value)
		}
		return matches, nil
	}
	for key, value := range pairs(node) {
		if key.Value == step.Key {
			if last {
				key.Line = o.line
			}
			return []*yaml.Node{value}, nil
		}
	}
	node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: step.Key, Line: o.line}, blank)
	return []*yaml.Node{blank}, nil
}

// node returns the value as it was typed. A list can be written as a,b or as [a, b].
func (o override) node() yaml.Node {
	if !o.list {
		return yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: o.value, Line: o.line}
	}
	list := yaml.Node{Kind: yaml.SequenceNode, Line: o.line}
	text := strings.TrimSpace(o.value)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.Trim(entry, ` "'`), Line: o.line})
	}
	return list
}
