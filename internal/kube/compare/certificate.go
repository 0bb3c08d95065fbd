package compare

import (
	"crypto/x509"
	"encoding/base64"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Certificates returns the chain under each key of a Secret that holds one. It is empty for any other object.
func Certificates(secret *unstructured.Unstructured) map[string][]*x509.Certificate {
	if !kinds.Secret.Is(secret) {
		return nil
	}
	chains := map[string][]*x509.Certificate{}
	for key, value := range secretValues(secret) {
		if chain, err := cert.ParseCertsPEM([]byte(value)); err == nil {
			chains[key] = chain
		}
	}
	return chains
}

// Trusting counts the object's caBundles, at this path, that hold a certificate of the chain or its issuer.
// Names and dates play no part, since only a change of trust matters.
func Trusting(object *unstructured.Unstructured, path string, chain []*x509.Certificate) (count int) {
	// The paths are constants.
	parsed, _ := fieldpath.Parse(path)
	found, _ := parsed.Get(object.Object)
	bundles, several := found.([]any)
	if !several {
		bundles = []any{found}
	}
	for _, bundle := range bundles {
		encoded, _ := bundle.(string)
		plain, _ := base64.StdEncoding.DecodeString(encoded)
		roots, _ := cert.ParseCertsPEM(plain)
		if slices.ContainsFunc(roots, func(root *x509.Certificate) bool {
			return slices.ContainsFunc(chain, func(c *x509.Certificate) bool {
				return c.Equal(root) || root.CheckSignature(c.SignatureAlgorithm, c.RawTBSCertificate, c.Signature) == nil
			})
		}) {
			count++
		}
	}
	return count
}
