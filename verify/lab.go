package verify

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/reports"
)

// labFacts is what only the trace of a trial says.
type labFacts struct {
	claimed, crashed string
	aliases          []string
}

func (f *labFacts) add(e trace.Event) {
	switch {
	case e.Claimed != "":
		f.claimed = e.Claimed
	case e.Crashed != "":
		f.crashed = e.Crashed
	case e.Aliases != nil:
		f.aliases = e.Aliases
	}
}

// aboutFiles matches the end of a hint that only the author of an experiment file can follow.
var aboutFiles = regexp.MustCompile(`; [^;]*(hypothesis\.|--diagnose|kubectl logs).*`)

// complete adds the facts to a trial's result.
func (f *labFacts) complete(result *reports.Result) {
	if f.crashed != "" {
		crash := reports.Violation{Code: reports.OperatorCrashLoop, Message: f.crashed, Cause: "the operator crashes", Hint: "treat what is missing or wrong as a state to repair: return an error and requeue"}
		result.Reason, result.Interrupted, result.Recovery, result.RecoverySeconds = "", false, "", nil
		score(result, append([]reports.Violation{crash}, result.Violations...))
	}
	if f.claimed != "" && result.CountsAs() == reports.Failed {
		result.Notes = append(slices.Clip(result.Notes), "its status still says "+f.claimed+", for its current generation")
	}
	result.Violations = slices.Clone(result.Violations)
	for i, v := range result.Violations {
		result.Violations[i].Hint = aboutFiles.ReplaceAllString(v.Hint, "")
	}
	// A name can be in any text of a result, and has no character that JSON escapes.
	encoded, _ := json.Marshal(result)
	var renamed reports.Result
	if json.Unmarshal([]byte(strings.NewReplacer(f.aliases...).Replace(string(encoded))), &renamed) == nil {
		*result = renamed
	}
	result.GeneratedName = false
}
