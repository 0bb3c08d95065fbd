package reports

import "slices"

// Cause holds the failures that one change to an operator would mend.
type Cause struct {
	Operator, Text string
	Results        []*Result
}

// SharedCauses returns each cause that two or more of the failures have, in the order of their first results.
func SharedCauses(results []*Result) (causes []Cause) {
	for _, r := range results {
		first := slices.IndexFunc(r.Violations, Violation.Counts)
		if first < 0 || r.Violations[first].Cause == "" {
			continue
		}
		text := r.Violations[first].Cause
		i := slices.IndexFunc(causes, func(c Cause) bool { return c.Operator == r.Operator && c.Text == text })
		if i < 0 {
			i, causes = len(causes), append(causes, Cause{Operator: r.Operator, Text: text})
		}
		causes[i].Results = append(causes[i].Results, r)
	}
	return slices.DeleteFunc(causes, func(c Cause) bool { return len(c.Results) < 2 })
}
