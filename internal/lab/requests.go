package lab

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

var leases = schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"}

// Request is a request that the operator made, as the API server's audit log has it. A request for
// a path such as /metrics has that path as its Resource.
type Request struct {
	cluster.Right
	Time time.Time
	Code int
	// Refusal is the API server's message if the code is 403.
	Refusal string

	deniedByRBAC bool
}

func (r Request) String() string {
	if r.Namespace == "" {
		return r.Right.String()
	}
	return r.Right.String() + " in the namespace " + r.Namespace
}

func (r Request) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Resource}
}

func (r Request) succeeded() bool { return r.Code < http.StatusBadRequest }

// isWork is false for watching, renewing a Lease, recording an Event and asking for a review.
func (r Request) isWork() bool {
	return r.Verb != "watch" && r.groupResource() != leases && r.Resource != "events" && (!strings.HasSuffix(r.Resource, "reviews") || !strings.HasSuffix(r.Group, ".k8s.io"))
}

// IsWrite reports whether the request is work that asks for a change.
func (r Request) IsWrite() bool {
	return r.isWork() && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) &&
		r.Subresource != "exec" && r.Subresource != "proxy"
}

// auditEvent holds the fields of an audit.k8s.io/v1 Event that matter here. The real type would bring in k8s.io/apiserver.
type auditEvent struct {
	Stage, Verb, RequestURI  string
	RequestReceivedTimestamp time.Time
	ObjectRef                *struct{ APIGroup, Resource, Subresource, Namespace, Name string }
	ResponseStatus           metav1.Status
	Annotations              map[string]string
}

func (e auditEvent) request() Request {
	path, _, _ := strings.Cut(e.RequestURI, "?")
	r := Request{Right: cluster.Right{Verb: e.Verb, Resource: path}, Time: e.RequestReceivedTimestamp, Code: int(e.ResponseStatus.Code)}
	if ref := e.ObjectRef; ref != nil {
		r.Right = cluster.Right{Verb: e.Verb, Group: ref.APIGroup, Resource: ref.Resource, Subresource: ref.Subresource, Namespace: ref.Namespace, Name: ref.Name}
	}
	if r.Code == http.StatusForbidden {
		r.Refusal, r.deniedByRBAC = e.ResponseStatus.Message, e.Annotations["authorization.k8s.io/decision"] == "forbid"
	}
	return r
}

// requestLog follows the audit log.
type requestLog struct {
	path string

	mu       sync.Mutex
	offset   int64
	requests []Request
}

func (l *requestLog) since(start time.Time) (found []Request, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.catchUp(); err != nil {
		return nil, fmt.Errorf("reading the operator's requests: %w", err)
	}
	for _, request := range l.requests {
		if !request.Time.Before(start) {
			found = append(found, request)
		}
	}
	return found, nil
}

func (l *requestLog) catchUp() error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(l.offset, io.SeekStart); err != nil {
		return err
	}
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // A line that is still being written is read again next time.
			return nil
		}
		var event auditEvent
		if err := errors.Join(err, json.Unmarshal(line, &event)); err != nil {
			return err
		}
		l.offset += int64(len(line))
		// A watch is logged when it starts, and again when it ends.
		if (event.Verb == "watch") == (event.Stage == "ResponseStarted") {
			l.requests = append(l.requests, event.request())
		}
	}
}

// Requests returns the requests that the operator has made since a time, in the order in which they were answered.
func (o *Operator) Requests(since time.Time) ([]Request, error) { return o.requests.since(since) }

// AwaitIdle waits until the operator has done no work for the quiet time, or until the limit.
func (o *Operator) AwaitIdle(ctx context.Context, quiet, limit time.Duration) {
	// An operator that polls is never idle, and that is no error.
	_ = await(ctx, limit, func() error {
		requests, err := o.Requests(time.Now().Add(-quiet))
		if slices.ContainsFunc(requests, Request.isWork) {
			return errors.New("it is still at work")
		}
		return err
	})
}

// WatchedNamespaces returns the namespaces in which the operator has listed or watched a resource. If all is true,
// it did so across the cluster. If there are none and all is false, it has not looked at the resource.
func (o *Operator) WatchedNamespaces(resource schema.GroupResource) (namespaces []string, all bool, err error) {
	requests, err := o.Requests(time.Time{})
	for _, request := range requests {
		if request.groupResource() == resource && request.observes() {
			namespaces = append(namespaces, request.Namespace)
		}
	}
	if slices.Contains(namespaces, "") {
		return nil, true, err
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces))), false, err
}

func (r Request) observes() bool { return r.succeeded() && (r.Verb == "list" || r.Verb == "watch") }
