package experiments

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/operator-chaos/operator-chaos/internal/density"
	"github.com/operator-chaos/operator-chaos/internal/yamlfile"
)

// The limits on one file. A real experiment has about 1 KiB, 6 levels and 100 values.
const (
	maxFileBytes = 4 << 20
	maxDocuments = 5000
	maxDepth     = 64
	maxNodes     = 500_000
	maxProblems  = 100
	// maxEntries applies before parsing, since the parser needs several hundred bytes for each entry.
	maxEntries = 250_000
	// bytesPerNode makes a long text count as several values, so that aliases cannot multiply it.
	bytesPerNode = 64
)

// fileReader reads the documents of one file, and adds them to a loadState.
type fileReader struct {
	*loadState
	name string
	// inFolder is true for a file that was found in a folder. The user did not name it, so it need not hold an experiment.
	inFolder bool

	// nodesLeft is how many more values the file may have.
	nodesLeft int
	// objects counts all objects in the file, and recognized counts those that this loader reads.
	objects      int
	recognized   int
	skippedKinds []string
	// reported counts the file's problems.
	reported int
}

func (f *fileReader) read(r io.Reader) {
	limited := &io.LimitedReader{R: r, N: maxFileBytes + 1}
	text, err := io.ReadAll(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	tooLarge, tooDense := limited.N == 0, density.YAMLEntries(text) > maxEntries
	mayBeSkipped := f.inFolder && !bytes.Contains(text, []byte("injection"))
	switch {
	case err != nil:
		f.failOn(f.name, err)
		return
	case tooLarge && mayBeSkipped:
		f.note(f.name, "skipped: larger than %d MiB, and no experiment begins it", maxFileBytes>>20)
		return
	case tooLarge:
		f.report(diagnostic{0, fmt.Sprintf("larger than the limit of %d MiB; split it into several files", maxFileBytes>>20)})
		return
	case tooDense && mayBeSkipped:
		f.note(f.name, "skipped: more than %d keys and list entries, and no experiment among them", maxEntries)
		return
	case tooDense:
		f.report(diagnostic{0, fmt.Sprintf("more than the limit of %d keys and list entries; split it into several files", maxEntries)})
		return
	}
	f.nodesLeft = maxNodes
	for root, err := range documents(text) {
		if err != nil {
			mistake := yamlfile.Explain(err, text)
			f.report(diagnostic{mistake.Line, mistake.Message})
			return
		}
		if !f.document(root) {
			return
		}
	}
	f.reportSkipped()
}

// document reads one YAML document, and reports whether the file is still within the limits.
func (f *fileReader) document(root *yaml.Node) bool {
	objects := objectsIn(root)
	f.objects += max(1, len(objects))
	if f.objects > maxDocuments {
		f.report(diagnostic{root.Line, fmt.Sprintf("more than the limit of %d documents; split the file", maxDocuments)})
		return false
	}
	for _, object := range objects {
		if kind := f.bodyKind(object); kind != "" || looksLikeExperiment(object) {
			f.recognized++
			f.object(object, kind)
		} else if skipped := describeSkipped(object); len(f.skippedKinds) < 5 && !slices.Contains(f.skippedKinds, skipped) {
			f.skippedKinds = append(f.skippedKinds, skipped)
		}
		if f.nodesLeft < 0 || f.reported > maxProblems {
			return false
		}
	}
	return true
}

// object reads a resource whose kind is in Bodies. If kind is empty, it reads a plain experiment.
func (f *fileReader) object(object *yaml.Node, kind string) {
	found := newDiagnostics()
	x := expander{diagnostics: found, nodesLeft: &f.nodesLeft}
	root := x.expand(object, 0)
	d := decoder{diagnostics: found, file: f}
	var e Experiment
	var document Document
	switch {
	case x.stopped:
	case kind == "":
		d.override(root, plainSpecType)
		e = d.experiment(root)
		validator{found, f.Types}.experiment(e)
	default:
		document = d.document(root, kind)
		e = document.experiment()
	}
	slices.SortStableFunc(found.problems, func(a, b diagnostic) int { return cmp.Compare(a.line, b.line) })
	for _, problem := range slices.Compact(found.problems) {
		f.report(problem)
	}
	if len(found.problems) > 0 {
		return
	}
	for _, note := range found.notes {
		f.Notes = append(f.Notes, f.locate(note).Error())
	}
	e.Source = fmt.Sprintf("%s:%d", f.name, object.Line)
	if kind == "" || kind == Kind {
		f.Experiments = append(f.Experiments, e)
	}
	if kind != "" {
		document.Source = e.Source
		f.Documents = append(f.Documents, document)
	}
}

// reportSkipped tells the user about the objects that were not read. A named file with no experiment is an error.
func (f *fileReader) reportSkipped() {
	skippedKinds := strings.Join(f.skippedKinds, ", ")
	switch {
	case f.recognized == 0 && !f.inFolder && skippedKinds == "":
		f.report(diagnostic{0, "holds no experiment: it is empty"})
	case f.recognized == 0 && !f.inFolder:
		f.report(diagnostic{0, fmt.Sprintf("holds no experiment, only %s; an experiment has apiVersion: %s and kind: %s", skippedKinds, APIVersion, Kind)})
	case skippedKinds != "":
		f.note(f.name, "skipped %s: not an experiment", skippedKinds)
	case f.recognized == 0:
		f.note(f.name, "skipped: it is empty")
	}
}

func (f *fileReader) report(problem diagnostic) {
	if problem.line < 0 {
		// A bad flag affects every experiment, but is reported only once.
		if !f.reportedOverrides[problem.line] {
			f.reportedOverrides[problem.line] = true
			f.errs = append(f.errs, f.locate(problem))
		}
		return
	}
	f.reported++
	switch {
	case f.reported <= maxProblems:
		f.errs = append(f.errs, f.locate(problem))
	case f.reported == maxProblems+1:
		f.fail(f.name, "stopped after %d problems", maxProblems)
	}
}

// locate attributes a diagnostic to the file, or to the --set flag that caused it.
func (f *fileReader) locate(r diagnostic) *Error {
	if r.line < 0 {
		return &Error{File: f.overrides[-1-r.line].flag, Message: r.message}
	}
	return &Error{File: f.name, Line: r.line, Message: r.message}
}
