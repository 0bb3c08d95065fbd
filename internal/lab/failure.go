package lab

import (
	"errors"
	"fmt"
	"strings"
)

// Reason says what kind of Failure it is.
type Reason string

// The ways in which a project can fail with no fault at all.
const (
	BadManifest    Reason = "BadManifest"
	SampleRejected Reason = "SampleRejected"
	BuildFailed    Reason = "BuildFailed"
	Exited         Reason = "Exited"
	Denied         Reason = "Denied"
	NotReady       Reason = "NotReady"
	NeverSettles   Reason = "NeverSettles"
)

// Failure is an error for which the operator or its manifests are to blame, and not the lab.
type Failure struct {
	Reason  Reason
	Message string
	// Requests holds the requests that were denied, or the write that keeps being repeated.
	Requests []Request
	// Log holds the last lines of the operator, or of the compiler. They are indented, and Secrets' values are masked.
	Log string
	// Notes holds the lab's notes if Start failed. They often explain the failure.
	Notes []string
}

func fail(reason Reason, format string, args ...any) *Failure {
	return &Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (f *Failure) Error() string {
	if strings.TrimSpace(f.Log) == "" {
		return f.Message
	}
	return f.Message + "\nIts log ends:\n" + f.Log
}

func isFailure(err error) bool { return errors.As(err, new(*Failure)) }
