package stored

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/operator-chaos/operator-chaos/internal/density"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

// maxFileBytes is room for about 100,000 results.
const maxFileBytes = 256 << 20

// entryLimits reaches down to the diff of a violation.
var entryLimits = density.JSONLimits{Records: 250_000, Depth: 6}

var errNotAReport = errors.New("it is not a " + reports.Kind)

// decode reads one report, or several that were concatenated.
func decode(content io.Reader, limit int64) ([]reports.Report, error) {
	limited := &io.LimitedReader{R: content, N: limit + 1}
	text, err := io.ReadAll(entryLimits.Reader(transform.NewReader(limited, unicode.BOMOverride(transform.Nop))))
	if err != nil {
		return nil, err
	}
	if limited.N == 0 {
		return nil, fmt.Errorf("it is over the limit of %d MiB", limit>>20)
	}
	var documents []reports.Report
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var document reports.Report
		err := decoder.Decode(&document)
		syntaxError, isSyntax := errors.AsType[*json.SyntaxError](err)
		switch {
		case errors.Is(err, io.EOF) && len(documents) == 0:
			return nil, errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return documents, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errors.New("it is cut short")
		case isSyntax:
			line := 1 + bytes.Count(text[:min(syntaxError.Offset, int64(len(text)))], []byte("\n"))
			return nil, fmt.Errorf("line %d is not JSON: %w", line, err)
		// Check the version before other errors, since another version's fields may have other types.
		case document.Kind == reports.Kind && document.APIVersion != reports.APIVersion:
			return nil, fmt.Errorf("its format is %.80q and this version reads %q; use a newer operator-chaos", document.APIVersion, reports.APIVersion)
		case document.Kind != reports.Kind:
			return nil, errNotAReport
		case err != nil:
			return nil, fmt.Errorf("it is damaged: %w", err)
		}
		for i := range document.Results {
			if err := check(&document.Results[i]); err != nil {
				return nil, fmt.Errorf("result %d %w", i+1, err)
			}
		}
		fillDefaults(document.Results)
		documents = append(documents, document)
	}
}

func check(r *reports.Result) error {
	switch {
	case !slices.Contains(phrase.Verdicts[reports.Verdict](), r.Verdict):
		return fmt.Errorf("has the unknown verdict %.80q", r.Verdict)
	case r.Score != nil && (*r.Score < 0 || *r.Score > 100):
		return fmt.Errorf("has the score %d, outside 0 to 100", *r.Score)
	case r.RecoverySeconds != nil && *r.RecoverySeconds < 0:
		return errors.New("has a negative recovery time")
	}
	return nil
}

// fillDefaults fills in the fields that a stored result may omit. An experiment that never started gets the latest
// start time in its report.
func fillDefaults(results []reports.Result) {
	var latest time.Time
	for i := range results {
		if results[i].StartedAt.After(latest) {
			latest = results[i].StartedAt
		}
	}
	for i := range results {
		result := &results[i]
		if result.StartedAt.IsZero() {
			result.StartedAt = latest
		}
		if result.Violations == nil {
			result.Violations = []reports.Violation{}
		}
		if result.Timeline == nil {
			result.Timeline = []reports.Event{}
		}
	}
}
