package render

import (
	"io"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/ui/plainjson"
	"github.com/operator-chaos/operator-chaos/reports"
)

// mergedReport is still a ChaosReport, so that it can be merged again or be a baseline.
type mergedReport struct {
	reports.Report
	Summary  jsonSummary   `json:"summary"`
	Baseline *jsonBaseline `json:"baseline,omitempty"`
}

type jsonSummary struct {
	Experiments int                     `json:"experiments"`
	Verdicts    map[reports.Verdict]int `json:"verdicts"`
	Repaired    int                     `json:"repaired"`
	Tolerated   int                     `json:"tolerated"`
	Score       *int                    `json:"score"`
}

type jsonBaseline struct {
	Changes     []jsonChange `json:"changes"`
	Unchanged   int          `json:"unchanged"`
	MissingJobs []string     `json:"missingJobs,omitempty"`
}

type jsonChange struct {
	Change     aggregate.ChangeKind `json:"change"`
	Experiment string               `json:"experiment"`
	Operator   string               `json:"operator"`
	Component  string               `json:"component"`
	Target     reports.Object       `json:"target"`
	Before     *aggregate.Standing  `json:"before"`
	After      *aggregate.Standing  `json:"after"`
	BroughtBy  reports.Build        `json:"broughtBy,omitzero"`
}

// JSON writes the results of all days as one report.
func JSON(w io.Writer, agg *aggregate.Report) error {
	merged := mergedReport{Report: reports.New(agg.Results...), Summary: jsonSummary{agg.Total, agg.Verdicts, agg.Repaired, agg.Tolerated, agg.Score()}}
	merged.Notes = agg.AllNotes()
	for _, experiment := range agg.Experiments {
		if len(experiment.Runs) > 1 {
			merged.Repeats = append(merged.Repeats, experiment.Repeat)
		}
	}
	if agg.Baseline != nil {
		merged.Baseline = &jsonBaseline{Changes: []jsonChange{}, Unchanged: agg.Baseline.Unchanged, MissingJobs: agg.Baseline.MissingJobs}
		for _, c := range agg.Baseline.Changes {
			merged.Baseline.Changes = append(merged.Baseline.Changes, jsonChange{c.Kind, c.Name, c.Operator, c.Component, c.Run.Target, c.Before, c.After, c.BroughtBy})
		}
	}
	return plainjson.Write(w, merged)
}
