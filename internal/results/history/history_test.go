package history

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	server    = "https://cluster.example:6443"
	writerEnv = "HISTORY_TEST_WRITER"
	faultsPer = 5
)

var (
	target = reports.Object{APIVersion: "v1", Kind: "Service", Namespace: "shop", Name: "web"}
	epoch  = time.Date(2026, 3, 2, 2, 0, 0, 0, time.UTC)
)

func TestMain(m *testing.M) {
	name := os.Getenv(writerEnv)
	if name == "" {
		os.Exit(m.Run())
	}
	recorder := NewRecorder(func(err error) { panic(err) })
	for i := range faultsPer {
		uid := fmt.Sprint(name, "-", i)
		recorder.Transition(entering(uid, reports.FaultCreated))
		recorder.Flush()
		recorder.Transition(entering(uid, reports.FaultDestroyed))
		recorder.Result(server, reports.Result{UID: uid, StartedAt: time.Now()})
	}
	recorder.Flush()
}

func entering(uid string, state reports.FaultState) reports.Transition {
	return reports.Transition{UID: uid, Experiment: "web-service", Type: "ResourceDeletion", Target: target, Server: server, State: state}
}

// newState returns the history's path in a new state folder, whose name would upset a URL.
func newState(t testing.TB) string {
	dir := filepath.Join(t.TempDir(), "50% of a ?#name")
	t.Setenv("XDG_STATE_HOME", dir)
	return filepath.Join(dir, "operator-chaos", "history.db")
}

func open(t testing.TB) *History {
	h, err := Open(t.Context())
	assert.NilError(t, err)
	t.Cleanup(func() { h.Close() })
	return h
}

func record(t *testing.T, transitions ...reports.Transition) {
	recorder := NewRecorder(func(err error) { t.Error(err) })
	for _, transition := range transitions {
		recorder.Transition(transition)
	}
	recorder.Flush()
}

func states(t *testing.T, uid string) string {
	fault, err := open(t).Fault(t.Context(), uid)
	assert.NilError(t, err)
	if fault == nil {
		return "no record"
	}
	var names []string
	for _, transition := range fault.Transitions {
		names = append(names, string(transition.State))
	}
	return strings.Join(names, " ")
}

func TestARecordHasEachStateOnce(t *testing.T) {
	path := newState(t)
	failed := entering("a", reports.FaultError)
	record(t, entering("a", reports.FaultCreated), entering("a", reports.FaultActive), failed, failed,
		reports.Transition{UID: "a", State: reports.FaultDestroyed}, reports.Transition{UID: "leftover", State: reports.FaultDestroyed})
	assert.Equal(t, states(t, "a"), "Created Success Error Destroyed")
	assert.Equal(t, states(t, "leftover"), "no record")
	_, err := os.Stat(path)
	assert.NilError(t, err)
}

func TestManyProcessesMakeAndWriteItAtOnce(t *testing.T) {
	newState(t)
	const processes = 12
	var writers []*exec.Cmd
	for i := range processes {
		writer := exec.CommandContext(t.Context(), os.Args[0])
		writer.Env, writer.Stderr = append(os.Environ(), fmt.Sprint(writerEnv, "=", i)), os.Stderr
		assert.NilError(t, writer.Start())
		writers = append(writers, writer)
	}
	for _, writer := range writers {
		assert.Check(t, writer.Wait())
	}
	statuses, _, err := Statuses(t.Context(), Journals{}, Filter{State: reports.FaultDestroyed})
	assert.NilError(t, err)
	assert.Equal(t, len(statuses), processes*faultsPer)
	for _, status := range statuses {
		assert.Equal(t, len(status.Transitions), 2)
	}
	results, err := open(t).Results(t.Context(), Query{})
	assert.NilError(t, err)
	assert.Equal(t, len(results), processes*faultsPer)
}

