package experiments

import (
	"errors"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/kube/expression"
	"github.com/operator-chaos/operator-chaos/internal/kube/schemagen"
)

// fieldSet lists the required and the optional fields of one type of check.
type fieldSet struct{ required, optional []string }

var checkFields = map[CheckType]fieldSet{
	ConditionTrue:  objectCheck("conditionType"),
	ResourceExists: objectCheck(),
	ResourceAbsent: objectCheck(),
	FieldEquals:    objectCheck("fieldPath", expectedValueField),
	Ready:          objectCheck(),
	CEL:            objectCheck("expression"),
	HTTP:           {optional: slices.Concat(commonCheckFields, proxyFields, []string{"url", "pod", "service", "expectedStatus", "bodyContains"})},
}

var (
	commonCheckFields = []string{"type", "throughout", "abort"}
	// proxyFields apply only to a pod or Service, since a URL has its own scheme, port and path.
	proxyFields = []string{"namespace", "scheme", "port", "path"}
)

// expectedValueField is the only required field that may be empty.
const expectedValueField = "expectedValue"

var checkFieldRules = map[string]func(string) error{
	"apiVersion": checkAPIVersion,
	"kind":       checkKind,
	"name":       checkName,
	"namespace":  checkNamespace,
	"fieldPath":  checkFieldPath,
	"expression": checkExpression,
	"url":        checkURL,
	"pod":        checkName,
	"service":    checkName,
	"scheme":     func(scheme string) error { return checkOneOf(scheme, "http", "https") },
	"port":       checkPort,
	"path":       checkURLPath,
}

func checkTypeNames() []string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(checkFields)) {
		names = append(names, string(name))
	}
	return names
}

func checkExpression(text string) error {
	_, err := expression.Compile(text)
	return err
}

func checkURLPath(text string) error {
	parsed, err := url.ParseRequestURI(text)
	if err != nil || !strings.HasPrefix(text, "/") || strings.HasPrefix(text, "//") || slices.Contains(strings.Split(parsed.Path, "/"), "..") {
		return errors.New(`write a path that begins with one "/" and has no "..", such as /healthz`)
	}
	return nil
}

func checkWithArticle(t CheckType) string {
	if t == HTTP {
		return "an http check"
	}
	return "a " + string(t) + " check"
}

func objectCheck(required ...string) fieldSet {
	return fieldSet{required: append([]string{"kind", "name"}, required...), optional: append([]string{"apiVersion", "namespace"}, commonCheckFields...)}
}

func (v validator) steadyStateCheck(path string, c Check) {
	fields, known := checkFields[c.Type]
	if !known {
		names := checkTypeNames()
		if c.Type == "" {
			v.fail(path+".type", "%s.type is missing%s", path, suggest("", names))
		} else {
			v.fail(path+".type", "unknown check type %.80q%s", c.Type, suggest(string(c.Type), names))
		}
	}
	check := reflect.ValueOf(c)
	for _, f := range schemagen.Fields(check.Type()) {
		at, value := path+"."+f.Key, check.FieldByIndex(f.Index)
		required, missing := slices.Contains(fields.required, f.Key), value.IsZero()
		if f.Key == expectedValueField {
			missing = v.given(path) && !v.given(at)
		}
		switch {
		case required && missing:
			v.fail(at, "%s is missing; a %s check needs it", at, c.Type)
		case known && !required && !slices.Contains(fields.optional, f.Key):
			v.noteUnused(at, "in "+checkWithArticle(c.Type))
		case checkFieldRules[f.Key] != nil:
			v.optional(at, value.String(), checkFieldRules[f.Key])
		}
	}
	if c.Type == HTTP {
		v.httpCheck(path, c)
	}
}

func (v validator) httpCheck(path string, c Check) {
	if at := path + ".expectedStatus"; (c.ExpectedStatus != 0 || v.given(at)) && (c.ExpectedStatus < 200 || c.ExpectedStatus > 599) {
		v.fail(at, "%s: %d is not between 200 and 599", at, c.ExpectedStatus)
	}
	v.exactlyOneAddress(path, c.URL, c.Pod, c.Service)
}

// exactlyOneAddress validates the address of an http check or of the metrics.
func (v validator) exactlyOneAddress(path, url, pod, service string) {
	if url != "" {
		for _, name := range proxyFields {
			v.noteUnused(path+"."+name, "beside url")
		}
	}
	sources := slices.DeleteFunc([]string{url, pod, service}, func(s string) bool { return s == "" })
	misspelled := v.alreadyReported[path+".url"] || v.alreadyReported[path+".pod"] || v.alreadyReported[path+".service"]
	if len(sources) != 1 && !misspelled {
		v.fail(path, "%s needs exactly one of url, pod and service", path)
	}
}
