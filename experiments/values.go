package experiments

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"
)

// valueRules holds the rule for each ValueType. TextValue has none, since any text is valid.
var valueRules = map[ValueType]func(string) error{
	NameValue:          checkName,
	NamespaceValue:     checkNamespace,
	APIVersionValue:    checkAPIVersion,
	DurationValue:      checkDuration,
	IntegerValue:       func(text string) error { _, err := parseInteger(text); return err },
	BooleanValue:       func(text string) error { _, err := parseBoolean(text); return err },
	SelectorValue:      checkSelector,
	QuantityValue:      checkQuantity,
	FieldPathValue:     checkFieldPath,
	JSONValue:          checkJSON,
	DataKeyValue:       fromKubernetes(validation.IsConfigMapKey, `a key: use letters, digits, "-", "_" and "."`),
	QualifiedNameValue: fromKubernetes(validation.IsQualifiedName, "a name such as app or example.com/name"),
	LabelValue:         fromKubernetes(validation.IsValidLabelValue, `a label's value: use up to 63 letters, digits and inner "-", "_" and "."`),
	AddressValue:       checkAddress,
}

// Check returns an error if the value is not valid for the parameter.
func (p Parameter) Check(value string) error {
	if err := checkText(value); err != nil {
		return err
	}
	err := p.check(value)
	if err != nil && p.Secret {
		return fmt.Errorf("the value, which is not shown because it may be secret, does not fit: %s", p.Takes())
	}
	return err
}

func (p Parameter) check(value string) error {
	if len(p.Choices) > 0 {
		return checkOneOf(value, p.Choices...)
	}
	if rule := valueRules[p.Type]; rule != nil {
		if err := rule(value); err != nil {
			return err
		}
	}
	if n, _ := parseInteger(value); p.Type == IntegerValue && (p.Min != nil && n < *p.Min || p.Max != nil && n > *p.Max) {
		return fmt.Errorf("%d is out of range: write an %s", n, p.Takes())
	}
	if d, _ := parseDuration(value); p.Type == DurationValue && p.Max != nil && d.Seconds() > float64(*p.Max) {
		return fmt.Errorf("%s is too long: write a %s", formatDuration(d), p.Takes())
	}
	return nil
}

// Canonical returns the spelling of a value that an injector gets: "true" for Yes, and "3" for 3.0. It does not
// change text, or a value that is not valid.
func (p Parameter) Canonical(value string) string {
	switch p.Type {
	case BooleanValue:
		if b, err := parseBoolean(value); err == nil {
			return strconv.FormatBool(b)
		}
	case IntegerValue:
		if n, err := parseInteger(value); err == nil {
			return strconv.Itoa(n)
		}
	case DurationValue:
		return strings.TrimSpace(value)
	}
	return value
}

// Takes describes in a few words which values the parameter accepts.
func (p Parameter) Takes() string {
	switch {
	case len(p.Choices) > 0:
		return joinWithOr(p.Choices)
	case p.Type == BooleanValue:
		return "true or false"
	case p.Type == DurationValue && p.Max != nil:
		return fmt.Sprintf("duration up to %ds", *p.Max)
	case p.Min != nil && p.Max != nil:
		return fmt.Sprintf("%s from %d to %d", p.Type, *p.Min, *p.Max)
	case p.Min != nil:
		return fmt.Sprintf("%s from %d", p.Type, *p.Min)
	case p.Max != nil:
		return fmt.Sprintf("%s up to %d", p.Type, *p.Max)
	}
	return string(cmp.Or(p.Type, TextValue))
}

// fromKubernetes wraps one of Kubernetes' validation functions, and replaces its message, which quotes a regular expression.
func fromKubernetes(problems func(string) []string, what string) func(string) error {
	return func(text string) error {
		if len(problems(text)) > 0 {
			return fmt.Errorf("%.80q is not %s", text, what)
		}
		return nil
	}
}

// checkText rejects a flag's value that is not UTF-8. Encoding it as JSON would replace the invalid bytes,
// and the cluster would then get a different value from the one that was planned.
func checkText(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("it is not UTF-8 text")
	}
	return nil
}

func parseInteger(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(text), ".0"))
	if err != nil {
		return 0, fmt.Errorf("%.80q is not a whole number", text)
	}
	return n, nil
}

var booleans = map[string]bool{
	"true": true, "yes": true, "y": true, "on": true,
	"false": false, "no": false, "n": false, "off": false,
}

func parseBoolean(text string) (bool, error) {
	b, ok := booleans[strings.ToLower(strings.TrimSpace(text))]
	if !ok {
		return false, fmt.Errorf("%.80q is neither true nor false", text)
	}
	return b, nil
}

