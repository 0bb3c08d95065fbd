// Package plainjson encodes JSON for people to read. Unlike json.Marshal, it does not escape <, > and &.
package plainjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// Write writes an indented document that cannot control a terminal.
func Write(w io.Writer, value any) error { return encode(controlEscaper{w}, value, "  ") }

// controlEscaper escapes the control characters that JSON allows in a string. The encoder gives it a whole document.
type controlEscaper struct{ out io.Writer }

func (e controlEscaper) Write(document []byte) (int, error) {
	isControl := func(r rune) bool { return r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }
	for rest := document; ; {
		i := bytes.IndexFunc(rest, isControl)
		if i < 0 {
			_, err := e.out.Write(rest)
			return len(document), err
		}
		r, size := utf8.DecodeRune(rest[i:])
		if _, err := fmt.Fprintf(e.out, `%s\u%04x`, rest[:i], r); err != nil {
			return 0, err
		}
		rest = rest[i+size:]
	}
}

// Line returns the value on one line, with its newline.
func Line(value any) ([]byte, error) {
	var line bytes.Buffer
	err := encode(&line, value, "")
	return line.Bytes(), err
}

func encode(w io.Writer, value any, indent string) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
}
