package experiments

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

const stdinName = "<stdin>"

// Loader reads and validates experiments.
type Loader struct {
	// Types are the fault types that experiments may use.
	Types []FaultType
	// Set holds path=value overrides, as given to --set. They apply before validation.
	Set []string
	// Recursive makes Load enter subfolders.
	Recursive bool
	// Stdin is read for the path "-". Nil means os.Stdin.
	Stdin io.Reader
	// Bodies makes the Loader read the controller's custom resources too, which it otherwise
	// skips. For each kind, the function returns a pointer to an empty spec.
	Bodies map[string]func() Body
}

// Loaded holds the valid experiments that a Loader found. Their defaults are not filled in.
type Loaded struct {
	Experiments []Experiment
	// Documents holds the resources whose kind is in Loader.Bodies, in the order in which they were read.
	Documents []Document
	// Notes say what was skipped or has no effect.
	Notes []string
}

// Load reads files, folders and "-". It returns the valid experiments even with an error,
// which joins an *Error for each problem. Finding no experiment is an error.
func (l Loader) Load(paths ...string) (Loaded, error) {
	state := l.start()
	if len(state.errs) > 0 {
		return state.result()
	}
	for _, path := range paths {
		state.path(path)
	}
	if len(state.Experiments)+len(state.Documents) == 0 && len(state.errs) == 0 {
		state.nothingFound(paths)
	}
	return state.result()
}

// Parse works like Load, for the content of one file. Messages use name as the file's name.
func (l Loader) Parse(name string, r io.Reader) (Loaded, error) {
	state := l.start()
	if len(state.errs) == 0 {
		(&fileReader{loadState: state, name: name}).read(r)
	}
	return state.result()
}

// loadState is the state of one call of Load or Parse.
type loadState struct {
	Loader
	Loaded
	errs      []error
	overrides []override
	// reportedOverrides holds the override.line of each --set flag that already has an error.
	reportedOverrides map[int]bool
	// seen holds the real paths of the files and folders that were read.
	seen map[string]bool
	// skippedFolders holds the subfolders that were not entered, because Recursive is not set.
	skippedFolders []string
}

func (l Loader) start() *loadState {
	if l.Stdin == nil {
		l.Stdin = os.Stdin
	}
	state := &loadState{Loader: l, reportedOverrides: map[int]bool{}, seen: map[string]bool{}}
	for i, text := range l.Set {
		o, err := parseOverride(i, text, l)
		if err != nil {
			state.errs = append(state.errs, err)
		}
		state.overrides = append(state.overrides, o)
	}
	return state
}

func (state *loadState) result() (Loaded, error) {
	for _, o := range state.overrides {
		if o.unused != nil && len(state.errs) == 0 {
			return Loaded{Notes: state.Notes}, errors.Join(o.unused)
		}
	}
	return state.Loaded, errors.Join(state.errs...)
}

func (state *loadState) path(path string) {
	if path == "-" {
		if !state.seen[path] {
			state.seen[path] = true
			(&fileReader{loadState: state, name: stdinName}).read(state.Stdin)
		}
		return
	}
	switch info, err := os.Stat(path); {
	case path == "":
		state.fail("", "a path is empty; name a file, a folder or -")
	case err != nil:
		state.failOn(path, err)
	case info.IsDir():
		state.folder(path)
	default:
		state.open(path, false)
	}
}

func (state *loadState) folder(folder string) {
	if !state.firstVisit(folder) {
		return
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		state.failOn(folder, err)
	}
	for _, entry := range entries {
		if isHidden(entry.Name()) {
			continue
		}
		// Symbolic links are followed, because the files of a mounted ConfigMap are links.
		path := filepath.Join(folder, entry.Name())
		switch info, err := os.Stat(path); {
		case err == nil && info.IsDir() && state.Recursive:
			state.folder(path)
		case err == nil && info.IsDir():
			state.skippedFolders = append(state.skippedFolders, path)
		case !hasDocumentSuffix(path):
		case err != nil:
			state.failOn(path, err)
		case info.Mode().IsRegular():
			state.open(path, true)
		default:
			state.note(path, "skipped: not a regular file")
		}
	}
}

func (state *loadState) open(path string, inFolder bool) {
	if !state.firstVisit(path) {
		return
	}
	r, err := os.Open(path)
	if err != nil {
		state.failOn(path, err)
		return
	}
	defer r.Close()
	(&fileReader{loadState: state, name: path, inFolder: inFolder}).read(r)
}

func (state *loadState) firstVisit(path string) bool {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	first := !state.seen[path]
	state.seen[path] = true
	return first
}

func (state *loadState) nothingFound(paths []string) {
	switch where := strings.Join(paths, ", "); {
	case len(paths) == 0:
		state.fail("", "no experiments: name a file, a folder or -")
	case slices.ContainsFunc(state.skippedFolders, containsDocuments):
		state.fail(where, "no experiments here, but subfolders hold YAML; add --recursive")
	default:
		state.fail(where, "no experiments in any *.yaml, *.yml or *.json file")
	}
}

func containsDocuments(folder string) bool {
	entries, _ := os.ReadDir(folder) // An unreadable folder only costs the user a hint.
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		name := entry.Name()
		return !isHidden(name) && (hasDocumentSuffix(name) || entry.IsDir() && containsDocuments(filepath.Join(folder, name)))
	})
}

func isHidden(name string) bool {
	return strings.HasPrefix(name, ".")
}

func hasDocumentSuffix(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (state *loadState) fail(path, format string, args ...any) {
	state.errs = append(state.errs, &Error{File: path, Message: fmt.Sprintf(format, args...)})
}

func (state *loadState) failOn(path string, err error) {
	state.fail(path, "%v", phrase.WithoutPath(err))
}

func (state *loadState) note(path, format string, args ...any) {
	state.Notes = append(state.Notes, path+": "+fmt.Sprintf(format, args...))
}
