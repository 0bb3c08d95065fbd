package audit

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab"
)

const (
	idlePeriod     = time.Second
	longestBacklog = 30 * time.Second
)

// wave is a group of copies that are used side by side. They make their faults at the same moment, because
// the making of one copy could wake the operator for all, and they share one restart of the operator.
type wave struct {
	*auditor
	size int
	// earlierPanics counts those that the operator logged before this wave.
	earlierPanics int

	ctx context.Context
	end context.CancelCauseFunc
	// unguard ends the watch for the operator's exit.
	unguard func()

	mu        sync.Mutex
	remaining int
	meeting   *meeting
}

// meeting is a step that all copies of a wave take together.
type meeting struct {
	action  scenario.Action
	arrived int
	over    chan struct{}
}

// newWave removes the last wave's copies, and starts the operator again if it is not running.
func (a *auditor) newWave(ctx context.Context, size int) (*wave, error) {
	w := &wave{auditor: a, size: size, remaining: size}
	if err := a.clear(ctx, w.isSolo()); err != nil {
		return nil, err
	}
	w.earlierPanics = len(a.lab.Operator().Panics())
	return w, nil
}

// isSolo reports whether the wave has one copy, which then gets all that the operator makes.
func (w *wave) isSolo() bool { return w.size == 1 }

func (a *auditor) clear(ctx context.Context, thoroughly bool) error {
	old, wasDown := a.inUse, !a.isOperatorRunning()
	a.inUse = nil
	if wasDown {
		// Its webhooks and finalizers may be needed. If a copy makes it crash again, that is removed without it.
		_ = a.startOperator(ctx)
	}
	errs := make([]error, len(old))
	var removing sync.WaitGroup
	for i, c := range old {
		c.unfollow()
		removing.Go(func() {
			switch {
			case !a.isOperatorRunning():
				errs[i] = c.purge(ctx, 0)
			case wasDown || thoroughly || c.wave.isSolo():
				errs[i] = c.purge(ctx, a.timeoutFor(c.subject))
			default:
				// A copy that stays is in nobody's way.
				_ = a.delete(ctx, c.resource)
			}
		})
	}
	removing.Wait()
	if !a.isOperatorRunning() {
		return a.startOperator(ctx)
	}
	return errors.Join(errs...)
}

func (a *auditor) isOperatorRunning() bool {
	select {
	case <-a.lab.Operator().Exited():
		return false
	default:
		return true
	}
}

// startOperator goes on if it only lacks a right. It did not need that at first, so a fault led to it, and that trial shows the harm.
func (a *auditor) startOperator(ctx context.Context) error {
	err := a.lab.Operator().Start(ctx)
	if failure, ok := errors.AsType[*lab.Failure](err); ok && failure.Reason == lab.Denied && a.isOperatorRunning() {
		return nil
	}
	return err
}

// run calls work once for each of the wave's copies. If the operator exits, the context ends and run returns why.
func (w *wave) run(ctx context.Context, work func(ctx context.Context, i int)) (crash executor.Crash) {
	w.ctx, w.end = context.WithCancelCause(ctx)
	defer w.end(nil)
	w.guard()
	var running sync.WaitGroup
	for i := range w.size {
		running.Go(func() {
			defer w.leave()
			work(w.ctx, i)
		})
	}
	running.Wait()
	w.unguard()
	crash, _ = errors.AsType[executor.Crash](context.Cause(w.ctx))
	return crash
}

func (w *wave) guard() {
	operator, exited := w.lab.Operator(), w.lab.Operator().Exited()
	ctx, cancel := context.WithCancel(w.ctx)
	var guarding sync.WaitGroup
	guarding.Go(func() {
		select {
		case <-exited:
			w.crash(operator.Check(w.ctx))
		case <-ctx.Done():
		}
	})
	w.unguard = func() {
		cancel()
		guarding.Wait()
	}
}

// endIfDenied spares a run with no fault from waiting for what the operator has no right to make.
func (w *wave) endIfDenied(ctx context.Context) {
	// A right that is missing only once may be on its way, as one from an aggregated ClusterRole is.
	for denied := false; cluster.Sleep(ctx, time.Second); {
		err := w.lab.Operator().Check(ctx)
		if denied {
			w.crash(err)
		}
		denied = err != nil
	}
}

func (w *wave) crash(err error) {
	if err != nil && w.ctx.Err() == nil {
		w.end(executor.Crash(err.Error()))
	}
}

// gather returns when all copies have asked for the action, and it has been done once for all of them.
func (w *wave) gather(ctx context.Context, action scenario.Action) error {
	w.mu.Lock()
	if w.meeting == nil {
		w.meeting = &meeting{action: action, over: make(chan struct{})}
	}
	meeting := w.meeting
	meeting.arrived++
	w.holdIfComplete()
	w.mu.Unlock()
	select {
	case <-meeting.over:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (w *wave) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remaining--
	w.holdIfComplete()
}

func (w *wave) holdIfComplete() {
	meeting := w.meeting
	if meeting == nil || meeting.arrived < w.remaining || w.ctx.Err() != nil {
		return
	}
	if meeting.action != scenario.StartOperator {
		// A copy can look calm while a reconcile of it still waits in the queue, and that would repair the fault.
		w.lab.Operator().AwaitIdle(w.ctx, idlePeriod, min(longestBacklog, time.Duration(w.size+2)*idlePeriod))
	}
	switch meeting.action {
	case scenario.StopOperator:
		w.unguard()
		// It is idle, so it has nothing to finish, and a kill takes no grace period.
		w.lab.Operator().Kill()
	case scenario.StartOperator:
		w.crash(w.startOperator(w.ctx))
		w.guard()
	}
	w.meeting = nil
	close(meeting.over)
}

// preparationLimit allows for an operator that makes one copy after the other.
func (w *wave) preparationLimit(s *subject) time.Duration {
	return w.referenceLimit() + time.Duration(w.size)*max(time.Second, s.slowest)
}
