// Package terminal makes text safe to print on a terminal, and detects what the terminal supports.
package terminal

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Sanitize returns text as a single line that cannot control a terminal. It escapes control characters,
// bidirectional marks and invalid UTF-8 as Go does: \x1b. Line breaks and tabs are escaped too, so sanitize a
// message of several lines one line at a time.
func Sanitize(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, isUnsafe) {
		return text
	}
	var sanitized strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if isUnsafe(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.QuoteToASCII(text[:size])
			sanitized.WriteString(quoted[1 : len(quoted)-1])
		} else {
			sanitized.WriteString(text[:size])
		}
		text = text[size:]
	}
	return sanitized.String()
}

func isUnsafe(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp, unicode.Noncharacter_Code_Point)
}

// Size returns the size of the terminal behind w. ok is false if w is not a terminal, or is one that cannot move its
// cursor.
func Size(w io.Writer) (columns, rows int, ok bool) {
	file, isFile := w.(interface{ Fd() uintptr })
	if !isFile || os.Getenv("TERM") == "dumb" {
		return 0, 0, false
	}
	columns, rows, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0, 0, false
	}
	// A pseudo-terminal reports zero until someone sets its size.
	if columns == 0 || rows == 0 {
		return 80, 24, true
	}
	return columns, rows, true
}

// UseColor reports whether w is a terminal whose user wants colour.
func UseColor(w io.Writer) bool {
	_, _, ok := Size(w)
	return ok && os.Getenv("NO_COLOR") == ""
}

// Style is a text style, written as the parameters of an SGR escape sequence.
type Style string

// The styles.
const (
	Bold   Style = "1"
	Faint  Style = "2"
	Red    Style = "1;31"
	Green  Style = "1;32"
	Yellow Style = "1;33"
	Cyan   Style = "1;36"
)

// Paint returns text in the style if color is true, and unchanged otherwise.
func (s Style) Paint(color bool, text string) string {
	if !color || s == "" || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}
