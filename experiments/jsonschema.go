package experiments

import (
	"embed"
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/operator-chaos/operator-chaos/internal/kube/schemagen"
)

// typesSource is embedded for its doc comments, which editors show as descriptions.
//
//go:embed experiment.go
var typesSource embed.FS

const (
	durationPattern = `^\s*(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+\s*$`
	integerPattern  = `^[-+]?[0-9]+$`
	booleanPattern  = `^([Tt]rue|TRUE|false|False|FALSE|[Yy](es|ES)?|[Nn][oO]?|[Oo](n|N|ff|FF))$`
)

// JSONSchema returns a JSON Schema, for editors, of an experiment that uses one of these fault types.
// A Loader checks more than a schema can.
func JSONSchema(types []FaultType) ([]byte, error) {
	comments, err := schemagen.ReadComments(typesSource)
	if err != nil {
		return nil, err
	}
	root := schemagen.Generator{Comments: comments, Adjust: func(s *spec.Schema, v schemagen.Value) {
		allowLoaderSpellings(s, v.Type)
		addLoaderRules(s, v, types)
	}}.Schema(experimentType)
	root.Schema, root.Title, root.Type = "http://json-schema.org/draft-07/schema#", Kind, []string{"object"}
	text, err := json.MarshalIndent(root, "", "  ")
	return append(text, '\n'), err
}

// allowLoaderSpellings widens a schema to what a Loader reads: text may look like a number,
// a number may be quoted, and any value may be null.
func allowLoaderSpellings(s *spec.Schema, t reflect.Type) {
	switch {
	case t == durationType:
		s.Pattern = durationPattern
	case t == metricsType:
		s.AddType("string", "")
	case t.Kind() == reflect.String:
		s.AddType("number", "").AddType("boolean", "")
	case t.Kind() == reflect.Int:
		s.AddType("string", "").WithPattern(integerPattern)
	case t.Kind() == reflect.Bool:
		s.AddType("string", "").WithPattern(booleanPattern)
	case t.Kind() == reflect.Map:
		s.AdditionalProperties = nil
	}
	s.AddType("null", "")
}

// addLoaderRules adds the rules that hold for a file. The CRDs leave these to the controller.
func addLoaderRules(s *spec.Schema, v schemagen.Value, types []FaultType) {
	if schemagen.Fields(v.Type) != nil {
		s.AdditionalProperties = &spec.SchemaOrBool{Allows: len(serverFields[v.Path]) > 0}
	}
	switch v.Path {
	case "apiVersion":
		s.WithEnum(APIVersion)
	case "kind":
		s.WithEnum(Kind)
	case "spec":
		s.SetProperty("serviceAccountName", *new(spec.Schema).WithDescription("serviceAccountName is the ServiceAccount that the controller acts as. Only the controller reads it."))
		s.SetProperty("remoteCluster", *new(spec.Schema).WithDescription("remoteCluster is the RemoteCluster that the controller runs the experiment on. Only the controller reads it."))
	case checksPath + "[*].type":
		s.Enum = schemagen.Enum(checkTypeNames()...)
	case "spec.injection.type":
		for _, t := range types {
			s.Enum = append(s.Enum, t.Name)
		}
	case "spec.injection":
		for _, t := range types {
			s.OneOf = append(s.OneOf, *t.schema())
		}
	}
}

// schema describes an injection of this type.
func (t FaultType) schema() *spec.Schema {
	parameters := &spec.Schema{SchemaProps: spec.SchemaProps{AdditionalProperties: &spec.SchemaOrBool{Allows: false}}}
	for _, p := range t.Parameters {
		parameters.SetProperty(p.Name, *p.schema())
		if p.Required {
			parameters.AddRequired(p.Name)
		}
	}
	for _, group := range t.Alternatives {
		var exactlyOne spec.Schema
		for _, name := range group {
			exactlyOne.OneOf = append(exactlyOne.OneOf, *new(spec.Schema).WithRequired(name))
		}
		parameters.AddToAllOf(exactlyOne)
	}
	s := new(spec.Schema).WithTitle(t.Name).WithDescription(t.Summary)
	s.SetProperty("type", *new(spec.Schema).WithEnum(t.Name)).SetProperty("parameters", *parameters)
	if len(parameters.Required)+len(parameters.AllOf) > 0 {
		s.AddRequired("parameters")
	}
	return s
}

func (p Parameter) schema() *spec.Schema {
	s := new(spec.Schema).WithDescription(p.Help)
	switch p.Type {
	case IntegerValue:
		s.Type, s.Pattern = []string{"integer", "string", "null"}, integerPattern
		if p.Min != nil {
			s.WithMinimum(float64(*p.Min), false)
		}
		if p.Max != nil {
			s.WithMaximum(float64(*p.Max), false)
		}
	case BooleanValue:
		s.Type, s.Pattern = []string{"boolean", "string", "null"}, booleanPattern
	case DurationValue:
		s.Type, s.Pattern = []string{"string", "null"}, durationPattern
	default:
		s.Type = []string{"string", "number", "boolean", "null"}
	}
	// An editor reads an unquoted choice such as 1 or true as a number or a boolean, which an enum of strings would reject.
	if !slices.ContainsFunc(p.Choices, func(choice string) bool { return json.Valid([]byte(choice)) }) {
		s.Enum = schemagen.Enum(p.Choices...)
	}
	if p.Default != "" {
		s.Default = p.Default
	}
	return s
}
