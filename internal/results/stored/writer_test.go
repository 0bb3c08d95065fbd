package stored

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"

	"github.com/operator-chaos/operator-chaos/reports"
)

func passed(uid string) reports.Result {
	return reports.Result{UID: uid, Verdict: reports.Resilient, StartedAt: time.Now().Add(-time.Hour)}
}

func begin(t *testing.T) (w *Writer, read func() Collection) {
	folder := t.TempDir()
	w, err := Begin(folder)
	assert.NilError(t, err)
	return w, func() Collection {
		collection, err := Reader{}.Read(folder)
		assert.NilError(t, err)
		assert.Assert(t, cmp.Len(collection.Unreadable, 0))
		return collection
	}
}

func TestAddingAResultRewritesNoOther(t *testing.T) {
	w, _ := begin(t)
	assert.NilError(t, w.Add(passed("a")))
	before := map[string]os.FileInfo{}
	_, err := Files([]string{filepath.Dir(w.path)}, func(path string, info os.FileInfo) { before[path] = info })
	assert.NilError(t, err)
	assert.Assert(t, cmp.Len(before, 2))
	assert.NilError(t, w.Add(passed("b")))
	assert.NilError(t, w.Add(passed("a")))
	for path, info := range before {
		after, err := os.Stat(path)
		assert.NilError(t, err)
		assert.Check(t, os.SameFile(info, after), path)
	}
	files, err := os.ReadDir(filepath.Dir(w.path))
	assert.NilError(t, err)
	assert.Check(t, cmp.Len(files, 3))
}

func TestTheFinalReportWinsOverAPartThatAKillLeft(t *testing.T) {
	w, read := begin(t)
	assert.NilError(t, w.Add(passed("a")))
	part, err := os.ReadFile(w.parts["a"])
	assert.NilError(t, err)
	final := passed("a")
	final.Reason = "final"
	_, err = w.Finish(reports.New(final))
	assert.NilError(t, err)
	assert.NilError(t, os.WriteFile(w.parts["a"], part, 0o600))
	assert.Equal(t, uids(read()), "a")
	assert.Equal(t, read().Results[0].Reason, "final")
}

func TestAResultThatTheFinalReportLacksStays(t *testing.T) {
	w, read := begin(t)
	assert.NilError(t, w.Add(passed("a")))
	_, err := w.Finish(reports.New(passed("b")))
	assert.NilError(t, err)
	assert.Equal(t, uids(read()), "b a")
}

func TestTheUnfinishedResultFollowsALongCommandIntoTheNextDay(t *testing.T) {
	w, read := begin(t)
	late := passed("a")
	late.StartedAt = time.Now().Add(24 * time.Hour)
	assert.NilError(t, w.Add(late))
	unfinished := read().Results[0]
	assert.Equal(t, unfinished.Type, UnfinishedType)
	assert.Assert(t, unfinished.StartedAt.Equal(late.StartedAt))
}
