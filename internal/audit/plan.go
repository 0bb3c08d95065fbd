package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/reports"
)

// plan makes the reference runs, and returns the samples that can be tested, and the trials that were asked for.
func (a *auditor) plan(ctx context.Context, deadline time.Time) (subjects []*subject, trials []*trial, err error) {
	all, err := a.subjects(ctx)
	if err != nil {
		return nil, nil, err
	}
	for i, s := range all {
		// Reference runs for many samples must leave time for trials.
		if i > 0 && time.Until(deadline) < a.Budget/2 {
			err = untestable{reports.Skipped, untried}
		} else {
			a.Status("learning what the operator does for " + s.target().String() + " with no fault")
			err = a.learn(ctx, s)
		}
		if why, ok := errors.AsType[untestable](err); ok {
			result := a.newResult(s, s.name+".reference")
			result.Verdict, result.Reason = why.verdict, why.reason
			trials = append(trials, &trial{result: result})
			continue
		} else if err != nil {
			return nil, nil, err
		}
		if s.whyAlone != "" && a.Replay == "" {
			a.notes = append(a.notes, fmt.Sprintf("the trials of %s ran one at a time, because %s", s.target(), s.whyAlone))
		}
		subjects, trials = append(subjects, s), append(trials, a.trialsOf(s)...)
	}
	trials, err = a.choose(trials)
	return subjects, trials, err
}

// subjects returns the samples that the cluster accepts, or for a replay the one whose trial it is.
func (a *auditor) subjects(ctx context.Context) (chosen []*subject, _ error) {
	samples := a.lab.Samples()
	later := slices.DeleteFunc(slices.Clone(a.Later), func(version project.Sample) bool {
		return !slices.ContainsFunc(samples, func(sample project.Sample) bool { return sample.Resource.IsSameAs(version.Resource) })
	})
	// Each of those versions has its sample.
	versioned, _ := versionsOf(samples, later)
	var prefixes []string
	for _, versions := range versioned {
		s, err := a.newSubject(ctx, versions)
		if err != nil {
			return nil, err
		}
		if prefixes = append(prefixes, s.name+".*"); a.Replay == "" || strings.HasPrefix(a.Replay, s.name+".") {
			chosen = append(chosen, s)
		}
	}
	if len(chosen) == 0 {
		return nil, a.unknownTrial(prefixes)
	}
	return chosen, nil
}

// choose keeps the entry of a sample that has no trials, since that says why.
func (a *auditor) choose(all []*trial) (chosen []*trial, _ error) {
	var names []string
	for _, t := range all {
		names = append(names, t.result.Experiment)
		if t.subject == nil || t.result.Experiment == a.Replay || a.Replay == "" && slices.Contains(a.faults(), t.result.ScanFault) {
			chosen = append(chosen, t)
		}
	}
	switch {
	case len(chosen) == 0 && a.Replay != "":
		return nil, a.unknownTrial(names)
	case len(chosen) == 0 && len(a.Experiments) == 0:
		return nil, fmt.Errorf("%w: the faults %s fit nothing that the operator makes", ErrInvalid, strings.Join(a.faults(), ", "))
	}
	return chosen, nil
}

func (a *auditor) unknownTrial(names []string) error {
	return fmt.Errorf("%w: no trial has the name %.200q; there are:\n  %s", ErrInvalid, a.Replay, strings.Join(names, "\n  "))
}
