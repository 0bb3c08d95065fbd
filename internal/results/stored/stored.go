// Package stored reads stored results from files, folders and standard input,
// and merges them.
package stored

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Collection holds the merged contents of some result files.
type Collection struct {
	// Results has each run once, in the order of reading.
	Results []reports.Result
	// Notes holds the reports' notes, without duplicates.
	Notes []string
	// Unreadable names each file that was left out, and says why.
	Unreadable []string
	// Damaged counts those of them that may have held results.
	Damaged int
}

// Reader reads stored results.
type Reader struct {
	// Stdin is what the path "-" reads.
	Stdin io.Reader
	// Output is the file that the caller is about to write. It is never read.
	Output string
}

// Read merges files, and the *.json files anywhere below folders. A file that
// cannot be read is left out; a path that does not exist is an error.
func (r Reader) Read(paths ...string) (Collection, error) {
	m := &merger{runs: map[runID]bool{}, notes: map[string]bool{}}
	m.visit = func(path string, _ fs.FileInfo) { m.addFile(path) }
	return r.walk(m, paths)
}

// Files calls visit for each file that Read would read, without opening it. It returns a message for each file or
// folder that it had to skip.
func Files(paths []string, visit func(path string, info fs.FileInfo)) (unreadable []string, err error) {
	collection, err := Reader{Stdin: strings.NewReader("")}.walk(&merger{visit: visit}, paths)
	return collection.Unreadable, err
}

func (r Reader) walk(m *merger, paths []string) (Collection, error) {
	m.output, _ = os.Stat(r.Output) // It need not exist yet.
	for _, path := range paths {
		if path == "-" {
			m.add("standard input", r.Stdin)
			continue
		}
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return Collection{}, fmt.Errorf("cannot read results from %s: %w", path, phrase.WithoutPath(err))
		case os.SameFile(info, m.output):
			return Collection{}, fmt.Errorf("%s is both an input and the output; write to another file", path)
		case info.IsDir():
			m.addFolder(path)
		default:
			m.visit(path, info)
		}
	}
	return m.Collection, nil
}

type merger struct {
	Collection
	output fs.FileInfo
	visit  func(path string, info fs.FileInfo)
	runs   map[runID]bool
	notes  map[string]bool
}

func (m *merger) addFolder(folder string) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		m.skip(folder, err)
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		if entry.IsDir() { // Symlinks to folders are not followed, since they could loop.
			m.addFolder(path)
			continue
		}
		if !strings.EqualFold(filepath.Ext(path), ".json") {
			continue
		}
		switch info, err := os.Stat(path); {
		case err != nil:
			m.skip(path, err)
		case os.SameFile(info, m.output):
		case !info.Mode().IsRegular(): // Opening a pipe would wait for ever.
			m.skip(path, errors.New("not a regular file"))
		default:
			m.visit(path, info)
		}
	}
}

func (m *merger) addFile(path string) {
	file, err := os.Open(path)
	if err != nil {
		m.skip(path, err)
		return
	}
	defer file.Close()
	m.add(path, file)
}

func (m *merger) add(name string, content io.Reader) {
	documents, err := decode(content, maxFileBytes)
	if err != nil {
		m.skip(name, err)
		return
	}
	for _, document := range documents {
		for _, result := range document.Results {
			if id := identify(&result); !m.runs[id] {
				m.runs[id] = true
				m.Results = append(m.Results, result)
			}
		}
		for _, note := range document.Notes {
			if !m.notes[note] {
				m.notes[note] = true
				m.Notes = append(m.Notes, note)
			}
		}
	}
}

func (m *merger) skip(name string, err error) {
	if !errors.Is(err, errNotAReport) {
		m.Damaged++
	}
	m.Unreadable = append(m.Unreadable, fmt.Sprintf("%s was left out: %v", name, phrase.WithoutPath(err)))
}

// runID identifies a run by its UID. A run that never got a UID is identified by the other fields.
type runID struct {
	uid, operator, component, experiment string
	target                               reports.Object
	verdict                              reports.Verdict
	repetition                           int
	startedAt                            time.Time
}

func identify(r *reports.Result) runID {
	if r.UID != "" {
		return runID{uid: r.UID}
	}
	return runID{"", r.Operator, r.Component, r.Experiment, r.Target, r.Verdict, r.Repetition, r.StartedAt.UTC()}
}
