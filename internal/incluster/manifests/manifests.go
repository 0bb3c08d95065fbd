// Package manifests renders the Helm chart without Helm. The chart's templates may use only the values and functions
// that are provided here. A test compares the result with Helm's own.
package manifests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"text/template"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/charts"
)

const chart = "operator-chaos"

// Values overrides the chart's values.yaml by dotted path, such as "controller.replicas".
type Values map[string]any

// CRDs returns what a controller outside the cluster needs: the custom resource definitions and their admission policy.
func CRDs(overrides Values) ([]byte, error) { return withTemplates("*-account-policy.yaml", overrides) }

// Install returns all manifests, ordered so that a single `kubectl apply` succeeds.
func Install(overrides Values) ([]byte, error) { return withTemplates("*.yaml", overrides) }

// withTemplates returns the custom resource definitions, and the templates whose names match the pattern.
func withTemplates(pattern string, overrides Values) ([]byte, error) {
	values, err := overrides.merged()
	if err != nil {
		return nil, err
	}
	data := map[string]any{"Values": values, "Release": map[string]any{"Namespace": ""}}
	rest, err := renderFiles("templates/"+pattern, func(name string, content []byte) ([]byte, error) {
		parsed, err := template.New(name).Option("missingkey=error").Funcs(template.FuncMap{"toJson": toJSON}).Parse(string(content))
		if err != nil {
			return nil, err
		}
		var out bytes.Buffer
		err = parsed.Execute(&out, data)
		return out.Bytes(), err
	})
	if err != nil {
		return nil, err
	}
	crds, err := renderFiles("crds/*.yaml", func(_ string, content []byte) ([]byte, error) { return content, nil })
	return append(crds, rest...), err
}

func (v Values) merged() (map[string]any, error) {
	content, err := charts.Files.ReadFile(path.Join(chart, "values.yaml"))
	if err != nil {
		return nil, err
	}
	var values map[string]any
	if err := yaml.Unmarshal(content, &values); err != nil {
		return nil, err
	}
	for key, value := range v {
		segments := strings.Split(key, ".")
		parent, _, _ := unstructured.NestedFieldNoCopy(values, segments[:len(segments)-1]...)
		section, _ := parent.(map[string]any)
		if _, known := section[segments[len(segments)-1]]; !known {
			return nil, fmt.Errorf("the chart has no value %s", key)
		}
		section[segments[len(segments)-1]] = value
	}
	return values, nil
}

func renderFiles(pattern string, render func(name string, content []byte) ([]byte, error)) ([]byte, error) {
	names, err := fs.Glob(charts.Files, path.Join(chart, pattern))
	if err != nil {
		return nil, err
	}
	var out []byte
	for _, name := range names {
		content, err := charts.Files.ReadFile(name)
		if err == nil {
			content, err = render(name, content)
		}
		if err != nil {
			return nil, err
		}
		content = bytes.TrimSpace(content)
		if len(content) > 0 {
			out = fmt.Appendf(out, "---\n%s\n", content)
		}
	}
	return out, nil
}

func toJSON(value any) (string, error) {
	data, err := json.Marshal(value)
	return string(data), err
}
