package lab

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

const (
	// watchPause is how long after its last new watch an operator is taken to have started all of them.
	watchPause = 200 * time.Millisecond
	// denialGrace lets a right arrive that an aggregated ClusterRole, or the operator itself, is about to grant.
	denialGrace  = time.Second
	probeTimeout = 2 * time.Second
)

func (o *Operator) awaitReady(ctx context.Context, r *run) error {
	err := await(ctx, o.lab.opts.ReadyTimeout, func() error {
		err := o.Check(ctx)
		if failure, ok := errors.AsType[*Failure](err); ok && !r.hasEnded() && time.Since(failure.Requests[0].Time) < denialGrace {
			return errors.New(failure.Message)
		}
		if err != nil {
			return err
		}
		if r.endedByUs.Load() {
			return fail(NotReady, "the operator was stopped before it was ready")
		}
		if err := o.checkWatches(r); err != nil {
			return err
		}
		probeCtx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		return cmp.Or(o.checkWebhooks(probeCtx, r), o.checkProbe(probeCtx, r))
	})
	if err == nil || isFailure(err) || ctx.Err() != nil {
		return err
	}
	return o.withLog(fail(NotReady, "the operator is not ready after %s: %v", phrase.Duration(o.lab.opts.ReadyTimeout), err))
}

func (o *Operator) checkWatches(r *run) error {
	requests, err := o.Requests(r.startedAt)
	if err != nil {
		return err
	}
	if len(requests) == 0 {
		return errors.New("it has made no request to the API server")
	}
	seen, observesOwn := sets.New[cluster.Right](), false
	for _, request := range requests {
		if !request.observes() || seen.Has(request.Right) {
			continue
		}
		seen.Insert(request.Right)
		if time.Since(request.Time) < watchPause {
			return errors.New("it is still starting new watches")
		}
		observesOwn = observesOwn || slices.Contains(o.lab.plan.customGroups, request.Group)
	}
	if !observesOwn {
		return errors.New("it has neither listed nor watched any of its custom resources")
	}
	return nil
}
