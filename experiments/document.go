package experiments

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Body is the spec of one of the controller's custom resources, such as a Workflow. A Loader fills it by its
// json tags. It also validates each Check in it, and each struct that embeds Spec.
type Body interface {
	// Validate calls fail for each of the body's own rules that it breaks. A path looks like "spec.steps[0].name".
	Validate(fail func(path, message string))
}

// Document is a resource that a Loader has read.
type Document struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   Metadata `json:"metadata"`
	Spec       Body     `json:"spec"`
	// Source is "file:line".
	Source string `json:"-"`
}

// bodyKind returns the kind in Bodies that the object has, allowing for a typo. It returns "" if there is none.
func (f *fileReader) bodyKind(object *yaml.Node) string {
	kind := scalar(resolvedChild(object, "kind"))
	group, _, _ := strings.Cut(scalar(resolvedChild(object, "apiVersion")), "/")
	ourGroup, _, _ := strings.Cut(APIVersion, "/")
	if editDistance(group, ourGroup) > 3 {
		return ""
	}
	return closestName(kind, slices.Sorted(maps.Keys(f.Bodies)))
}

func (d decoder) document(root *yaml.Node, kind string) Document {
	document := Document{Spec: d.file.Bodies[kind]()}
	d.outsideExperiment = true
	d.lines[""] = root.Line
	d.override(root, reflect.TypeOf(document.Spec).Elem())
	d.section("", root, reflect.ValueOf(&document).Elem())
	v := validator{d.diagnostics, d.file.Types}
	v.header(document.APIVersion, document.Kind, kind, document.Metadata)
	if !d.given("spec") {
		d.fail("spec", "spec is missing")
	}
	document.Spec.Validate(func(path, message string) { d.fail(path, "%s", message) })
	return document
}

// header validates the fields that every kind of document has.
func (v validator) header(apiVersion, kind, wantKind string, metadata Metadata) {
	if apiVersion != "" && apiVersion != APIVersion {
		v.fail("apiVersion", "unknown apiVersion %.80q (this version reads %q)", apiVersion, APIVersion)
	}
	if kind != "" && kind != wantKind {
		v.fail("kind", "unknown kind %.80q (did you mean %q?)", kind, wantKind)
	}
	v.required("metadata.name", metadata.Name, checkName)
	v.optional("metadata.namespace", metadata.Namespace, checkNamespace)
}

// experiment returns a ChaosExperiment document as an Experiment, without the fields that only the controller reads.
func (d Document) experiment() Experiment {
	e := Experiment{APIVersion: d.APIVersion, Kind: d.Kind, Metadata: d.Metadata}
	if body := reflect.ValueOf(d.Spec).Elem(); embedsSpec(body.Type()) {
		e.Spec = embeddedSpec(body)
	}
	return e
}

func embedsSpec(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	f, ok := t.FieldByName("Spec")
	return ok && f.Anonymous && f.Type == reflect.TypeFor[Spec]()
}

func embeddedSpec(holder reflect.Value) Spec { return holder.FieldByName("Spec").Interface().(Spec) }

// specPath matches the field paths in a message. It skips text that the user wrote, which follows a quote.
var specPath = regexp.MustCompile(`(^| )spec([. :]|$)`)

// nestedExperiment reads an experiment's spec inside another resource. It reads it as if it
// were at "spec", and then rewrites the messages to show its real path.
func (d decoder) nestedExperiment(path string, node *yaml.Node, into reflect.Value) {
	inner := decoder{diagnostics: newDiagnostics(), file: d.file}
	inner.lines[""], inner.lines["spec"] = d.line(path), d.line(path)
	root := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode("spec"), node}}
	inner.dropNullParameters(root)
	inner.section("spec", node, into)
	validator{inner.diagnostics, d.file.Types}.experiment(Experiment{Metadata: Metadata{Name: "inner"}, Spec: embeddedSpec(into)})

	relocate := func(list []diagnostic) []diagnostic {
		for i, r := range list {
			if specPath.MatchString(r.message) {
				list[i].message = specPath.ReplaceAllString(r.message, "${1}"+path+"${2}")
			} else if path != "spec" {
				list[i].message = path + ": " + r.message
			}
		}
		return list
	}
	d.problems = append(d.problems, relocate(inner.problems)...)
	d.notes = append(d.notes, relocate(inner.notes)...)
	for at, line := range inner.lines {
		if rest, ok := strings.CutPrefix(at, "spec"); ok {
			d.lines[path+rest] = line
		}
	}
}
