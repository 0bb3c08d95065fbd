package experiments

import (
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/fs"
)

const shopKnowledge = `
operator: {name: shop, namespace: shop-system, repository: none}
components:
  - name: web
    managedResources:
      - {apiVersion: v1, kind: ConfigMap, name: settings, labels: {a: b}}
      - {kind: Service, name: gateway, namespace: edge}
recovery: {reconcileTimeout: 300s, maxReconcileCycles: "4"}
`

func TestKnowledgeGivesDefaultsAndObjects(t *testing.T) {
	folder := fs.NewDir(t, "knowledge", fs.WithFile("shop.yaml", "\ufeff"+shopKnowledge), fs.WithFile("other.yaml", "kind: Service"), fs.WithFile("README.md", ": ["))
	all, err := LoadKnowledge(folder.Path())
	assert.NilError(t, err)
	assert.Assert(t, cmp.Len(all, 1))
	k := all[0]
	assert.Check(t, k.Describes(Target{Operator: "shop"}) && k.Describes(Target{Component: "web"}) && !k.Describes(Target{Operator: "mail", Component: "web"}))

	var plain, own, brief Spec
	own.Hypothesis.RecoveryTimeout.Duration, own.Hypothesis.MaxReconcileCycles, brief.Injection.TTL.Duration = time.Second, 20, time.Minute
	for _, spec := range []*Spec{&plain, &plain, &own, &brief} {
		k.MovedTo("ci-7").ApplyTo(spec)
	}
	assert.DeepEqual(t, plain.Target.ManagedResources, []ManagedResource{{"v1", "ConfigMap", "settings", "ci-7"}, {"", "Service", "gateway", "edge"}})
	assert.Check(t, plain.Hypothesis.RecoveryTimeout.Duration == 5*time.Minute && plain.Hypothesis.MaxReconcileCycles == 4)
	assert.Check(t, own.Hypothesis.RecoveryTimeout.Duration == time.Second && own.Hypothesis.MaxReconcileCycles == 20)
	assert.Equal(t, brief.Hypothesis.RecoveryTimeout.Duration, time.Minute)
	assert.Equal(t, k.ManagedResources()[0].Namespace, "shop-system")
}

func TestBadKnowledge(t *testing.T) {
	for text, want := range map[string]string{
		"":              "holds no knowledge",
		"kind: Service": "not a knowledge file",
		"operator: {name: a}\ncomponents: [{managedResource: [{kind: Service, name: a}]}]": "would have no effect",
		"operator: {name: a}\ncomponents: [{managedResources: [{kind: Service}]}]":         "components[0].managedResources[0].name is missing",
		"operator: {name: a}\nrecovery: {reconcileTimeout: 2h}":                            "over the limit of 1h",
		"operator: {name: a}\nrecovery: {reconcileTimeout: 300}":                           "recovery.reconcileTimeout",
		"operator: {}\nrecovery: {reconcileTimeout: 3s}":                                   "operator.name is missing",
	} {
		_, err := LoadKnowledge(fs.NewFile(t, "knowledge", fs.WithContent(text)).Path())
		assert.Check(t, cmp.ErrorContains(err, want))
	}
}
