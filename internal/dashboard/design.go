package dashboard

import (
	"regexp"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
)

type designPage struct {
	Namespace string
	Types     []experiments.FaultType
	Kinds     []string
}

func (r *request) designPage() (designPage, error) {
	return designPage{r.namespaceOrDefault(), r.types, r.kinds()}, r.authorize(r.ctx, "create", api.ExperimentKind, r.namespaceOrDefault())
}

// field is one input of the design form.
type field struct {
	// Path is where its value goes in the document.
	Path, Label, Placeholder, Help string
	Required                       bool
	// As is "number" or "list" for a value that is not text.
	As      string
	Choices []string
	// Pick is the kind whose objects the field suggests. A "*" in it stands for the value of the neighbouring kind
	// field. If Labels is set, the field suggests the objects' labels instead of their names.
	Pick   string
	Labels bool
	// IsKind marks the field that holds a kind. List names a fixed list of suggestions.
	IsKind bool
	List   string
}

func newField(path, label, placeholder, help string) field {
	return field{Path: path, Label: label, Placeholder: placeholder, Help: help}
}

// Needed marks the field as required.
func (f field) Needed() field { f.Required = true; return f }

// Typed says that the value is a "number" or a "list".
func (f field) Typed(as string) field { f.As = as; return f }

// Picking makes the field suggest the names of a kind's objects.
func (f field) Picking(kind string) field { f.Pick = kind; return f }

// Kind marks the field as the one that holds a kind.
func (f field) Kind() field { f.IsKind, f.List = true, "kinds"; return f }

// OneOf limits the field to the given choices. The placeholder is the default choice.
func (f field) OneOf(choices ...string) field {
	f.Choices = slices.DeleteFunc(slices.Clone(choices), func(choice string) bool { return choice == f.Placeholder })
	return f
}

func risksField(path string) field {
	return newField(path, "Risks to accept", "none", "losses that no backup can undo, with commas between: "+strings.Join(experiments.Risks(), ", ")).Typed("list")
}

// namedObjectPattern finds the kind in a parameter's help text, as in "the Deployment's name". A lower-case word is
// not a kind.
var namedObjectPattern = regexp.MustCompile(`^the (\w+)'s name`)

// parameterField builds the form field for a fault type's parameter, so that a new fault type needs no change here.
func parameterField(p experiments.Parameter) field {
	f := newField("injection.parameters."+p.Name, p.Name, p.Default, p.Help)
	f.Required = p.Required
	switch named := namedObjectPattern.FindStringSubmatch(p.Help); {
	case len(p.Choices) > 0:
		f.IsKind = strings.HasSuffix(p.Name, "Type")
		return f.OneOf(p.Choices...)
	case p.Type == experiments.BooleanValue:
		return f.OneOf("true", "false")
	case p.Name == "kind":
		return f.Kind()
	case p.Type == experiments.NamespaceValue:
		f.List = "namespaces"
	case p.Name == "labelSelector":
		f.Pick, f.Labels = "Pod", true
	case named != nil && named[1] == capitalize(named[1]):
		f.Pick = named[1]
	case p.Name == "webhookName":
		f.Pick = "*WebhookConfiguration"
	case named != nil:
		f.Pick = "*"
	}
	return f
}
