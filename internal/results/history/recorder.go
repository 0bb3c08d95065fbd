package history

import (
	"context"
	"sync"
	"time"

	"github.com/operator-chaos/operator-chaos/reports"
)

// Recorder writes to the user's history in the background, so that a slow disk
// or another process never delays a fault or its revert. It is safe for concurrent use.
type Recorder struct {
	warn   func(error)
	warned sync.Once

	mu      sync.Mutex
	pending []entry
	// drained is closed once nothing is pending. It is nil while nothing is being written.
	drained chan struct{}
}

// NewRecorder returns a Recorder that opens no file until it has something to write. It keeps working after errors,
// and passes only the first one to warn.
func NewRecorder(warn func(error)) *Recorder { return &Recorder{warn: warn} }

// Transition records that a fault has entered a state just now.
func (r *Recorder) Transition(transition reports.Transition) {
	r.add(entry{Transition: &transition, At: time.Now()})
}

// Result records the outcome of a run on the cluster at server.
func (r *Recorder) Result(server string, result reports.Result) {
	r.add(entry{Result: &result, Server: server})
}

// Probe makes a write that changes nothing, and waits for it. A history that is full or read-only is then warned of
// at once.
func (r *Recorder) Probe() {
	r.add(entry{})
	r.Flush()
}

// Flush waits until all that was recorded has been written or queued, or has failed.
func (r *Recorder) Flush() {
	r.mu.Lock()
	drained := r.drained
	r.mu.Unlock()
	if drained != nil {
		<-drained
	}
}

func (r *Recorder) add(e entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, e)
	if r.drained == nil {
		r.drained = make(chan struct{})
		go r.drain()
	}
}

func (r *Recorder) drain() {
	for batch := r.take(); len(batch) > 0; batch = r.take() {
		if err := writeOrQueue(context.Background(), batch); err != nil {
			r.warned.Do(func() { r.warn(err) })
		}
	}
}

func (r *Recorder) take() (batch []entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	batch, r.pending = r.pending, nil
	if len(batch) == 0 {
		close(r.drained)
		r.drained = nil
	}
	return batch
}
