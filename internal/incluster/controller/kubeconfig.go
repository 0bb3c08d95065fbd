package controller

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// remote is a cluster that is reached through a tenant's kubeconfig.
type remote struct {
	config *rest.Config
	// namespace is the namespace of the kubeconfig's context.
	namespace string
}

// parseKubeconfig copies only the fields that are known to be harmless. A tenant's kubeconfig must not be able to
// read the controller's files, run programs, or use the controller's token.
func parseKubeconfig(content []byte, contextName string, servers []string) (remote, error) {
	file, err := clientcmd.Load(content)
	if err != nil {
		// The parser's error may quote a credential.
		return remote{}, errors.New("it is not a kubeconfig")
	}
	contextName = cmp.Or(contextName, file.CurrentContext)
	chosen := file.Contexts[contextName]
	if chosen == nil || file.Clusters[chosen.Cluster] == nil || file.AuthInfos[chosen.AuthInfo] == nil {
		return remote{}, fmt.Errorf("it has no context %.80q with a cluster and a user", contextName)
	}
	cluster, user := file.Clusters[chosen.Cluster], file.AuthInfos[chosen.AuthInfo]
	if err := checkSelfContained(cluster, user); err != nil {
		return remote{}, err
	}
	server, err := url.Parse(cluster.Server)
	if err != nil || server.Scheme != "https" || server.Host == "" || server.User != nil || server.RawQuery != "" || server.Fragment != "" {
		return remote{}, errors.New("its server must be a plain https address, such as https://cluster.example:6443")
	}
	if err := checkServer(server, servers); err != nil {
		return remote{}, err
	}
	return remote{namespace: chosen.Namespace, config: &rest.Config{
		Host:        cluster.Server,
		BearerToken: user.Token,
		Impersonate: rest.ImpersonationConfig{UserName: user.Impersonate, UID: user.ImpersonateUID, Groups: user.ImpersonateGroups, Extra: user.ImpersonateUserExtra},
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName, CAData: cluster.CertificateAuthorityData, CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
		WrapTransport: func(next http.RoundTripper) http.RoundTripper { return singleHostTransport{next, server.Host} },
	}}, nil
}

func checkSelfContained(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) error {
	switch {
	case user.Exec != nil, user.AuthProvider != nil:
		return errors.New("it names an exec plugin or an auth provider, which the controller does not run; use a token or a client certificate")
	case cluster.CertificateAuthority != "", user.ClientCertificate != "", user.ClientKey != "", user.TokenFile != "":
		return errors.New(`it names a file path, which the controller does not read; embed the data, as "kubectl config view --flatten --minify" does`)
	case cluster.ProxyURL != "":
		return errors.New("it names a proxy-url, which the controller does not use")
	case cluster.InsecureSkipTLSVerify:
		return errors.New("it sets insecure-skip-tls-verify; give certificate-authority-data instead")
	case user.Token == "" && len(user.ClientKeyData) == 0:
		return errors.New("its user has neither a token nor a client certificate")
	}
	return nil
}
