package lab

import (
	"net/url"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/util/cert"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/certmanager"
	"github.com/operator-chaos/operator-chaos/internal/lab/container"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/lab/webhooks"
)

// These are controller-runtime's defaults, which apply if the manifests say nothing else.
const (
	defaultWebhookPort = 9443
	webhookDir         = "/tmp/k8s-webhook-server"
	defaultCertDir     = webhookDir + "/serving-certs"
)

var soundsLikeCertificate = regexp.MustCompile(`(?i)cert|tls|webhook`)

// connectWebhooks makes the operator's webhooks trust the lab's authority, and removes those that some other program would serve.
func (p *plan) connectWebhooks() error {
	for _, manifest := range p.manifests {
		for _, hook := range webhooks.In(manifest.Unstructured) {
			if !p.isOperators(hook) {
				p.note("skipped the webhook %s of %s, because it is not the operator's process that serves it", hook.Name, manifest)
				webhooks.Remove(manifest.Unstructured, hook.Name)
				continue
			}
			if !p.bringsOwnCertificate(hook) {
				hook.SetBundle(p.authority.Bundle())
			}
			if err := p.addWebhookService(hook); err != nil {
				return err
			}
		}
	}
	return nil
}

// isOperators is true for a Service that is not in the manifests, because the operator may create that itself.
func (p *plan) isOperators(hook webhooks.Hook) bool {
	name, _, hasService := hook.Service()
	if !hasService {
		address, err := url.Parse(hook.URL())
		return err != nil || isLoopback(address.Hostname())
	}
	for _, service := range allOf[corev1.Service](p.manifests, kinds.Service) {
		if service.Namespace == "" {
			service.Namespace = metav1.NamespaceDefault
		}
		if service.Name == name.Name && service.Namespace == name.Namespace {
			return p.workload.isInvented || p.workload.isSelectedBy(service)
		}
	}
	return true
}

func (w *workload) isSelectedBy(service *corev1.Service) bool {
	return service.Namespace == w.namespace() && len(service.Spec.Selector) > 0 &&
		labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(w.template.Labels))
}

// bringsOwnCertificate reports whether the manifests hold both the webhook's caBundle and a Secret to serve it from, as Helm charts do.
func (p *plan) bringsOwnCertificate(hook webhooks.Hook) bool {
	_, err := cert.ParseCertsPEM(hook.Bundle())
	return err == nil && slices.ContainsFunc(p.mountedSecrets(), func(secret mountedSecret) bool { return p.has(kinds.Secret, secret.name) })
}

func (p *plan) addWebhookService(hook webhooks.Hook) error {
	name, port, hasService := hook.Service()
	if !hasService || slices.Contains(p.webhookServices, name) {
		return nil
	}
	p.webhookServices = append(p.webhookServices, name)
	if !p.workload.isInvented || p.has(kinds.Service, name) {
		return nil
	}
	service, err := labObject(kinds.Service, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: port, TargetPort: intstr.FromInt32(defaultWebhookPort)}}},
	})
	p.manifests = append(p.manifests, service)
	return err
}

type mountedSecret struct {
	name      types.NamespacedName
	mountPath string
	optional  bool
}

func (p *plan) mountedSecrets() (secrets []mountedSecret) {
	for _, mount := range p.workload.container.VolumeMounts {
		for _, source := range container.Projections(p.workload.template.Spec.Volumes, mount.Name) {
			if secret := source.Secret; secret != nil {
				name := types.NamespacedName{Namespace: p.workload.namespace(), Name: secret.Name}
				secrets = append(secrets, mountedSecret{name, mount.MountPath, secret.Optional != nil && *secret.Optional})
			}
		}
	}
	return secrets
}

// issuedSecrets returns the Secrets that the manifests' Certificates ask for.
func (p *plan) issuedSecrets() (names []types.NamespacedName) {
	for _, manifest := range p.manifests {
		if name := certmanager.SecretOf(manifest.Unstructured); name != "" {
			names = append(names, types.NamespacedName{Namespace: namespaceOf(manifest), Name: name})
		}
	}
	return names
}

// addServingSecrets stands in for whatever else would make a certificate that the operator mounts: OpenShift, OLM, or a chart's Job.
func (p *plan) addServingSecrets() error {
	for _, secret := range p.mountedSecrets() {
		isProvided := p.has(kinds.Secret, secret.name) || slices.Contains(p.issuedSecrets(), secret.name)
		if isProvided || secret.optional || !soundsLikeCertificate.MatchString(secret.name.Name+secret.mountPath) {
			continue
		}
		data, err := p.servingCertificate()
		if err != nil {
			return err
		}
		manifest, err := labObject(kinds.Secret, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: secret.name.Namespace, Name: secret.name.Name}, Type: corev1.SecretTypeTLS, Data: data,
		})
		if err != nil {
			return err
		}
		p.manifests = append(p.manifests, manifest)
		p.note("no manifest creates the Secret %s, which the operator mounts, so the lab put a serving certificate in it", secret.name)
	}
	return nil
}

// servingCertificate returns a certificate for all of the operator's webhooks.
func (p *plan) servingCertificate() (map[string][]byte, error) {
	request := certmanager.Request{DNSNames: []string{"localhost"}, IPAddresses: []string{loopback}}
	for _, service := range p.webhookServices {
		request.DNSNames = append(request.DNSNames, serviceHost(service), serviceHost(service)+".cluster.local")
	}
	return p.authority.Issue(request)
}

func serviceHost(service types.NamespacedName) string {
	return service.Name + "." + service.Namespace + ".svc"
}

func (p *plan) hasWebhooks() bool {
	return slices.ContainsFunc(p.manifests, func(manifest project.Object) bool { return len(webhooks.In(manifest.Unstructured)) > 0 })
}
