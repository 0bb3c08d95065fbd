// Package relay passes connections from one network to another.
package relay

import (
	"io"
	"net"
)

// Serve joins each connection that the listener accepts to a new connection to address, until the listener is closed.
func Serve(listener net.Listener, address string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			server, err := net.Dial("tcp", address)
			if err != nil {
				client.Close()
				return
			}
			Join(client, server)
		}()
	}
}

// Join copies in both directions until either side ends, and then closes both.
func Join(client, server net.Conn) {
	defer client.Close()
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // Each side sees an error as a closed connection.
	}()
	_, _ = io.Copy(client, server)
}
