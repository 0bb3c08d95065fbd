package lab

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/webhooks"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

const (
	// watchPause is how long after its last new watch an operator is taken to have started all of them.
	watchPause = 200 * time.Millisecond
	// denialGrace lets a right arrive that an aggregated ClusterRole, or the operator itself, is about to grant.
	denialGrace  = time.Second
	probeTimeout = 2 * time.Second
)

func (o *Operator) awaitReady(ctx context.Context, r *run) error {
	err := await(ctx, o.lab.opts.StartTimeout, func() error {
		err := o.Check(ctx)
		if failure, ok := errors.AsType[*Failure](err); ok && !r.hasEnded() && time.Since(failure.Requests[0].Time) < denialGrace {
			return errors.New(failure.Message)
		}
		if err != nil {
			return err
		}
		if r.endedByUs.Load() {
			return fail(NotReady, "the operator was stopped before it was ready")
		}
		if err := o.checkWatches(r); err != nil {
			return err
		}
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		return cmp.Or(o.checkWebhooks(probeCtx, r), o.checkProbe(probeCtx, r))
	})
	if err == nil || isFailure(err) || ctx.Err() != nil {
		return err
	}
	return o.withLog(fail(NotReady, "the operator is not ready after %s: %v", phrase.Duration(o.lab.opts.StartTimeout), err))
}

func (o *Operator) checkWatches(r *run) error {
	requests, err := o.Requests(r.startedAt)
	if err != nil {
		return err
	}
	if len(requests) == 0 {
		return errors.New("it has made no request to the API server")
	}
	own := o.lab.plan.customResources
	seen, observesOwn := sets.New[cluster.Right](), false
	for _, request := range requests {
		if !request.observes() || seen.Has(request.Right) {
			continue
		}
		seen.Insert(request.Right)
		if time.Since(request.Time) < watchPause {
			return errors.New("it is still starting new watches")
		}
		// An operator whose manifests have no CRD installs its own.
		observesOwn = observesOwn || len(own) == 0 || slices.Contains(own, request.groupResource())
	}
	if !observesOwn {
		return errors.New("it has neither listed nor watched any of its custom resources")
	}
	return nil
}

// checkProbe runs an HTTP or TCP readiness probe. Its delay and its period are ignored.
func (o *Operator) checkProbe(ctx context.Context, r *run) error {
	probe := r.container.Spec.ReadinessProbe
	if probe == nil || probe.HTTPGet == nil && probe.TCPSocket == nil {
		return nil
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		var target intstr.IntOrString
		if probe.HTTPGet != nil {
			target = probe.HTTPGet.Port
		} else {
			target = probe.TCPSocket.Port
		}
		port, err := o.lab.plan.workload.port(target)
		if err != nil {
			return nil, err
		}
		return r.dial(ctx, port)
	}
	var err error
	if probe.HTTPGet != nil {
		err = probeHTTP(ctx, probe.HTTPGet, dial)
	} else {
		err = closeIfOpen(dial(ctx, "", ""))
	}
	if err != nil {
		return fmt.Errorf("its readiness probe fails: %w", err)
	}
	return nil
}

func closeIfOpen(conn net.Conn, err error) error {
	if err == nil {
		conn.Close()
	}
	return err
}

func probeHTTP(ctx context.Context, get *corev1.HTTPGetAction, dial func(context.Context, string, string) (net.Conn, error)) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.ToLower(string(get.Scheme))+"://localhost/"+strings.TrimPrefix(get.Path, "/"), nil)
	if err != nil {
		return err
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	// A kubelet does not verify the certificate either.
	transport := &http.Transport{DialContext: dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s answers %s", get.Path, response.Status)
	}
	return nil
}

// checkWebhooks connects to each webhook as the API server would. It reads them from the cluster, because the operator may have changed them.
func (o *Operator) checkWebhooks(ctx context.Context, r *run) error {
	holders, err := o.lab.webhookHolders(ctx)
	if err != nil {
		return err
	}
	checked := sets.New[string]()
	for _, holder := range holders {
		for _, hook := range webhooks.In(holder) {
			service, port, hasService := hook.Service()
			endpoint := fmt.Sprint(service, port, hook.Bundle())
			if !hasService || checked.Has(endpoint) {
				continue
			}
			checked.Insert(endpoint)
			if err := o.shakeHands(ctx, r, hook); err != nil {
				return fmt.Errorf("its webhook %s does not answer: %w", hook.Name, err)
			}
		}
	}
	return nil
}

// webhookHolders returns every webhook configuration, and the manifests' CRDs that have a conversion webhook.
func (l *Lab) webhookHolders(ctx context.Context) (holders []*unstructured.Unstructured, err error) {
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
			holders = append(holders, &list.Items[i])
		}
	}
	for _, crd := range l.plan.in(crdStage) {
		if len(webhooks.In(crd.Unstructured)) == 0 {
			continue
		}
		live, err := l.client.Find(ctx, cluster.RefTo(kinds.CustomResourceDefinition, "", crd.GetName()))
		if err != nil {
			return nil, err
		}
		if live != nil {
			holders = append(holders, live)
		}
	}
	return holders, nil
}

func (o *Operator) shakeHands(ctx context.Context, r *run, hook webhooks.Hook) error {
	name, port, _ := hook.Service()
	service, err := o.lab.client.Typed.CoreV1().Services(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil || !o.lab.plan.leadsToOperator(service) {
		return err
	}
	conn, err := o.lab.router.dialService(ctx, r, service, port)
	if err != nil {
		return err
	}
	defer conn.Close()
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(hook.Bundle())
	return tls.Client(conn, &tls.Config{RootCAs: trusted, ServerName: serviceHost(name)}).HandshakeContext(ctx)
}
