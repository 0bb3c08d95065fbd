package lab

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/webhooks"
)

// checkWebhooks connects to each webhook as the API server would. It reads them from the cluster, because the operator may have changed them.
func (o *Operator) checkWebhooks(ctx context.Context, r *run) error {
	hooks, err := o.lab.liveWebhooks(ctx)
	if err != nil {
		return err
	}
	checked := sets.New[string]()
	for _, hook := range hooks {
		service, port, hasService := hook.Service()
		endpoint := fmt.Sprintf("%s:%d %s", service, port, hook.Bundle())
		if !hasService || checked.Has(endpoint) {
			continue
		}
		checked.Insert(endpoint)
		if err := o.shakeHands(ctx, r, hook); err != nil {
			return fmt.Errorf("its webhook %s does not answer: %w", hook.Name, err)
		}
	}
	return nil
}

// liveWebhooks returns every admission webhook, and the conversion webhooks of the manifests' CRDs.
func (l *Lab) liveWebhooks(ctx context.Context) (hooks []webhooks.Hook, err error) {
	for _, kind := range webhooks.ConfigurationKinds() {
		resource, err := l.client.Resolve(ctx, kind.GroupVersion().String(), kind.Kind)
		if err != nil {
			return nil, err
		}
		list, err := l.client.Objects(resource, "").List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for i := range list.Items {
			hooks = append(hooks, webhooks.In(&list.Items[i])...)
		}
	}
	for _, crd := range l.plan.in(crdStage) {
		// With one version there is nothing to convert, so such a webhook is often left without a caBundle.
		versions, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
		if list, _ := versions.([]any); len(list) < 2 || len(webhooks.In(crd.Unstructured)) == 0 {
			continue
		}
		live, err := l.client.Find(ctx, cluster.RefTo(kinds.CustomResourceDefinition, "", crd.GetName()))
		if err != nil {
			return nil, err
		}
		if live != nil {
			hooks = append(hooks, webhooks.In(live)...)
		}
	}
	return hooks, nil
}

func (o *Operator) shakeHands(ctx context.Context, r *run, hook webhooks.Hook) error {
	name, port, _ := hook.Service()
	service, err := o.lab.client.Typed.CoreV1().Services(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil || !o.lab.router.leadsToOperator(ctx, service) {
		return err
	}
	conn, err := o.lab.router.dialService(ctx, r, service, port)
	if err != nil {
		return err
	}
	defer conn.Close()
	// The certificate is verified after the handshake, because failed handshakes would fill the end of the operator's log.
	secured := tls.Client(conn, &tls.Config{ServerName: serviceHost(name), InsecureSkipVerify: true})
	if err := secured.HandshakeContext(ctx); err != nil {
		return err
	}
	chain := secured.ConnectionState().PeerCertificates
	options := x509.VerifyOptions{DNSName: serviceHost(name), Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(hook.Bundle())
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	_, err = chain[0].Verify(options)
	return err
}
