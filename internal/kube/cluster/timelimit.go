package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

const (
	// requestTimeout leaves room for an admission webhook's 30 s.
	requestTimeout = 35 * time.Second
	// connectTimeout is how long a cluster may take to accept a connection. One that accepts it is at worst slow.
	connectTimeout = 6 * time.Second
)

// WithTimeLimits returns a copy of config in which each request has a time limit: config.Timeout, or else a default.
// Unlike config.Timeout itself, the limit does not count a login, and does not end a watch that has been answered.
func WithTimeLimits(config *rest.Config) *rest.Config {
	config, chosen := rest.CopyConfig(config), config.Timeout
	config.Timeout = 0
	// The first wrapper is the innermost, so a request reaches it after any login.
	config.WrapTransport = transport.Wrappers(func(next http.RoundTripper) http.RoundTripper { return timeLimiter{next, chosen} }, config.WrapTransport)
	return config
}

// noAnswerError has no Timeout method, because client-go would turn such an error into a watch that seems to be up.
type noAnswerError struct{ limit time.Duration }

func (e noAnswerError) Error() string { return fmt.Sprintf("it gave no answer within %s", e.limit) }

func (noAnswerError) Unwrap() error { return context.DeadlineExceeded }

var proxyPath = regexp.MustCompile(`/api/v1/namespaces/[^/]+/(pods|services)/[^/]+/proxy(/|$)`)

type timeLimiter struct {
	next http.RoundTripper
	// chosen is zero unless the user has set a limit.
	chosen time.Duration
}

// WrappedRoundTripper lets client-go reach the connections.
func (l timeLimiter) WrappedRoundTripper() http.RoundTripper { return l.next }

func (l timeLimiter) RoundTrip(request *http.Request) (*http.Response, error) {
	// An http check has its own limit, and counts a timeout against the operator. Neither the user's limit nor a slow
	// login may cause one.
	if proxyPath.MatchString(request.URL.Path) {
		if errors.Is(request.Context().Err(), context.DeadlineExceeded) {
			return nil, errors.New("the login took up all the time for the request")
		}
		return l.next.RoundTrip(request)
	}
	limit := cmp.Or(l.chosen, requestTimeout)
	ctx, cancel := context.WithCancelCause(request.Context())
	timed := &timedBody{ctx: ctx, cancel: cancel, timer: time.AfterFunc(limit, func() { cancel(noAnswerError{limit}) })}
	if l.chosen == 0 {
		connecting := time.AfterFunc(limit, func() { cancel(noAnswerError{connectTimeout}) })
		connecting.Stop()
		defer connecting.Stop()
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			GetConn: func(string) { connecting.Reset(connectTimeout) },
			GotConn: func(httptrace.GotConnInfo) { connecting.Stop() },
		})
	}
	response, err := l.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		defer timed.release()
		return nil, timed.explain(err)
	}
	switch query := request.URL.Query(); {
	case response.StatusCode == http.StatusSwitchingProtocols:
		timed.timer.Stop()
		return response, nil
	case response.StatusCode == http.StatusOK && (query.Get("watch") == "true" || query.Get("follow") == "true"):
		timed.timer.Stop()
	}
	timed.ReadCloser, response.Body = response.Body, timed
	return response, nil
}

// timedBody keeps a request's limit in force until its response has been read.
type timedBody struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func (b *timedBody) Read(buffer []byte) (int, error) {
	count, err := b.ReadCloser.Read(buffer)
	return count, b.explain(err)
}

func (b *timedBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

func (b *timedBody) release() {
	b.timer.Stop()
	b.cancel(nil)
}

// explain replaces the cancellation that the limit has caused, which would look like an interrupt.
func (b *timedBody) explain(err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	if noAnswer, ok := errors.AsType[noAnswerError](context.Cause(b.ctx)); ok {
		return noAnswer
	}
	return err
}
