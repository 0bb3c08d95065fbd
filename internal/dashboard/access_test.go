package dashboard_test

import (
	"bufio"
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/operator-chaos/operator-chaos/internal/dashboard"
	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/testing/sample"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

func resultIn(namespace, component string) reports.Result {
	result := sample.Run(0, component, "Service", reports.Failed)
	result.Target.Namespace = namespace
	return result
}

func TestATokenSeesOnlyItsNamespaceOfItsCluster(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir := t.TempDir()
	l := newLab(t, dashboard.Options{History: true, ReportDirs: []string{dir}})
	record(t, l.config.Host, resultIn(l.namespace, "mine"), resultIn("default", "theirs"), resultIn("", "wide"))
	record(t, "https://other.example", resultIn(l.namespace, "elsewhere"))
	assert.NilError(t, os.WriteFile(filepath.Join(dir, "torn.json"), []byte("{"), 0o600))
	here, there := resultIn(l.namespace, "here"), resultIn(l.namespace, "elsewhere-too")
	here.Cluster, there.Cluster = l.config.Host, "https://other.example"
	_, err := reports.New(resultIn(l.namespace, "filed"), resultIn("default", "foreign"), here, there).Save(dir)
	assert.NilError(t, err)
	viewer := l.member("viewer")
	viewer.await(l.in("results"), "filed")

	for _, path := range []string{
		"experiments", "scans", "workflows", "statuschecks", "schedules", "overview", "results", "results/mine-service-0", "report", "events",
		"/views/overview", "/views/runs", "/views/history", "/views/workflows", "/views/schedules",
	} {
		if path != "events" {
			viewer.get(l.in(path)).is(http.StatusOK).lacks("theirs", "foreign", "wide-", "elsewhere", "torn.json")
		}
		viewer.get(path + "?namespace=default").is(http.StatusForbidden)
		viewer.get(path).is(http.StatusForbidden)
		viewer.with("").get(l.in(path)).is(http.StatusUnauthorized)
		viewer.with("wrong").get(l.in(path)).is(http.StatusUnauthorized)
	}
	viewer.get(l.in("report")).is(http.StatusOK, "mine-service", "filed-service", "here-service")
	viewer.get(l.in("results/theirs-service-0")).is(http.StatusNotFound)
	viewer.get("session").is(http.StatusOK, `"namespace":"`+l.namespace+`"`, ":viewer").lacks("kube-system")
	l.admin().get("results").is(http.StatusOK, "theirs", "foreign", "wide-", "torn.json").lacks("elsewhere")

	viewer.get(l.in("backups")).is(http.StatusForbidden, "Secrets")
	viewer.get(l.in("targets") + "&kind=Secret&account=chaos").is(http.StatusForbidden)
	for _, path := range []string{"experiments", "plan"} {
		viewer.post(l.in(path), document("ChaosExperiment", "a", lasting("a"))).is(http.StatusForbidden)
	}
}

// front stands before the API server, and sees what the dashboard sends.
type front struct {
	sync.Mutex
	config      *rest.Config
	credentials map[string]bool
	watches     int
}

func newFront(t *testing.T) *front {
	proxy := faultproxy.Forwarder(t, rest.AnonymousClientConfig(sandboxtest.Shared(t).Config()))
	f := &front{credentials: map[string]bool{}}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.Lock()
		if f.credentials[r.Header.Get("Authorization")+r.Header.Get("Impersonate-User")] = true; r.URL.Query().Has("watch") {
			f.watches++
		}
		f.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.config = &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	return f
}

// stream returns a stream of events once it is ready.
func (c client) stream(path string) *bufio.Reader {
	c.Helper()
	response, err := http.DefaultClient.Do(c.request(http.MethodGet, path, ""))
	assert.NilError(c, err)
	c.Cleanup(func() { response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		why, _ := io.ReadAll(response.Body)
		c.Fatalf("%s: %s", response.Status, why)
	}
	events := bufio.NewReader(response.Body)
	readUntil(c.T, events, "event: ready")
	return events
}

func readUntil(t *testing.T, events *bufio.Reader, words string) (read string) {
	t.Helper()
	for !strings.Contains(read, words) {
		line, err := events.ReadString('\n')
		assert.NilError(t, err, read)
		read += line
	}
	return read
}

func TestOnlyTheCallersTokenIsSentAndStreamsShareWatchesAndEndWithRights(t *testing.T) {
	t.Parallel()
	l, f := newLab(t, dashboard.Options{}), newFront(t)
	tokenFile := filepath.Join(t.TempDir(), "token")
	assert.NilError(t, os.WriteFile(tokenFile, []byte(l.config.BearerToken), 0o600))
	// A certificate or a plugin that was still in use would fail every request.
	f.config.BearerToken, f.config.BearerTokenFile, f.config.Impersonate.UserName = l.config.BearerToken, tokenFile, "someone"
	f.config.CertData, f.config.KeyData, f.config.ExecProvider = []byte("own"), []byte("own"), &clientcmdapi.ExecConfig{Command: "no-such-plugin"}
	viewer := serve(t, dashboard.Options{Auth: dashboard.TokenAuth, Config: f.config}).with(l.member("viewer").credential)
	for _, path := range []string{"overview", "/views/runs", "/views/access"} {
		viewer.get(l.in(path)).is(http.StatusOK)
	}
	var streams []*bufio.Reader
	for range 20 {
		streams = append(streams, viewer.stream(l.in("events")))
	}
	suspended := `schedule: "@daily", suspend: true, scan: {kind: WebApp}`
	sandboxtest.Apply(t, sandboxtest.Namespace(t), document("Schedule", "theirs", suspended))
	l.apply(document("Schedule", "mine", suspended))
	for _, events := range streams {
		assert.Assert(t, !strings.Contains(readUntil(t, events, `"name":"mine"`), "theirs"))
	}
	f.Lock()
	assert.Check(t, is.DeepEqual(f.credentials, map[string]bool{"Bearer " + viewer.credential: true}))
	assert.Check(t, is.Equal(f.watches, 5), "one for each kind")
	f.Unlock()

	assert.NilError(t, l.typed.RbacV1().RoleBindings(l.namespace).Delete(t.Context(), "viewer", metav1.DeleteOptions{}))
	sandboxtest.Eventually(t, func() error {
		if viewer.get(l.in("results")).status != http.StatusForbidden {
			return io.ErrNoProgress
		}
		return nil
	})
	l.apply(document("Schedule", "later", suspended))
	for _, events := range streams {
		rest, err := io.ReadAll(events)
		assert.NilError(t, err)
		reply{T: t, body: string(rest)}.is(0, "event: end", `"code":403`).lacks("later")
	}
}

// The API server closes a connection after a wrong token, and callers share theirs.
func TestAWrongTokenDisturbsNoOtherCaller(t *testing.T) {
	t.Parallel()
	l := newLab(t, dashboard.Options{})
	token := l.member("viewer").credential
	for name, config := range map[string]*rest.Config{"directly": l.config, "through a proxy": newFront(t).config} {
		t.Run(name, func(t *testing.T) {
			viewer := serve(t, dashboard.Options{Auth: dashboard.TokenAuth, Config: config}).with(token)
			events := viewer.stream(l.in("events"))
			var callers sync.WaitGroup
			for range 4 {
				for credential, status := range map[string]int{token: http.StatusOK, "wrong": http.StatusUnauthorized} {
					callers.Go(func() {
						for range 15 {
							answer := viewer.with(credential).get(l.in("results"))
							assert.Check(t, is.Equal(answer.status, status), answer.body)
						}
					})
				}
			}
			callers.Wait()
			after := strings.ReplaceAll(name, " ", "-")
			l.apply(document("Schedule", after, `schedule: "@daily", suspend: true, scan: {kind: WebApp}`))
			readUntil(t, events, `"name":"`+after+`"`)
		})
	}
}

func TestAnIdleStreamEndsWithItsToken(t *testing.T) {
	t.Parallel()
	l := newLab(t, dashboard.Options{})
	events := l.member("viewer").stream(l.in("events"))
	assert.NilError(t, l.typed.CoreV1().ServiceAccounts(l.namespace).Delete(t.Context(), "viewer", metav1.DeleteOptions{}))
	readUntil(t, events, `"code":401`)
}

func TestSecretValuesNeverReachTheBrowser(t *testing.T) {
	t.Parallel()
	needController(t)
	l := newLab(t, dashboard.Options{})
	l.apply("apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: hush-stored}")
	drift := `serviceAccountName: chaos, injection: {type: ConfigDrift, parameters: {resourceType: Secret, name: login, key: password, value: hush-injected}},
  hypothesis: {recoveryTimeout: 30m}, blastRadius: {allowDangerous: true}, steadyState: {checks: [{type: cel, kind: Secret, name: login, expression: "'hush' != ''"}]}`
	l.apply(strings.Replace(document("ChaosExperiment", "drift", drift), "name: drift", "name: drift, annotations: {kubectl.kubernetes.io/last-applied-configuration: hush-applied}", 1))
	l.apply(document("Schedule", "nested", `schedule: "@daily", suspend: true, workflow: {steps: [{name: a, parallel: [{name: b, experiment: {`+drift+`}}]}]}`))
	l.apply(document("Schedule", "broken", `schedule: "@daily", suspend: true, experiment: {injection: {type: ConfigDrft, parameters: {value: hush-mistyped}}}`))
	admin := l.admin()
	admin.await(l.at("experiments", "drift"), `"kind":"fault"`)
	look := func() {
		for _, path := range []string{
			l.at("experiments", "drift"), l.at("schedules", "nested"), l.at("schedules", "broken"), l.in("schedules"), l.in("overview"), l.in("backups"),
		} {
			for _, root := range []string{"/api/v1/", "/views/"} {
				admin.get(root+path).is(http.StatusOK).lacks("hush", base64.StdEncoding.EncodeToString([]byte("hush-s")), base64.StdEncoding.EncodeToString([]byte("hush-i")))
			}
		}
	}
	look()
	admin.get(l.at("schedules", "nested")).is(http.StatusOK, "value: (hidden)", "key: password")
	admin.get(l.in("targets")+"&kind=Secret").is(http.StatusOK, "login").lacks("password")
	admin.get(l.in("backups")).is(http.StatusOK, `"state":"Live"`)
	admin.post(l.at("experiments", "drift")+"/abort", "").is(http.StatusAccepted).lacks("hush")
	admin.await(l.at("experiments", "drift"), `"phase":"Finished"`)
	look()
}
