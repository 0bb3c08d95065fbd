package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
)

const (
	maxRows        = 100
	maxColumns     = 12
	maxCellEntries = 4
)

// matrix has a row for each component. Components rarely share experiment names, so each column groups the
// experiments by fault type and target kind instead.
type matrix struct {
	Columns  []column
	Rows     []matrixRow
	MoreRows int
}

type column struct{ Kind, Fault string }

type matrixRow struct {
	*aggregate.Component
	Cells []matrixCell
}

type matrixCell struct {
	Entries []*entry
	More    int
}

func columnOf(e *aggregate.Experiment) column {
	return column{cmp.Or(e.Worst.Target.Kind, "No target"), e.Worst.Type}
}

// newMatrix keeps the order of the entries within each cell, so that a full cell shows its worst ones.
func newMatrix(components []*aggregate.Component, entries []*entry) matrix {
	m := matrix{Columns: columns(entries)}
	if len(components) > maxRows {
		m.MoreRows = len(components) - maxRows
		components = lowestScoring(components)[:maxRows]
	}
	cells := map[*aggregate.Experiment][]matrixCell{}
	for _, component := range components {
		row := matrixRow{component, make([]matrixCell, len(m.Columns))}
		m.Rows = append(m.Rows, row)
		for _, experiment := range component.Experiments {
			cells[experiment] = row.Cells
		}
	}
	for _, e := range entries {
		if cells[e.Experiment] == nil {
			continue
		}
		i := slices.Index(m.Columns, columnOf(e.Experiment))
		if i < 0 {
			i = len(m.Columns) - 1
		}
		if cell := &cells[e.Experiment][i]; len(cell.Entries) < maxCellEntries {
			cell.Entries = append(cell.Entries, e)
		} else {
			cell.More++
		}
	}
	return m
}

func lowestScoring(components []*aggregate.Component) []*aggregate.Component {
	points := func(c *aggregate.Component) int { return *cmp.Or(c.Score(), new(0)) }
	return slices.SortedStableFunc(slices.Values(components), func(a, b *aggregate.Component) int { return points(a) - points(b) })
}

// columns returns the columns with the most experiments first. If there are more than maxColumns, the last one
// collects the rest.
func columns(entries []*entry) []column {
	sizes := map[column]int{}
	for _, e := range entries {
		sizes[columnOf(e.Experiment)]++
	}
	all := slices.SortedFunc(maps.Keys(sizes), func(a, b column) int {
		return cmp.Or(sizes[b]-sizes[a], strings.Compare(a.Fault, b.Fault), strings.Compare(a.Kind, b.Kind))
	})
	if len(all) > maxColumns {
		return append(all[:maxColumns-1], column{Kind: "Others"})
	}
	return all
}
