package observe

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

const (
	pollInterval = 500 * time.Millisecond
	largestBody  = 1 << 20
	// pollLag is the longest that an answer stays unread while the watches are silent.
	pollLag = 20 * time.Millisecond
)

// poller makes one http check again and again. Like a watch, its state changes only when the Observer takes an answer.
type poller struct {
	client  *cluster.Client
	check   experiments.Check
	index   int
	address address
	// backend is the check's Pod or Service as it was at the start, if that could be read.
	backend *unstructured.Unstructured
	// successor, if set, is the pod that has replaced the one that the check names.
	successor atomic.Pointer[string]

	answers  chan answer
	last     answer
	recorded *trace.Fact
}

type answer struct {
	asked, at time.Time
	failure   *trace.Fact
	// err says that the check could not be made, which is no failure of the check.
	err error
}

func newPoller(client *cluster.Client, c experiments.Check, index int) *poller {
	at := address{url: c.URL, namespace: c.Namespace, pod: c.Pod, service: c.Service, scheme: c.Scheme, port: c.Port, path: c.Path}
	return &poller{client: client, check: c, index: index, address: at, answers: make(chan answer, 64)}
}

func (p *poller) run(ctx context.Context) {
	for cluster.Sleep(ctx, pollInterval) {
		select {
		case p.answers <- p.ask(ctx):
		case <-ctx.Done():
		}
	}
}

func (p *poller) ask(ctx context.Context) answer {
	at, asked := p.address, time.Now()
	at.pod = *cmp.Or(p.successor.Load(), &at.pod)
	page, failure, err := at.fetch(ctx, p.client, largestBody)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return answer{asked: asked, at: time.Now(), err: fmt.Errorf("%s %w", at, err)}
	}
	return answer{asked: asked, at: time.Now(), failure: cmp.Or(failure, p.mismatch(page))}
}

// mismatch never quotes the body, which could be anything.
func (p *poller) mismatch(page page) *trace.Fact {
	switch want := p.check.ExpectedStatus; {
	case want == 0 && (page.status < http.StatusOK || page.status >= http.StatusMultipleChoices):
		return trace.WrongStatus.With(strconv.Itoa(page.status), "2xx")
	case want != 0 && page.status != want:
		return trace.WrongStatus.With(strconv.Itoa(page.status), strconv.Itoa(want))
	case bytes.Contains(page.body, []byte(p.check.BodyContains)):
		return nil
	case page.cut:
		return trace.LongBodyLacks.With(p.check.BodyContains)
	}
	return trace.BodyLacks.With(p.check.BodyContains)
}

// accept drops an answer that a later request has overtaken.
func (p *poller) accept(a answer) {
	if a.err != nil {
		a.failure = p.last.failure
	}
	if !a.asked.Before(p.last.asked) {
		p.last = a
	}
}

// Follow turns each http check on a pod that came back under another name to that pod.
func (o *Observer) Follow(renamed map[cluster.Ref]string) {
	for _, p := range o.pollers {
		if name := renamed[p.address.ref()]; name != "" && p.address.pod != "" {
			p.successor.Store(&name)
		}
	}
}

// nextUpdate is the Mirror's Next, with the answers of http checks among its updates.
func (o *Observer) nextUpdate(ctx context.Context, until time.Time) (cluster.Update, bool) {
	for len(o.pollers) > 0 && ctx.Err() == nil {
		for _, p := range o.pollers {
			select {
			case a := <-p.answers:
				p.accept(a)
				return cluster.Update{At: a.at}, true
			default:
			}
		}
		if time.Until(until) < pollLag {
			break
		}
		if update, ok := o.mirror.Next(ctx, time.Now().Add(pollLag)); ok {
			return update, true
		}
	}
	return o.mirror.Next(ctx, until)
}

func (o *Observer) newAnswers() map[int]*trace.Fact {
	answers := map[int]*trace.Fact{}
	for _, p := range o.pollers {
		if !reflect.DeepEqual(p.recorded, p.last.failure) {
			p.recorded, answers[p.index] = p.last.failure, p.last.failure
		}
	}
	return answers
}

// askAll makes every http check now, since a request that hangs looks like one that has nothing new to say.
func (o *Observer) askAll(ctx context.Context) {
	var group sync.WaitGroup
	for _, p := range o.pollers {
		group.Go(func() { p.accept(p.ask(ctx)) })
	}
	group.Wait()
}

// pollError says why an http check cannot be made at present.
func (o *Observer) pollError() (err error) {
	for _, p := range o.pollers {
		err = cmp.Or(err, p.last.err)
	}
	return err
}

func (o *Observer) startPolling(ctx context.Context) error {
	o.askAll(ctx)
	if err := o.pollError(); err != nil {
		return fmt.Errorf("cannot check the steady state: %w", err)
	}
	polling, stop := context.WithCancel(context.WithoutCancel(ctx))
	o.stopPolling = stop
	for _, p := range o.pollers {
		if ref := p.address.backend(); ref.Name != "" && len(o.plan) > 0 {
			p.backend, _ = o.client.Find(ctx, ref)
		}
		go p.run(polling)
	}
	return nil
}
