package history

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/results/atomicfile"
	"github.com/operator-chaos/operator-chaos/reports"
)

// entry is one thing to record: a transition or a result. To write it twice is the same as to write it once.
type entry struct {
	Transition *reports.Transition `json:"transition,omitempty"`
	At         time.Time           `json:"at,omitzero"`
	Result     *reports.Result     `json:"result,omitempty"`
	Server     string              `json:"server,omitempty"`
}

func (e entry) write(ctx context.Context, tx *sql.Tx) error {
	switch {
	case e.Transition != nil:
		return addTransition(ctx, tx, *e.Transition, e.At)
	case e.Result != nil:
		return addResult(ctx, tx, e.Server, *e.Result)
	}
	// An empty entry tests that the file can be written.
	_, err := tx.ExecContext(ctx, fmt.Sprintf("PRAGMA user_version = %d", formatVersion))
	return err
}

// queue is the folder in which entries wait while the history is locked. Whoever next finds it unlocked adds them.
type queue string

func queueIn(stateDir string) queue { return queue(filepath.Join(stateDir, "history-queue")) }

func (q queue) add(batch []entry) error {
	// The names sort by time, and have no colon, which Windows would refuse.
	name := fmt.Sprintf("%020d-%s.json", time.Now().UnixNano(), rand.Text())
	return atomicfile.Write(filepath.Join(string(q), name), func(w io.Writer) error { return json.NewEncoder(w).Encode(batch) })
}

// files returns the names of the waiting files, oldest first.
func (q queue) files() []string {
	names, _ := fs.Glob(os.DirFS(string(q)), "*.json") // Only a bad pattern is an error.
	return names
}

// read returns the waiting entries, and the paths of the files that hold them. It leaves out a file that it cannot
// read, and names it in the error.
func (q queue) read() (entries []entry, paths []string, err error) {
	for _, name := range q.files() {
		path := filepath.Join(string(q), name)
		var batch []entry
		content, readErr := os.ReadFile(path)
		if readErr == nil {
			readErr = json.Unmarshal(content, &batch)
		}
		if readErr == nil {
			entries, paths = append(entries, batch...), append(paths, path)
		} else if !errors.Is(readErr, fs.ErrNotExist) { // Another process may have added it just now.
			err = fmt.Errorf("cannot add %s to the history: %w; move the file away", path, readErr)
		}
	}
	return entries, paths, err
}

// writeOrQueue stores a batch without waiting long for a lock.
func writeOrQueue(ctx context.Context, batch []entry) error {
	dir, err := StateDir()
	if err != nil {
		return err
	}
	err = writeAfterQueue(ctx, dir, batch)
	if !isLocked(err) {
		return err
	}
	if err := queueIn(dir).add(batch); err != nil {
		return fmt.Errorf("the history is locked, and what was to be recorded cannot be kept for later: %w", err)
	}
	return nil
}

// writeAfterQueue writes the waiting entries and then the batch. It reopens the history each time, so that a
// long-running process notices if the file is replaced.
func writeAfterQueue(ctx context.Context, dir string, batch []entry) error {
	// An exclusive transaction waits for readers once, at its start, and not again for each page that it writes.
	h, err := openIn(ctx, dir, shortLockWait, "exclusive")
	if err != nil {
		return err
	}
	defer h.Close()
	var added []string
	var unreadable error
	err = h.transact(ctx, func(tx *sql.Tx) error {
		var waiting []entry
		waiting, added, unreadable = queueIn(dir).read()
		for _, e := range append(waiting, batch...) {
			if err := e.write(ctx, tx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return h.wrapError(err)
	}
	for _, path := range added {
		_ = os.Remove(path) // A file that stays is only written again.
	}
	return unreadable
}
