package injectors_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/experiments"
)

func document(faultType, parameters string) string {
	return "apiVersion: " + experiments.APIVersion + "\nkind: ChaosExperiment\nmetadata: {name: test}\nspec:\n  injection:\n    type: " + faultType + "\n    parameters: {" + parameters + "}\n"
}

func load(t *testing.T, text string) (experiments.Loaded, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "test.yaml")
	assert.NilError(t, os.WriteFile(file, []byte(text), 0o600))
	return experiments.Loader{Types: builtin}.Load(file)
}

// checkBySchema asks the validator that the API server uses.
func checkBySchema(t *testing.T, text string) error {
	t.Helper()
	generated, err := experiments.JSONSchema(builtin)
	assert.NilError(t, err)
	var parsed spec.Schema
	assert.NilError(t, json.Unmarshal(generated, &parsed))
	var object map[string]any
	assert.NilError(t, yaml.Unmarshal([]byte(text), &object))
	return validate.AgainstSchema(&parsed, object, strfmt.Default)
}

func TestEveryTypeTakesTheCommonParametersAndItsOwnDefaults(t *testing.T) {
	for _, faultType := range builtin {
		var names []string
		for _, p := range faultType.Parameters {
			if names = append(names, p.Name); p.Default != "" {
				assert.Check(t, p.Check(p.Default), "%s %s", faultType.Name, p.Name)
			}
		}
		assert.Check(t, slices.Contains(names, "namespace") && slices.Contains(names, "duration"), faultType.Name)
	}
}

func TestOnlyWhatIdentifiesTheTargetIsRequired(t *testing.T) {
	const ref = "kind: Service, name: web"
	for faultType, parameters := range map[string]string{
		"ResourceDeletion": ref, "SecretDeletion": "name: 1.10", "NamespaceDeletion": "namespace: shop", "PodKill": "labelSelector: app",
		"LeaderElectionDisrupt": "name: a", "ConfigDrift": "name: a, key: b", "CRDMutation": ref + ", field: a", "LabelStomping": ref + ", labelKey: a",
		"OwnerRefOrphan": ref, "DeploymentScaleZero": "name: a", "CrashLoopInject": "name: a", "ImageCorrupt": "name: a", "WebhookDisrupt": "webhookName: a",
		"WebhookLatency": "resources: pods", "RBACRevoke": "bindingName: a", "FinalizerBlock": ref + ", delete: true", "QuotaExhaustion": "pods: 0",
		"PDBBlock": "labelSelector: a=b", "NetworkPartition": "labelSelector: a=b",
	} {
		_, err := load(t, document(faultType, parameters))
		assert.Check(t, err)
		assert.Check(t, checkBySchema(t, document(faultType, parameters)), faultType)
	}
}

func TestBadValuesAreCaughtOffline(t *testing.T) {
	const ref = "kind: Service, name: web, "
	for _, c := range []struct {
		faultType, parameters, want string
		bySchemaToo                 bool
	}{
		{"PodKill", "", `needs the parameter "labelSelector"`, true},
		{"PodKill", "labelSelector: 'app in web'", "is not a label selector", false},
		{"PodKill", "labelSelector: 'app!=web'", "also selects objects with no labels", false},
		{"PodKill", "labelSelector: app, count: 0", "write an integer from 1", true},
		{"PodKill", "labelSelector: app, count: two", "not a whole number", true},
		{"PodKill", "labelSelector: app, cuont: 2", `did you mean "count"`, true},
		{"ConfigDrift", "name: a, key: 'b c'", "is not a key", false},
		{"ConfigDrift", "name: a, key: b, resourceType: secret", `did you mean "Secret"`, true},
		{"CRDMutation", ref + "value: 1", "needs the parameter path or field", true},
		{"CRDMutation", ref + "path: a, field: b", "only one of the parameters path and field", true},
		{"CRDMutation", ref + "pth: a", `did you mean "path"`, true},
		{"CRDMutation", ref + "path: 'a['", "parameters.path", false},
		{"LabelStomping", ref + "labelKey: a/b/c", "is not a name such as", false},
		{"LabelStomping", ref + "labelKey: a, newValue: 'b c'", "is not a label's value", false},
		{"FinalizerBlock", ref + "delete: maybe", "neither true nor false", true},
		{"QuotaExhaustion", "cpu: lots", "is not a quantity", false},
		{"QuotaExhaustion", "pods: -1", "is not a quantity", false},
		{"QuotaExhaustion", "pods: '1e999999999'", "is not a quantity", false},
		{"QuotaExhaustion", "duration: 10", "write 10s", true},
		{"WebhookLatency", "resources: pods, delay: 31s", "duration up to 30s", false},
		{"WebhookLatency", "resources: pods, listen: 8443", "is not HOST:PORT", false},
		{"NetworkPartition", "labelSelector: app, direction: out", "ingress, egress or both", true},
		{"ClientFault", "faults: '{'", "is not JSON", false},
	} {
		_, err := load(t, document(c.faultType, c.parameters))
		assert.ErrorContains(t, err, c.want)
		assert.Check(t, is.Contains(err.Error(), "test.yaml:7: "))
		assert.Check(t, !strings.Contains(err.Error(), "\n"), "one mistake gave several errors: %v", err)
		assert.Check(t, (checkBySchema(t, document(c.faultType, c.parameters)) != nil) == c.bySchemaToo, "%+v", c)
	}
}

func TestTwoCountsMustAgree(t *testing.T) {
	_, err := load(t, document("PodKill", "labelSelector: app, count: 2")+"    count: 3\n")
	assert.ErrorContains(t, err, "keep one of them")
}

func TestSecretValueIsNeverQuoted(t *testing.T) {
	err := experiments.Parameter{Type: experiments.IntegerValue, Secret: true}.Check("hunter2")
	assert.Assert(t, err != nil && !strings.Contains(err.Error(), "hunter2"))
}

func TestUnquotedNullRemovesAField(t *testing.T) {
	loaded, err := load(t, document("CRDMutation", "kind: Service, name: web, field: selector, value: null"))
	assert.NilError(t, err)
	assert.Equal(t, loaded.Experiments[0].Spec.Injection.Parameters["value"], "null")
}

func TestCorpusValidatesAndOptsIn(t *testing.T) {
	const corpus = "../../shared/corpus"
	if _, err := os.Stat(corpus); err != nil {
		t.Skip("no corpus beside the repository")
	}
	loaded, err := experiments.Loader{Types: builtin, Recursive: true}.Load(corpus)
	assert.NilError(t, err)
	assert.Equal(t, len(loaded.Experiments), 115)
	for _, e := range loaded.Experiments {
		faultType := builtin[slices.IndexFunc(builtin, func(t experiments.FaultType) bool { return t.Name == e.Spec.Injection.Type })]
		assert.Check(t, !faultType.Dangerous || e.Spec.BlastRadius.AllowDangerous, e.Source)
		text, err := os.ReadFile(e.Source[:strings.LastIndex(e.Source, ":")])
		assert.NilError(t, err)
		assert.Check(t, checkBySchema(t, string(text)), e.Source)
	}
}
