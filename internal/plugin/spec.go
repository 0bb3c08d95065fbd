package plugin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/density"
)

const (
	specKind       = "Plugin"
	defaultTimeout = 30 * time.Second
	maxTimeout     = 10 * time.Minute

	runsLocally = "local"
	runsInPod   = "pod"
)

// spec is plugin.yaml.
type spec struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Target     string
	Summary    string
	Executable string
	Timeout    string
	Runs       []string
	PodFolder  string `yaml:"podFolder"`
	// Matchers select what a fault affects, and Flags configure it. The ones here apply to every action, and to
	// prepare.
	Matchers []flagSpec
	Flags    []flagSpec
	Actions  []actionSpec
}

type actionSpec struct {
	Name      string
	Summary   string
	Dangerous bool
	Expect    experiments.Expectation
	Matchers  []flagSpec
	Flags     []flagSpec
}

type flagSpec struct {
	Name     string
	Help     string
	Type     experiments.ValueType
	Required bool
	Default  string
	Choices  []string
	Min, Max *int
	Secret   bool
}

func (f flagSpec) parameter() experiments.Parameter {
	p := experiments.Parameter{
		Name: f.Name, Help: f.Help, Type: cmp.Or(f.Type, experiments.TextValue), Required: f.Required,
		Choices: f.Choices, Min: f.Min, Max: f.Max, Secret: f.Secret,
	}
	p.Default = p.Canonical(f.Default)
	return p
}

func (s spec) timeout() time.Duration {
	timeout, _ := time.ParseDuration(s.Timeout) // An omitted timeout gives zero.
	return cmp.Or(timeout, defaultTimeout)
}

func (s spec) runs(where string) bool {
	return slices.Contains(s.Runs, where) || len(s.Runs) == 0 && where == runsLocally
}

