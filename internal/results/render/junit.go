package render

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jstemmer/go-junit-report/v2/junit"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

// JUnit writes a test suite for each component, and a test case for each experiment. terminal.Sanitize also escapes
// every character that XML forbids.
func JUnit(w io.Writer, agg *aggregate.Report) error {
	suites := junit.Testsuites{Name: "operator-chaos"}
	var total float64
	for id, component := range agg.Components {
		suite := junit.Testsuite{ID: id, Name: terminal.Sanitize(component.Name)}
		for _, cluster := range component.Clusters() {
			suite.AddProperty("cluster", terminal.Sanitize(cluster))
		}
		var seconds float64
		day := component.Experiments[0].Day
		for _, experiment := range component.Experiments {
			class := component.Name
			// CI systems merge test cases that have the same class and name.
			if experiment.Target != "" {
				class += " " + target(experiment.Worst.LastingTarget())
			}
			suite.AddTestcase(testCase(experiment, class))
			seconds += duration(experiment.Outcome)
			if experiment.Day.Start.After(day.Start) {
				day = experiment.Day
			}
		}
		suite.Time = junitSeconds(seconds)
		if !day.Start.IsZero() {
			suite.SetTimestamp(day.Start)
		}
		if id == 0 {
			suite.SystemErr = junitNotes(agg)
		}
		suites.AddSuite(suite)
		total += seconds
	}
	if text := agg.Baseline.Missing(); text != "" {
		suite := junit.Testsuite{ID: len(agg.Components), Name: "baseline", Time: junitSeconds(0)}
		suite.AddTestcase(junit.Testcase{Name: "every job has results", Classname: suite.Name, Error: &junit.Result{Message: terminal.Sanitize(text)}})
		suites.AddSuite(suite)
	}
	suites.Time = junitSeconds(total)
	if _, err := io.WriteString(w, xml.Header); err != nil {
		return err
	}
	return suites.WriteXML(w)
}

func testCase(e *aggregate.Experiment, class string) junit.Testcase {
	run := e.Worst
	testCase := junit.Testcase{Name: terminal.Sanitize(e.Name), Classname: terminal.Sanitize(class), Time: junitSeconds(duration(e.Outcome))}
	details := describeOutcome(e.Outcome, reports.TextOptions{Verbose: true, Clusters: true})
	verdict := run.CountsAs()
	message := string(verdict)
	if len(run.Violations) > 0 {
		violation := run.Violations[max(0, slices.IndexFunc(run.Violations, reports.Violation.Counts))]
		message += ": " + string(violation.Code) + ": " + violation.Message
	} else if run.Reason != "" {
		message += ": " + run.Reason
	}
	if e.Change != nil {
		details += "    against the baseline: " + e.Change.Kind.Describe() + ", " + terminal.Sanitize(strings.TrimSuffix(e.Change.Describe()+"; "+e.Change.Blame(), "; ")) + "\n"
		message += " (" + e.Change.Kind.Describe() + ")"
	}
	result := &junit.Result{Message: terminal.Sanitize(message), Type: string(verdict), Data: details}
	switch incomplete := e.Incomplete(); {
	case len(incomplete) > 0:
		result.Type = string(reports.Incomplete)
		result.Message = terminal.Sanitize("the cluster is not back as it was: " + describeIncompleteRevert(incomplete[0]))
		testCase.Error = result
	case run.Verdict == reports.Resilient:
		testCase.SystemOut = &junit.Output{Data: details}
	case verdict.Fails():
		testCase.Failure = result
	case run.Verdict.Judged(), run.Verdict == reports.Skipped, run.Verdict == reports.Refused && run.Scanned:
		testCase.Skipped = result
	default:
		testCase.Error = result
	}
	return testCase
}

// junitNotes returns the notes that belong to no single test case.
func junitNotes(agg *aggregate.Report) *junit.Output {
	var text strings.Builder
	for _, note := range agg.AllNotes() {
		text.WriteString("note: " + terminal.Sanitize(note) + "\n")
	}
	if agg.Baseline != nil {
		text.WriteString("Against the baseline: " + agg.Baseline.Describe() + "\n")
		for _, change := range agg.Baseline.Changes {
			if change.Kind == aggregate.Dropped {
				text.WriteString(terminal.Sanitize(change.Kind.Describe()+": "+change.ComponentName()+" "+cmp.Or(change.Name, target(change.Run.Target))) + "\n")
			}
		}
	}
	if text.Len() == 0 {
		return nil
	}
	return &junit.Output{Data: text.String()}
}

func duration(o *aggregate.Outcome) float64 {
	var seconds float64
	for _, run := range o.Runs {
		seconds += run.DurationSeconds
	}
	return seconds
}

func junitSeconds(seconds float64) string { return fmt.Sprintf("%.3f", seconds) }
