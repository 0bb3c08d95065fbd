package controller_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/incluster/manifests"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func (l *lab) remoteCluster(kubeconfig []byte) {
	l.Helper()
	_, err := l.typed.CoreV1().Secrets(l.namespace).Create(l.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "far"}, Data: map[string][]byte{"kubeconfig": kubeconfig}}, metav1.CreateOptions{})
	assert.NilError(l, err)
	l.create(api.RemoteClusterKind, "far", "serviceAccountName: chaos, kubeconfigSecret: {name: far}")
}

func TestARemoteClusterGoesAwayInMidFault(t *testing.T) {
	l := newLab(t)
	second := sandboxtest.Start(t, nil)
	far := labIn(t, second.Config(), l.namespace)
	far.configMaps("a", "by-hand")
	l.configMaps("a")
	kubeconfig, err := os.ReadFile(second.Kubeconfig())
	assert.NilError(t, err)
	far.leaveExpiredFault(far.config, "by-hand")
	l.remoteCluster(kubeconfig)
	probed := awaitStatus(l, api.RemoteClusterKind, "far", func(s api.RemoteClusterStatus) bool {
		return meta.IsStatusConditionTrue(s.Conditions, api.ReadyCondition)
	})
	assert.Equal(t, probed.Server, far.config.Host)

	l.create(api.ExperimentKind, "x", lasting("a")+", remoteCluster: far")
	far.awaitGone("ConfigMap", "a")
	assert.Assert(t, l.isIntact("a"))
	assert.Equal(t, l.journals(), 0)
	assert.Assert(t, far.journals() > 0)
	running := awaitStatus(l, api.ExperimentKind, "x", func(s api.RunStatus) bool { return len(s.Faults) > 0 })
	assert.Equal(t, running.Faults[0].BackupNamespace, backup.SystemNamespace)

	assert.NilError(t, second.RestartAPIServer(t.Context(), func() {
		assert.NilError(t, l.objects(api.ExperimentKind).Delete(t.Context(), "x", metav1.DeleteOptions{}))
		status := l.awaitPhase(api.ExperimentKind, "x", api.Reverting)
		assert.Equal(t, status.Verdict, reports.Inconclusive)
		assert.Equal(t, status.Results[0].Cluster, second.Config().Host)
		assert.Equal(t, status.Report().ExitCode(reports.Degraded), reports.ExitIncomplete)
		assert.Assert(t, meta.IsStatusConditionFalse(status.Conditions, api.RevertedCondition))
		awaitStatus(l, api.RemoteClusterKind, "far", func(s api.RemoteClusterStatus) bool { return s.Conditions[0].Reason == "Unreachable" })
	}))
	l.awaitGone("ChaosExperiment", "x")
	assert.Assert(t, far.isIntact("a"))
	far.await("the orphan's end", func() bool { return far.isIntact("by-hand") && far.journals() == 0 })
}

func TestARemoteClustersSecretNeedsTheAccountsRights(t *testing.T) {
	l := newLab(t)
	l.remoteCluster([]byte(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {server: "` + l.config.Host + `"}}], users: [{name: u, user: {exec: {command: "true"}}}]}`))
	l.account("blind", rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"*"}})
	for account, want := range map[string]string{"blind": `secrets "far" is forbidden`, "chaos": "exec plugin"} {
		l.create(api.ExperimentKind, account, as(account, lasting("a"))+", remoteCluster: far")
		assert.Check(t, is.Contains(l.awaitVerdict(api.ExperimentKind, account, reports.Refused).Message, want))
	}
	awaitStatus(l, api.RemoteClusterKind, "far", func(s api.RemoteClusterStatus) bool {
		return len(s.Conditions) > 0 && s.Conditions[0].Reason == "Refused"
	})
}

func TestByDefaultNoRemoteServerIsReached(t *testing.T) {
	t.Parallel()
	var connections atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) { connections.Add(1) }
	server.StartTLS()
	defer server.Close()
	s := sandboxtest.Start(t, manifests.ApplyWithoutPod)
	l := labIn(t, s.Config(), "")
	l.remoteCluster(fmt.Appendf(nil, `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {server: %q}}], users: [{name: u, user: {token: t}}]}`, server.URL))
	l.create(api.ExperimentKind, "new", lasting("a")+", remoteCluster: far")
	// This one's fault was injected while the server was still allowed.
	l.create(api.ExperimentKind, "old", lasting("a")+", remoteCluster: far")
	_, err := l.objects(api.ExperimentKind).Patch(t.Context(), "old", types.MergePatchType, fmt.Appendf(nil, `{"status": {"phase": "Running",
		"faults": [{"uid": "0123456789abcdef", "serviceAccountName": "chaos", "remoteCluster": "far", "server": %q}]}}`, server.URL), metav1.PatchOptions{}, "status")
	assert.NilError(t, err)

	startController(t, s.Config(), options())

	const setting = "controller.remoteServers"
	assert.Check(t, is.Contains(l.awaitNotReady(api.RemoteClusterKind, "far", "127.0.0.1"), setting))
	assert.Assert(t, is.Equal(connections.Load(), int32(0)))
	assert.Check(t, is.Contains(l.awaitVerdict(api.ExperimentKind, "new", reports.Refused).Message, setting))
	old := awaitStatus(l, api.ExperimentKind, "old", func(s api.RunStatus) bool { return strings.Contains(s.Problem(), setting) })
	assert.Check(t, is.Regexp("may still be in force.*operator-chaos destroy 0123456789abcdef", old.Problem()))
	assert.Check(t, is.Equal(old.Phase, api.Reverting))
	assert.Check(t, is.Equal(old.Report().ExitCode(reports.Degraded), reports.ExitIncomplete))
	assert.Check(t, is.Equal(connections.Load(), int32(0)))
}
