package audit

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/enclosure"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/programs"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

// timeout is short for a trial that fails, and still enough for a busy machine.
const timeout = 6 * time.Second

// setup describes a lab of the reference operator. The zero value has one sound WebApp.
type setup struct {
	spec refoperator.Spec
	// arguments go to the operator, and edit replaces a text in its manifests.
	arguments []string
	// needs goes into the sample's file.
	needs string
	edit  [2]string
}

func (s setup) start(t testing.TB) *lab.Lab {
	t.Helper()
	sandboxtest.SkipIfShort(t)
	if err := enclosure.Check(t.TempDir()); err != nil && os.Getenv("OPERATOR_CHAOS_REQUIRE_NODE") != "1" {
		t.Skip("without an enclosure, the operators of these tests would need the same ports:", err)
	}
	l, err := lab.Start(t.Context(), s.load(t), lab.Options{})
	assert.NilError(t, err)
	t.Cleanup(func() { assert.Check(t, l.Close()) })
	return l
}

func (s setup) load(t testing.TB) *project.Project {
	t.Helper()
	sample := filepath.Join(t.TempDir(), "web.yaml")
	assert.NilError(t, os.WriteFile(sample, append(refoperator.Sample("web", s.spec), "---\n"+s.needs...), 0o600))
	p, err := project.Load(project.Options{
		Install: []string{"-"}, Stdin: strings.NewReader(strings.Replace(refoperator.Manifests(), s.edit[0], s.edit[1], 1)), Resources: []string{sample},
		Command: append([]string{programs.Build(t, "internal/lab/refoperator/webapp-operator")}, s.arguments...),
	})
	assert.NilError(t, err)
	return p
}

func (s setup) audit(t testing.TB, options Options) reports.Report {
	t.Helper()
	report, err := Run(t.Context(), s.start(t), options)
	assert.NilError(t, err)
	return report
}

// findings maps the name of each trial that was not Resilient to its violations, or else to its verdict.
func findings(t testing.TB, report reports.Report) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, result := range report.Results {
		var codes []string
		for _, v := range result.Violations {
			codes = append(codes, string(v.Code))
		}
		if result.Verdict != reports.Resilient {
			t.Logf("%s: %s %+v", result.Experiment, result.Reason, result.Violations)
			found[strings.TrimPrefix(result.Experiment, "webapp-web.")] = cmp.Or(strings.Join(codes, " "), string(result.Verdict))
		}
	}
	return found
}

func named(t testing.TB, report reports.Report, name string) reports.Result {
	t.Helper()
	for _, result := range report.Results {
		if result.Experiment == "webapp-web."+name {
			return result
		}
	}
	t.Fatalf("there is no trial %s", name)
	return reports.Result{}
}
