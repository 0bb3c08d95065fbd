package controller

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"gotest.tools/v3/poll"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func kubeconfig(cluster, user string) []byte {
	return fmt.Appendf(nil, "{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {%s}}]}", cluster, user)
}

func TestKubeconfigsThatReachOutAreRefused(t *testing.T) {
	const server, token = `server: "https://far.invalid"`, "token: hush"
	for _, c := range []struct{ cluster, user, want string }{
		{server, "exec: {command: plugin}", "exec plugin"},
		{server, "auth-provider: {name: oidc}", "auth provider"},
		{server, "tokenFile: token", "file path"},
		{server, "client-certificate: a.crt", "file path"},
		{server, "client-key: a.key", "file path"},
		{server + ", certificate-authority: ca.crt", token, "file path"},
		{server + `, proxy-url: "http://proxy.invalid"`, token, "proxy-url"},
		{server + ", insecure-skip-tls-verify: true", token, "insecure-skip-tls-verify"},
		{server, "", "neither a token nor a client certificate"},
		{`server: "http://far.invalid"`, token, "plain https address"},
		{`server: "https://me:hush@far.invalid"`, token, "plain https address"},
		{`server: "https://far.example"`, token, "--remote-server"},
		{server, "token: [hush]", "not a kubeconfig"},
	} {
		_, err := parseKubeconfig(kubeconfig(c.cluster, c.user), "", []string{"*.invalid"})
		assert.Assert(t, is.ErrorContains(err, c.want))
		assert.Check(t, !strings.Contains(err.Error(), "hush"))
	}
	_, err := parseKubeconfig(kubeconfig(server, token), "", []string{"*.invalid"})
	assert.NilError(t, err)
}

func TestWhichServersAPatternAllows(t *testing.T) {
	for _, c := range []struct {
		pattern, host string
		want          bool
	}{
		{"*", "far.invalid", true},
		{"Far.invalid", "far.INVALID:6443", true},
		{"far.invalid", "far.invalid.near.invalid", false},
		{"far.invalid:6443", "far.invalid:6443", true},
		{"far.invalid:6443", "far.invalid:22", false},
		{"far.invalid:443", "far.invalid", true},
		{"127.0.0.*", "127.0.0.1:6443", true},
		{"127.0.0.*", "127.0.0.far.invalid", false},
		{"[::1]:6443", "[::1]:6443", true},
	} {
		assert.Check(t, is.Equal(matchesServer(c.pattern, &url.URL{Host: c.host}), c.want), "%+v", c)
	}
}

