package dashboard

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/results/history"
	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/reports"
)

// The next scan for new files waits rescanDelayFactor times as long as the last one took, so that scanning uses a
// small share of the time however many files there are.
const rescanDelayFactor = 20

// folders keeps an index of the report folders, so that a request reads only the results that it shows. A nil
// *folders means that there are no folders.
type folders struct {
	paths []string
	// server, if set, is the only cluster whose results are indexed. A result that names no cluster counts as its own.
	server string
	index  *history.Index

	mu       sync.Mutex
	nextScan time.Time
	files    map[string]fileState
	// unlisted and damaged hold a message for each file that could not be listed or parsed.
	unlisted, damaged []string
}

type fileState struct{ size, modified int64 }

func openFolders(paths []string, server string, warn func(error)) (f *folders, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	f = &folders{paths: paths, server: server}
	f.index, err = history.NewIndex()
	if err != nil {
		return nil, err
	}
	if err := f.rescan(); err != nil {
		f.close()
		return nil, err
	}
	for _, note := range slices.Concat(f.unlisted, f.damaged) {
		warn(errors.New(note))
	}
	return f, nil
}

func (f *folders) close() {
	if f != nil {
		_ = f.index.Close() // The index is only a cache, so an error loses nothing.
	}
}

// results queries the index. It also returns a note for each file that was skipped.
func (f *folders) results(query history.Query) (results []reports.Result, notes []string, err error) {
	if f == nil {
		return nil, nil, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Now().After(f.nextScan) {
		if err := f.rescan(); err != nil {
			notes = append(notes, err.Error())
		}
	}
	results, err = f.index.Results(query)
	return results, slices.Concat(notes, f.unlisted, f.damaged), err
}

// rescan adds new files to the index. If a known file has changed or disappeared, it rebuilds the index.
func (f *folders) rescan() (err error) {
	began, files := time.Now(), map[string]fileState{}
	f.unlisted, err = stored.Files(f.paths, func(path string, info fs.FileInfo) { files[path] = fileState{info.Size(), info.ModTime().UnixNano()} })
	f.nextScan = time.Now().Add(rescanDelayFactor * time.Since(began))
	if err != nil || maps.Equal(files, f.files) {
		return err
	}
	replace := f.files == nil
	for path, state := range f.files {
		replace = replace || files[path] != state
	}
	if replace {
		f.files, f.damaged = nil, nil
	}
	err = f.index.Add(func(yield func(reports.Result) bool) {
		for _, path := range slices.Sorted(maps.Keys(files)) {
			if _, known := f.files[path]; known {
				continue
			}
			// If the file was just deleted, the next scan notices.
			collection, _ := stored.Reader{}.Read(path)
			f.damaged = append(f.damaged, collection.Unreadable...)
			for _, result := range collection.Results {
				if f.server != "" && result.Cluster != "" && result.Cluster != f.server {
					continue
				}
				if !yield(withUID(result)) {
					return
				}
			}
		}
	}, replace)
	f.files = files
	if err != nil {
		f.files = nil
	}
	return err
}

// withUID derives a UID for a result that has none, so that the page can link to it.
func withUID(result reports.Result) reports.Result {
	if result.UID == "" {
		content, _ := json.Marshal(result) // This cannot fail, since the result was read from JSON.
		sum := sha256.Sum256(content)
		result.UID = hex.EncodeToString(sum[:8])
	}
	return result
}
