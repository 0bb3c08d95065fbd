package certmanager

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Authority signs every certificate of one lab, whichever Issuer is asked.
type Authority struct {
	certificate *x509.Certificate
	key         crypto.Signer
}

// NewAuthority makes a new key.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: "operator-chaos-lab", NotBefore: time.Now().Add(-time.Hour)}, key)
	return &Authority{certificate, key}, err
}

// Bundle returns the authority's certificate as PEM.
func (a *Authority) Bundle() []byte { return encodeCertificate(a.certificate.Raw) }

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: der})
}

// Request holds the fields of a Certificate's spec that decide what is issued.
type Request struct {
	CommonName  string   `json:"commonName"`
	DNSNames    []string `json:"dnsNames"`
	IPAddresses []string `json:"ipAddresses"`
	IsCA        bool     `json:"isCA"`
	PrivateKey  struct {
		Algorithm string `json:"algorithm"`
		Encoding  string `json:"encoding"`
	} `json:"privateKey"`
}

// Issue returns the data of a TLS Secret: tls.crt, tls.key and ca.crt.
func (a *Authority) Issue(request Request) (map[string][]byte, error) {
	key, keyPEM, err := newKey(request)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: request.CommonName}, DNSNames: request.DNSNames,
		NotBefore: a.certificate.NotBefore, NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:        request.IsCA, BasicConstraintsValid: true,
	}
	if request.IsCA {
		template.KeyUsage |= x509.KeyUsageCertSign
	}
	for _, address := range request.IPAddresses {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(address))
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	return map[string][]byte{corev1.TLSCertKey: encodeCertificate(der), corev1.TLSPrivateKeyKey: keyPEM, caKey: a.Bundle()}, nil
}

// newKey has cert-manager's defaults, RSA and PKCS #1, because some programs read no other kind of key.
func newKey(request Request) (key crypto.Signer, keyPEM []byte, err error) {
	if request.PrivateKey.Algorithm == "ECDSA" {
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	} else {
		key, err = rsa.GenerateKey(rand.Reader, 2048)
	}
	if err != nil {
		return nil, nil, err
	}
	if request.PrivateKey.Encoding == "PKCS8" {
		der, err := x509.MarshalPKCS8PrivateKey(key)
		return key, pem.EncodeToMemory(&pem.Block{Type: keyutil.PrivateKeyBlockType, Bytes: der}), err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return key, keyPEM, err
}
