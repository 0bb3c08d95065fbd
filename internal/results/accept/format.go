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
	if len(roots) == 0 {
		return nil, fmt.Errorf("%s: %w", path, ErrEmpty)
	}
	f := &File{path: path, root: roots[0]}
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
			if v.Advisory != "" || r.Revert == reports.Incomplete || slices.ContainsFunc(entries, func(e entry) bool { return e.covers(t, v) }) {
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
	root := cmp.Or(f.root, &yaml.Node{})
	if f.root == nil {
		if err := yaml.Unmarshal(fmt.Appendf(nil, "# %s\napiVersion: %s\nkind: %s\n", firstComment, reports.APIVersion, kind), root); err != nil {
			return err
		}
	}
	findings := findingsIn(root.Content[0])
	findings.Kind, findings.Tag, findings.Style, findings.Content = yaml.SequenceNode, "!!seq", 0, nil
	for _, e := range entries {
		findings.Content = append(findings.Content, withoutAliases(e.node))
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	return errors.Join(encoder.Encode(root), encoder.Close())
}

// findingsIn returns the value of that key, which it adds if it must.
func findingsIn(mapping *yaml.Node) *yaml.Node {
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == "findings" {
			return mapping.Content[i+1]
		}
	}
	mapping.Content = append(mapping.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: "findings"}, &yaml.Node{})
	return mapping.Content[len(mapping.Content)-1]
}

// withoutAliases writes each alias out, since its anchor may be in an entry that has been removed.
func withoutAliases(node yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return withoutAliases(*node.Alias)
	}
	node.Anchor, node.Content = "", slices.Clone(node.Content)
	for i, child := range node.Content {
		node.Content[i] = withoutAliases(*child)
	}
	return &node
}
