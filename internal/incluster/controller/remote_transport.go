package controller

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
)

// maxResponseBytes bounds what a tenant's server can make the controller read at once: a reply, or one event of a watch.
const maxResponseBytes = 32 << 20

// singleHostTransport refuses redirects to any other host, and limits the size of responses.
type singleHostTransport struct {
	next http.RoundTripper
	host string
}

// WrappedRoundTripper lets client-go cancel a request.
func (s singleHostTransport) WrappedRoundTripper() http.RoundTripper { return s.next }

func (s singleHostTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" || request.URL.Host != s.host {
		return nil, errors.New("the server redirects to another address, which the controller does not follow")
	}
	response, err := s.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	// The server chooses the query of a redirect, so only the first request says whether the caller reads a stream.
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	switch {
	case response.StatusCode == http.StatusSwitchingProtocols && request.Header.Get("Upgrade") != "":
	case response.StatusCode != http.StatusOK || first.URL.Query().Get("watch") != "true":
		response.Body = &limitedBody{response.Body, maxResponseBytes}
	case mediaType != runtime.ContentTypeProtobuf: // client-go limits an event in protobuf by itself.
		body := &limitedBody{ReadCloser: response.Body}
		response.Body = &limitedEvents{limitedBody: body, decoder: json.NewDecoder(body)}
	}
	return response, nil
}

type limitedBody struct {
	io.ReadCloser
	left int
}

func (b *limitedBody) Read(buffer []byte) (int, error) {
	count, err := b.ReadCloser.Read(buffer[:min(len(buffer), b.left+1)])
	if count > b.left {
		b.left = -1
		return 0, fmt.Errorf("the remote cluster's reply is over the controller's limit of %d MiB; use the command line there", maxResponseBytes>>20)
	}
	b.left -= count
	return count, err
}

// limitedEvents gives each event of a watch a limit of its own. Only a parser can tell where an event ends, since a
// server may put line breaks anywhere.
type limitedEvents struct {
	*limitedBody
	decoder *json.Decoder
	event   bytes.Reader
}

func (e *limitedEvents) Read(buffer []byte) (int, error) {
	if e.event.Len() == 0 {
		e.left = maxResponseBytes
		var event json.RawMessage
		if err := e.decoder.Decode(&event); err != nil {
			return 0, err
		}
		e.event.Reset(append(event, '\n'))
	}
	return e.event.Read(buffer)
}
