package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/operator-chaos/operator-chaos/internal/density"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	// FormatVersion is the version that this program writes, and the highest that it reads.
	FormatVersion = 1
	// Extension ends the name of a trace's file, which holds one JSON event on each line.
	Extension = ".jsonl"

	largestFile = 256 << 20
)

// entryLimits stops short of the lists inside an observed object.
var entryLimits = density.JSONLimits{Records: 2_000_000, Depth: 5}

var unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// Create makes the file for a run's trace, and the folder if it must.
func Create(folder string, run reports.Result) (*os.File, error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	return os.Create(Path(folder, run))
}

// Path returns where a run's trace is saved.
func Path(folder string, run reports.Result) string {
	return filepath.Join(folder, fmt.Sprintf("%.150s-%s%s", unsafeInFileName.ReplaceAllString(run.Experiment, "-"), run.UID, Extension))
}

// ReadFile returns the events of a whole trace.
func ReadFile(path string) ([]Event, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > largestFile {
		return nil, fmt.Errorf("%s: a trace may be %d MiB at most", path, largestFile>>20)
	}
	events, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return events, nil
}

// Read is ReadFile for a stream.
func Read(r io.Reader) ([]Event, error) {
	limited := entryLimits.Reader(transform.NewReader(io.LimitReader(r, largestFile), unicode.BOMOverride(transform.Nop)))
	decoder := json.NewDecoder(limited)
	var events []Event
	for {
		var event Event
		err := decoder.Decode(&event)
		switch first := len(events) == 0; {
		case limited.Err != nil:
			return nil, limited.Err
		case first && event.Started != nil && event.Started.Version > FormatVersion:
			return nil, fmt.Errorf("the trace has format version %d, and this operator-chaos reads up to %d: upgrade it", event.Started.Version, FormatVersion)
		case first && (err != nil || event.Started == nil):
			return nil, errors.New("this is not a trace: give a file that --trace wrote")
		case errors.Is(err, io.EOF) && events[len(events)-1].Mark == Finished:
			return events, nil
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errors.New("the trace ends before its run did, so it has no verdict: the run was killed, or the file was cut short")
		case err != nil:
			return nil, fmt.Errorf("event %d is damaged: %w", len(events)+1, err)
		case !first && (event.Started != nil || events[len(events)-1].Mark == Finished):
			return nil, fmt.Errorf("event %d belongs to another run: a file holds one trace", len(events)+1)
		case event.Stopped != nil && !slices.Contains([]reports.Verdict{reports.Inconclusive, reports.Refused, reports.Skipped}, event.Stopped.Verdict):
			return nil, fmt.Errorf("event %d is damaged: a run cannot stop as %q", len(events)+1, event.Stopped.Verdict)
		case slices.ContainsFunc(event.Amended, damaged), event.Baseline != nil && (len(event.Baseline.Changes) == 0 || slices.ContainsFunc(event.Baseline.Changes, damaged)):
			return nil, fmt.Errorf("event %d is damaged: its changes are incomplete", len(events)+1)
		case event.lacksAnObject(), len(event.Aliases)%2 != 0:
			return nil, fmt.Errorf("event %d is damaged: it is incomplete", len(events)+1)
		}
		events = append(events, event)
	}
}

func (e Event) lacksAnObject() bool {
	return e.Member != nil && e.Member.Object == nil || e.Following != nil && slices.Contains(e.Following.Objects, nil) ||
		e.Expected != nil && slices.ContainsFunc(e.Expected.Objects, func(expected endstate.Expected) bool { return expected.Object == nil })
}

func damaged(c change.Change) bool {
	return slices.ContainsFunc(slices.Concat(c.Items(), c.Family), func(item change.Item) bool { return item.Object == nil }) ||
		slices.ContainsFunc(c.Edits, func(edit change.Edit) bool { return !edit.Valid() })
}
