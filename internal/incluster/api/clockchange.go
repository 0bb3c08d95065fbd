package api

import (
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// maxClockChange is Vixie cron's limit. A larger change moves the date, and runs are neither made up nor held back.
const maxClockChange = 3 * time.Hour

// zonedCron reads a cron expression in a time zone, and treats changes of the clocks as Vixie cron does. The cron
// library would leave out a run whose time is skipped, and start one twice whose time is repeated.
type zonedCron struct {
	// wallClock is only ever given times in UTC, which stand for what the zone's clocks show.
	wallClock cron.Schedule
	location  *time.Location
	// fixedTime is set if the expression names its times of day, each of which is then due once a day.
	fixedTime bool
}

func newZonedCron(text string, parsed cron.Schedule, location *time.Location) zonedCron {
	const everyHour = 1<<24 - 1
	spec, isSpec := parsed.(*cron.SpecSchedule)
	fixedTime := isSpec && spec.Hour&everyHour != everyHour
	if fields := strings.Fields(text); len(fields) > 1 && strings.ContainsAny(fields[0][:1]+fields[1][:1], "*?") {
		fixedTime = false
	}
	return zonedCron{parsed, location, fixedTime}
}

// Next looks through one period of constant offset after another.
func (z zonedCron) Next(after time.Time) time.Time {
	for at, horizon := after.In(z.location), after.AddDate(6, 0, 0); at.Before(horizon); {
		start, end := at.ZoneBounds()
		if !end.IsZero() && !end.After(at) {
			// ZoneBounds ends a leap year one day early.
			end = end.Add(24 * time.Hour)
		}
		if repeated := -z.changeAt(start); repeated > 0 && after.Before(start.Add(repeated)) {
			after = start.Add(repeated - time.Second)
		}
		shown := z.wallClock.Next(after.UTC().Add(offsetAt(at)))
		if shown.IsZero() {
			break
		}
		due := shown.Add(-offsetAt(at)).In(z.location)
		if end.IsZero() || due.Before(end) {
			return due
		}
		if skipped := z.changeAt(end); due.Before(end.Add(skipped)) {
			return end
		}
		at, after = end, end.Add(-time.Second)
	}
	return time.Time{}
}

// changeAt returns how far the clocks go forward at a moment. It is zero if the schedule just follows the clocks.
func (z zonedCron) changeAt(moment time.Time) time.Duration {
	change := offsetAt(moment) - offsetAt(moment.Add(-time.Second))
	if !z.fixedTime || change.Abs() >= maxClockChange {
		return 0
	}
	return change
}

func offsetAt(moment time.Time) time.Duration {
	_, seconds := moment.Zone()
	return time.Duration(seconds) * time.Second
}
