package sweep

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

// scenario is a fault that no operator repairs, so that only the harness can put things back.
type scenario struct {
	name      string
	injection string
	// method and path identify the request that injects the fault. Only the end of its path has to match.
	method, path string
	// resources are those whose objects must be as they were.
	resources []string
	setUp     func(t testing.TB, namespace string)
	// others, if set, is what someone else does just before the request that injects the fault goes through.
	others func(testing.TB, *fixture)
	// recovers says that the verdict is Resilient, and confined that the caller may use only a few kinds in the namespace.
	recovers, confined bool
}

func documents(text string) func(testing.TB, string) {
	return func(t testing.TB, namespace string) { sandboxtest.Apply(t, namespace, text) }
}

const settings = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {a: b}, annotations: {c: d}}, data: {mode: fast, other: kept}, binaryData: {raw: AAH/}}`

var scenarios = []scenario{
	{
		name: "plain", injection: `{type: ResourceDeletion, parameters: {kind: ConfigMap, name: settings}}`,
		method: "DELETE", path: "/configmaps/settings", resources: []string{"configmaps"}, setUp: documents(settings),
	},
	{
		name: "service", injection: `{type: ResourceDeletion, parameters: {kind: Service, name: database}}`,
		method: "DELETE", path: "/services/database", resources: []string{"services", "endpoints"}, setUp: setUpService,
	},
	{
		name: "split", injection: `{type: ResourceDeletion, parameters: {kind: Secret, name: large}}`,
		method: "DELETE", path: "/secrets/large", resources: []string{"secrets"}, setUp: setUpLargeSecret,
	},
	{
		name: "cascade", injection: `{type: ResourceDeletion, parameters: {kind: ConfigMap, name: settings}}`,
		method: "DELETE", path: "/configmaps/settings", resources: []string{"configmaps", "secrets"}, setUp: setUpDependents,
	},
	{
		name: "create", injection: `{type: QuotaExhaustion, parameters: {configmaps: "0", duration: 100ms}}`,
		method: "POST", path: "/resourcequotas", resources: []string{"resourcequotas", "configmaps"}, recovers: true, setUp: documents(settings),
	},
	{
		name: "patch", injection: `{type: ConfigDrift, parameters: {name: settings, key: mode}}`,
		method: "PATCH", path: "/configmaps/settings", resources: []string{"configmaps"}, setUp: documents(settings),
	},
	{
		name: "sibling", injection: `{type: ResourceDeletion, parameters: {kind: ConfigMap, name: grandchild}}`,
		method: "DELETE", path: "/configmaps/grandchild", resources: []string{"configmaps", "secrets"}, setUp: setUpDependents, others: deleteSibling,
	},
	{
		name: "custom", injection: `{type: ResourceDeletion, parameters: {kind: Database, name: db}}`,
		method: "DELETE", path: "/databases/db", resources: []string{"databases", "secrets"}, setUp: setUpDatabase,
	},
	{
		name: "held", injection: `{type: FinalizerBlock, parameters: {apiVersion: v1, kind: ConfigMap, name: settings, delete: "true", duration: 100ms}}`,
		method: "DELETE", path: "/configmaps/settings", resources: []string{"configmaps", "secrets"}, recovers: true, setUp: setUpDependents, others: updateChild,
	},
	{
		name: "confined", injection: `{type: ResourceDeletion, parameters: {kind: ConfigMap, name: settings}}`,
		method: "DELETE", path: "/configmaps/settings", resources: []string{"configmaps", "secrets"}, confined: true, setUp: setUpDependents,
	},
	{
		name: "mutated", injection: `{type: ResourceDeletion, parameters: {kind: ConfigMap, name: settings}}`,
		method: "DELETE", path: "/configmaps/settings", resources: []string{"configmaps"}, setUp: setUpMutation,
	},
}

var services atomic.Int32

// setUpService picks the address and the port itself: the server could hand out those of a neighbour that is deleted just then.
func setUpService(t testing.TB, namespace string) {
	n := services.Add(1)
	sandboxtest.Apply(t, namespace, fmt.Sprintf(`
{apiVersion: v1, kind: Service, metadata: {name: database}, spec: {type: NodePort, clusterIP: 10.96.%d.%d, ports: [{port: 5432, nodePort: %d}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: database}, subsets: [{addresses: [{ip: 192.0.2.7}], ports: [{port: 5432}]}]}`, 1+n/256, n%256, 30000+n))
}

// setUpLargeSecret fills a Secret with what does not compress, so its backup needs two.
func setUpLargeSecret(t testing.TB, namespace string) {
	noise := make([]byte, 1<<20-16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	sandboxtest.Apply(t, namespace, `{apiVersion: v1, kind: Secret, metadata: {name: large}, data: {noise: `+base64.StdEncoding.EncodeToString(noise)+`}}`)
}

// setUpDependents makes a child, a grandchild, and a dependent that a second owner keeps alive.
func setUpDependents(t testing.TB, namespace string) {
	create := func(kind, name, owners string) string {
		made := sandboxtest.Apply(t, namespace, fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {name: %s, ownerReferences: [%s]}, data: {key: dmFsdWU=}}`, kind, name, owners))
		return fmt.Sprintf(`{apiVersion: v1, kind: %s, name: %s, uid: %q}`, kind, name, made[0].GetUID())
	}
	root, other := create("ConfigMap", "settings", ""), create("ConfigMap", "other", "")
	create("ConfigMap", "grandchild", create("Secret", "child", root))
	create("ConfigMap", "shared", root+","+other)
}