func TestAnUnusableFileIsWarnedOfOnceAndLeftAsItIs(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(file []byte) []byte
		want  string
	}{
		"overwritten": {func(file []byte) []byte { return []byte(strings.Repeat("x", len(file))) }, "move the file away"},
		"cut short":   {func(file []byte) []byte { return file[:5000] }, "move the file away"},
		"newer":       {func(file []byte) []byte { file[63]++; return file }, "upgrade operator-chaos"},
		// Permissions do not bind root. SQLite opens a file with this header read-only for anyone.
		"read-only": {func(file []byte) []byte { file[18] = 3; return file }, "readonly"},
	} {
		t.Run(name, func(t *testing.T) {
			path := newState(t)
			record(t, entering("a", reports.FaultCreated))
			file, err := os.ReadFile(path)
			assert.NilError(t, err)
			file = c.spoil(file)
			assert.NilError(t, os.WriteFile(path, file, 0o600))

			var warnings []error
			recorder := NewRecorder(func(err error) { warnings = append(warnings, err) })
			for range 2 {
				recorder.Transition(entering("b", reports.FaultCreated))
				recorder.Flush()
			}
			assert.Assert(t, is.Len(warnings, 1))
			assert.ErrorContains(t, warnings[0], c.want)
			assert.ErrorContains(t, warnings[0], path)
			after, err := os.ReadFile(path)
			assert.NilError(t, err)
			assert.Assert(t, string(after) == string(file))
		})
	}
}

func TestAReaderNeitherStallsARunNorCostsItsResult(t *testing.T) {
	newState(t)
	record(t, entering("old", reports.FaultCreated))
	reader, err := open(t).db.QueryContext(t.Context(), "SELECT uid FROM faults")
	assert.NilError(t, err)
	assert.Assert(t, reader.Next())

	recorder := NewRecorder(func(err error) { t.Error(err) })
	recorder.Probe()
	recorder.Transition(entering("a", reports.FaultCreated))
	recorder.Flush()
	recorder.Transition(entering("a", reports.FaultActive))
	recorder.Transition(reports.Transition{UID: "a", State: reports.FaultDestroyed})
	recorder.Result(server, reports.Result{UID: "a", Verdict: reports.Failed})
	recorder.Flush()
	assert.Equal(t, states(t, "old"), "Created")
	assert.NilError(t, reader.Close())

	// A process may be killed after it has added the queue and before it has removed it.
	state, err := StateDir()
	assert.NilError(t, err)
	queue, copied := filepath.Join(state, "history-queue"), t.TempDir()
	assert.NilError(t, os.CopyFS(copied, os.DirFS(queue)))
	for range 2 {
		assert.Equal(t, states(t, "a"), "Created Success Destroyed")
		results, err := open(t).Results(t.Context(), Query{Server: server, Verdict: reports.Failed})
		assert.NilError(t, err)
		assert.Assert(t, is.Len(results, 1))
		assert.NilError(t, os.CopyFS(queue, os.DirFS(copied)), "the queue was not emptied")
	}
}

func TestADamagedQueueFileIsNamedAndStopsNothing(t *testing.T) {
	damaged := filepath.Join(filepath.Dir(newState(t)), "history-queue", "a.json")
	assert.NilError(t, os.MkdirAll(filepath.Dir(damaged), 0o700))
	assert.NilError(t, os.WriteFile(damaged, []byte("[{"), 0o600))
	var warning error
	recorder := NewRecorder(func(err error) { warning = err })
	recorder.Transition(entering("a", reports.FaultCreated))
	recorder.Flush()
	assert.ErrorContains(t, warning, damaged)
	assert.Equal(t, states(t, "a"), "Created")
}

func TestTheFirstFormatStillOpens(t *testing.T) {
	path := newState(t)
	fixture, err := os.ReadFile("../../../testdata/formats/history-v1.db")
	assert.NilError(t, err)
	assert.NilError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	assert.NilError(t, os.WriteFile(path, fixture, 0o600))

	results, err := open(t).Results(t.Context(), Query{Namespace: "default"})
	assert.NilError(t, err)
	assert.Assert(t, is.Len(results, 1))
	assert.Equal(t, results[0].Verdict, reports.Resilient)
	assert.Equal(t, results[0].Target.String(), "Service default/web")
	assert.Equal(t, states(t, results[0].UID), "Created Success Destroyed")
	prepared, err := open(t).Preparations(t.Context(), Filter{State: Running, Type: "redis", Namespace: "default"})
	assert.NilError(t, err)
	assert.Assert(t, is.Len(prepared, 1))
	assert.Equal(t, prepared[0].Parameters["pod"], "redis-0")
	record(t, entering("new", reports.FaultCreated))
	assert.Equal(t, states(t, "new"), "Created")
}

