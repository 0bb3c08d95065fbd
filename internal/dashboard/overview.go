package dashboard

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/results/history"
	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/reports"
)

// maxOverviewResults is how many of the newest results an overview covers, so that its cost does not grow with the
// history.
const maxOverviewResults = 5000

// aggregateResults aggregates the newest results, and compares each experiment with its previous day.
func (r *request) aggregateResults(brief bool) (*aggregate.Report, visibleResults, error) {
	f, err := r.find(history.Query{Limit: maxOverviewResults, Brief: brief})
	if err != nil {
		return nil, f, err
	}
	// A workflow's checks and pauses are not faults, so they do not count.
	f.results = slices.DeleteFunc(f.results, func(result reports.Result) bool {
		return result.Type == string(api.StatusCheckKind) || result.Type == "Pause"
	})
	agg := aggregate.New(stored.Collection{Results: f.results})
	if f.more {
		if len(agg.Days) > 1 {
			// The limit cut off some runs of the oldest day, which would show as a dip in the trend. Drop that day.
			whole := agg.Days[1].Start
			agg = aggregate.New(stored.Collection{Results: slices.DeleteFunc(f.results, func(result reports.Result) bool { return result.StartedAt.Before(whole) })})
		}
		f.notes = append(f.notes, fmt.Sprintf("only the newest %d results are summed up here; the history has the older ones", len(agg.Results)))
	}
	agg.Notes = f.notes
	agg.CompareWithEarlierDays()
	return agg, f, nil
}

// overview is the data of the dashboard's first page.
type overview struct {
	tally
	// Results is the number of results that were aggregated. Truncated is true if there are older ones.
	Results    int         `json:"results"`
	Truncated  bool        `json:"truncated"`
	Components []component `json:"components"`
	// Nights is sorted oldest first.
	Nights []night `json:"nights"`
	// Changes compares each experiment with its previous day, and lists regressions first.
	Changes []change       `json:"changes"`
	Faults  []faultInForce `json:"faults"`
	Notes   []string       `json:"notes,omitempty"`

	report *aggregate.Report
}

// tally counts experiments by what their worst run of a day counts as.
type tally struct {
	Score    *int                    `json:"score"`
	Verdicts map[reports.Verdict]int `json:"verdicts"`
	// Repaired and Tolerated divide the Resilient ones.
	Repaired  int `json:"repaired"`
	Tolerated int `json:"tolerated"`
}

func tallyOf(t aggregate.Tally) tally {
	verdicts := map[reports.Verdict]int{}
	maps.Copy(verdicts, t.Verdicts)
	return tally{t.Score(), verdicts, t.Repaired, t.Tolerated}
}

type component struct {
	Name string `json:"name"`
	tally
	Experiments []outcome `json:"experiments"`
}

// outcome is an experiment's worst run of its latest day.
type outcome struct {
	Experiment string          `json:"experiment"`
	UID        string          `json:"uid"`
	Type       string          `json:"type"`
	Target     reports.Object  `json:"target"`
	Verdict    reports.Verdict `json:"verdict"`
	Score      *int            `json:"score"`
}

// night is an aggregate.Day. The type keeps this name because the API's schema is named after it.
type night struct {
	Date string `json:"date"`
	tally
}

type change struct {
	Kind       aggregate.ChangeKind `json:"kind"`
	Experiment string               `json:"experiment"`
	Component  string               `json:"component"`
	Target     reports.Object       `json:"target"`
	Before     *aggregate.Standing  `json:"before"`
	After      *aggregate.Standing  `json:"after"`
	// BroughtBy is the build that brought a regression.
	BroughtBy reports.Build `json:"broughtBy,omitzero"`
}

type faultInForce struct {
	UID        string         `json:"uid"`
	Experiment string         `json:"experiment"`
	Type       string         `json:"type"`
	Target     reports.Object `json:"target"`
	// State is the phase of its run or, if it has none, the state of its backup.
	State     string    `json:"state"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	// Run is set if the controller made the fault.
	Run *runName `json:"run,omitempty"`
}

type runName struct {
	Kind      api.Kind `json:"kind"`
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
}

func (r *request) overview() (overview, error) {
	agg, f, err := r.aggregateResults(true)
	if err != nil {
		return overview{}, err
	}
	o := overview{
		tally: tallyOf(agg.Tally), Results: len(agg.Results), Truncated: f.more, Notes: f.notes, report: agg,
		Components: []component{}, Nights: []night{}, Changes: []change{}, Faults: []faultInForce{},
	}
	for _, c := range agg.Components {
		shown := component{Name: c.Name, tally: tallyOf(c.Tally)}
		for _, e := range c.Experiments {
			shown.Experiments = append(shown.Experiments, outcome{e.Name, e.Worst.UID, e.Worst.Type, e.Worst.Target, e.Worst.Verdict, e.Worst.Score})
		}
		o.Components = append(o.Components, shown)
	}
	for _, n := range agg.Days {
		o.Nights = append(o.Nights, night{n.Date(), tallyOf(n.Tally)})
	}
	for _, c := range agg.Baseline.Changes {
		o.Changes = append(o.Changes, change{c.Kind, c.Name, c.ComponentName(), c.Run.Target, c.Before, c.After, c.BroughtBy})
	}
	for _, run := range f.runs {
		for _, fault := range run.Status.Faults {
			o.Faults = append(o.Faults, faultInForce{
				UID: fault.UID, Experiment: fault.Experiment, Type: fault.Type, Target: fault.Target,
				State: string(run.Status.Phase), Run: &runName{run.Kind, run.Namespace, run.Name},
			})
		}
	}
	if f.clusterReachable {
		r.addFaultsFromBackups(&o)
	}
	return o, nil
}

// addFaultsFromBackups adds the faults that no run's status lists: those made from the command line, and abandoned
// backups.
func (r *request) addFaultsFromBackups(o *overview) {
	survey, err := r.backups()
	if err != nil {
		o.Notes = append(o.Notes, "faults made from the command line are not shown: "+r.toProblem(err).Message)
	}
	o.Notes = append(o.Notes, survey.Notes...)
	for _, finding := range survey.Findings {
		if finding.State != backup.Kept && !slices.ContainsFunc(o.Faults, func(f faultInForce) bool { return f.UID == finding.UID }) {
			o.Faults = append(o.Faults, faultInForce{finding.UID, finding.Experiment, finding.Type, finding.Target, string(finding.State), finding.ExpiresAt, nil})
		}
	}
}