var (
	// The length limit lets PLUGIN.ACTION fit in a label value. Allowing only lower case keeps two names from
	// mapping to the same flag.
	namePattern = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,29}[a-z0-9])?$`)

	valueTypes = []experiments.ValueType{
		experiments.TextValue, experiments.IntegerValue, experiments.BooleanValue, experiments.DurationValue, experiments.QuantityValue,
		experiments.AddressValue, experiments.NameValue, experiments.SelectorValue, experiments.JSONValue,
	}
	reservedNames = []string{namespaceParameter, podParameter, containerParameter, durationParameter, "ttl", "count"}

	parserMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownField  = regexp.MustCompile(`(?s)^field (.*) not found in type .*`)
	wrongShape    = regexp.MustCompile(`(?s)^cannot unmarshal .* into (\[\]|bool|int|plugin\.|).*`)
	shapes        = map[string]string{"[]": "a list", "bool": "true or false", "int": "a whole number", "plugin.": `"key: value" lines`, "": "a single value"}
)

// parseSpec parses and validates a spec. It reports every problem, each with its line.
func parseSpec(file string, content []byte, name string, checkExecutable func(string) error) (spec, error) {
	var s spec
	if density.YAMLEntries(content) > maxSpecEntries {
		return s, &experiments.Error{File: file, Message: fmt.Sprintf("it has more than the limit of %d keys and list entries", maxSpecEntries)}
	}
	var document yaml.Node
	if err := yaml.Unmarshal(content, &document); err != nil {
		return s, yamlErrors(file, err)
	}
	if len(document.Content) == 0 {
		return s, &experiments.Error{File: file, Message: "it is empty"}
	}
	if err := checkSize(&document); err != nil {
		return s, &experiments.Error{File: file, Message: err.Error()}
	}
	var problems []error
	top := position{file, document.Content[0], &problems}
	// Check the version first. For a newer spec, that is a more useful error than a list of unknown fields.
	if version := top.field("apiVersion"); version.node.Value != experiments.APIVersion {
		version.fail("write apiVersion: %s, which is the one that this version reads", experiments.APIVersion)
		return s, errors.Join(problems...)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	decoder.KnownFields(true)
	if err := decoder.Decode(&s); err != nil {
		return s, yamlErrors(file, err)
	}
	if extra := new(yaml.Node); !errors.Is(decoder.Decode(extra), io.EOF) {
		problems = append(problems, &experiments.Error{File: file, Line: extra.Line, Message: "a spec is one document; remove the second"})
	}
	s.check(top, name)
	if s.Executable == "" {
		top.fail("executable is missing")
	} else if err := checkExecutable(s.Executable); err != nil {
		top.field("executable").fail("executable: %v", err)
	}
	return s, errors.Join(problems...)
}

func yamlErrors(file string, err error) error {
	messages := []string{err.Error()}
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		messages = typeErr.Errors
	}
	var problems []error
	for _, text := range messages {
		m := parserMessage.FindStringSubmatch(text)
		line, _ := strconv.Atoi(m[1]) // The parser leaves out the first line's number.
		message := "invalid YAML: " + m[2]
		if field := unknownField.FindStringSubmatch(m[2]); field != nil {
			message = fmt.Sprintf("unknown field %.80q", field[1])
		} else if shape := wrongShape.FindStringSubmatch(m[2]); shape != nil {
			message = "this must be " + shapes[shape[1]]
		}
		problems = append(problems, &experiments.Error{File: file, Line: max(line, 1), Message: message})
	}
	return errors.Join(problems...)
}

// position is a node in the spec at which a problem can be reported.
type position struct {
	file     string
	node     *yaml.Node
	problems *[]error
}

// field returns the position of a field, or p itself if the field is omitted.
func (p position) field(name string) position {
	for i := 0; p.node.Kind == yaml.MappingNode && i+1 < len(p.node.Content); i += 2 {
		if p.node.Content[i].Value == name {
			return position{p.file, p.node.Content[i+1], p.problems}
		}
	}
	return p
}

func (p position) item(i int) position {
	if p.node.Kind == yaml.SequenceNode && i < len(p.node.Content) {
		p.node = p.node.Content[i]
	}
	return p
}

func (p position) fail(format string, args ...any) {
	*p.problems = append(*p.problems, &experiments.Error{File: p.file, Line: p.node.Line, Message: fmt.Sprintf(format, args...)})
}

func (p position) checkName(field, name string) {
	if !namePattern.MatchString(name) {
		p.field(field).fail(`%s: %.80q is not a name: use up to 31 lower-case letters, digits and inner "-", with a letter first`, field, name)
	}
}

func (p position) require(field, text string) {
	if strings.TrimSpace(text) == "" {
		p.fail("%s is missing", field)
	}
}

func (s spec) check(at position, name string) {
	if s.Kind != specKind {
		at.field("kind").fail("write kind: %s", specKind)
	}
	at.checkName("target", s.Target)
	if s.Target != name {
		at.field("target").fail("target must be the name of the plugin's folder, which is %q", name)
	}
	at.require("summary", s.Summary)
	if timeout, _ := time.ParseDuration(s.Timeout); s.Timeout != "" && (timeout <= 0 || timeout > maxTimeout) {
		at.field("timeout").fail("timeout: write a duration such as 30s, of at most %.0fm", maxTimeout.Minutes())
	}
	for i, where := range s.Runs {
		if where != runsLocally && where != runsInPod {
			at.field("runs").item(i).fail("runs: unknown place %.80q (use %s or %s)", where, runsLocally, runsInPod)
		}
	}
	if s.PodFolder != "" && !path.IsAbs(s.PodFolder) {
		at.field("podFolder").fail(`podFolder must begin with "/"`)
	}
	shared := checkFlags(at, s.Matchers, s.Flags, nil)
	if len(s.Actions) == 0 {
		at.field("actions").fail("actions needs at least one entry")
	}
	for i, action := range s.Actions {
		at := at.field("actions").item(i)
		at.checkName("name", action.Name)
		at.require("summary", action.Summary)
		if slices.ContainsFunc(s.Actions[:i], func(other actionSpec) bool { return other.Name == action.Name }) {
			at.field("name").fail("two actions have the name %q", action.Name)
		}
		if !slices.Contains([]experiments.Expectation{"", experiments.Repair, experiments.Recover}, action.Expect) {
			at.field("expect").fail("expect: unknown value %.80q (use %s or %s)", action.Expect, experiments.Repair, experiments.Recover)
		}
		checkFlags(at, action.Matchers, action.Flags, slices.Clone(shared))
	}
}

// checkFlags validates matchers and flags. It returns names with their names added.
func checkFlags(at position, matchers, flags []flagSpec, names []string) []string {
	for i, f := range slices.Concat(matchers, flags) {
		here := at.field("matchers").item(i)
		if i >= len(matchers) {
			here = at.field("flags").item(i - len(matchers))
		} else if f.Secret {
			here.field("secret").fail("a matcher is shown as part of the target, so it cannot be secret; make it a flag")
		}
		// `create` adds the prefix "fault-" to a flag whose name clashes with one of its own.
		if slices.Contains(reservedNames, f.Name) || strings.HasPrefix(f.Name, "fault-") {
			here.field("name").fail("operator-chaos itself uses the name %q; choose another", f.Name)
		} else if slices.Contains(names, f.Name) {
			here.field("name").fail("two flags or matchers have the name %q", f.Name)
		}
		names = append(names, f.Name)
		f.check(here)
	}
	return names
}

func (f flagSpec) check(at position) {
	at.checkName("name", f.Name)
	at.require("help", f.Help)
	p := f.parameter()
	switch {
	case !slices.Contains(valueTypes, p.Type):
		at.field("type").fail("unknown type %.80q (use one of %v)", p.Type, valueTypes)
	case (p.Min != nil || p.Max != nil) && p.Type != experiments.IntegerValue:
		at.field("type").fail("min and max need type: %s", experiments.IntegerValue)
	case p.Min != nil && p.Max != nil && *p.Min > *p.Max:
		at.field("min").fail("min is above max")
	case (len(p.Choices) > 0 || p.Secret) && p.Type != experiments.TextValue:
		at.field("type").fail("choices and secret need type: %s", experiments.TextValue)
	case p.Default != "" && (p.Required || p.Secret):
		at.field("default").fail("what is required or secret has no default")
	case p.Default != "":
		if err := p.Check(p.Default); err != nil {
			at.field("default").fail("default: %v", err)
		}
	}
}