func TestTheClusterCorrectsTheHistory(t *testing.T) {
	later := time.Now().Add(time.Hour)
	holding := func(state backup.State) Journals {
		return Journals{backup.Survey{Findings: []backup.Finding{{UID: "a", State: state, Target: target}}}, server, later}
	}
	for name, c := range map[string]struct {
		recorded reports.FaultState
		journals Journals
		want     reports.FaultState
	}{
		"not asked":                 {reports.FaultActive, Journals{}, reports.FaultActive},
		"ended elsewhere":           {reports.FaultActive, Journals{Server: server, AskedAt: later}, reports.FaultDestroyed},
		"another cluster":           {reports.FaultActive, Journals{Server: "https://other.example", AskedAt: later}, reports.FaultActive},
		"made after the survey":     {reports.FaultActive, Journals{Server: server, AskedAt: epoch}, reports.FaultActive},
		"out of the caller's sight": {reports.FaultActive, Journals{backup.Survey{Notes: []string{"looked only in shop"}}, server, later}, reports.FaultActive},
		"not over after all":        {reports.FaultDestroyed, holding(backup.Held), reports.FaultActive},
		"a failed revert":           {reports.FaultError, holding(backup.Orphan), reports.FaultError},
		"another machine's orphan":  {"", holding(backup.Orphan), reports.FaultCreated},
		"a kept backup":             {reports.FaultActive, holding(backup.Kept), reports.FaultDestroyed},
		"a damaged journal":         {reports.FaultActive, holding(backup.Unreadable), reports.FaultError},
	} {
		t.Run(name, func(t *testing.T) {
			newState(t)
			if c.recorded != "" {
				record(t, entering("a", c.recorded))
			}
			statuses, _, err := Statuses(t.Context(), c.journals, Filter{})
			assert.NilError(t, err)
			assert.Assert(t, is.Len(statuses, 1))
			assert.Equal(t, statuses[0].State, c.want)
		})
	}
}

// fill stores results that begin in pairs, so that a page can end between two of the same time.
func fill(t testing.TB, count int) *History {
	newState(t)
	h := open(t)
	assert.NilError(t, h.transact(t.Context(), func(tx *sql.Tx) error {
		for i := range count {
			assert.NilError(t, addResult(t.Context(), tx, server, reports.Result{
				UID: fmt.Sprintf("%06d", i), Experiment: fmt.Sprint("e", i%10), Verdict: reports.Resilient,
				Target: reports.Object{Namespace: fmt.Sprint("n", i%3)}, StartedAt: epoch.Add(time.Duration(i/2) * time.Second),
			}))
		}
		return nil
	}))
	return h
}

func TestPagesHoldEveryResultOnce(t *testing.T) {
	h := fill(t, 20)
	query, want := Query{Limit: 3}, 19
	for {
		page, err := h.Results(t.Context(), query)
		assert.NilError(t, err)
		if len(page) == 0 {
			break
		}
		for _, result := range page {
			assert.Equal(t, result.UID, fmt.Sprintf("%06d", want))
			query.Before, want = Position{result.StartedAt, result.UID}, want-1
		}
	}
	assert.Equal(t, want, -1)
	for query, want := range map[Query]int{{Namespace: "n0"}: 7, {Experiment: "e1"}: 2, {Since: epoch.Add(8 * time.Second)}: 4, {Experiment: "' OR 1=1 --"}: 0} {
		results, err := h.Results(t.Context(), query)
		assert.NilError(t, err)
		assert.Equal(t, len(results), want, "%+v", query)
	}
}

func TestAPageIsReadFromAnIndexWithNoSorting(t *testing.T) {
	h := fill(t, 0)
	for _, query := range []Query{{}, {Namespace: "n"}, {Experiment: "e"}, {Verdict: reports.Failed}, {Since: epoch}} {
		query.Before, query.Limit = Position{epoch, "a"}, 50
		statement, values := query.statement()
		rows, err := h.db.QueryContext(t.Context(), "EXPLAIN QUERY PLAN "+statement, values...)
		assert.NilError(t, err)
		var plan []string
		for rows.Next() {
			var step string
			assert.NilError(t, rows.Scan(new(int), new(int), new(int), &step))
			plan = append(plan, step)
		}
		assert.Assert(t, is.Regexp(`^\[SEARCH results USING INDEX \w+ \([^\]]*\)\]$`, fmt.Sprint(plan)))
		assert.Assert(t, is.Len(plan, 1))
	}
}

// BenchmarkPage should take about as long in a large history as in a small one.
func BenchmarkPage(b *testing.B) {
	for _, count := range []int{1_000, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			h := fill(b, count)
			query := Query{Namespace: "n1", Before: Position{StartedAt: epoch.Add(time.Duration(count/4) * time.Second)}, Limit: 50}
			for b.Loop() {
				page, err := h.Results(b.Context(), query)
				assert.NilError(b, err)
				assert.Equal(b, len(page), 50)
			}
		})
	}
}
