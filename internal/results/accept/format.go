package accept

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/internal/yamlfile"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	kind         = "AcceptedFindings"
	firstComment = "Findings that do not fail --accept. Give each a reason, and if you like the last day for it, as expires: 2030-12-31."
)

// ErrEmpty is the error of a file with nothing in it.
var ErrEmpty = errors.New(`it is empty; "report RESULTS --format accept" writes an accept file`)

type document struct {
	APIVersion string      `yaml:"apiVersion"`
	Kind       string      `yaml:"kind"`
	Findings   []yaml.Node `yaml:"findings"`
}

type entry struct {
	test      `yaml:",inline"`
	Violation string `yaml:"violation"`
	Reason    string `yaml:"reason"`
	Expires   string `yaml:"expires"`

	// node is the entry as it stands in the file, with its comments.
	node yaml.Node
}

func (e entry) line() int { return e.node.Line }

// Read reads an accept file.
func Read(path string) (*File, error) {
	roots, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	f := &File{path: path}
	if len(roots) == 0 {
		return nil, fmt.Errorf("%s: %w", path, ErrEmpty)
	}
	for _, root := range roots {
		if err := f.add(root); err != nil {
			return nil, fmt.Errorf("%s:%w", path, err)
		}
	}
	return f, nil
}

// add returns an error that begins with a line number.
func (f *File) add(root *yaml.Node) error {
	var d document
	mapping := root.Content[0]
	switch err := decode(mapping, &d, "apiVersion", "kind", "findings"); {
	case d.Kind != kind:
		return fmt.Errorf("%d: this is not an accept file, which has kind: %s", mapping.Line, kind)
	case d.APIVersion != reports.APIVersion:
		return fmt.Errorf("%d: its apiVersion is %.80q, and this version reads %q", mapping.Line, d.APIVersion, reports.APIVersion)
	case err != nil:
		return err
	}
	f.comment = strings.TrimSpace(strings.Join([]string{f.comment, root.HeadComment, mapping.Content[0].HeadComment}, "\n"))
	for _, node := range d.Findings {
		e := entry{node: node}
		if err := decode(&node, &e, "object", "fault", "experiment", "violation", "reason", "expires"); err != nil {
			return err
		}
		if err := e.check(); err != nil {
			return fmt.Errorf("%d: %w", node.Line, err)
		}
		f.entries = append(f.entries, e)
	}
	return nil
}

// decode refuses an unknown field, since a mistyped "expires" would accept a finding for ever.
func decode[T document | entry](node *yaml.Node, into *T, fields ...string) error {
	if err := node.Decode(into); err != nil {
		return fmt.Errorf("%d: %w", node.Line, err)
	}
	for i := 0; i < len(node.Content); i += 2 {
		if key := node.Content[i]; !slices.Contains(fields, key.Value) && key.Value != "<<" {
			return fmt.Errorf("%d: unknown field %.80q; there are %s", key.Line, key.Value, strings.Join(fields, ", "))
		}
	}
	return nil
}

func (e entry) check() error {
	if e.Object == "" || e.Fault == "" || e.Violation == "" {
		return errors.New("an entry needs object, fault and violation")
	}
	if kind, name, _ := strings.Cut(e.Object, "/"); name == "" || strings.Contains(name, "/") || strings.Contains(kind, " ") {
		return fmt.Errorf("object: write %.80q as Kind/name, with no namespace", e.Object)
	}
	if _, err := time.Parse(time.DateOnly, e.Expires); e.Expires != "" && err != nil {
		return fmt.Errorf("expires: write %.80q as year-month-day, such as 2030-12-31", e.Expires)
	}
	return nil
}

// Write writes the findings of the results. It keeps the file's own entries as they are, except those that the results show to be fixed.
func (f *File) Write(w io.Writer, results []*reports.Result) error {
	all := judgedIn(results)
	entries := slices.DeleteFunc(slices.Clone(f.entries), func(e entry) bool {
		tested, found := all.show(e)
		return tested && !found
	})
	kept := len(entries)
	for _, r := range results {
		for _, v := range r.Violations {
			t := testOf(r)
			if v.Advisory != "" || slices.ContainsFunc(entries, func(e entry) bool { return e.covers(t, v) }) {
				continue
			}
			acceptance := cmp.Or(v.Accepted, &reports.Acceptance{})
			e := entry{test: t, Violation: string(v.Code), Reason: acceptance.Reason, Expires: acceptance.Expires}
			if err := e.node.Encode(e); err != nil {
				return err
			}
			e.node.HeadComment = terminal.Truncate(terminal.Sanitize(cmp.Or(v.Cause, v.Message)), 160)
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries[kept:], func(a, b entry) int { return strings.Compare(a.Object, b.Object) })
	d := document{APIVersion: reports.APIVersion, Kind: kind}
	for _, e := range entries {
		d.Findings = append(d.Findings, e.node)
	}
	return encode(w, d, cmp.Or(f.comment, firstComment))
}

func encode(w io.Writer, d document, comment string) error {
	var root yaml.Node
	// Encoding a value into a node would drop the comments of the entries.
	if err := root.Encode(document{APIVersion: d.APIVersion, Kind: d.Kind}); err != nil {
		return err
	}
	root.HeadComment = comment
	findings := root.Content[len(root.Content)-1]
	for i := range d.Findings {
		findings.Style, findings.Content = 0, append(findings.Content, &d.Findings[i])
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(&root), encoder.Close())
}
