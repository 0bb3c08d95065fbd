package observe

import (
	"context"
	"crypto/x509"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// trustStores are the kinds that tell the API server which certificates to accept, with the path of their caBundles.
var trustStores = []struct{ apiVersion, kind, path string }{
	{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "webhooks[*].clientConfig.caBundle"},
	{"admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "webhooks[*].clientConfig.caBundle"},
	{"apiextensions.k8s.io/v1", "CustomResourceDefinition", "spec.conversion.webhook.clientConfig.caBundle"},
	{"apiregistration.k8s.io/v1", "APIService", "spec.caBundle"},
}

// trustState follows the caBundles that trusted a Secret's certificate before the fault. It
// is worked out here, and not from the trace, because a trace holds no value of a Secret.
type trustState struct {
	links    []trustLink
	recorded []trace.Distrust
}

// trustLink says that so many caBundles of the client trusted the certificate.
type trustLink struct {
	trace.Distrust
	path    string
	bundles int
}

// addTrustStores looks for the clients of the certificates that the fault reaches, and of those of the family,
// since an operator may issue them again during any repair.
func (o *Observer) addTrustStores(ctx context.Context) error {
	var links []trustLink
	var faulted []*unstructured.Unstructured
	for _, c := range o.plan {
		faulted = append(faulted, withCertificates(c.Reached())...)
	}
	secrets := faulted
	if len(o.plan) > 0 {
		secrets = slices.Concat(faulted, withCertificates(o.plan.Members()))
	}
	if len(secrets) == 0 {
		return nil
	}
	chains := make([]map[string][]*x509.Certificate, len(secrets))
	for i, secret := range secrets {
		chains[i] = compare.Certificates(secret)
	}
	var unlisted []string
	for _, store := range trustStores {
		resource, err := o.client.Resolve(ctx, store.apiVersion, store.kind)
		if err != nil {
			return err
		}
		if lacking, err := o.client.MissingRights(ctx, cluster.Rights("", resource.GroupResource(), "get", "list", "watch")); err != nil {
			return err
		} else if len(lacking) > 0 {
			unlisted = append(unlisted, resource.Resource)
			continue
		}
		// Keep drops every object, since a list of all CRDs is large.
		_, err = o.client.List(ctx, cluster.Selection{Resource: resource, Keep: func(client *unstructured.Unstructured) bool {
			for i, secret := range secrets {
				for key, chain := range chains[i] {
					if bundles := compare.Trusting(client, store.path, chain); bundles > 0 {
						links = append(links, trustLink{trace.Distrust{Secret: cluster.RefOf(secret), Key: key, Client: cluster.RefOf(client)}, store.path, bundles})
					}
				}
			}
			return false
		}})
		if err != nil {
			return err
		}
	}
	if len(unlisted) > 0 && len(faulted) > 0 {
		o.notes = append(o.notes, *trace.TrustUnwatched.With(phrase.Abridge(unlisted)))
	}
	slices.SortStableFunc(links, func(a, b trustLink) int { return strings.Compare(b.Key, a.Key) })
	o.trust.links = links
	for _, link := range links {
		if err := o.add(ctx, trace.Watch{Role: trace.TrustStore, Of: link.Client}, link.Client, cluster.Selection{Name: link.Client.Name}); err != nil {
			return err
		}
	}
	return nil
}

// withCertificates returns the Secrets among the items that hold a certificate.
func withCertificates(items []change.Item) (secrets []*unstructured.Unstructured) {
	for _, item := range items {
		if len(compare.Certificates(item.Object)) > 0 {
			secrets = append(secrets, item.Object)
		}
	}
	return secrets
}

// newDistrust returns nil if the trace has the list already.
func (o *Observer) newDistrust() *[]trace.Distrust {
	now := []trace.Distrust{}
	for _, link := range o.trust.links {
		secret, client := o.current(trace.Successors, link.Secret), o.current(trace.TrustStore, link.Client)
		if secret == nil || client == nil {
			continue
		}
		if compare.Trusting(client, link.path, compare.Certificates(secret)[link.Key]) < link.bundles {
			now = append(now, link.Distrust)
		}
	}
	if slices.Equal(now, o.trust.recorded) {
		return nil
	}
	o.trust.recorded = now
	return &now
}

func (o *Observer) current(role trace.Role, ref cluster.Ref) *unstructured.Unstructured {
	for _, w := range o.watches {
		if w.Watch == (trace.Watch{Role: role, Of: ref}) {
			return w.recorded[ref.Name]
		}
	}
	return nil
}
