package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"iter"
	"time"

	"github.com/operator-chaos/operator-chaos/reports"
)

// Fault is the record of one fault.
type Fault struct {
	UID        string         `json:"uid"`
	Server     string         `json:"server"`
	Experiment string         `json:"experiment"`
	Type       string         `json:"type"`
	Target     reports.Object `json:"target"`
	ExpiresAt  time.Time      `json:"expiresAt,omitzero"`
	// Transitions is sorted oldest first. A stored fault has at least one.
	Transitions []Transition `json:"transitions"`
}

// Transition is the moment at which a fault entered a state.
type Transition struct {
	State  reports.FaultState `json:"state"`
	At     time.Time          `json:"at"`
	Reason string             `json:"reason,omitempty"`
}

// Latest returns the last transition of a stored fault.
func (f Fault) Latest() Transition { return f.Transitions[len(f.Transitions)-1] }

func addTransition(ctx context.Context, tx *sql.Tx, t reports.Transition, at time.Time) error {
	// A leftover Lease or an unreadable journal gives us only a UID. That is enough to update a record, but not to
	// create one.
	if t.Type != "" || t.Target.Kind != "" {
		if _, err := tx.ExecContext(ctx, `INSERT INTO faults VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET expires_at = max(expires_at, excluded.expires_at)`,
			t.UID, t.Server, t.Experiment, t.Type, t.Target.APIVersion, t.Target.Kind, t.Target.Namespace, t.Target.Name, formatTime(at), formatTime(t.ExpiresAt)); err != nil {
			return err
		}
	}
	// Skip a transition that repeats the one before it, because `clean --watch` reports the same error on every pass,
	// and a queued transition may be written twice.
	_, err := tx.ExecContext(ctx, `INSERT INTO transitions SELECT uid, ?2, ?3, ?4 FROM faults WHERE uid = ?1
		AND (?3, ?4) NOT IN (SELECT state, reason FROM transitions WHERE uid = ?1 AND at <= ?2 ORDER BY at DESC, rowid DESC LIMIT 1)`,
		t.UID, formatTime(at), string(t.State), t.Reason)
	return err
}

// Fault returns the fault with the UID, or nil.
func (h *History) Fault(ctx context.Context, uid string) (*Fault, error) {
	for fault, err := range h.faults(ctx, conditions{[]string{"uid = ?"}, []any{uid}}) {
		if err != nil {
			return nil, err
		}
		return &fault, nil
	}
	return nil, nil
}

// faults yields the matching faults, newest first. Writers are blocked until the loop ends.
func (h *History) faults(ctx context.Context, c conditions) iter.Seq2[Fault, error] {
	query := `SELECT uid, server, experiment, type, api_version, kind, namespace, name, expires_at,
		(SELECT json_group_array(json_object('state', state, 'at', at, 'reason', reason) ORDER BY at, rowid) FROM transitions WHERE uid = faults.uid)
		FROM faults` + c.where() + ` ORDER BY recorded_at DESC`
	return func(yield func(Fault, error) bool) {
		rows, err := h.db.QueryContext(ctx, query, c.values...)
		if err != nil {
			yield(Fault{}, h.wrapError(err))
			return
		}
		defer rows.Close()
		for rows.Next() {
			fault, err := scanFault(rows)
			if err != nil {
				yield(Fault{}, h.wrapError(err))
				return
			}
			if len(fault.Transitions) > 0 && !yield(fault, nil) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(Fault{}, h.wrapError(err))
		}
	}
}

func scanFault(rows *sql.Rows) (f Fault, err error) {
	var expires, transitions []byte
	t := &f.Target
	if err := rows.Scan(&f.UID, &f.Server, &f.Experiment, &f.Type, &t.APIVersion, &t.Kind, &t.Namespace, &t.Name, &expires, &transitions); err != nil {
		return f, err
	}
	if len(expires) > 0 {
		if err := f.ExpiresAt.UnmarshalText(expires); err != nil {
			return f, err
		}
	}
	err = json.Unmarshal(transitions, &f.Transitions)
	return f, err
}
