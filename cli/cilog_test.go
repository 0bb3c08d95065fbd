package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/results/render"
	"github.com/operator-chaos/operator-chaos/internal/testing/sample"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestUsersTextIsNoCommandInACILog(t *testing.T) {
	const text = "::error::x ##[error]x\n \u00a0::warning::x ##vso[task.complete]x\r::notice::x \u009b2J"
	isCommand := regexp.MustCompile(`(?m)^[\s\pZ]*::|##\w*\[|[\r\x{9b}]`)
	s, folder := newStage(t), t.TempDir()
	output := func(code int, args ...string) string {
		p := s.command("operator-chaos", args...)
		p.Dir = folder
		p.start().exits(code)
		assert.Check(t, !isCommand.MatchString(p.output()), "%q:\n%s", args, p.output())
		return p.output()
	}
	_, err := reports.New(sample.HostileRun(text)).Save(filepath.Join(folder, "results"))
	assert.NilError(t, err)
	assert.NilError(t, os.WriteFile(filepath.Join(folder, "::error::x.yaml"), []byte(endless), 0o600))

	assert.Check(t, is.Contains(output(2, "validate", text), `:\u003aerror::x ##\u005berror]x`))
	output(0, "validate", "::error::x.yaml")
	output(2, text)
	output(0, "run", "::error::x.yaml", "--dry-run", "--set", "metadata.name=::error::x")
	formats := map[string]string{}
	for _, format := range render.Formats {
		formats[format.Name] = output(0, "report", "results", "-o", format.Name)
	}

	var report reports.Report
	assert.NilError(t, json.Unmarshal([]byte(formats["json"]), &report))
	assert.Equal(t, report.Results[0].Reason, text)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	_, err = parser.TextToMetricFamilies(strings.NewReader(formats["prometheus"]))
	assert.NilError(t, err)
	// The page's security policy has the hash of its style.
	assert.Check(t, strings.Contains(formats["html"], render.Stylesheet()))
	var written experiments.Experiment
	assert.NilError(t, yaml.Unmarshal([]byte(output(0, "init", "--type=ConfigDrift", "--parameter=name=a", "--parameter=key=b", "--parameter=value=a##[b]\n::c")), &written))
	assert.Equal(t, written.Spec.Injection.Parameters["value"], "a##[b]\n::c")
}
