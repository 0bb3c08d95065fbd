// Package phrase formats durations, counts, objects and verdicts, so that every output format words them the same
// way.
package phrase

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/ui/plainjson"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
)

// Seconds formats a duration to about three digits: 18ms, 1.25s, 60s.
func Seconds(seconds float64) string {
	switch size := math.Abs(seconds); {
	case size == 0:
		return "0s"
	case size < 0.00995:
		return rounded(seconds*1000, 10) + "ms"
	case size < 0.9995:
		return rounded(seconds*1000, 1) + "ms"
	case size < 10:
		return rounded(seconds, 100) + "s"
	case size < 100:
		return rounded(seconds, 10) + "s"
	case size < 1e9:
		return rounded(seconds, 1) + "s"
	default:
		return strconv.FormatFloat(seconds, 'g', 3, 64) + "s"
	}
}

// Duration is like Seconds, for a time.Duration.
func Duration(d time.Duration) string { return Seconds(d.Seconds()) }

// InSeconds converts a duration to seconds, rounded to the precision that results store.
func InSeconds(d time.Duration) float64 {
	return float64(d.Round(100*time.Microsecond).Microseconds()) / 1e6
}

func rounded(value, stepsPerUnit float64) string {
	return strconv.FormatFloat(math.Round(value*stepsPerUnit)/stepsPerUnit, 'f', -1, 64)
}

// Offset formats a time relative to the injection: +18ms, -2s.
func Offset(seconds float64) string {
	if seconds > 0 {
		return "+" + Seconds(seconds)
	}
	return Seconds(seconds)
}

// Count formats a number with a noun whose plural ends in s: "1 run", "2 runs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// Abridge lists the first few names, and counts the rest.
func Abridge(names []string) string {
	const shown = 4
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// Object formats an object as "Kind namespace/name".
func Object(kind, namespace, name string) string {
	if namespace == "" {
		return kind + " " + name
	}
	return kind + " " + namespace + "/" + name
}

// WithoutPath strips the path from an error, for a message that names the file itself.
func WithoutPath(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}

// Value formats the before or after value of a diff on one line.
func Value(value json.RawMessage) string {
	line, err := plainjson.Line(value)
	if err != nil && len(value) > 0 {
		return string(value)
	}
	if text := strings.TrimSpace(string(line)); text != "" && text != "null" {
		return text
	}
	return "(absent)"
}

// VerdictSymbol returns the symbol and the colour that go with a verdict's name.
func VerdictSymbol[Verdict ~string](verdict Verdict) (string, terminal.Style) {
	switch verdict {
	case "Resilient":
		return "✓", terminal.Green
	case "Degraded":
		return "!", terminal.Yellow
	case "Failed":
		return "✗", terminal.Red
	case "Accepted":
		return "≈", terminal.Cyan
	case "Advisory":
		return "i", terminal.Cyan
	case "Refused":
		return "⊘", terminal.Cyan
	case "Skipped":
		return "–", terminal.Faint
	default:
		return "?", terminal.Cyan
	}
}

// Cycles formats a number of reconcile cycles, and says how they were counted.
func Cycles(n int, from string) string {
	count := Count(n, "reconcile cycle")
	switch from {
	case "metrics":
		return count + " (from the operator's metrics)"
	case "writes":
		return count + " (counted from writes)"
	default:
		return count
	}
}

// Verdicts returns every verdict, in the order in which reports list them.
func Verdicts[Verdict ~string]() []Verdict {
	return []Verdict{"Resilient", "Degraded", "Failed", "Inconclusive", "Refused", "Skipped"}
}

// Standings returns all that a result can count as, in the order in which reports list them.
func Standings[Verdict ~string]() []Verdict {
	return slices.Insert(Verdicts[Verdict](), 3, "Accepted", "Advisory")
}

// Recoveries says what some Resilient verdicts show.
func Recoveries(repaired, tolerated int) string {
	return fmt.Sprintf("%d repaired by the operator, %d tolerated by the workload", repaired, tolerated)
}

// Tally formats counts of verdicts: "3 Resilient, 1 Failed".
func Tally[Verdict ~string](counts map[Verdict]int) string {
	var parts []string
	for _, verdict := range Standings[Verdict]() {
		if n := counts[verdict]; n > 0 {
			parts = append(parts, strconv.Itoa(n)+" "+string(verdict))
		}
	}
	return strings.Join(parts, ", ")
}

// Spread is the range of some durations, in seconds.
type Spread struct{ Min, Median, Max float64 }

// Runs summarizes the repetitions of an experiment. recovery is nil if none of them recovered.
func Runs[Verdict ~string](runs int, verdicts map[Verdict]int, recovery *Spread) string {
	text := Count(runs, "run") + ": " + Tally(verdicts)
	if recovery != nil {
		text += "; recovery min " + Seconds(recovery.Min) + ", median " + Seconds(recovery.Median) + ", max " + Seconds(recovery.Max)
	}
	return text
}
