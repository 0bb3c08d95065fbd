package stored

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/results/atomicfile"
	"github.com/operator-chaos/operator-chaos/reports"
)

// UnfinishedType is the type of the Inconclusive result that stands for all that a command has not stored yet.
const UnfinishedType = "Unfinished"

// Writer stores one command's results as they finish, so that a command that is killed loses none of them.
//
// NAME.json holds an Unfinished result until Finish replaces it with the whole report. Meanwhile each result is a
// report of its own, NAME.part-N.json, so adding one costs the same however many there are. A Writer is safe for
// concurrent use.
type Writer struct {
	path string

	mu         sync.Mutex
	unfinished reports.Result
	// parts holds the file of each result that was added, by the result's UID.
	parts map[string]string
}

// Begin starts a new report in folder.
func Begin(folder string) (*Writer, error) {
	unfinished := reports.Result{
		UID: runid.New(), Experiment: "unfinished-command", Type: UnfinishedType, Verdict: reports.Inconclusive, Interrupted: true,
		Reason: "the command was killed or is still running, so results may be missing; if it is gone, run \"operator-chaos clean\"",
		Revert: reports.NotNeeded, StartedAt: time.Now().UTC(),
	}
	path, err := reports.New(unfinished).Save(folder)
	if err != nil {
		return nil, err
	}
	return &Writer{path: path, unfinished: unfinished, parts: map[string]string{}}, nil
}

// Add returns once the result is on disk. It ignores a result that it has stored before.
func (w *Writer) Add(result reports.Result) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.parts[result.UID] != "" {
		return nil
	}
	// Reports group runs into days, which begin only in a new hour. The Unfinished result must stay in the latest.
	if result.StartedAt.Truncate(time.Hour).After(w.unfinished.StartedAt) {
		w.unfinished.StartedAt = result.StartedAt
		if err := atomicfile.Write(w.path, reports.New(w.unfinished).WriteJSON); err != nil {
			return err
		}
	}
	// A part sorts after the whole report, so a Reader that finds a result in both takes the final one.
	part := fmt.Sprintf("%s.part-%06d.json", strings.TrimSuffix(w.path, ".json"), len(w.parts)+1)
	if err := atomicfile.Write(part, reports.New(result).WriteJSON); err != nil {
		return err
	}
	w.parts[result.UID] = part
	return nil
}

// Finish stores the whole report, and then removes the parts that it repeats. If it fails, the parts stay.
func (w *Writer) Finish(report reports.Report) (path string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := atomicfile.Write(w.path, report.WriteJSON); err != nil {
		return "", err
	}
	for i := range report.Results {
		if part := w.parts[report.Results[i].UID]; part != "" {
			// A part that stays does no harm, since a Reader counts each run once.
			_ = os.Remove(part)
		}
	}
	return w.path, nil
}

// Abandon is for a command that ends with no report. It leaves the folder as it was, unless a result was added.
func (w *Writer) Abandon() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.parts) > 0 {
		return nil
	}
	if err := os.Remove(w.path); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}
