package refoperator

import (
	"sync"
	"time"
)

type objectKey struct{ namespace, kind, name string }

// record is what the operator remembers of one owned object until it restarts.
type record struct {
	panicked bool
	// creating is true if the next create event comes from the operator's own create.
	creating      bool
	terminatingAt time.Time
	deletedAt     time.Time
	recreatedAt   time.Time
	recovery      time.Duration
}

type history struct {
	mu      sync.Mutex
	records map[objectKey]record
}

func (h *history) get(key objectKey) record {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.records[key]
}

// update changes a record and returns the result.
func (h *history) update(key objectKey, change func(*record)) record {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := h.records[key]
	change(&r)
	h.records[key] = r
	return r
}

func setOnce(t *time.Time) {
	if t.IsZero() {
		*t = time.Now()
	}
}
