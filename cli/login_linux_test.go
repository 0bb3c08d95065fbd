package cli

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

// issuer is an OIDC issuer that accepts each refresh token once, and a front for the API server that accepts only the
// newest id-token.
type issuer struct {
	sync.Mutex
	url       string
	refreshes int
	idToken   string
}

func idToken(serial int, expiry time.Time) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"jti":"%d","exp":%d}`, serial, expiry.Unix())) + ".x"
}

// behindIssuer makes the stage's kubeconfig lead to the front, as the user that the function returns.
func (s stage) behindIssuer(user func(*issuer) *clientcmdapi.AuthInfo) (*issuer, string) {
	i, forwarder := &issuer{idToken: "first"}, faultproxy.Forwarder(s, sandboxtest.Shared(s).Config())
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.Lock()
		defer i.Unlock()
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.Method == http.MethodGet:
			fmt.Fprintf(w, `{"token_endpoint":"http://%s/token"}`, r.Host)
		case r.FormValue("refresh_token") != strconv.Itoa(i.refreshes):
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
		default:
			i.refreshes++
			i.idToken = idToken(i.refreshes, time.Now().Add(time.Hour))
			fmt.Fprintf(w, `{"access_token":"unused","id_token":%q,"refresh_token":"%d"}`, i.idToken, i.refreshes)
		}
	}))
	s.Cleanup(tokens.Close)
	i.url = tokens.URL
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.Lock()
		valid := r.Header.Get("Authorization") == "Bearer "+i.idToken
		i.Unlock()
		if !valid {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		forwarder.ServeHTTP(w, r)
	}))
	s.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
	})
	file := strings.TrimPrefix(s.kubeconfig, "KUBECONFIG=")
	assert.NilError(s, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "front",
		Contexts:       map[string]*clientcmdapi.Context{"front": {Cluster: "front", AuthInfo: "bob", Namespace: s.namespace}},
		Clusters:       map[string]*clientcmdapi.Cluster{"front": {Server: front.URL, InsecureSkipTLSVerify: true}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"bob": user(i)},
	}, file))
	return i, file
}

func expiredOIDCUser(i *issuer) *clientcmdapi.AuthInfo {
	return &clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: map[string]string{
		"idp-issuer-url": i.url, "client-id": "kubectl", "id-token": idToken(0, time.Now().Add(-time.Hour)), "refresh-token": "0",
	}}}
}

func TestOIDCTokensAreRefreshedSavedAndSharedWithTheTimer(t *testing.T) {
	s := newStage(t)
	i, file := s.behindIssuer(expiredOIDCUser)
	s.shell(deleteSettings + "--ttl 10m").exits(0)
	kubeconfig, err := clientcmd.LoadFromFile(file)
	assert.NilError(t, err)
	saved := kubeconfig.AuthInfos["bob"].AuthProvider.Config
	assert.Equal(t, saved["refresh-token"], "1")

	// Another process refreshes the tokens while the timer waits, as kubectl would.
	i.Lock()
	assert.Check(t, is.Equal(saved["id-token"], i.idToken))
	i.refreshes, i.idToken = 2, idToken(2, time.Now().Add(time.Hour))
	saved["refresh-token"], saved["id-token"] = "2", i.idToken
	assert.Check(t, clientcmd.WriteToFile(*kubeconfig, file))
	i.Unlock()

	assert.NilError(t, syscall.Kill(s.timer(), syscall.SIGTERM))
	s.awaitNoTimer()
	assert.NilError(t, s.isBack())
}

func TestTheTimerGetsRefreshedTokensThatCouldNotBeSaved(t *testing.T) {
	s := newStage(t)
	s.behindIssuer(expiredOIDCUser)
	s.shell(deleteSettings + `--ttl 1s --kubeconfig <(cat "$KUBECONFIG")`).exits(0)
	s.awaitNoTimer()
	assert.NilError(t, s.isBack())
}

func TestALoginMayTakeLongerThanARequest(t *testing.T) {
	s := newStage(t)
	plugin := filepath.Join(t.TempDir(), "login.sh")
	assert.NilError(t, os.WriteFile(plugin, []byte(`sleep 8; echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"first"}}'`), 0o600))
	s.behindIssuer(func(*issuer) *clientcmdapi.AuthInfo {
		return &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", Command: "bash", Args: []string{plugin}, InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}}
	})
	s.shell("operator-chaos run - --dry-run --request-timeout 7s").exits(0)
}
