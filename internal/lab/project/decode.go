package project

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

var (
	errNotAnObject = errors.New("this is not a Kubernetes object, because it has no apiVersion and kind")
	separator      = regexp.MustCompile(`^---(\s|$)`)
	yamlPosition   = regexp.MustCompile(`^yaml: line (\d+): `)
)

// toPlainText returns UTF-8 with no byte order mark and with Unix line ends.
func toPlainText(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}

type document struct {
	firstLine int
	text      []byte
}

// splitDocuments keeps each document's line number, which apimachinery's reader does not.
func splitDocuments(text []byte) []document {
	documents, number := []document{{firstLine: 1}}, 0
	for line := range bytes.Lines(text) {
		number++
		if separator.Match(line) {
			documents = append(documents, document{firstLine: number})
		}
		last := &documents[len(documents)-1]
		// Files that were joined with cat keep their byte order marks.
		last.text = append(last.text, bytes.TrimPrefix(line, []byte("\uFEFF"))...)
	}
	return documents
}

// decode reads YAML or JSON as kubectl does, and flattens lists.
func decode(name string, content []byte) ([]Object, error) {
	text, err := toPlainText(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var objects []Object
	for _, document := range splitDocuments(text) {
		source := fmt.Sprintf("%s:%d", name, document.firstLine)
		asJSON, err := yaml.YAMLToJSON(document.text)
		if err != nil {
			return nil, syntaxError(name, document)
		}
		var value any
		if err := json.Unmarshal(asJSON, &value); err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		found, err := objectsIn(value, source)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

// syntaxError parses the document again at its place in the file, so that the library counts the file's lines.
func syntaxError(name string, broken document) error {
	_, err := yaml.YAMLToJSON(append(bytes.Repeat([]byte("\n"), broken.firstLine-1), broken.text...))
	message := fmt.Sprint(err)
	if position := yamlPosition.FindStringSubmatch(message); position != nil {
		message = position[1] + ": " + message[len(position[0]):]
	} else {
		// What follows the first colon can be a value from the file.
		reason, _, _ := strings.Cut(strings.TrimPrefix(message, "yaml: "), ":")
		message = fmt.Sprintf("%d: %s", broken.firstLine, reason)
	}
	if bytes.Contains(broken.text, []byte("{{")) {
		message += " (if this is a Helm chart, pipe `helm template` into --install -)"
	}
	return fmt.Errorf("%s:%s", name, message)
}

func objectsIn(value any, source string) ([]Object, error) {
	fields, isMap := value.(map[string]any)
	if value == nil || isMap && len(fields) == 0 {
		return nil, nil
	}
	object := Object{&unstructured.Unstructured{Object: fields}, source}
	items, hasItems := fields["items"]
	switch {
	case object.GetAPIVersion() == "" && object.GetKind() == "":
		return nil, errNotAnObject
	case object.GetAPIVersion() == "" || object.GetKind() == "":
		return nil, errors.New("an object needs both apiVersion and kind")
	case hasItems && strings.HasSuffix(object.GetKind(), "List"):
		list, _ := items.([]any)
		var objects []Object
		for _, item := range list {
			found, err := objectsIn(item, source)
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
		}
		return objects, nil
	case object.GetName() == "" && object.GetGenerateName() == "":
		return nil, fmt.Errorf("the %s needs a string in metadata.name", object.GetKind())
	}
	// An object that was exported from another cluster cannot be created with these.
	object.SetResourceVersion("")
	object.SetUID("")
	object.SetManagedFields(nil)
	return []Object{object}, nil
}
