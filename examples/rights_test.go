package examples

import (
	"regexp"
	"strings"
	"sync"
	"testing"

	"gotest.tools/v3/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

// These choose between the two sets of rights in docs/ci.md.
const (
	oneNamespace = ""
	wholeCluster = "cluster"
)

var granted sync.Map

// kubeconfigFor returns the kubeconfig of an account that has just the rights which docs/ci.md gives.
func kubeconfigFor(t *testing.T, namespace, rights string) string {
	t.Helper()
	blocks := regexp.MustCompile("(?s)```yaml\n(apiVersion: v1\nkind: ServiceAccount.*?)```").FindAllStringSubmatch(read(t, "..", "docs", "ci.md"), -1)
	assert.Equal(t, len(blocks), 2)
	manifests := map[string]string{oneNamespace: blocks[0][1], wholeCluster: blocks[1][1]}[rights]
	account := strings.TrimSuffix("ci-"+namespace+"-"+rights, "-")
	if _, before := granted.LoadOrStore(account, true); !before {
		sandboxtest.Apply(t, "", strings.NewReplacer("shop", namespace, "chaos-ci", account).Replace(manifests))
	}
	config := sandboxtest.Shared(t).Config()
	config.Impersonate.UserName = cluster.AccountUser(namespace, account)
	client, err := cluster.New(config)
	assert.NilError(t, err)
	sandboxtest.Await(t, "the binding takes effect", func() bool {
		lacking, err := client.MissingRights(t.Context(), cluster.Rights(namespace, schema.GroupResource{Resource: "secrets"}, "create"))
		return err == nil && len(lacking) == 0
	})
	return sandboxtest.Kubeconfig(t, config, namespace)
}
