package lab

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// checkProbe runs an HTTP or TCP readiness probe. Its delay and its period are ignored.
func (o *Operator) checkProbe(ctx context.Context, r *run) error {
	probe := r.container.Spec.ReadinessProbe
	if probe == nil || probe.HTTPGet == nil && probe.TCPSocket == nil {
		return nil
	}
	if err := o.probe(ctx, r, probe.ProbeHandler); err != nil {
		return fmt.Errorf("its readiness probe fails: %w", err)
	}
	return nil
}

func (o *Operator) probe(ctx context.Context, r *run, handler corev1.ProbeHandler) error {
	var target intstr.IntOrString
	if handler.HTTPGet != nil {
		target = handler.HTTPGet.Port
	} else {
		target = handler.TCPSocket.Port
	}
	port, err := o.lab.plan.workload.port(target)
	if err != nil {
		return err
	}
	conn, err := r.dial(ctx, port)
	if err != nil {
		return err
	}
	defer conn.Close()
	if handler.HTTPGet == nil {
		return nil
	}
	return probeHTTP(ctx, handler.HTTPGet, conn)
}

func probeHTTP(ctx context.Context, get *corev1.HTTPGetAction, conn net.Conn) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.ToLower(string(get.Scheme))+"://localhost/"+strings.TrimPrefix(get.Path, "/"), nil)
	if err != nil {
		return err
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	dial := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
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
