// Package accept is the accept file, which lists the findings that a team knows of and has decided to live with.
package accept

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// File is an accept file. The zero value accepts nothing.
type File struct {
	path    string
	entries []entry
	// root is the file's first document, with its comments.
	root *yaml.Node
}

// test is one fault in one object. Neither a namespace nor a generated name is part of it.
type test struct {
	Object string `yaml:"object"`
	// Fault is a scan's word for it, or else the fault type.
	Fault string `yaml:"fault"`
	// Experiment tells apart the experiments that make the same fault. A scan's tests have none.
	Experiment string `yaml:"experiment,omitempty"`
}

func testOf(r *reports.Result) test {
	target := r.LastingTarget()
	kind := target.Kind
	// A custom kind may have the name of a built-in one.
	if group := target.Group(); strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io") {
		kind += "." + group
	}
	if r.Trial != nil {
		return test{kind + "/" + target.Name, r.ScanFault, r.Experiment}
	}
	if r.Scanned {
		// A stored scan that only deleted may have no word.
		return test{Object: kind + "/" + target.Name, Fault: cmp.Or(r.ScanFault, "delete")}
	}
	return test{kind + "/" + target.Name, r.Type, r.Experiment}
}

// includes allows an entry to leave out the experiment.
func (t test) includes(other test) bool {
	return strings.EqualFold(t.Object, other.Object) && strings.EqualFold(t.Fault, other.Fault) && (t.Experiment == "" || t.Experiment == other.Experiment)
}

func (e entry) covers(t test, v reports.Violation) bool {
	return e.includes(t) && strings.EqualFold(e.Violation, string(v.Code))
}

func (e entry) expired(now time.Time) bool {
	return e.Expires != "" && e.Expires < now.UTC().Format(time.DateOnly)
}

func (e entry) String() string {
	return fmt.Sprintf("%s of %s after %s", e.Violation, e.Object, e.Fault)
}

// Mark sets Accepted in each violation that an entry covers, and clears it in all others.
func (f *File) Mark(r *reports.Result, now time.Time) {
	// The run that made the result may still hold the same list.
	r.Violations = slices.Clone(r.Violations)
	for i, v := range r.Violations {
		r.Violations[i].Accepted = nil
		if k := slices.IndexFunc(f.entries, func(e entry) bool { return e.covers(testOf(r), v) && !e.expired(now) }); k >= 0 {
			r.Violations[i].Accepted = &reports.Acceptance{Reason: f.entries[k].Reason, Expires: f.entries[k].Expires}
		}
	}
}

// judged holds the violations of each test that got a verdict.
type judged map[test][]reports.Violation

func judgedIn(results []*reports.Result) judged {
	all := judged{}
	for _, r := range results {
		if t := testOf(r); r.Verdict.Judged() {
			all[t] = append(all[t], r.Violations...)
		}
	}
	return all
}

// show reports whether the entry's test got a verdict, and whether that has the entry's violation.
func (j judged) show(e entry) (tested, found bool) {
	for t, violations := range j {
		tested = tested || e.includes(t)
		found = found || slices.ContainsFunc(violations, func(v reports.Violation) bool { return e.covers(t, v) })
	}
	return tested, found
}

// Notes names the entries that have expired, and those that match none of the results.
func (f *File) Notes(results []*reports.Result, now time.Time) (notes []string) {
	var untested []string
	all := judgedIn(results)
	for _, e := range f.entries {
		switch tested, found := all.show(e); {
		case !tested:
			untested = append(untested, fmt.Sprintf("%s (line %d)", e, e.line()))
		case !found:
			notes = append(notes, fmt.Sprintf("%s:%d: %s no longer matches, because that is not found any more; remove the entry", f.path, e.line(), e))
		case e.expired(now):
			notes = append(notes, fmt.Sprintf("%s:%d: %s expired on %s, so it is not accepted", f.path, e.line(), e, e.Expires))
		}
	}
	if len(untested) > 0 {
		notes = append(notes, fmt.Sprintf("%s: no test that was judged here matches %s", f.path, phrase.Abridge(untested)))
	}
	return notes
}
