package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/http2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"
)

// retryLimit is long enough to ride out a brief outage, and short enough to report a cluster that is down within seconds.
const retryLimit = 2 * time.Second

// Call makes a request that is safe to repeat, and retries it during a brief outage.
// Each attempt's time limit comes from the client: see WithTimeLimits.
func Call[T any](ctx context.Context, request func(context.Context) (T, error)) (T, error) {
	var result T
	err := Do(ctx, func(ctx context.Context) (err error) {
		result, err = request(ctx)
		return err
	})
	return result, err
}

// Do is Call for a request with no result.
func Do(ctx context.Context, request func(context.Context) error) error {
	return Retry(ctx, retryLimit, func() error { return request(ctx) })
}

// Retry repeats attempt while its error is transient, for at most limit, and returns its last error.
func Retry(ctx context.Context, limit time.Duration, attempt func() error) (err error) {
	deadline := time.Now().Add(limit)
	Poll(ctx, 20*time.Millisecond, 500*time.Millisecond, func() bool {
		err = attempt()
		return !IsTransient(err) || time.Now().After(deadline)
	})
	return err
}

// Poll calls done at once, and then after each delay of Backoff(first, longest), until it
// returns true. Poll returns false if the context ends first.
func Poll(ctx context.Context, first, longest time.Duration, done func() bool) bool {
	return Backoff(first, longest).Until(ctx, true, true, func(context.Context) (bool, error) { return done(), nil }) == nil
}

// Backoff returns delays that start at first and double up to longest, without end.
func Backoff(first, longest time.Duration) wait.DelayFunc {
	return wait.Backoff{Duration: first, Factor: 2, Cap: longest, Steps: math.MaxInt}.DelayFunc()
}

// Sleep waits for the duration. It returns false if the context ended.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return ctx.Err() == nil
	}
}

// WithNamedTimeout returns a context that ends after limit, with a cause such as "<name> of 5s passed". A limit of zero means none.
func WithNamedTimeout(ctx context.Context, name string, limit time.Duration) (context.Context, context.CancelFunc) {
	if limit <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s of %s passed", name, limit))
}

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// Transient marks an error as transient, so that Retry tries again.
func Transient(err error) error { return transientError{err} }

// IsTransient reports whether the same request may succeed later. A write that
// failed with such an error may still have taken effect.
func IsTransient(err error) bool {
	return IsOutage(err) || errors.As(err, new(transientError)) && !errors.Is(err, context.Canceled)
}

// IsOutage reports whether the server could not be reached, or was unable to handle the request.
func IsOutage(err error) bool {
	var status apierrors.APIStatus
	var network net.Error
	switch {
	case err == nil, errors.Is(err, context.Canceled), errors.Is(err, errWrite), errors.As(err, new(*tls.CertificateVerificationError)):
		return false
	case errors.As(err, &status):
		code := status.Status().Code
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
	}
	return errors.As(err, &network) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(http2.StreamError)) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}

// IsAbsent reports whether the API server said that there is no such object. A bare 404 does not
// count, because proxies and servers that are starting send it for whole paths.
func IsAbsent(err error) bool {
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err)
}
