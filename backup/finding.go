package backup

import (
	"time"

	"github.com/operator-chaos/operator-chaos/reports"
)

// State is what sort of thing a Finding is.
type State string

// The states of a Finding.
const (
	// Live is a journal that a process is working on.
	Live State = "Live"
	// Held is an active fault that `create` left in force, within its ttl.
	Held State = "Held"
	// Expired is a fault past its ttl.
	Expired State = "Expired"
	// Orphan is an abandoned backup: the journal of a run that died.
	Orphan State = "Orphan"
	// Kept is the backup of an object that came back with other data.
	Kept State = "Kept"
	// Unreadable is a journal that is damaged, in a newer format, or not to be trusted.
	Unreadable State = "Unreadable"
	// Leftover is a Lease or a part that belongs to no journal.
	Leftover State = "Leftover"
)

// Action is what was done about a Finding, or in a dry run what would be.
type Action string

// The actions on a Finding.
const (
	// Restored means that objects were put back, and the journal was then removed.
	Restored Action = "Restored"
	// Removed means that there was nothing to put back, and the journal was removed.
	Removed Action = "Removed"
	// Left means that the journal was not touched.
	Left Action = "Left"
	// Incomplete means that not everything could be put back, so the journal stays.
	Incomplete Action = "Incomplete"
	// Dropped means that the journal was deleted without being reverted.
	Dropped Action = "Dropped"
)

// Finding is one journal, and what was done about it.
type Finding struct {
	UID        string         `json:"uid"`
	Experiment string         `json:"experiment,omitempty"`
	Type       string         `json:"type,omitempty"`
	Target     reports.Object `json:"target,omitzero"`
	// Namespace and Name are those of the journal's Secret.
	Namespace string           `json:"namespace"`
	Name      string           `json:"name"`
	CreatedAt time.Time        `json:"createdAt,omitzero"`
	ExpiresAt time.Time        `json:"expiresAt,omitzero"`
	State     State            `json:"state"`
	Action    Action           `json:"action"`
	Restored  []reports.Object `json:"restored,omitempty"`
	Notes     []string         `json:"notes,omitempty"`
	// Command applies the backup, if that was kept because something is not as it was.
	Command string `json:"command,omitempty"`
	// Untrusted says that it was not reverted only because it is stored outside the backup namespace.
	Untrusted bool `json:"untrusted,omitempty"`
}

// Unfinished reports whether the cluster may still not be as it was, while no process is reverting it.
func (f Finding) Unfinished() bool {
	return f.Action == Incomplete || f.State == Unreadable && f.Action == Left
}

// Survey is what was found in a cluster.
type Survey struct {
	Findings []Finding `json:"findings"`
	// Notes says where the caller could not look.
	Notes []string `json:"notes,omitempty"`
}
