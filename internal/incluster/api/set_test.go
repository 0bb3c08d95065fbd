package api_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/schemagen"
)

// setting is one --set flag, and the way to find its value in what was loaded.
type setting struct {
	path, text, want string
	read             func(reflect.Value) reflect.Value
}

// settingsOf lists a flag for every field in a type. It follows a type that holds itself once.
func settingsOf(t reflect.Type, within ...reflect.Type) (all []setting) {
	itself := func(v reflect.Value) reflect.Value { return v }
	descend := func(step string, inner reflect.Type, enter func(reflect.Value) reflect.Value) {
		for _, s := range settingsOf(inner, append(slices.Clone(within), t)...) {
			all = append(all, setting{step + s.path, s.text, s.want, func(v reflect.Value) reflect.Value { return s.read(enter(v)) }})
		}
	}
	switch {
	case t == reflect.TypeFor[metav1.Duration]():
		return []setting{{"", "7s", fmt.Sprint(metav1.Duration{Duration: 7 * time.Second}), itself}}
	case t.Kind() == reflect.Pointer:
		descend("", t.Elem(), reflect.Value.Elem)
	case t.Kind() == reflect.Map:
		for _, step := range []string{".a.io/b", `["a.io/b"]`} {
			descend(step, t.Elem(), func(v reflect.Value) reflect.Value { return v.MapIndex(reflect.ValueOf("a.io/b")) })
		}
	case t.Kind() == reflect.Slice:
		if t.Elem().Kind() == reflect.String {
			all = append(all, setting{"", "a,b", "[a b]", itself})
		}
		descend("[0]", t.Elem(), func(v reflect.Value) reflect.Value { return v.Index(0) })
	case t.Kind() == reflect.Struct:
		if first := slices.Index(within, t); first >= 0 && slices.Contains(within[first+1:], t) {
			return nil
		}
		for _, f := range schemagen.Fields(t) {
			descend("."+f.Key, f.Type, func(v reflect.Value) reflect.Value { return v.FieldByIndex(f.Index) })
		}
	case t.Kind() == reflect.Bool:
		return []setting{{"", "Yes", "true", itself}}
	default:
		return []setting{{"", "7", "7", itself}}
	}
	return all
}

func loadWithSet(bodies map[string]func() experiments.Body, text string, set ...string) (experiments.Loaded, error) {
	return experiments.Loader{Types: injectors.Types(injectors.Builtin()), Bodies: bodies, Set: set}.Parse("file", strings.NewReader(text))
}

func resourceOfKind(kind, spec string) string {
	return "{apiVersion: " + experiments.APIVersion + ", kind: " + kind + ", metadata: {name: a}, spec: {" + spec + "}}"
}

func TestSetReachesEveryFieldOfEveryKind(t *testing.T) {
	for kind, newBody := range api.Bodies() {
		settings := settingsOf(reflect.TypeOf(newBody()))
		assert.Assert(t, len(settings) > 0)
		for _, s := range settings {
			for _, path := range []string{"spec" + s.path, s.path[1:]} {
				if path == "kind" { // That is the document's own kind.
					continue
				}
				// The document is incomplete, so the value is read from the body that the loader filled.
				body := newBody()
				_, err := loadWithSet(map[string]func() experiments.Body{kind: func() experiments.Body { return body }}, resourceOfKind(kind, ""), path+"="+s.text)
				assert.Assert(t, !reflect.ValueOf(body).Elem().IsZero(), "%s %s: %v", kind, path, err)
				assert.Equal(t, fmt.Sprint(s.read(reflect.ValueOf(body))), s.want, "%s %s: %v", kind, path, err)
			}
		}
	}
	for _, s := range settingsOf(reflect.TypeFor[experiments.Metadata]()) {
		loaded, err := loadWithSet(api.Bodies(), resourceOfKind("Scan", "kind: Widget"), "metadata"+s.path+"="+s.text)
		assert.NilError(t, err)
		assert.Equal(t, fmt.Sprint(s.read(reflect.ValueOf(loaded.Documents[0].Metadata))), s.want)
	}
}

func TestSetPrefersADocumentsOwnFieldToItsExperiments(t *testing.T) {
	const experiment = "experiment: {injection: {type: SecretDeletion, parameters: {name: a}}}"
	workflow := resourceOfKind("Workflow", "steps: [{name: a, "+experiment+"}, {name: b, serial: [{name: c, "+experiment+"}]}]")
	loaded, err := loadWithSet(api.Bodies(), workflow+"\n---\n"+resourceOfKind("Schedule", "schedule: '@daily', "+experiment),
		"serviceAccountName=tester", "tier=2", "steps[name=a].experiment.tier=3")
	assert.NilError(t, err)
	spec := loaded.Documents[0].Spec.(*api.WorkflowSpec)
	assert.Equal(t, spec.ServiceAccountName, "tester")
	assert.Equal(t, spec.Steps[0].Experiment.ServiceAccountName, "")
	assert.Equal(t, spec.Steps[0].Experiment.Tier, 3)
	assert.Equal(t, spec.Steps[1].Serial[0].Experiment.Tier, 2)
	assert.Equal(t, loaded.Documents[1].Spec.(*api.ScheduleSpec).Experiment.ServiceAccountName, "tester")

	for set, want := range map[string]string{
		"recoveryTimeout=5s": `--set recoveryTimeout: unknown field "recoveryTimeout" in spec (it belongs under spec.hypothesis)`,
		"steps[0].namex=x":   `--set steps[0].namex: unknown field "namex" in spec.steps (did you mean "name"?)`,
		"deadline=soon":      `--set deadline: spec.deadline: "soon" is not a duration`,
	} {
		_, err := loadWithSet(api.Bodies(), workflow, set)
		assert.Check(t, is.ErrorContains(err, want))
	}
	_, err = loadWithSet(nil, resourceOfKind(experiments.Kind, ""), "remoteCluster=far")
	assert.ErrorContains(t, err, "--set remoteCluster: only the controller reaches spec.remoteCluster")
}

func TestAConditionThatMultipliesItsTypeIsRefused(t *testing.T) {
	_, err := api.Holds("[1]"+strings.Repeat(".map(x,{x:x})", 20)+".size()>0", nil)
	assert.ErrorContains(t, err, "more than 12 macros")
}
