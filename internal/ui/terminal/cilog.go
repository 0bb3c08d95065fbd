package terminal

import (
	"fmt"
	"os"
	"sync"
	"unicode/utf8"
)

// Stream is standard output or standard error, which may end up in a CI log. It escapes what a CI system would take for
// a command: "::" at the start of a line, and "##[", "##vso[" and the like anywhere. The escape is one of JSON's, so a
// JSON document keeps its values.
type Stream struct {
	file *os.File

	mu      sync.Mutex
	escaper commandEscaper
}

// NewStream returns a Stream that writes to file.
func NewStream(file *os.File) *Stream { return &Stream{file: file} }

// Write holds nothing back, and finds a command even if it is split between calls.
func (s *Stream) Write(text []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.file.Write(s.escaper.escape(text)); err != nil {
		return 0, err
	}
	return len(text), nil
}

// Fd lets Size find the terminal.
func (s *Stream) Fd() uintptr { return s.file.Fd() }

// EscapeCommands returns text as a Stream would write it. It is for formats that have to quote or measure the result.
func EscapeCommands(text string) string { return string(new(commandEscaper).escape([]byte(text))) }

// commandEscaper escapes the last character of a command's marker, so it never has to look ahead.
type commandEscaper struct {
	// inLine is set once the line has more than white space and colons. colons counts those that it starts with.
	inLine bool
	colons int
	// hashes counts the last run of "#", if only letters have followed it.
	hashes int
}

func (e *commandEscaper) escape(text []byte) []byte {
	escaped := make([]byte, 0, len(text))
	for _, c := range text {
		if e.endsMarker(c) {
			escaped = fmt.Appendf(escaped, `\u%04x`, c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return escaped
}

func (e *commandEscaper) endsMarker(c byte) (ends bool) {
	switch {
	case c >= utf8.RuneSelf:
		// It may be white space that GitHub trims, or an invisible character that a comparison of strings ignores.
	case c == '\n', c == '\r':
		*e = commandEscaper{}
	case c == ' ', c == '\t', c == '\v', c == '\f':
		e.hashes, e.inLine = 0, e.inLine || e.colons > 0
	case c == ':' && !e.inLine:
		e.colons++
		ends = e.colons == 2
	case c == '#':
		e.hashes, e.inLine = e.hashes+1, true
	case e.hashes >= 2 && ('a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'):
	default:
		ends = c == '[' && e.hashes >= 2
		e.hashes, e.inLine = 0, true
	}
	return ends
}
