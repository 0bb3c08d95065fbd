// Package progress shows what running experiments are doing: in a live area on
// a terminal, and as plain lines elsewhere.
package progress

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	frameInterval = 100 * time.Millisecond
	maxLiveRows   = 12
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Progress displays the progress of runs. Its methods are safe for concurrent use.
type Progress struct {
	out   *queue
	color bool
	size  func() (columns, rows int, ok bool)
	now   func() time.Time

	mu      sync.Mutex
	live    bool
	running []reports.Progress
	// drawn has the width of each line of the live area on the screen.
	drawn     []int
	nextFrame *time.Timer
}

// New returns a display on w. Close it before anything else writes to
// the same terminal.
func New(w io.Writer) *Progress {
	p := &Progress{out: newQueue(w), color: terminal.UseColor(w), now: time.Now}
	p.size = func() (int, int, bool) { return terminal.Size(w) }
	_, _, p.live = p.size()
	return p
}

// Update shows what a run is doing now. An update with a Result ends the run, and prints one final line for it.
// Update never blocks on the output, because a slow reader must not delay a revert.
func (p *Progress) Update(update reports.Progress) { p.update(update, true) }

// UpdateTransient is like Update, but prints no final line. Use it when the caller prints the result itself.
func (p *Progress) UpdateTransient(update reports.Progress) {
	p.update(update, false)
	if update.Result != nil {
		p.out.flush()
	}
}

// UpdateLive is like UpdateTransient, but prints nothing unless there is a live area. Use it when there are many runs.
func (p *Progress) UpdateLive(update reports.Progress) {
	if _, _, onTerminal := p.size(); onTerminal {
		p.update(update, false)
	}
}

func (p *Progress) update(update reports.Progress, announceEnd bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.running, func(run reports.Progress) bool {
		return run.UID == update.UID && run.Experiment == update.Experiment
	})
	if update.Result != nil {
		if i >= 0 {
			p.running = slices.Delete(p.running, i, i+1)
		}
		if announceEnd {
			p.draw(p.finished(update))
		} else {
			p.draw("")
		}
		return
	}
	changed := i < 0 || p.running[i].Message != update.Message
	if i < 0 {
		p.running = append(p.running, update)
	} else {
		p.running[i] = update
	}
	switch {
	case !p.live && changed:
		p.draw(terminal.Sanitize(update.Experiment+": "+update.Message) + p.countdown(update, " (up to %.0fs)") + "\n")
	case p.live && p.nextFrame == nil: // Otherwise the next frame shows it.
		p.draw("")
	}
}

// Println prints sanitized text above the live area.
func (p *Progress) Println(text string) {
	var lines strings.Builder
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		lines.WriteString(terminal.Sanitize(line) + "\n")
	}
	defer p.out.flush()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draw(lines.String())
}

// Close erases the live area. Later updates are printed as plain lines.
func (p *Progress) Close() {
	defer p.out.flush()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live = false
	p.draw("")
}

// draw erases the live area, prints the permanent text, and draws a new live area. It uses a single write to avoid
// flicker.
func (p *Progress) draw(permanent string) {
	var frame strings.Builder
	columns, rows, sized := p.size()
	if sized && len(p.drawn) > 0 {
		up := 0
		// If the window has been narrowed, each line now takes several rows.
		for _, width := range p.drawn {
			up += max(1, (width+columns-1)/columns)
		}
		// Erase line by line. tmux treats erasing down from the top row as a clear, and would save the frame in its
		// scrollback.
		frame.WriteString("\r\x1b[K" + strings.Repeat("\x1b[A\x1b[K", up))
	}
	p.drawn = p.drawn[:0]
	frame.WriteString(permanent)
	if sized && p.live && len(p.running) > 0 {
		for _, line := range p.liveLines(columns-1, max(1, min(maxLiveRows, rows-2))) {
			frame.WriteString(line + "\n")
			p.drawn = append(p.drawn, terminal.Width(line))
		}
		if p.nextFrame == nil {
			p.nextFrame = time.AfterFunc(frameInterval, p.animate)
		}
	}
	if frame.Len() > 0 {
		p.out.add(frame.String())
	}
}

func (p *Progress) animate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Skip this frame while output is blocked, or frames would pile up.
	if !p.out.idle() {
		p.nextFrame.Reset(frameInterval)
		return
	}
	p.nextFrame = nil
	p.draw("")
}

func (p *Progress) liveLines(columns, rows int) []string {
	shown := p.running
	if len(shown) > rows {
		shown = shown[:rows-1]
	}
	nameWidth := 0
	for _, run := range shown {
		nameWidth = min(columns*2/5, max(nameWidth, terminal.Width(terminal.Sanitize(run.Experiment))))
	}
	spin := string(spinner[p.now().UnixMilli()/frameInterval.Milliseconds()%int64(len(spinner))])
	var lines []string
	for _, run := range shown {
		name := terminal.Pad(terminal.Truncate(terminal.Sanitize(run.Experiment), nameWidth), nameWidth)
		left := p.countdown(run, "  %.0fs left")
		status := terminal.Truncate(spin+" "+name+"  "+terminal.Sanitize(run.Message), columns-len(left))
		lines = append(lines, terminal.Truncate(status+left, columns))
	}
	if hidden := len(p.running) - len(shown); hidden > 0 {
		lines = append(lines, terminal.Truncate(fmt.Sprintf("  and %d more", hidden), columns))
	}
	return lines
}

func (p *Progress) countdown(run reports.Progress, format string) string {
	left := run.Deadline.Sub(p.now())
	if left <= 0 {
		return ""
	}
	return fmt.Sprintf(format, max(1, left.Seconds()))
}

func (p *Progress) finished(run reports.Progress) string {
	result := run.Result
	symbol, style := phrase.VerdictSymbol(result.CountsAs())
	outcome := string(result.CountsAs())
	if result.DryRun && result.Verdict == reports.Skipped && !result.Interrupted {
		symbol, outcome = "○", "planned"
	}
	if result.RecoverySeconds != nil {
		outcome += ", recovered in " + phrase.Seconds(*result.RecoverySeconds)
	}
	if result.Revert == reports.Incomplete {
		outcome += ", NOT BACK AS IT WAS"
	}
	return style.Paint(p.color, symbol) + " " + terminal.Sanitize(run.Experiment+": "+outcome) + "\n"
}
