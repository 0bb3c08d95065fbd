package experiments_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/experiments"
)

var (
	deletion = experiments.FaultType{Name: "ResourceDeletion", Dangerous: true, Expect: experiments.Repair, Parameters: []experiments.Parameter{
		{Name: "apiVersion", Type: experiments.APIVersionValue},
		{Name: "kind", Type: experiments.TextValue, Required: true},
		{Name: "name", Type: experiments.NameValue, Required: true},
		{Name: "namespace", Type: experiments.NamespaceValue},
		{Name: "ttl", Type: experiments.DurationValue},
	}}
	drift = experiments.FaultType{Name: "Drift", Expect: experiments.Recover, Parameters: []experiments.Parameter{
		{Name: "value", Type: experiments.TextValue, Default: "chaos"},
		{Name: "duration", Type: experiments.DurationValue, Default: "10s"},
	}}
	types  = []experiments.FaultType{deletion, drift}
	loader = experiments.Loader{Types: types}
)

// minimal has ten lines. What a test appends begins on line 11.
const minimal = `apiVersion: chaos.operatorchaos.io/v1alpha1
kind: ChaosExperiment
metadata:
  name: web-service
spec:
  injection:
    type: ResourceDeletion
    parameters:
      kind: Service
      name: web
`

func edited(from, to string) string { return strings.Replace(minimal, from, to, 1) }

func withCheck(fields string) string {
	return minimal + "  steadyState:\n    checks:\n      - {" + fields + "}\n"
}

func withValue(value string) string {
	head, _, _ := strings.Cut(minimal, "    type:")
	return head + "    type: Drift\n    parameters:\n      value: " + value + "\n"
}

func parse(text string, set ...string) (experiments.Loaded, error) {
	return experiments.Loader{Types: types, Set: set}.Parse("web.yaml", strings.NewReader(text))
}

func parseOne(t *testing.T, text string, set ...string) experiments.Experiment {
	t.Helper()
	loaded, err := parse(text, set...)
	assert.NilError(t, err)
	assert.Equal(t, len(loaded.Experiments), 1)
	e := loaded.Experiments[0]
	e.Source = ""
	return e
}

func TestScalarsMeanWhatWasTyped(t *testing.T) {
	for _, name := range []string{"1.10", "no", "010", "0", "1e3", "0x1F", "2024-01-01", "system:Reader", strings.Repeat("n", 253)} {
		assert.Equal(t, parseOne(t, edited("name: web\n", "name: "+name+"\n")).Spec.Injection.Parameters["name"], name)
	}
	assert.Equal(t, parseOne(t, withValue("null")).Spec.Injection.Parameters["value"], "null")
	assert.Equal(t, parseOne(t, minimal+"      namespace: null\n").Spec.Injection.Parameters["namespace"], "")
	assert.Equal(t, parseOne(t, minimal+`  tier: "3"`).Spec.Tier, 3)
	assert.Equal(t, parseOne(t, minimal+"  tier: 3.0").Spec.Tier, 3)
	assert.Equal(t, parseOne(t, minimal+"    count: 010").Spec.Injection.Count, 10)
	for text, want := range map[string]bool{"yes": true, `"true"`: true, "True": true, "no": false, `"false"`: false, "": false} {
		assert.Equal(t, parseOne(t, minimal+"  blastRadius:\n    allowDangerous: "+text).Spec.BlastRadius.AllowDangerous, want, text)
	}
}

func TestANullLabelIsLeftOut(t *testing.T) {
	e := parseOne(t, minimal+`  target: {metrics: {pod: a, labels: {controller: null, result: "null", empty: ""}}}`)
	assert.DeepEqual(t, e.Spec.Target.Metrics.Labels, map[string]string{"result": "null", "empty": ""})
	assert.DeepEqual(t, parseOne(t, edited("metadata:\n", "metadata:\n  annotations: {owner: ~}\n")), parseOne(t, minimal))
}

