package reports

import (
	"encoding/json"
	"slices"
)

// Code identifies a type of violation. docs/rubric.md describes each one.
type Code string

// The rubric's codes.
const (
	NotRecreated           Code = "NotRecreated"
	NotRepaired            Code = "NotRepaired"
	NotRecovered           Code = "NotRecovered"
	NotCleanedUp           Code = "NotCleanedUp"
	StuckTerminating       Code = "StuckTerminating"
	SpecDrift              Code = "SpecDrift"
	BrokenReference        Code = "BrokenReference"
	OperatorCrashLoop      Code = "OperatorCrashLoop"
	DependentsNotRecovered Code = "DependentsNotRecovered"
	Duplicated             Code = "Duplicated"
	LeftBehind             Code = "LeftBehind"
	Unstable               Code = "Unstable"
	CollateralDamage       Code = "CollateralDamage"
	DataRegenerated        Code = "DataRegenerated"
	MetadataDrift          Code = "MetadataDrift"
	SlowRecovery           Code = "SlowRecovery"
	ExcessiveReconciles    Code = "ExcessiveReconciles"
	// Only an audit finds these.
	BadStart        Code = "BadStart"
	Destroyed       Code = "Destroyed"
	NeedlessRollout Code = "NeedlessRollout"
)

// Verdict returns the verdict that a violation with this code leads to.
func (c Code) Verdict() Verdict {
	if slices.Contains([]Code{CollateralDamage, DataRegenerated, MetadataDrift, SlowRecovery, ExcessiveReconciles}, c) {
		return Degraded
	}
	return Failed
}

// Violation is one way in which the operator broke its contract.
type Violation struct {
	Code    Code         `json:"code"`
	Message string       `json:"message"`
	Hint    string       `json:"hint"`
	Diff    []Difference `json:"diff,omitempty"`
	// Cause is the same in all violations that one change to the operator would mend. It is empty if it is not known.
	Cause string `json:"cause,omitempty"`
	// Advisory says why a scan's violation is often intended. An advisory does not fail the scan.
	Advisory string `json:"advisory,omitempty"`
	// Accepted is set if an accept file covers the violation.
	Accepted *Acceptance `json:"accepted,omitempty"`
}

// Acceptance is what an accept file says of a violation.
type Acceptance struct {
	Reason string `json:"reason,omitempty"`
	// Expires is the last day on which the violation is accepted, as YYYY-MM-DD.
	Expires string `json:"expires,omitempty"`
}

// String returns text such as "accepted until 2027-03-01: fixed upstream".
func (a Acceptance) String() string {
	text := "accepted"
	if a.Expires != "" {
		text += " until " + a.Expires
	}
	if a.Reason != "" {
		text += ": " + a.Reason
	}
	return text
}

// Counts reports whether the violation is held against the operator.
func (v Violation) Counts() bool { return v.Advisory == "" && v.Accepted == nil }

// Difference is one field that is not as it was. Before and After are JSON
// values, null for an absent field. A Secret's values are never in them.
type Difference struct {
	Path   string          `json:"path"`
	Before json.RawMessage `json:"before"`
	After  json.RawMessage `json:"after"`
}

// A result with violations counts as one of these if none of them is held against the operator. They are never its Verdict.
const (
	Accepted Verdict = "Accepted"
	Advisory Verdict = "Advisory"
)

// CountsAs returns the verdict without the accepted violations and the advisories. Totals and exit codes go by it.
func (r Result) CountsAs() Verdict {
	if !r.Verdict.Fails() || !slices.ContainsFunc(r.Violations, func(v Violation) bool { return !v.Counts() }) {
		return r.Verdict
	}
	// The worst violation comes first.
	if i := slices.IndexFunc(r.Violations, Violation.Counts); i >= 0 {
		return r.Violations[i].Code.Verdict()
	}
	if slices.ContainsFunc(r.Violations, func(v Violation) bool { return v.Accepted != nil }) {
		return Accepted
	}
	return Advisory
}

// Fails reports whether the verdict is Failed or Degraded.
func (v Verdict) Fails() bool { return v == Failed || v == Degraded }
