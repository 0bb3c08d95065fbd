// Package dashboard serves the web page and its HTTP API. It has no rights of
// its own: each request acts as its caller, and the cluster says what that caller may do.
package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Auth is the way in which callers authenticate.
type Auth string

const (
	// KeyAuth requires a random key. Whoever has the key acts with the credentials in Options.Config.
	KeyAuth Auth = "key"
	// TokenAuth requires a Kubernetes bearer token, and acts with that token only.
	TokenAuth Auth = "token"
)

const (
	maxCallers = 256
	// These limit memory use by limiting concurrent requests: those that list, those that aggregate thousands of
	// results, and dry runs.
	maxReaders     = 6
	maxAggregators = 2
	maxPlanners    = 4
)

// Options configures a dashboard.
type Options struct {
	// Listen is host:port.
	Listen string
	Auth   Auth
	// CertFile and KeyFile turn on TLS. They are read for each connection, so a renewed certificate needs no restart.
	CertFile, KeyFile string
	// AllowPlainHTTP takes tokens without TLS on an address that is not loopback, for use behind a proxy that does TLS.
	AllowPlainHTTP bool

	// Config is the cluster's configuration, or nil if there is no cluster. TokenAuth uses only its address and CA.
	Config *rest.Config
	// Namespace is the namespace that the page opens with. If it is empty, DefaultNamespace is used for operations
	// that need a single namespace.
	Namespace, DefaultNamespace string
	// BackupNamespace, AllowNamespaces and Record are passed on to runner.Options.
	BackupNamespace string
	AllowNamespaces []string
	Record          func(reports.Transition)

	// History shows the user's local history, and ReportDirs the results below those folders.
	History    bool
	ReportDirs []string
	// Warn receives the errors that do not stop the dashboard.
	Warn func(error)
}

// Server is a dashboard that is listening on its address.
type Server struct {
	options  Options
	listener net.Listener
	// key and owner are set with KeyAuth, and callers with TokenAuth.
	key     string
	owner   *caller
	callers *lru.Cache
	// types omits plugins, because they would run on this machine.
	types                          []experiments.FaultType
	folders                        *folders
	feeds                          feeds
	readers, aggregators, planners *semaphore.Weighted
}

// Listen validates the options, reads the report folders and opens the listener. The caller must then call Serve.
func Listen(options Options) (s *Server, err error) {
	if options.Warn == nil {
		options.Warn = func(error) {}
	}
	if err := options.Check(); err != nil {
		return nil, err
	}
	s = &Server{
		options: options, types: injectors.Types(injectors.Builtin()), callers: lru.New(maxCallers),
		readers: semaphore.NewWeighted(maxReaders), aggregators: semaphore.NewWeighted(maxAggregators), planners: semaphore.NewWeighted(maxPlanners),
	}
	var onlyCluster string
	if options.Auth == TokenAuth {
		// A token's rights say nothing about another cluster.
		onlyCluster = cluster.Address(options.Config)
		// Strip the dashboard's own credentials now, so that no request can ever use them.
		s.options.Config, s.options.Record = rest.AnonymousClientConfig(options.Config), nil
	} else {
		s.key, s.owner = rand.Text(), new(caller)
		if options.Config != nil {
			s.owner, err = newCaller(options.Config, "")
			if err != nil {
				return nil, err
			}
		}
	}
	s.folders, err = openFolders(options.ReportDirs, onlyCluster, options.Warn)
	if err != nil {
		return nil, err
	}
	s.listener, err = net.Listen("tcp", options.Listen)
	if err != nil {
		s.folders.close()
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return s, nil
}

// Check validates the options.
func (o Options) Check() error {
	address, err := net.ResolveTCPAddr("tcp", o.Listen)
	switch {
	case err != nil:
		return fmt.Errorf("--listen %q is not an address such as 127.0.0.1:8080: %w", o.Listen, err)
	case (o.CertFile == "") != (o.KeyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.Auth != TokenAuth && !address.IP.IsLoopback():
		return fmt.Errorf("--listen %q is not a loopback address, so it needs --auth token: otherwise others would act with your kubeconfig", o.Listen)
	case o.Auth == TokenAuth && o.Config == nil:
		return errors.New("--auth token needs a cluster, which judges the tokens")
	case o.Auth == TokenAuth && !rest.IsConfigTransportTLS(*o.Config):
		return fmt.Errorf("--auth token needs the API server's own https address, and not %s: a proxy would act with its own credentials", o.Config.Host)
	case o.CertFile == "" && !address.IP.IsLoopback() && !o.AllowPlainHTTP:
		return fmt.Errorf("--listen %q is not a loopback address, so tokens would cross the network as plain text: give --tls-cert and --tls-key, or --allow-plain-http behind a proxy that does TLS", o.Listen)
	case o.CertFile != "":
		_, err = o.certificate(nil)
	}
	return err
}

func (o Options) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot use --tls-cert %s with --tls-key %s: %w", o.CertFile, o.KeyFile, err)
	}
	return &pair, nil
}

// URL returns the address to open, with the key if there is one.
func (s *Server) URL() string {
	address := "http://" + s.listener.Addr().String() + "/"
	if s.options.CertFile != "" {
		address = "https" + strings.TrimPrefix(address, "http")
	}
	if s.key != "" {
		address += "?key=" + s.key
	}
	return address
}

// Serve handles requests until ctx ends. It returns only after every restore in progress has finished.
func (s *Server) Serve(ctx context.Context) error {
	defer s.folders.close()
	server := &http.Server{
		Handler:           s.handler(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		TLSConfig:         &tls.Config{GetCertificate: s.options.certificate},
		ErrorLog:          log.New(warnWriter(s.options.Warn), "", 0),
	}
	stopped := make(chan error, 1)
	defer context.AfterFunc(ctx, func() { stopped <- server.Shutdown(context.Background()) })()
	serve := server.Serve
	if s.options.CertFile != "" {
		serve = func(listener net.Listener) error { return server.ServeTLS(listener, "", "") }
	}
	if err := serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-stopped
}

// warnWriter forwards the HTTP server's log to Options.Warn.
type warnWriter func(error)

func (warn warnWriter) Write(line []byte) (int, error) {
	warn(errors.New(strings.TrimSpace(string(line))))
	return len(line), nil
}