func inUTF16(t *testing.T, text string) string {
	t.Helper()
	encoded, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	assert.NilError(t, err)
	return string(encoded)
}

func TestOtherSpellingsLoadTheSame(t *testing.T) {
	const asJSON = `{"apiVersion": "chaos.operatorchaos.io/v1alpha1", "kind": "ChaosExperiment", "metadata": {"name": "web-service"},
	"spec": {"injection": {"type": "ResourceDeletion", "parameters": {"kind": "Service", "name": "web"}}}}`
	for name, text := range map[string]string{
		"BOM":                           "\ufeff" + minimal,
		"CRLF":                          strings.ReplaceAll(minimal, "\n", "\r\n"),
		"UTF-16":                        inUTF16(t, minimal),
		"JSON in UTF-16":                inUTF16(t, asJSON),
		"anchor of an earlier document": "x: &kind Service\n---\n" + edited("Service", "*kind"),
		"alias of an empty value":       "none: &none\n" + edited("metadata:\n", "metadata:\n  namespace: *none\n"),
		"anchor on an empty section":    minimal + "  hypothesis: &defaults\n",
		"empty documents":               "# top\n---\n---\n" + minimal + "---\n# end\n",
		"empty sections":                minimal + "  hypothesis:\n  target: {}\n  steadyState: {checks: []}\n",
		"JSON":                          asJSON,
		"JSON array":                    "[" + asJSON + "]",
		"kubectl list":                  `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + "]}",
		"kubectl get":                   edited("metadata:\n", "status: {phase: Done}\nmetadata:\n  uid: a\n  creationTimestamp: null\n  managedFields: [{}]\n"),
		"merge keys":                    "a: &a {kind: Service, name: x}\nb: &b {kind: Pod}\n" + edited("kind: Service", "<<: [*a, *b]"),
		"merged header":                 "h: &h {kind: ChaosExperiment}\n" + edited("kind: ChaosExperiment", "<<: *h"),
	} {
		t.Run(name, func(t *testing.T) { assert.DeepEqual(t, parseOne(t, text), parseOne(t, minimal)) })
	}
}

// Stricter YAML parsers refuse these spellings, but users' files may have them.
func TestLenientYAMLKeepsLoading(t *testing.T) {
	inBraces := func(value string) string {
		return strings.Replace(withValue(value), "\n      value: "+value, " {value: "+value+"}", 1)
	}
	for text, want := range map[string]string{
		withValue(`"x"# comment`):              "x",
		withValue(`'x'# comment`):              "x",
		withValue("|# comment\n        x"):     "x\n",
		withValue(`"it\'s"`):                   "it's",
		inBraces("-"):                          "-",
		inBraces("x") + "x-flags: [a, -, b]\n": "x",
	} {
		assert.Equal(t, parseOne(t, text).Spec.Injection.Parameters["value"], want, text)
	}
	e := parseOne(t, minimal+"  hypothesis: {ignore: [-]}")
	assert.DeepEqual(t, e.Spec.Hypothesis.Ignore, []string{"-"})
}

func jsonWithValue(value string) string {
	return `{"apiVersion": "chaos.operatorchaos.io\/v1alpha1", "kind": "ChaosExperiment", "metadata": {"name": "a"},
		"spec": {"injection": {"type": "Drift", "parameters": {"value": ` + value + `}}}}`
}

func TestJSONValuesMeanWhatJSONSays(t *testing.T) {
	for value, want := range map[string]string{
		`"\ud83d\ude00 \u00e9 \\/ \""`: `😀 é \/ "`,
		"\"a\u0085b\x7f\"":             "a\u0085b\x7f",
		`1.10`:                         "1.10",
		`9007199254740993`:             "9007199254740993",
		`true`:                         "true",
		`null`:                         "null",
	} {
		for _, text := range []string{jsonWithValue(value), "\ufeff" + jsonWithValue(value), inUTF16(t, jsonWithValue(value))} {
			assert.Equal(t, parseOne(t, text).Spec.Injection.Parameters["value"], want)
		}
	}
}