// deleteSibling is an operator that deletes another of its owner's objects.
func deleteSibling(t testing.TB, f *fixture) {
	assert.Check(t, f.client.CoreV1().ConfigMaps(f.namespace).Delete(t.Context(), "shared", metav1.DeleteOptions{}))
}

// setUpDatabase makes a custom resource with a status, and a Secret that has to be restored before it.
func setUpDatabase(t testing.TB, namespace string) {
	db := sandboxtest.Apply(t, namespace, `{apiVersion: example.com/v1, kind: Database, metadata: {name: db}, spec: {replicas: 1}}`)[0]
	sandboxtest.Apply(t, namespace, `{apiVersion: v1, kind: Secret, metadata: {name: credentials, `+sandboxtest.OwnedBy(db)+`}, stringData: {password: original}}`)
	assert.NilError(t, sandboxtest.Client(t, sandboxtest.Shared(t).Config()).RESTClient().Patch(types.MergePatchType).
		AbsPath("/apis/example.com/v1/namespaces", namespace, "databases/db/status").Body([]byte(`{"status":{"primary":"db-1"}}`)).Do(t.Context()).Error())
}

// updateChild writes a new value after the backup was made, so the revert has to bring its journal up to date.
func updateChild(t testing.TB, f *fixture) {
	patch := fmt.Appendf(nil, `{"stringData":{"key":"value %d"}}`, rand.Int())
	_, err := f.client.CoreV1().Secrets(f.namespace).Patch(t.Context(), "child", types.MergePatchType, patch, metav1.PatchOptions{})
	assert.Check(t, err)
	f.before["secrets/child"] = f.snapshot(t)["secrets/child"]
}

// setUpMutation labels the object for the sweep's webhook, which changes it when it is created again.
func setUpMutation(t testing.TB, namespace string) {
	sandboxtest.Apply(t, namespace, settings)
	_, err := sandboxtest.Client(t, sandboxtest.Shared(t).Config()).CoreV1().ConfigMaps(namespace).
		Patch(t.Context(), "settings", types.MergePatchType, []byte(`{"metadata":{"labels":{"mutated-by":"sweep"}}}`), metav1.PatchOptions{})
	assert.NilError(t, err)
}
