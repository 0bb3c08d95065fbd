package reports

import (
	"cmp"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
)

// isMatrix reports whether the results are those of an audit, or of a scan that did more than delete.
func isMatrix(results []Result) bool {
	return slices.ContainsFunc(results, func(r Result) bool { return r.Trial != nil }) ||
		!slices.ContainsFunc(results, func(r Result) bool { return r.ScanFault == "" }) && slices.ContainsFunc(results, func(r Result) bool { return r.ScanFault != "delete" })
}

// matrix has a row for each object, and a column for each fault.
func (t *textWriter) matrix(results []Result) {
	type cellKey struct{ object, fault string }
	cells, used := map[cellKey][]*Result{}, map[string]bool{}
	var objects []string
	faults, seen, object := AuditFaults(), map[string]bool{}, ""
	for i := range results {
		r := &results[i]
		// A generated name changes between repetitions, so later repetitions reuse the first one's row.
		if r.Repetition <= 1 || object == "" {
			object = r.targetLabel()
		}
		if !seen[object] {
			seen[object], objects = true, append(objects, object)
		}
		used[r.ScanFault] = true
		if !slices.Contains(faults, r.ScanFault) {
			faults = append(faults, r.ScanFault)
		}
		cells[cellKey{object, r.ScanFault}] = append(cells[cellKey{object, r.ScanFault}], r)
	}
	faults = slices.DeleteFunc(faults, func(fault string) bool { return !used[fault] })
	titles := []string{"OBJECT"}
	for _, fault := range faults {
		titles = append(titles, strings.ToUpper(cmp.Or(fault, "other")))
	}
	var rows [][]span
	for _, object := range objects {
		row := []span{{Text: object}}
		for _, fault := range faults {
			row = append(row, matrixCell(cells[cellKey{object, fault}]))
		}
		rows = append(rows, row)
	}
	for _, line := range terminal.Table(titles, rows) {
		t.spans(line...)
	}
}

func matrixCell(results []*Result) span {
	counts := map[Verdict]int{}
	for _, r := range results {
		counts[r.CountsAs()]++
	}
	switch len(counts) {
	case 0:
		return span{Style: terminal.Faint, Text: "-"}
	case 1:
		return results[0].verdictSpan()
	}
	return span{Style: terminal.Yellow, Text: phrase.Tally(counts)}
}