func TestSyntaxErrorHasItsLineInAnyEncodingAndSize(t *testing.T) {
	const misindented = minimal + "     count: 1"
	for text, want := range map[string]string{
		inUTF16(t, misindented):                          "web.yaml:7: invalid YAML",
		inUTF16(t, minimal+"\tcount: 1"):                 "web.yaml:11: indented with a tab",
		strings.Repeat("# note\n", 50_000) + misindented: "web.yaml:50007: invalid YAML",
		"# see *x\n" + withValue("*x"):                   `web.yaml: a value begins with "*"`,
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestTextThatIsNotUTF8IsNeverAltered(t *testing.T) {
	for _, text := range []string{withValue("caf\xe9s"), "\ufeff" + withValue("caf\xe9s"), jsonWithValue("\"caf\xe9s\"")} {
		_, err := parse(text)
		assert.ErrorContains(t, err, "save it as UTF-8")
	}
}

func TestOneMistakeGivesOneErrorWithItsLine(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{minimal + "      namspace: shop", `11: unknown parameter "namspace" for ResourceDeletion (did you mean "namespace"?)`},
		{edited("name: web\n", "naem: web\n"), `10: unknown parameter "naem" for ResourceDeletion (did you mean "name"?)`},
		{minimal + "      dangerLevel: high", `11: unknown parameter "dangerLevel" for ResourceDeletion (it belongs under spec.injection; check its indentation)`},
		{edited("      name: web\n", "    name: web\n"), `10: unknown field "name" in spec.injection (it belongs under spec.injection.parameters;`},
		{minimal + "  allowDangerous: true", `11: unknown field "allowDangerous" in spec (it belongs under spec.blastRadius;`},
		{minimal + "hypothesis: {}", `11: unknown field "hypothesis" in the document (it belongs under spec;`},
		{minimal + "  hypothesis: {timeout: 5s}", `11: unknown field "timeout" in spec.hypothesis (did you mean "recoveryTimeout"?)`},
		{edited("injection", "injecton"), `6: unknown field "injecton" in spec (did you mean "injection"?)`},
		{edited("      name: web\n", ""), `8: ResourceDeletion needs the parameter "name"`},
		{edited("  name: web-service\n", ""), `1: metadata.name is missing`},
		{edited("ResourceDeletion", "resourcedelete"), `7: unknown injection type "resourcedelete" (did you mean "ResourceDeletion"?)`},
		{edited("ChaosExperiment", "ChaosExperimnt"), `2: unknown kind "ChaosExperimnt" (did you mean "ChaosExperiment"?)`},
		{edited("kind: ChaosExperiment\n", ""), `1: kind is missing`},
		{edited("v1alpha1", "v2"), `1: unknown apiVersion "chaos.operatorchaos.io/v2"`},
		{minimal + "      name: api", `11: duplicate key "name" (first on line 10)`},
		{minimal + minimal, `11: duplicate key "apiVersion" (first on line 1); put a line of --- between documents`},
		{minimal + "\tcount: 1", `11: indented with a tab`},
		{edited("  name: web-service", "\tname: web-service"), `4: indented with a tab`},
		{edited("name: web\n", "name: web: x\n"), `10: invalid YAML: mapping values are not allowed`},
		{"```yaml\n" + minimal + "```", `1: remove the Markdown fence`},
		{edited("apiVersion: ", "apiVersion:\u00a0"), `1: a no-break space`},
		{minimal + "     count: 1", `7: invalid YAML: did not find expected key here or in the block that begins here;`},
		{minimal + " tier: 1", `11: invalid YAML: did not find expected key here or in the block that begins here;`},
		{withCheck("type: ready") + "      kind: Pod", `13: invalid YAML: did not find expected '-' indicator here or in the block that begins here;`},
		{withValue("'a'") + "      \u00a0duration: '1s'\n       b: c", `9: invalid YAML: did not find expected key here or in the block that begins here; check the indentation and the quotes; line 10 has a no-break space`},
		{minimal + "\n\n\tcount: 1", `13: indented with a tab`},
		{withValue("'a'") + "\tduration: 1s", `10: indented with a tab`},
		{withValue("|\n        a\n\tb"), `9: invalid YAML: found a tab character where an indentation space is expected, here or in the value that begins here;`},
		{withValue("\"a\n        \\d\""), `9: invalid YAML: found unknown escape character here or in the value that begins here; remove the backslash`},
		{withValue("]"), `9: invalid YAML: did not find expected node content`},
		{withValue("@a"), `9: invalid YAML: found character that cannot start any token; put the value in quotes`},
		{withValue("*a"), `9: a value begins with "*" but names no anchor`},
		{withValue("&a"), `9: spec.injection.parameters.value begins with "&"`},
		{edited("name: web\n", "name: &web\n"), `10: spec.injection.parameters.name begins with "&"`},
		{withCheck("type: fieldEquals, kind: Secret, name: a, fieldPath: a, expectedValue: &a "), `13: spec.steadyState.checks[0].expectedValue begins with "&"`},
		{minimal + "```", `11: remove the Markdown fence`},
		{edited("kind: Service", "kind: 'Service"), `9: invalid YAML: a quote that opens here or above is never closed`},
		{edited("name: web\n", "name:web\n\n  tier: 1\n"), `10: invalid YAML: could not find expected ':'`},
		{edited("kind: Service", "kind: [Service"), `9: invalid YAML: did not find expected ',' or ']' here or inside the bracket that opens here`},
		{jsonWithValue("1,\n\n\"valeu\"\n: 2"), `4: unknown parameter "valeu"`},
		{"// exported\n" + jsonWithValue("1"), `1: neither JSON nor YAML has "//" comments`},
		{jsonWithValue("1,\n\"value\": 2"), `3: duplicate key "value" (first on line 2)`},
		{"{\"spec\":\n\t{\"tier\": 1\n\t\"target\": {}}}", `2: invalid YAML: did not find expected ',' or '}' here or inside the bracket that opens here`},
		{edited("name: web\n", "name: {{ .Values.name }}\n"), `10: a key must be text; if this is a {{ template }}, render it first`},
		{edited("name: web\n", "name: svc/web\n"), `10: spec.injection.parameters.name: "svc/web" is not a name`},
		{edited("name: web\n", "name: ..\n"), `10: spec.injection.parameters.name: ".." cannot be a name`},
		{edited("name: web\n", "name: 'web '\n"), `10: spec.injection.parameters.name: "web " is not a name`},
		{edited("name: web\n", "name: "+strings.Repeat("n", 254)), `10: spec.injection.parameters.name: a name has at most 253`},
		{minimal + "      namespace: Shop", `11: spec.injection.parameters.namespace: "Shop" is not a namespace`},
		{minimal + "      apiVersion: apps", `11: spec.injection.parameters.apiVersion: "apps" is not an API version`},
		{minimal + "      ttl: 60", `11: spec.injection.parameters.ttl: 60 has no unit; write 60s`},
		{minimal + "      ttl: 1m\n    ttl: 2m", `11: the ttl parameter is 60s but spec.injection.ttl is 2m`},
		{minimal + "    ttl: 0s", `11: spec.injection.ttl: 0s is too short`},
		{minimal + "    count: 0", `11: spec.injection.count: 0 is too few`},
		{minimal + "  tier: 0", `11: spec.tier: 0 is not between 1 and 6`},
		{minimal + "  tier: 7", `11: spec.tier: 7 is not between 1 and 6`},
		{minimal + "  tier: high", `11: spec.tier: "high" is not a whole number`},
		{minimal + "  hypothesis:\n    recoveryTimeout: 60", `12: spec.hypothesis.recoveryTimeout: 60 has no unit; write 60s`},
		{minimal + "  hypothesis: {recoveryTimeout: 61m}", `11: spec.hypothesis.recoveryTimeout: 61m is over the limit of 1h`},
		{minimal + "  hypothesis: {expectedRecovery: -5s}", `11: spec.hypothesis.expectedRecovery: -5s is too short`},
		{minimal + "  hypothesis: {expect: survive}", `11: spec.hypothesis.expect: unknown value "survive" (use Repair, Recover or Cleanup)`},
		{minimal + "  hypothesis:\n    ignore:\n    - a\n    - a..b", `14: spec.hypothesis.ignore[1]: field path "a..b"`},
		{minimal + "  hypothesis: it heals", `11: spec.hypothesis must hold "key: value" lines`},
		{minimal + "  target: {metrics: {pod: a, service: b}}", `11: spec.target.metrics needs exactly one of url, pod and service`},
		{minimal + "  target: {metrics: {}}", `11: spec.target.metrics needs exactly one of url, pod and service`},
		{minimal + "  target: {metrics: 'localhost:8080'}", `11: spec.target.metrics.url: write a whole URL`},
		{minimal + "  target: {metrics: {pod: a, port: 70000}}", `11: spec.target.metrics.port: write a port's name, or a number`},
		{minimal + "  blastRadius: {allowedNamespaces: shop}", `11: spec.blastRadius.allowedNamespaces must be a list`},
		{minimal + "  blastRadius: {forbiddenResources: [shop/cm/db]}", `11: spec.blastRadius.forbiddenResources[0]: "shop/cm/db" is not KIND or KIND/NAME, where NAME may hold *`},
		{minimal + "  blastRadius: {maxPodsAffected: -1}", `11: spec.blastRadius.maxPodsAffected: -1 is negative`},
		{minimal + "  blastRadius: {dryRun: maybe}", `11: spec.blastRadius.dryRun: "maybe" is neither true nor false`},
		{withCheck("type: redy, kind: Pod, name: a"), `13: unknown check type "redy" (did you mean "ready"?)`},
		{withCheck("type: ready, kind: Pod"), `13: spec.steadyState.checks[0].name is missing`},
		{withCheck("type: conditionTrue, kind: Pod, name: a"), `13: spec.steadyState.checks[0].conditionType is missing`},
		{withCheck("type: fieldEquals, kind: Pod, name: a, fieldPath: a"), `13: spec.steadyState.checks[0].expectedValue is missing`},
	} {
		t.Run(c.want, func(t *testing.T) {
			loaded, err := parse(c.text)
			assert.ErrorContains(t, err, "web.yaml:"+c.want)
			assert.Assert(t, !strings.Contains(err.Error(), "\n"), err)
			assert.Equal(t, len(loaded.Experiments), 0)
		})
	}
}

func TestValidExperimentsComeWithEveryProblemOfTheOthers(t *testing.T) {
	loaded, err := parse(minimal + "  tier: 9\n  colour: red\n---\n" + minimal)
	assert.Equal(t, len(loaded.Experiments), 1)
	assert.Equal(t, loaded.Experiments[0].Source, "web.yaml:14")
	first, ok := errors.AsType[*experiments.Error](err)
	assert.Assert(t, ok)
	assert.Equal(t, *first, experiments.Error{File: "web.yaml", Line: 11, Message: "spec.tier: 9 is not between 1 and 6"})
	assert.ErrorContains(t, err, "\nweb.yaml:12: unknown field \"colour\"")
}

func TestFieldWithoutEffectIsNoted(t *testing.T) {
	loaded, err := parse(withCheck("type: ready, kind: Pod, name: a, conditionType: Ready"))
	assert.NilError(t, err)
	assert.DeepEqual(t, loaded.Notes, []string{"web.yaml:13: spec.steadyState.checks[0].conditionType has no effect in a ready check"})
}

func TestErrorsDoNotQuoteWhatMayBeSecret(t *testing.T) {
	for _, text := range []string{
		withValue("*hunter2"), withValue("&hunter2"), withValue("&hunter2$"), withValue("!hunter2"), withValue("[hunter2]"), withValue("{a: hunter2}"), withValue("@hunter2"),
		withCheck("type: fieldEquals, kind: Secret, name: a, fieldPath: a, expectedValue: [hunter2]"),
		minimal + "      password: hunter2",
		minimal + "  target: {metrics: 'ftp://me:hunter2@localhost'}",
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, "web.yaml:")
		assert.Assert(t, !strings.Contains(err.Error(), "hunter2"), err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("# more\n", 100)), nil }

func TestLimits(t *testing.T) {
	_, err := loader.Parse("pipe", endless{})
	assert.Error(t, err, "pipe: larger than the limit of 4 MiB; split it into several files")

	multiplying := "a0: &a0 [x, x]\n"
	for i := range 25 {
		multiplying += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	for want, text := range map[string]string{
		"more than 500000 values":         minimal + multiplying,
		"values with aliases expanded":    minimal + "a: &a " + strings.Repeat("x", 1<<20) + "\nstatus: [" + strings.Repeat("*a,", 100) + "]",
		"nested more than 64 levels":      minimal + "status: " + strings.Repeat("[", 100) + strings.Repeat("]", 100),
		"an alias that holds itself":      minimal + "status: &s {a: *s}",
		"the limit of 5000 documents":     strings.Repeat("---\n", 5001),
		"stopped after 100 problems":      strings.Repeat(minimal+"  tier: 9\n---\n", 200),
		"not YAML text":                   "\x00\x01\x02",
		"holds no experiment: it is":      "# nothing\n",
		"holds no experiment, only Pod; ": "kind: Pod",
	} {
		_, err := parse(text)
		assert.ErrorContains(t, err, want)
	}
}

var flatList = "[" + strings.Repeat("0,", 2_000_000) + "0]"

func TestADenseFileIsRefusedBeforeItIsParsed(t *testing.T) {
	for _, text := range []string{flatList, minimal + "status: " + flatList, strings.Repeat("-\n", 2_000_000), strings.Repeat("a:\n", 1_000_000)} {
		allocations := testing.AllocsPerRun(1, func() {
			_, err := parse(text)
			assert.ErrorContains(t, err, "more than the limit of 250000 keys and list entries")
		})
		assert.Assert(t, allocations < 1000, "%.0f allocations", allocations)
	}
	loaded, err := parse(strings.Repeat(withCheck("type: conditionTrue, apiVersion: apps/v1, kind: Deployment, name: a, conditionType: Available")+"---\n", 4999))
	assert.NilError(t, err)
	assert.Equal(t, len(loaded.Experiments), 4999)
}

func BenchmarkRefuseAFlatList(b *testing.B) {
	for b.Loop() {
		_, _ = parse(flatList)
	}
}

func FuzzParse(f *testing.F) {
	fixture, err := os.ReadFile(formatFixture)
	assert.NilError(f, err)
	f.Add(string(fixture), "steadyState.checks[*].name=x")
	f.Add(minimal+"status: &s {<<: *s}", "tier=1")
	f.Add(jsonWithValue(`"\ud83d\ude00"`), "tier=1")
	f.Add(withValue(`"a\n b"`), "target.metrics=http://localhost")
	f.Fuzz(func(t *testing.T, text, set string) {
		loaded, err := parse(text, set)
		assert.Assert(t, err != nil || len(loaded.Experiments) > 0)
		for _, e := range loaded.Experiments {
			assert.NilError(t, e.Validate(types))
			assertLoadsBack(t, e)
		}
	})
}
