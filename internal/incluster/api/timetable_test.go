package api_test

import (
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
)

func TestWhenTheClocksChange(t *testing.T) {
	const layout = "2006-01-02T15:04Z07:00"
	// Each case gives a moment, and then the next times that are due.
	for _, c := range []struct{ zone, schedule, times string }{
		{"Europe/Paris", "30 2 * * *", "2026-03-28T12:00+01:00 2026-03-29T03:00+02:00 2026-03-30T02:30+02:00"},
		{"Europe/Paris", "30 2 * * *", "2026-10-24T12:00+02:00 2026-10-25T02:30+02:00 2026-10-26T02:30+01:00"},
		{"Europe/Paris", "30 2 * * *", "2026-10-25T02:10+01:00 2026-10-26T02:30+01:00"},
		{"Europe/Paris", "0 2,3 * * *", "2026-10-25T00:00+02:00 2026-10-25T02:00+02:00 2026-10-25T03:00+01:00"},
		{"Europe/Paris", "0,30 2,3 * * *", "2026-03-29T00:00+01:00 2026-03-29T03:00+02:00 2026-03-29T03:30+02:00"},
		{"Europe/Paris", "30 2 29 3 *", "2025-04-01T00:00+02:00 2026-03-29T03:00+02:00 2027-03-29T02:30+02:00"},
		{"Europe/Paris", "30 * * * *", "2026-03-29T01:00+01:00 2026-03-29T01:30+01:00 2026-03-29T03:30+02:00"},
		{"Europe/Paris", "30 0-23 * * *", "2026-10-25T02:00+02:00 2026-10-25T02:30+02:00 2026-10-25T02:30+01:00"},
		{"Europe/Paris", "@hourly", "2026-10-25T01:30+02:00 2026-10-25T02:00+02:00 2026-10-25T02:00+01:00 2026-10-25T03:00+01:00"},
		{"Europe/Paris", "*/30 2 * * *", "2026-10-25T02:10+02:00 2026-10-25T02:30+02:00 2026-10-25T02:00+01:00"},
		{"Europe/Paris", "0 */2 * * *", "2026-03-29T01:00+01:00 2026-03-29T04:00+02:00"},
		{"Europe/Paris", "30 2 * * *", "2040-12-30T12:00+01:00 2040-12-31T02:30+01:00 2041-01-01T02:30+01:00 2041-01-02T02:30+01:00"},
		{"Australia/Lord_Howe", "15 2 * * *", "2026-10-03T12:00+10:30 2026-10-04T02:30+11:00 2026-10-05T02:15+11:00"},
		{"Australia/Lord_Howe", "45 1 * * *", "2026-04-04T12:00+11:00 2026-04-05T01:45+11:00 2026-04-06T01:45+10:30"},
		{"Australia/Lord_Howe", "0 3 * * *", "2026-10-03T12:00+10:30 2026-10-04T03:00+11:00"},
		{"America/Havana", "@daily", "2026-03-07T12:00-05:00 2026-03-08T01:00-04:00 2026-03-09T00:00-04:00"},
		{"America/Havana", "@daily", "2026-10-31T12:00-04:00 2026-11-01T00:00-04:00 2026-11-02T00:00-05:00"},
		{"America/Santiago", "30 23 * * 6", "2026-04-04T12:00-03:00 2026-04-04T23:30-03:00 2026-04-11T23:30-04:00"},
		// Samoa left out a whole day, which is not made up for.
		{"Pacific/Apia", "0 12 * * *", "2011-12-29T13:00-10:00 2011-12-31T12:00+14:00"},
	} {
		t.Run(c.zone+" "+c.schedule, func(t *testing.T) {
			times := strings.Fields(c.times)
			at, err := time.Parse(layout, times[0])
			assert.NilError(t, err)
			timetable, err := (&api.ScheduleSpec{Schedule: c.schedule, TimeZone: c.zone}).Timetable(at)
			assert.NilError(t, err)
			for _, want := range times[1:] {
				at = timetable.Next(at)
				assert.Equal(t, at.Format(layout), want)
				// This is how the controller tells that a stored time still belongs to the schedule.
				assert.Assert(t, timetable.Next(at.Add(-time.Second)).Equal(at))
			}
		})
	}
}
