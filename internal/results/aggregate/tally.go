package aggregate

import (
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Verdicts has every verdict, and Standings all that a result can count as, in the order in which reports list them.
var (
	Verdicts  = phrase.Verdicts[reports.Verdict]()
	Standings = phrase.Standings[reports.Verdict]()
)

// Tally counts outcomes.
type Tally struct {
	Total int
	// Verdicts goes by what each outcome's worst run counts as.
	Verdicts map[reports.Verdict]int
	// Repaired and Tolerated divide the Resilient outcomes. One that was stored with no recovery is neither.
	Repaired, Tolerated int
	Flaky               int
	// RunCount is how many runs the outcomes have.
	RunCount int

	scored, points int
}

func (t *Tally) add(outcome *Outcome) {
	if t.Verdicts == nil {
		t.Verdicts = map[reports.Verdict]int{}
	}
	t.Total++
	t.RunCount += len(outcome.Runs)
	t.Verdicts[outcome.Worst.CountsAs()]++
	switch outcome.Worst.Recovery {
	case reports.Repaired:
		t.Repaired++
	case reports.Tolerated:
		t.Tolerated++
	}
	if outcome.Repeat.Flaky {
		t.Flaky++
	}
	if score := outcome.Worst.Score; score != nil {
		t.scored++
		t.points += *score
	}
}

// Score returns the mean score, or nil if nothing has one. It rounds down, so
// that 100 means no violation at all.
func (t *Tally) Score() *int {
	if t.scored == 0 {
		return nil
	}
	return new(t.points / t.scored)
}
