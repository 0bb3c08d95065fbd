package api

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
)

// Timetable computes the times at which a Schedule is due.
type Timetable struct {
	cron cron.Schedule
	// every and origin are used for @every instead of cron, which would count from the time of each call.
	every  time.Duration
	origin time.Time
}

// Timetable parses the schedule. An @every interval counts from origin.
func (s *ScheduleSpec) Timetable(origin time.Time) (Timetable, error) {
	location, err := s.location()
	if err != nil {
		return Timetable{}, err
	}
	text := strings.TrimSpace(s.Schedule)
	if period, ok := strings.CutPrefix(text, "@every "); ok {
		every, err := time.ParseDuration(strings.TrimSpace(period))
		if err != nil || every < time.Second || every%time.Second != 0 {
			return Timetable{}, fmt.Errorf("%.80q needs a whole number of seconds or more, such as @every 90s or @every 24h", text)
		}
		return Timetable{every: every, origin: origin.Truncate(time.Second)}, nil
	}
	if strings.Contains(text, "TZ=") {
		return Timetable{}, errors.New("the zone goes in timeZone")
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return Timetable{}, fmt.Errorf(`%.200s; write five fields such as "0 3 * * *", or @daily, or @every 1h`, err.Error())
	}
	t := Timetable{cron: newZonedCron(text, parsed, location)}
	if t.Next(origin).IsZero() {
		return Timetable{}, fmt.Errorf("%.80q never comes", text)
	}
	return t, nil
}

func (s *ScheduleSpec) location() (*time.Location, error) {
	location, err := time.LoadLocation(s.TimeZone)
	if err != nil || location == time.Local {
		return nil, fmt.Errorf("%.80q is not a zone such as Europe/Paris", s.TimeZone)
	}
	return location, nil
}

// Next returns the first due time after the given time. It returns zero if there is none within five years.
func (t Timetable) Next(after time.Time) time.Time {
	if t.cron != nil {
		return t.cron.Next(after)
	}
	return t.origin.Add((max(0, after.Sub(t.origin))/t.every + 1) * t.every)
}

// Latest returns the last due time that is not after now, given an earlier due time in first.
// It uses a binary search, so it stays fast after a long downtime.
func (t Timetable) Latest(first, now time.Time) time.Time {
	for low, high := first, now; high.Sub(low) >= time.Second; {
		middle := low.Add(high.Sub(low) / 2)
		if next := t.Next(middle); next.IsZero() || next.After(now) {
			high = middle
		} else {
			first, low = next, next
		}
	}
	if next := t.Next(first); !next.IsZero() && !next.After(now) {
		return next
	}
	return first
}

// Template returns the kind of run that a valid Schedule creates, and the name of the field that holds the run's spec.
func (s *ScheduleSpec) Template() (kind Kind, field string) {
	kind = s.templates()[0]
	return kind, map[Kind]string{ExperimentKind: "experiment", WorkflowKind: "workflow", ScanKind: "scan"}[kind]
}

func (s *ScheduleSpec) templates() []Kind {
	var kinds []Kind
	for kind, given := range map[Kind]bool{ExperimentKind: s.Experiment != nil, WorkflowKind: s.Workflow != nil, ScanKind: s.Scan != nil} {
		if given {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
