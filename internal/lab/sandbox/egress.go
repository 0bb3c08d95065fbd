package sandbox

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/lab/relay"
)

const egressFile = "egress.yaml"

// startEgress serves the proxy that an API server uses when it has no route to its cluster, as under Konnectivity.
// Webhook configurations then work as they are written, and nothing has to rewrite them.
func (s *Sandbox) startEgress(dial func(context.Context, string) (net.Conn, error)) error {
	if dial == nil {
		return nil
	}
	certificate, err := s.Certificate()
	if err != nil {
		return err
	}
	// A client certificate keeps the machine's other users out.
	clients := x509.NewCertPool()
	clients.AddCert(certificate.Leaf)
	listener, err := tls.Listen("tcp", net.JoinHostPort(loopback, "0"),
		&tls.Config{Certificates: []tls.Certificate{certificate}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients})
	if err != nil {
		return err
	}
	s.egress = &http.Server{Handler: tunnel(dial), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = s.egress.Serve(listener) }() // Serve returns when the sandbox stops.

	config := fmt.Sprintf(`apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
  - name: cluster
    connection: &proxy
      proxyProtocol: HTTPConnect
      transport: {tcp: {url: "https://%s", tlsConfig: {caBundle: %s, clientCert: %[2]s, clientKey: %s}}}
  - name: controlplane
    connection: *proxy
`, listener.Addr(), certFile, keyFile)
	s.apiServerFlags = append(s.apiServerFlags, "--egress-selector-config-file="+egressFile)
	return os.WriteFile(filepath.Join(s.stateDir(), egressFile), []byte(config), 0o600)
}

// tunnel answers CONNECT requests.
func tunnel(dial func(context.Context, string) (net.Conn, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		server, dialErr := dial(r.Context(), r.Host)
		client, _, err := http.NewResponseController(w).Hijack()
		switch {
		case err != nil && dialErr == nil:
			server.Close()
		case err != nil:
		case dialErr != nil:
			// The API server passes the status line on to its own client, but not the body.
			fmt.Fprintf(client, "HTTP/1.1 502 %s\r\n\r\n", strings.Join(strings.Fields(dialErr.Error()), " "))
			client.Close()
		default:
			fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
			relay.Join(client, server)
		}
	}
}
