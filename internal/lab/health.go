package lab

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// shortestMasked keeps values such as "true" or "admin" from being masked all over a log.
const shortestMasked = 6

// admissionDenials are the messages with which the API server refuses a write for want of a right other than the write's own.
var admissionDenials = []string{
	"cannot set blockOwnerDeletion", "cannot set an ownerRef", "attempting to grant RBAC permissions not currently held",
}

// Check returns a *Failure if the operator has exited by itself, or if its latest run was denied a right that it still lacks.
func (o *Operator) Check(ctx context.Context) error {
	r := o.current.Load()
	hasExited := r.hasEnded() && !r.endedByUs.Load()
	denied, err := o.denials(ctx, r)
	if err != nil {
		return err
	}
	var exit string
	if hasExited {
		exit = fmt.Sprintf("exited (%v)", cmp.Or(r.Wait(), errors.New("exit status 0")))
	}
	switch {
	case len(denied) > 0:
		return o.withLog(o.deniedFailure(denied, exit))
	case hasExited:
		return o.withLog(fail(Exited, "the operator %s", exit))
	}
	return nil
}

func (o *Operator) deniedFailure(denied []Request, exit string) *Failure {
	failure := fail(Denied, "the operator lacks a right")
	if exit != "" {
		failure.Message += ", and has " + exit
	}
	failure.Message += fmt.Sprintf(". Its roles do not let %s do this:", o.User())
	failure.Requests = denied
	for _, request := range denied {
		failure.Message += "\n    " + request.String()
		if !request.deniedByRBAC {
			failure.Message += ": " + strings.Join(strings.Fields(request.Refusal), " ")
		}
	}
	return failure
}

// denials returns the first denied request for each right that has not been granted since.
func (o *Operator) denials(ctx context.Context, r *run) (denied []Request, err error) {
	requests, err := o.Requests(r.startedAt)
	if err != nil {
		return nil, err
	}
	for _, request := range requests {
		isSame := func(earlier Request) bool { return earlier.Right == request.Right }
		if request.succeeded() {
			denied = slices.DeleteFunc(denied, isSame)
		} else if request.lackedRight() && !slices.ContainsFunc(denied, isSame) {
			denied = append(denied, request)
		}
	}
	var rights []cluster.Right
	for _, request := range denied {
		rights = append(rights, request.Right)
	}
	missing, err := o.asOperator.MissingRights(ctx, rights)
	return slices.DeleteFunc(denied, func(request Request) bool { return request.deniedByRBAC && !slices.Contains(missing, request.Right) }), err
}

// lackedRight is false for other causes of a 403, such as a quota, a webhook, or a namespace that is being deleted.
func (r Request) lackedRight() bool {
	return r.deniedByRBAC || slices.ContainsFunc(admissionDenials, func(message string) bool { return strings.Contains(r.Refusal, message) })
}

// AwaitQuiet returns when the operator has made no write for the quiet time, counted from this call at the earliest.
// It returns a *Failure if Check does, or if the operator is still writing after the limit.
func (o *Operator) AwaitQuiet(ctx context.Context, quiet, limit time.Duration) error {
	began := time.Now()
	errWriting := errors.New("it is still writing")
	var writes []Request
	err := await(ctx, max(limit, quiet), func() error {
		if err := o.Check(ctx); err != nil {
			return err
		}
		requests, err := o.Requests(began)
		writes = slices.DeleteFunc(requests, func(r Request) bool { return !r.IsWrite() })
		if time.Since(began) < quiet || len(writes) > 0 && time.Since(writes[len(writes)-1].Time) < quiet {
			return cmp.Or(err, errWriting)
		}
		return err
	})
	if !errors.Is(err, errWriting) || len(writes) == 0 {
		return err
	}
	counts := map[cluster.Right]int{}
	for _, write := range writes {
		counts[write.Right]++
	}
	commonest := slices.MaxFunc(writes, func(a, b Request) int { return counts[a.Right] - counts[b.Right] })
	failure := fail(NeverSettles, "the operator never settles: it made %s in %s, and %d of them were to %s",
		phrase.Count(len(writes), "write"), phrase.Duration(time.Since(began)), counts[commonest.Right], commonest)
	failure.Requests = []Request{commonest}
	return o.withLog(failure)
}

// LogTail returns the last lines of the latest run, indented. Its token and the values that it got from Secrets are masked.
func (o *Operator) LogTail() string { return o.masked(o.current.Load().LogTail()) }

// Panics returns the log's lines about panics that the operator has recovered from, in the words of client-go and controller-runtime.
func (o *Operator) Panics() (lines []string) {
	// A log that cannot be read shows no panic.
	log, _ := os.ReadFile(o.LogPath())
	for line := range bytes.Lines(log) {
		if bytes.Contains(line, []byte("Observed a panic")) {
			lines = append(lines, o.masked(string(bytes.TrimSpace(line))))
		}
	}
	return lines
}

func (o *Operator) masked(tail string) string {
	for _, value := range o.current.Load().container.SecretValues() {
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); len(line) >= shortestMasked {
				tail = strings.ReplaceAll(tail, line, "***")
			}
		}
	}
	return withoutSecrets(tail, o.project.Samples...)
}

func (o *Operator) withLog(failure *Failure) *Failure {
	failure.Log = o.LogTail()
	return failure
}