// checkSelector rejects selectors such as " " and "a!=b", which match nearly every object.
func checkSelector(text string) error {
	requirements, err := labels.ParseToRequirements(text)
	if err != nil {
		return fmt.Errorf("%.80q is not a label selector such as app=web,tier=front", text)
	}
	requiresLabel := []selection.Operator{selection.Equals, selection.DoubleEquals, selection.In, selection.Exists}
	if !slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return slices.Contains(requiresLabel, r.Operator()) }) {
		if slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
			return r.Operator() == selection.GreaterThan || r.Operator() == selection.LessThan
		}) {
			return fmt.Errorf("%.80q only compares numbers; also demand a label, as in app=web", text)
		}
		return fmt.Errorf("%.80q also selects objects with no labels; demand one, as in app=web", text)
	}
	return nil
}

func checkQuantity(text string) error {
	// ParseQuantity needs minutes for an exponent with many digits, so those are rejected first.
	if len(text) <= 32 && !longExponent.MatchString(text) {
		if quantity, err := resource.ParseQuantity(text); err == nil && quantity.Sign() >= 0 {
			return nil
		}
	}
	return fmt.Errorf("%.80q is not a quantity such as 0, 100m or 1Gi", text)
}

func checkJSON(text string) error {
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return fmt.Errorf("it is not JSON: %w", err)
	}
	return nil
}

func checkAddress(text string) error {
	host, port, err := net.SplitHostPort(text)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" {
		return fmt.Errorf("%.80q is not HOST:PORT, such as 10.0.0.5:8443", text)
	}
	return nil
}

var (
	apiVersionPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/[a-z]([a-z0-9-]*[a-z0-9])?|v[0-9][a-z0-9]*)$`)
	kindPattern       = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9.-]*$`)
	longExponent      = regexp.MustCompile(`[eE][+-]?[0-9]{3}`)
	bareNumber        = regexp.MustCompile(`^[0-9]{1,9}(\.[0-9]{1,9})?$`)
)

// checkName accepts any name that some kind accepts. For example, a Role's name may have colons and capitals.
func checkName(name string) error {
	switch {
	case name == "":
		return errors.New("the name is empty")
	case len(name) > validation.DNS1123SubdomainMaxLength:
		return fmt.Errorf("a name has at most %d characters, and this has %d", validation.DNS1123SubdomainMaxLength, len(name))
	case name == "." || name == "..":
		return fmt.Errorf("%q cannot be a name", name)
	case strings.ContainsAny(name, "/%"):
		return fmt.Errorf(`%q is not a name: it cannot hold "/" or "%%"`, name)
	case strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
		return fmt.Errorf("%q is not a name: remove the whitespace", name)
	}
	return nil
}

func checkNamespace(namespace string) error {
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return fmt.Errorf(`%.80q is not a namespace: use up to 63 lower-case letters, digits and inner "-"`, namespace)
	}
	return nil
}

func checkAPIVersion(apiVersion string) error {
	if !apiVersionPattern.MatchString(apiVersion) {
		return fmt.Errorf("%.80q is not an API version such as v1 or apps/v1", apiVersion)
	}
	return nil
}

func checkKind(kind string) error {
	if !kindPattern.MatchString(kind) {
		return fmt.Errorf("%.80q is not a kind such as Deployment", kind)
	}
	return nil
}

func checkOneOf(word string, names ...string) error {
	if !slices.Contains(names, word) {
		return fmt.Errorf("unknown value %.80q%s", word, suggest(word, names))
	}
	return nil
}

func checkDuration(text string) error {
	d, err := parseDuration(text)
	if err != nil {
		return err
	}
	return checkPositive(d)
}

func checkPositive(d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("%s is too short; write a duration above zero, or leave it out", formatDuration(d))
	}
	return nil
}

func parseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	d, err := time.ParseDuration(text)
	switch {
	case err == nil:
		return d, nil
	case bareNumber.MatchString(text):
		return 0, fmt.Errorf("%s has no unit; write %[1]ss", text)
	default:
		return 0, fmt.Errorf("%.80q is not a duration such as 500ms, 90s or 5m", text)
	}
}

// formatDuration writes 90s and 5m where Go would write 1m30s and 5m0s.
func formatDuration(d time.Duration) string {
	switch {
	case d > 0 && d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d > time.Minute && d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d%time.Second == 0:
		return fmt.Sprintf("%ds", d/time.Second)
	default:
		return d.String()
	}
}
