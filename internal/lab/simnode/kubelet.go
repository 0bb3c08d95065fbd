package simnode

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

const (
	// success is the metav1.Status that tells a client that its command exited with 0.
	success = `{"metadata":{},"status":"Success"}`
	// streamTimeout limits the wait for a client to open its streams, and to close them.
	streamTimeout = 30 * time.Second
)

// Kubelet answers the API server's requests for logs and exec on behalf of every node. Both succeed with no output.
type Kubelet struct {
	server   *http.Server
	listener net.Listener
}

// StartKubelet serves on a free port of the loopback address.
func StartKubelet(certificate tls.Certificate) (*Kubelet, error) {
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{certificate}})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/containerLogs/", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/exec/", serveExec)
	k := &Kubelet{&http.Server{Handler: mux, ReadHeaderTimeout: streamTimeout, ErrorLog: log.New(io.Discard, "", 0)}, listener}
	go func() { _ = k.server.Serve(listener) }() // Serve returns after Close.
	return k, nil
}

// Address is where to connect in place of an address for which IsKubelet is true.
func (k *Kubelet) Address() string { return k.listener.Addr().String() }

// Close stops the server.
func (k *Kubelet) Close() error { return k.server.Close() }

// serveExec speaks both protocols. The API server translates the newest WebSocket protocol to SPDY,
// and passes on the older ones, which the Python and Java clients use.
func serveExec(w http.ResponseWriter, r *http.Request) {
	if wsstream.IsWebSocketRequest(r) {
		execOverWebSocket(w, r)
	} else {
		execOverSPDY(w, r)
	}
}

func execOverWebSocket(w http.ResponseWriter, r *http.Request) {
	channels := wsstream.ChannelProtocolConfig{Binary: true, Channels: []wsstream.ChannelType{
		remotecommand.StreamStdIn: wsstream.IgnoreChannel, remotecommand.StreamStdOut: wsstream.WriteChannel, remotecommand.StreamStdErr: wsstream.WriteChannel,
		remotecommand.StreamErr: wsstream.WriteChannel, remotecommand.StreamResize: wsstream.IgnoreChannel,
	}}
	conn := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{
		remotecommand.StreamProtocolV4Name: channels, remotecommand.StreamProtocolV5Name: channels,
	})
	_, streams, err := conn.Open(w, r)
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = io.WriteString(streams[remotecommand.StreamErr], success) // This fails only if the client has gone.
}

func execOverSPDY(w http.ResponseWriter, r *http.Request) {
	if _, err := httpstream.Handshake(r, w, []string{remotecommand.StreamProtocolV4Name}); err != nil {
		return
	}
	conn := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replySent <-chan struct{}) error {
		go func() {
			<-replySent
			finish(stream)
		}()
		return nil
	})
	if conn == nil {
		return
	}
	defer conn.Close()
	// The client hangs up when it has read each stream to its end.
	conn.SetIdleTimeout(streamTimeout)
	<-conn.CloseChan()
}

// finish ignores errors, because they only mean that the client has gone.
func finish(stream httpstream.Stream) {
	if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
		_, _ = io.WriteString(stream, success)
	}
	stream.Close()
	_, _ = io.Copy(io.Discard, stream)
}
