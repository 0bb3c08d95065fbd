// Package history is one user's local record of faults and results, in SQLite. It is only a cache: the journal in
// the cluster is authoritative. Many processes may use it at once.
package history

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlitecodes "modernc.org/sqlite/lib"
)

// formatVersion is stored as SQLite's user_version.
const formatVersion = 1

// Any program that reads the history locks out all writers until it has finished. A run waits only shortLockWait, and
// then leaves its records in the queue.
const (
	lockWait      = 15 * time.Second
	shortLockWait = 250 * time.Millisecond
)

//go:embed schema.sql
var schema string

// StateDir returns the folder for what the tool keeps on this machine. It need not exist.
func StateDir() (string, error) {
	base := os.Getenv("XDG_STATE_HOME")
	// The XDG specification says to ignore a relative path.
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("there is no state folder: %w; set XDG_STATE_HOME", err)
		}
		base = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(base, "operator-chaos"), nil
}

// History is an open history. It is safe for concurrent use.
type History struct {
	db   *sql.DB
	path string
}

// Open opens the user's history, and creates it if it does not exist.
func Open(ctx context.Context) (*History, error) {
	dir, err := StateDir()
	if err != nil {
		return nil, err
	}
	if len(queueIn(dir).files()) > 0 {
		// A history that is locked or read-only can still be read. The queue stays, and a Recorder reports any error.
		_ = writeAfterQueue(ctx, dir, nil)
	}
	return openIn(ctx, dir, lockWait, "immediate")
}

func openIn(ctx context.Context, dir string, wait time.Duration, lock string) (h *History, err error) {
	h = &History{path: filepath.Join(dir, "history.db")}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, h.wrapError(err)
	}
	options := fmt.Sprintf("_pragma=busy_timeout(%d)&_txlock=%s", wait.Milliseconds(), lock)
	// Keep SQLite's default journal mode. WAL needs a writable folder even to read, and fails on NFS.
	source := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(h.path), "/"), RawQuery: options}
	h.db, err = sql.Open("sqlite", source.String())
	if err != nil {
		return nil, h.wrapError(err)
	}
	if err := h.ensureSchema(ctx); err != nil {
		return nil, errors.Join(h.wrapError(err), h.Close())
	}
	return h, nil
}

// Close closes the database.
func (h *History) Close() error { return h.db.Close() }

func (h *History) ensureSchema(ctx context.Context) error {
	if current, err := isCurrent(h.db.QueryRowContext(ctx, "PRAGMA user_version")); current || err != nil {
		return err
	}
	return h.transact(ctx, func(tx *sql.Tx) error {
		// Another process may have created the schema in the meantime.
		if current, err := isCurrent(tx.QueryRowContext(ctx, "PRAGMA user_version")); current || err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, fmt.Sprintf("%s PRAGMA user_version = %d;", schema, formatVersion))
		return err
	})
}

func isCurrent(row *sql.Row) (bool, error) {
	var version int
	if err := row.Scan(&version); err != nil {
		return false, err
	}
	if version > formatVersion {
		return false, fmt.Errorf("it has format %d, and this version reads %d; upgrade operator-chaos", version, formatVersion)
	}
	return version == formatVersion, nil
}

func (h *History) transact(ctx context.Context, write func(*sql.Tx) error) error {
	tx, err := h.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := write(tx); err != nil {
		_ = tx.Rollback() // SQLite may have rolled back already.
		return err
	}
	return tx.Commit()
}

func isLocked(err error) bool {
	failure, fromSQLite := errors.AsType[*sqlite.Error](err)
	return fromSQLite && failure.Code()&0xff == sqlitecodes.SQLITE_BUSY
}

// wrapError adds the file's path and some advice to an error.
func (h *History) wrapError(err error) error {
	if err == nil {
		return nil
	}
	advice := ""
	failure, fromSQLite := errors.AsType[*sqlite.Error](err)
	if fromSQLite && (failure.Code()&0xff == sqlitecodes.SQLITE_NOTADB || failure.Code()&0xff == sqlitecodes.SQLITE_CORRUPT) {
		advice = "; move the file away to start a new one"
	} else if fromSQLite || errors.As(err, new(*os.PathError)) {
		advice = "; XDG_STATE_HOME chooses another place"
	}
	return fmt.Errorf("cannot use the history %s: %w%s", h.path, err, advice)
}

// formatTime formats a time so that the text sorts chronologically. The zero time becomes the empty string.
func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000000000Z")
}

// conditions builds a WHERE clause, in which values are only ever parameters.
type conditions struct {
	clauses []string
	values  []any
}

// add adds a clause, unless its first value is empty.
func (c *conditions) add(clause string, values ...string) {
	if values[0] == "" {
		return
	}
	c.clauses = append(c.clauses, clause)
	for _, value := range values {
		c.values = append(c.values, value)
	}
}

func (c *conditions) where() string {
	if len(c.clauses) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(c.clauses, " AND ")
}
