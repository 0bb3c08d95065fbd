package cli

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"sync"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // The auth providers that kubectl has.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// providerLogin is a kubeconfig user's auth provider. An issuer may accept each refresh token only once, and client-go
// reads the tokens only once. A run or a timer lasts long enough for kubectl or another run to refresh them, so
// providerLogin takes them from the file again whenever that has changed.
type providerLogin struct {
	server, user string
	// file is empty if the kubeconfig came from a pipe. New tokens are then kept only in memory.
	file string

	mu       sync.Mutex
	settings clientcmdapi.AuthProviderConfig
	// lastRead is the file as it was when the settings were taken from it.
	lastRead os.FileInfo
}

// takeOverLogin makes config log in through a providerLogin.
func takeOverLogin(config *rest.Config, user, file string) (*providerLogin, error) {
	l := &providerLogin{server: config.Host, user: user, file: regularFile(file), settings: *config.AuthProvider}
	config.AuthProvider, config.AuthConfigPersister = nil, nil
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return loginTransport{next, l} })
	_, err := l.provider()
	return l, err
}

// regularFile returns a path that other processes can open too. It is empty for anything but a regular file.
func regularFile(path string) string {
	path, _ = filepath.EvalSymlinks(path)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return path
}

// current returns the settings with the newest tokens.
func (l *providerLogin) current() *clientcmdapi.AuthProviderConfig {
	l.mu.Lock()
	defer l.mu.Unlock()
	info, err := os.Stat(l.file)
	if err == nil && (l.lastRead == nil || !info.ModTime().Equal(l.lastRead.ModTime()) || info.Size() != l.lastRead.Size()) {
		l.lastRead = info
		if stored := l.stored(); stored != nil {
			l.settings.Config = stored
		}
	}
	return l.settings.DeepCopy()
}

// stored returns nil if the file no longer has this login.
func (l *providerLogin) stored() map[string]string {
	if l.file == "" {
		return nil
	}
	kubeconfig, err := clientcmd.LoadFromFile(l.file)
	if err != nil || kubeconfig.AuthInfos[l.user] == nil || kubeconfig.AuthInfos[l.user].AuthProvider == nil {
		return nil
	}
	stored := kubeconfig.AuthInfos[l.user].AuthProvider.Config
	for _, key := range []string{"idp-issuer-url", "client-id"} {
		if stored[key] != l.settings.Config[key] {
			return nil
		}
	}
	return stored
}

func (l *providerLogin) provider() (rest.AuthProvider, error) {
	settings := l.current()
	// client-go keeps one provider for each address, and would ignore the newer tokens.
	tokens := sha256.Sum256([]byte(settings.Config["id-token"] + " " + settings.Config["refresh-token"]))
	return rest.GetAuthProvider(fmt.Sprintf("%s#%x", l.server, tokens), settings, l)
}

// Persist is called by the provider when it has refreshed the tokens.
func (l *providerLogin) Persist(settings map[string]string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settings.Config = maps.Clone(settings)
	if l.stored() == nil {
		return nil
	}
	return clientcmd.PersisterForUser(&clientcmd.ClientConfigLoadingRules{ExplicitPath: l.file}, l.user).Persist(settings)
}

type loginTransport struct {
	next  http.RoundTripper
	login *providerLogin
}

// WrappedRoundTripper lets client-go reach the connections.
func (t loginTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t loginTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	provider, err := t.login.provider()
	if err != nil {
		return nil, err
	}
	return provider.WrapTransport(t.next).RoundTrip(request)
}
