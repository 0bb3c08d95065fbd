package manifests_test

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/incluster/manifests"
	"github.com/operator-chaos/operator-chaos/internal/testing/programs"
)

const chart = "../../../charts/operator-chaos"

func helm(t *testing.T, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command(programs.Installed(t, "helm"), args...)
	command.Stderr = &stderr
	out, err := command.Output()
	assert.NilError(t, err, "%s%s", out, &stderr)
	return out
}

func byName(t *testing.T, documents []byte) map[string]map[string]any {
	t.Helper()
	objects, err := manifests.Split(documents)
	assert.NilError(t, err)
	named := map[string]map[string]any{}
	for _, object := range objects {
		named[object.GetKind()+"/"+object.GetName()] = object.Object
	}
	return named
}

func TestChartPassesHelmLint(t *testing.T) {
	helm(t, "lint", "--strict", chart)
}

func TestHelmRendersTheSame(t *testing.T) {
	for _, values := range []manifests.Values{{}, {
		"image": "registry.example/chaos:1", "webhook.enabled": false, "cleaner.clusterRole": "", "controller.replicas": 3,
		"controller.allowNamespaces": []string{"openshift-dns"}, "controller.serviceAccountNames": []string{"chaos"},
		"controller.allowAnyAccount": true, "controller.remoteServers": []string{"*.invalid"}, "dashboard.allowPlainHTTP": true,
	}} {
		args := []string{"template", "--include-crds", "--namespace", "default", chart}
		for key, value := range values {
			encoded, err := json.Marshal(value)
			assert.NilError(t, err)
			args = append(args, "--set-json", key+"="+string(encoded))
		}
		ours, err := manifests.Install(values)
		assert.NilError(t, err)
		assert.DeepEqual(t, byName(t, ours), byName(t, helm(t, args...)))
	}
}

func TestNoRoleHasAWildcard(t *testing.T) {
	install, err := manifests.Install(nil)
	assert.NilError(t, err)
	roles := 0
	for name, object := range byName(t, install) {
		if rules, isRole := object["rules"]; isRole {
			roles++
			encoded, err := json.Marshal(rules)
			assert.NilError(t, err)
			assert.Assert(t, !strings.Contains(string(encoded), "*"), name)
		}
	}
	assert.Assert(t, roles > 0)
}

func TestUnknownValueIsAnError(t *testing.T) {
	_, err := manifests.Install(manifests.Values{"controller.replica": 2})
	assert.Error(t, err, "the chart has no value controller.replica")
}
