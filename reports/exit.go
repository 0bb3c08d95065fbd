package reports

// These are the exit codes. A suite exits with the highest code among its results.
const (
	// ExitOK means that nothing is wrong.
	ExitOK = 0
	// ExitFailed means that the operator was judged Failed or Degraded.
	ExitFailed = 1
	// ExitRefused means that an experiment was invalid or refused, and changed nothing.
	ExitRefused = 2
	// ExitInconclusive means that a run was Inconclusive or interrupted, or that the cluster could not be used.
	ExitInconclusive = 3
	// ExitIncomplete means that the cluster is not back as it was.
	ExitIncomplete = 4
)

// ExitCode returns the highest exit code of the results. A Degraded result counts as passed only if failOn is
// Failed. Accepted violations and advisories always do.
func (r Report) ExitCode(failOn Verdict) int {
	code := ExitOK
	for i := range r.Results {
		code = max(code, r.Results[i].exitCode(failOn))
	}
	return code
}

func (r *Result) exitCode(failOn Verdict) int {
	switch verdict := r.CountsAs(); {
	case r.Revert == Incomplete:
		return ExitIncomplete
	case r.Interrupted:
		return ExitInconclusive
	case verdict == Resilient, verdict == Skipped, verdict == Accepted, verdict == Advisory,
		verdict == Refused && r.Scanned,
		verdict == Degraded && failOn == Failed:
		return ExitOK
	case verdict.Fails():
		return ExitFailed
	case verdict == Refused:
		return ExitRefused
	default:
		return ExitInconclusive
	}
}
