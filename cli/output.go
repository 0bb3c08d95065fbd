package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/internal/ui/plainjson"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
)

// output is the -o flag.
type output struct{ format string }

func (o *output) addFlag(cmd *cobra.Command) {
	o.format = "text"
	choiceFlag(cmd, &o.format, "output", "o", "the format of standard output", "text", "json")
}

func (o *output) isJSON() bool { return o.format == "json" }

func (a *app) printJSON(document any) error {
	return plainjson.Write(a.stdout, document)
}

// yamlForStdout returns a document that keeps its values when CI commands in it are escaped. YAML reads an escape only
// between double quotes, so a document that needs one is written as JSON, which is YAML too.
func yamlForStdout(document []byte) ([]byte, error) {
	if terminal.EscapeCommands(string(document)) == string(document) {
		return document, nil
	}
	converted, err := yaml.YAMLToJSON(document)
	if err != nil {
		return nil, err
	}
	var indented bytes.Buffer
	err = plainjson.Write(&indented, json.RawMessage(converted))
	return indented.Bytes(), err
}

type span = terminal.Span

// page collects text output for the terminal. It strips control characters from everything that is added to it.
type page struct {
	out   io.Writer
	color bool
	text  strings.Builder
}

func (a *app) newPage() *page { return &page{out: a.stdout, color: terminal.UseColor(a.stdout)} }

func (p *page) spans(spans ...span) { p.text.WriteString(terminal.Line(p.color, spans...) + "\n") }

func (p *page) line(text string) { p.spans(span{Text: text}) }

// table adds a table, without the columns that are empty.
func (p *page) table(rows [][]span, titles ...string) {
	for _, line := range terminal.Table(titles, rows) {
		p.spans(line...)
	}
}

func (p *page) print() error {
	_, err := io.WriteString(p.out, p.text.String())
	return err
}

// cells makes a table's row of plain text.
func cells(texts ...string) []span {
	row := make([]span, len(texts))
	for i, text := range texts {
		row[i].Text = text
	}
	return row
}