func TestARemoteClusterCannotRedirect(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	server := httptest.NewTLSServer(http.RedirectHandler(elsewhere.URL, http.StatusFound))
	defer server.Close()
	authority, err := json.Marshal(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	assert.NilError(t, err)
	target, err := parseKubeconfig(kubeconfig(fmt.Sprintf("server: %q, certificate-authority-data: %s", server.URL, authority), "token: t"), "", []string{"127.0.0.1"})
	assert.NilError(t, err)
	_, err = target.version()
	assert.ErrorContains(t, err, "does not follow")
}

func TestWhomAJournalIsRevertedAs(t *testing.T) {
	c, err := newController(&rest.Config{}, Options{CleanAs: "cleaner"})
	assert.NilError(t, err)
	assert.Equal(t, c.actAs("system:serviceaccount:shop:chaos", "shop", true).Impersonate.UserName, "system:serviceaccount:shop:chaos")
	assert.Equal(t, c.actAs("", "shop", true).Impersonate.UserName, "system:serviceaccount:operator-chaos-system:cleaner")
	assert.Equal(t, c.actAs("admin", "shop", false).Impersonate.UserName, "system:serviceaccount:shop:operator-chaos")
}

func TestAdmission(t *testing.T) {
	c, err := newController(&rest.Config{}, Options{})
	assert.NilError(t, err)
	admit := func(spec string) admission.Response {
		var request admission.Request
		request.Object.Raw, err = yaml.YAMLToJSON([]byte("{apiVersion: chaos.operatorchaos.io/v1alpha1, kind: ChaosExperiment, metadata: {generateName: x-}, spec: {" + spec + "}}"))
		assert.NilError(t, err)
		return c.admit(t.Context(), request)
	}
	const injection = "injection: {type: ResourceDeletion, parameters: {kind: Service, name: web}}"
	patched := map[string]any{}
	for _, patch := range admit(injection + ", hypothesis: {recoveryTimeout: 10s}").Patches {
		patched[patch.Path] = patch.Value
	}
	assert.DeepEqual(t, patched, map[string]any{"/spec/injection/ttl": "5m0s", "/spec/hypothesis/expect": "Repair"})
	assert.Equal(t, admit(injection+", hypothesis: {recoveryTimeout: 60}").Result.Message, "spec.hypothesis.recoveryTimeout: 60 has no unit; write 60s")
	for _, spec := range []string{
		injection + `, steadyState: {checks: [{type: http, url: "http://shop.invalid"}]}`,
		"injection: {type: WebhookLatency, parameters: {resources: configmaps, delay: 1s}}",
	} {
		assert.Check(t, !admit(spec).Allowed, spec)
	}
}

func TestManyResultsFitInAStatus(t *testing.T) {
	var status api.RunStatus
	for range 5000 {
		status.Results = append(status.Results, reports.Result{Verdict: reports.Resilient, Timeline: make([]reports.Event, 3)})
	}
	status.Results[4999].Verdict = reports.Failed
	all := status.Results
	shrinkResults(&status)
	stored, err := json.Marshal(status.Results)
	assert.NilError(t, err)
	assert.Assert(t, len(stored) <= maxResultBytes)
	assert.Equal(t, status.Report().ExitCode(reports.Degraded), reports.ExitFailed)
	assert.Check(t, is.Contains(status.Notes[1], "of 5000 results"))
	assert.Assert(t, is.Len(all[0].Timeline, 3))
}

func TestARemoteClustersRepliesAreLimited(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		chunk := make([]byte, 1<<20)
		for range maxResponseBytes>>20 + 1 {
			_, _ = w.Write(chunk)
		}
	}))
	defer server.Close()
	client := http.Client{Transport: singleHostTransport{server.Client().Transport, server.Listener.Addr().String()}}
	response, err := client.Get(server.URL)
	assert.NilError(t, err)
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	assert.ErrorContains(t, err, "limit of 32 MiB")
}

func TestARemoteKubeconfigsReach(t *testing.T) {
	t.Parallel()
	ctx, create := t.Context(), metav1.CreateOptions{}
	admin := remote{config: sandboxtest.Shared(t).Config()}
	typed := sandboxtest.Client(t, admin.config)
	namespace, err := typed.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "reach-"}}, create)
	assert.NilError(t, err)
	own := namespace.Name
	_, err = typed.RbacV1().RoleBindings(own).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "confined"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: "User", Name: "confined"}},
	}, create)
	assert.NilError(t, err)
	confined := remote{config: impersonating(admin.config, "confined")}
	poll.WaitOn(t, func(poll.LogT) poll.Result {
		return poll.Compare(is.Nil(confined.actAs(ctx, own)("", own, false)))
	}, poll.WithTimeout(time.Minute))
	assert.Equal(t, admin.actAs(ctx, own)("", own, false).Impersonate.UserName, accountUser(own, tenantCleanupAccount))

	fault := api.Fault{UID: runid.New(), Target: reports.Object{Namespace: own}, BackupNamespace: own}
	_, err = confined.destroy(ctx, fault)
	assert.ErrorIs(t, err, backup.ErrNoJournal)
	fault.BackupNamespace = backup.SystemNamespace
	_, err = confined.destroy(ctx, fault)
	assert.Assert(t, err != nil && !errors.Is(err, backup.ErrNoJournal), "%v", err)
}
