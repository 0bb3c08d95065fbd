package aggregate

import (
	"cmp"
	"slices"

	"github.com/operator-chaos/operator-chaos/reports"
)

// ID identifies an experiment from night to night.
type ID struct {
	Operator, Component, Name string
	// Target is set only if it tells apart experiments that have the same name.
	Target string
}

func nameOf(r *reports.Result) ID {
	return ID{Operator: r.Operator, Component: r.Component, Name: r.Experiment}
}

// targetOf is empty for a scan's test, whose name already stands for one object, and for a run that found no target.
func targetOf(r *reports.Result) string {
	target := r.LastingTarget()
	if r.Scanned || target.Name == "" {
		return ""
	}
	return target.Kind + "." + target.Group() + "/" + target.Name
}

// namesakes holds the names that several experiments share. A name that has had several targets within one day is
// one of them. Any other name belongs to one experiment, whose target may have been renamed.
type namesakes map[ID]bool

func findNamesakes(sets ...[]*reports.Result) namesakes {
	type sighting struct {
		day    *Day
		target string
	}
	shared := namesakes{}
	for _, runs := range sets {
		_, dayOf := groupByDay(runs)
		last := map[ID]sighting{}
		for i, run := range runs {
			// A run that stopped early has its target only as the experiment spelt it.
			if name, now := nameOf(run), (sighting{dayOf[i], targetOf(run)}); now.target != "" && (run.Verdict.Judged() || len(run.Plan) > 0) {
				shared[name] = shared[name] || last[name].day == now.day && last[name] != now
				last[name] = now
			}
		}
	}
	return shared
}

func (n namesakes) identify(r *reports.Result) ID {
	id := nameOf(r)
	if n[id] {
		id.Target = targetOf(r)
	}
	return id
}

func (id ID) compare(other ID) int {
	return slices.Compare([]string{id.Operator, id.Component, id.Name, id.Target}, []string{other.Operator, other.Component, other.Name, other.Target})
}

// ComponentName returns "operator/component", or just one of the two if the other is empty or the same.
func (id ID) ComponentName() string {
	if id.Operator == "" || id.Component == "" || id.Operator == id.Component {
		return cmp.Or(id.Operator, id.Component, "(no component)")
	}
	return id.Operator + "/" + id.Component
}
