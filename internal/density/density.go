// Package density counts the entries in JSON and YAML without decoding them. An entry of two or three bytes can take
// hundreds of bytes once it is decoded, so a limit on a file's size alone does not limit memory.
package density

import (
	"errors"
	"fmt"
	"io"
)

// YAMLEntries returns an upper bound on the keys and list entries in YAML or JSON. It also counts punctuation inside
// texts and comments, since only a parser could tell those apart.
func YAMLEntries(text []byte) (entries int) {
	for i, c := range text {
		switch c {
		case ',', ':', '?', '[', '{':
			entries++
		case '-':
			// A dash begins an entry only before white space, which YAML also has outside ASCII.
			if i+1 == len(text) || text[i+1] <= ' ' || text[i+1] > '~' {
				entries++
			}
		}
	}
	return entries
}

const (
	// bytesPerEntry is less than the shortest event, violation or result that the program writes.
	bytesPerEntry = 16
	// freeEntries keeps the ratio from applying to a small file, or to a short dense part of a large one.
	freeEntries = 10_000
)

var errTooDense = errors.New("it has too many entries for its size, so operator-chaos did not write it")

// JSONLimits says how many entries a stream of JSON documents may have.
type JSONLimits struct {
	// Records is the most documents and entries of their top-level lists, taken together.
	Records int
	// Depth is the deepest level at which the format has lists of its own. Deeper lists hold users' data, which may
	// be dense. A document is level 1.
	Depth int
}

// Reader passes on the text, and fails as soon as it passes a limit.
func (l JSONLimits) Reader(r io.Reader) *Reader {
	return &Reader{source: r, limits: l, isList: make([]bool, l.Depth+1)}
}

// Reader is a stream of JSON with limits.
type Reader struct {
	// Err is set once a limit is passed.
	Err error

	source io.Reader
	limits JSONLimits
	// isList says, for each open level, whether it is a list.
	isList                        []bool
	depth, size, entries, records int
	inString, escaped             bool
}

func (r *Reader) Read(p []byte) (int, error) {
	if r.Err != nil {
		return 0, r.Err
	}
	n, err := r.source.Read(p)
	for _, c := range p[:n] {
		r.scan(c)
	}
	r.size += n
	switch {
	case r.entries > freeEntries+r.size/bytesPerEntry:
		r.Err = errTooDense
	case r.records > r.limits.Records:
		r.Err = fmt.Errorf("it has more than the limit of %d entries", r.limits.Records)
	default:
		return n, err
	}
	return 0, r.Err
}

func (r *Reader) scan(c byte) {
	switch {
	case r.escaped:
		r.escaped = false
	case r.inString:
		r.escaped, r.inString = c == '\\', c != '"'
	case c == '"':
		r.inString = true
	case c == '{' || c == '[':
		r.depth++
		if r.depth <= r.limits.Depth {
			r.isList[r.depth] = c == '['
		}
		if r.depth == 1 {
			r.count()
		}
	case c == '}' || c == ']':
		r.depth = max(0, r.depth-1)
	case c == ',' && r.depth <= r.limits.Depth && r.isList[r.depth]:
		r.count()
	// Outside all brackets, this begins the document null, which decodes as an empty one.
	case c == 'n' && r.depth == 0:
		r.count()
	}
}

func (r *Reader) count() {
	r.entries++
	if r.depth <= 2 {
		r.records++
	}
}
