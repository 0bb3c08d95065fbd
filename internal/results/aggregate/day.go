package aggregate

import (
	"time"

	"github.com/operator-chaos/operator-chaos/reports"
)

// Day is one round of runs, such as one nightly CI job. It holds roughly the runs of one UTC day. The rendered
// reports and the dashboard's API call it a night.
type Day struct {
	// Start and End are the start times of the day's first and last runs.
	Start, End time.Time
	// Tally counts each experiment once, however often it ran that day.
	Tally
}

const (
	// A pause this long starts a new Day even on the same date, because a job that is scheduled for midnight starts
	// sometimes before it and sometimes after.
	longPause = 12 * time.Hour
	// A suite that continues past midnight stays in one Day until noon, as long as its pauses are shorter than this.
	shortPause = time.Hour
)

// groupByDay returns the days of runs that are sorted oldest first, and the day of each run.
func groupByDay(runs []*reports.Result) (days, dayOf []*Day) {
	for i, run := range runs {
		if i == 0 || !dayOf[i-1].includes(run.StartedAt) {
			days = append(days, &Day{Start: run.StartedAt.UTC()})
		}
		dayOf = append(dayOf, days[len(days)-1])
		dayOf[i].End = run.StartedAt.UTC()
	}
	return days, dayOf
}

// includes reports whether the next run, in order of time, belongs to this day.
func (d *Day) includes(start time.Time) bool {
	pause := start.Sub(d.End)
	midnight := d.Start.Truncate(24*time.Hour).AddDate(0, 0, 1)
	if start.Before(midnight) {
		return pause < longPause
	}
	return pause < shortPause && start.Before(midnight.Add(12*time.Hour))
}

// Date returns the date of the day's first run.
func (d *Day) Date() string {
	if d.Start.IsZero() {
		return "undated"
	}
	return d.Start.Format(time.DateOnly)
}
