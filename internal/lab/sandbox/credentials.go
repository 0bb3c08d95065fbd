package sandbox

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

const (
	certFile       = "tls.crt"
	keyFile        = "tls.key"
	signingKeyFile = "service-accounts.key"
	tokenFile      = "tokens.csv"
)

// APIServiceIP is the address of the Service default/kubernetes.
const APIServiceIP = "10.96.0.1"

// APIServiceNames returns the names by which pods know the API server.
func APIServiceNames() []string {
	return []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}
}

// credentials are new for each sandbox. One self-signed certificate serves etcd,
// the API server and the kubelet, and identifies the API server to the other two.
type credentials struct {
	certPEM, keyPEM              string
	adminToken, controllersToken string
}

func writeCredentials(dir string) (credentials, error) {
	cert, key, err := selfSignedCertificate()
	if err != nil {
		return credentials{}, err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return credentials{}, err
	}
	c := credentials{certPEM: string(cert), keyPEM: string(key), adminToken: rand.Text(), controllersToken: rand.Text()}
	tokens := fmt.Appendf(nil, "%s,admin,admin,system:masters\n%s,system:kube-controller-manager,controllers,system:masters\n",
		c.adminToken, c.controllersToken)
	for name, content := range map[string][]byte{certFile: cert, keyFile: key, signingKeyFile: signingKey, tokenFile: tokens} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return credentials{}, err
		}
	}
	return c, nil
}

func selfSignedCertificate() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "operator-chaos-sandbox"},
		IPAddresses:           []net.IP{net.ParseIP(loopback), net.ParseIP(NodeIP), net.ParseIP(APIServiceIP)},
		DNSNames:              APIServiceNames(),
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM, err
}

// WriteKubeconfig writes a config that derives from Sandbox.Config as a private
// kubeconfig file, with its token and impersonation.
func WriteKubeconfig(path string, config *rest.Config, namespace string) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name, Namespace: namespace}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			Token:                config.BearerToken,
			Impersonate:          config.Impersonate.UserName,
			ImpersonateUID:       config.Impersonate.UID,
			ImpersonateGroups:    config.Impersonate.Groups,
			ImpersonateUserExtra: config.Impersonate.Extra,
		}},
	}, path)
}
