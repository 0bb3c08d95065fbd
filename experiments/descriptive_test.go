package experiments_test

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func TestAFieldThatOnlyDescribesNeverRefusesAFile(t *testing.T) {
	for text, note := range map[string]string{
		minimal + "  target: {resource: Widget}":                  "spec.target.resource has no effect unless it is written as Kind/name",
		minimal + "  target: {resource: apps/v1/Deployment/web}":  "spec.target.resource has no effect",
		minimal + "  target: {resource: Deployment/}":             "spec.target.resource has no effect",
		minimal + "  target: {resource: {kind: Widget}}":          "spec.target.resource must be a single value",
		minimal + "  target: {operator: [a, b]}":                  "spec.target.operator must be a single value",
		minimal + "  target: {component: {name: a}}":              "spec.target.component must be a single value",
		minimal + "    dangerLevel: [high]":                       "spec.injection.dangerLevel must be a single value",
		minimal + "  hypothesis:\n    description:\n    - a\n":    "spec.hypothesis.description must be a single value",
		minimal + "  hypothesis:\n    description: !important a":  `spec.hypothesis.description begins with "!"`,
		minimal + "  hypothesis:\n    description: &c":            `spec.hypothesis.description begins with "&"`,
		edited("metadata:", "metadata:\n  labels: [a]"):           "metadata.labels must hold",
		edited("metadata:", "metadata:\n  annotations: {a: [b]}"): "metadata.annotations.a must be a single value",
	} {
		t.Run(note, func(t *testing.T) {
			loaded, err := parse(text)
			assert.NilError(t, err)
			assert.Assert(t, is.Len(loaded.Notes, 1))
			assert.Assert(t, is.Contains(loaded.Notes[0], note))
			assert.DeepEqual(t, parseOne(t, text).WithDefaults(deletion), parseOne(t, minimal).WithDefaults(deletion))
		})
	}
	e := parseOne(t, minimal+"    dangerLevel: critical\n  target: {resource: Deployment/web}").WithDefaults(deletion)
	assert.Equal(t, e.Spec.Injection.DangerLevel, "critical")
	assert.Equal(t, e.Spec.Target.Resource, "Deployment/web")
}
