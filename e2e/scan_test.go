package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/icmd"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/testing/programs"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func TestScanAgreesWithPlainDeletion(t *testing.T) {
	if os.Getenv("OPERATOR_CHAOS_E2E") != "1" {
		t.Skip("builds two operators, which takes minutes: set OPERATOR_CHAOS_E2E=1")
	}
	tool := programs.OperatorChaos(t)
	documented, err := os.ReadFile("../docs/real-operators.md")
	assert.NilError(t, err)

	for _, o := range operators {
		t.Run(o.name, func(t *testing.T) {
			program := o.build(t)
			t.Parallel()
			o.start(t, program)
			cluster := sandboxtest.Shared(t)
			// The scan and the independent check each have their own namespace, so that neither wakes the operator for the other.
			scanned, plain := newFamily(t, cluster.Config(), o.deploy(t)), newFamily(t, cluster.Config(), o.deploy(t))
			before := scanned.atRest()
			command := icmd.Command(tool, "scan", scanned.owner.GetKind()+"/"+scanned.owner.GetName(), "-n", scanned.owner.GetNamespace(),
				"--kubeconfig", cluster.Kubeconfig(), "--allow-dangerous", "--depth", "2", "--recovery-timeout", patience.String(), "-o", "json")
			command.Env = []string{"HOME=" + t.TempDir()}
			scan := icmd.StartCmd(command)
			assert.NilError(t, scan.Error)
			t.Cleanup(func() { _ = scan.Cmd.Process.Kill() }) // if the test ends before it
			outcomes := map[string]string{}
			for _, member := range plain.atRest()[1:] {
				if !member.isKubernetesOwn() {
					outcomes[member.role()] = plain.deleteAndWait(member.role())
				}
			}
			icmd.WaitOnCmd(0, scan).Assert(t, icmd.Expected{ExitCode: reports.ExitFailed})
			var report reports.Report
			assert.NilError(t, json.Unmarshal([]byte(scan.Stdout()), &report))

			var table strings.Builder
			assert.Equal(t, len(report.Results), len(before)-1, "a result for each object")
			for _, member := range before[1:] {
				result := resultFor(t, report, member)
				outcome, deleted := outcomes[member.role()]
				if !deleted {
					assert.Check(t, cmp.Equal(result.Verdict, reports.Skipped), member.role())
					continue
				}
				verdict := describe(result)
				assert.Check(t, cmp.Equal(verdict, map[string]string{back: "Resilient", backOnTouch: "Failed: `NotRecreated`, not watched"}[outcome]), "%+v", result)
				fmt.Fprintf(&table, "| `%s` | %s | %s |\n", member.role(), outcome, verdict)
			}
			assert.Check(t, strings.Contains(string(documented), "| --- | --- | --- |\n"+table.String()+"\n"), "docs/real-operators.md should have:\n%s", &table)

			after := scanned.atRest()
			assert.Check(t, cmp.DeepEqual(childRoles(after), childRoles(before)), "the scan leaves everything in place")
			for _, member := range after {
				assert.Check(t, !strings.Contains(fmt.Sprint(member.Annotations), "operatorchaos"), "%s keeps %v", member.role(), member.Annotations)
			}
			t.Run("gate", func(t *testing.T) { checkGate(t, newFamily(t, cluster.Config(), o.deploy(t))) })
		})
	}
}

// isKubernetesOwn goes by the owner: Kubernetes makes all that a StatefulSet or a Service owns.
func (o object) isKubernetesOwn() bool {
	return slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "StatefulSet" || owner.Kind == "Service" })
}

func resultFor(t *testing.T, report reports.Report, member object) reports.Result {
	t.Helper()
	i := slices.IndexFunc(report.Results, func(result reports.Result) bool {
		matches, _ := filepath.Match(member.role(), result.Target.Kind+"/"+result.Target.Name)
		return matches
	})
	assert.Assert(t, i >= 0, "the scan missed %s", member.role())
	return report.Results[i]
}

func describe(result reports.Result) string {
	text := string(result.Verdict)
	for _, violation := range result.Violations {
		text += fmt.Sprintf(": `%s`", violation.Code)
		if strings.Contains(violation.Hint, "can rebuild it but does not watch it") {
			text += ", not watched"
		}
	}
	return text
}

// childRoles leaves out the second level: after a Service is recreated at once, by
// whomever it was deleted, Kubernetes may not make its empty EndpointSlice again.
func childRoles(members []object) (names []string) {
	for _, o := range members {
		if slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == members[0].UID }) {
			names = append(names, o.role())
		}
	}
	return names
}

func TestProductDoesNotKnowTheOperators(t *testing.T) {
	names := regexp.MustCompile(`(?i)prometheus-operat|coreos|kuberay|raycluster|\bray\.io`)
	product, read := os.DirFS(".."), 0
	assert.NilError(t, fs.WalkDir(product, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(product, path)
		assert.Check(t, !names.Match(source), "%s names %s", path, names.Find(source))
		read++
		return err
	}))
	assert.Assert(t, read > 0)
}
