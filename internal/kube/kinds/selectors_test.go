package kinds

import (
	"fmt"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestSelectedKeys(t *testing.T) {
	object := func(apiVersion, kind, rest string) *unstructured.Unstructured {
		o := &unstructured.Unstructured{}
		assert.NilError(t, yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s}", apiVersion, kind, rest), o))
		return o
	}
	for _, c := range []struct{ apiVersion, kind, spec, target, want string }{
		{"example.com/v1", "ServiceMonitor", "selector: {matchLabels: {app: web}}", "Service", "[app]"},
		{"example.com/v1", "ServiceMonitor", "selector: {matchExpressions: [{key: tier, operator: Exists}]}", "Service", "[tier]"},
		{"example.com/v1", "ServiceMonitor", "selector: {matchLabels: {app: other}}", "Service", "[]"},
		{"example.com/v1", "ServiceMonitor", "selector: {matchLabels: {app: web}}", "Secret", "[]"},
		{"example.com/v1", "Alerter", "ruleSelector: {matchLabels: {app: web}}", "AlertRule", "[app]"},
		{"example.com/v1", "Policy", "selector: {matchLabels: {app: web}}", "Service", "[]"},
		{"v1", "Service", "selector: {app: web}", "Service", "[]"},
		{"v1", "Service", "selector: {app: web}", "Pod", "[app]"},
	} {
		keys := SelectedKeys(object(c.apiVersion, c.kind, "spec: {"+c.spec+"}"), object("v1", c.target, "metadata: {labels: {app: web, tier: gold}}"))
		assert.Check(t, cmp.Equal(fmt.Sprint(keys), c.want), "%+v", c)
	}
}
