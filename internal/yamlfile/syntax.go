package yamlfile

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// SyntaxError is a mistake in a YAML text. Its Line is 0 if that is not known.
type SyntaxError struct {
	Line    int
	Message string
}

// These match the YAML library's errors, which are only text.
var (
	lineAndMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor  = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
	notText        = regexp.MustCompile(`UTF-|control characters|surrogate|invalid Unicode character$`)
	// The library counts lines from 0 in the errors of its parsing stage, and from 1 in those of its scanner.
	countedFromZero = regexp.MustCompile(`expected (key|node content|'-'|','|<)|undefined tag handle|duplicate %|incompatible YAML`)
)

// These match mistakes that are hard to see in an editor, and that the library's own message does not name.
var (
	noBreakSpace = regexp.MustCompile(`^[ -]*(\w+:)?\x{a0}`)
	tabIndent    = regexp.MustCompile(`^[ -]*\t`)
	fence        = regexp.MustCompile("^```")
)

const (
	noBreakSpaceAdvice = "a no-break space, as pasted from a web page; use a plain space"
	tabAdvice          = "indented with a tab, which YAML forbids; use spaces"
)

// Explain turns the YAML library's error into a message with advice.
//
// For a mistake inside a block, a bracket or a value, the library names the line on which that begins. If
// it begins on line 1, the library names the mistake's own line instead. Its error does not say which of
// the two it did, so those messages allow for both.
func Explain(err error, text []byte) SyntaxError {
	line, message := splitSyntaxError(err)
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		// The anchor is not quoted, because it may be a password that begins with a star.
		return SyntaxError{onlyLineWith(text, "*"+anchor[1]), `a value begins with "*" but names no anchor; put it in quotes if it is text`}
	}
	if notText.MatchString(message) {
		return SyntaxError{0, "not YAML text (" + message + "); save it as UTF-8"}
	}
	if found, ok := hiddenMistake(text, line, message); ok {
		return found
	}
	switch {
	case strings.Contains(message, "expected key"), strings.Contains(message, "expected '-'"):
		message += " here or in the block that begins here; check the indentation and the quotes"
		if suspect := firstMatch(text, noBreakSpace, line, math.MaxInt); suspect > 0 {
			message += fmt.Sprintf("; line %d has %s", suspect, noBreakSpaceAdvice)
		}
	case strings.Contains(message, "expected ','"):
		message += " here or inside the bracket that opens here"
	case strings.Contains(message, "escape"), strings.Contains(message, "hexdecimal"):
		message += " here or in the value that begins here; remove the backslash, or use single quotes"
	case strings.Contains(message, "tab character"):
		message += ", here or in the value that begins here; indent with spaces"
	case strings.Contains(message, "end of stream"), strings.Contains(message, "unexpected document indicator"):
		message = "a quote that opens here or above is never closed"
	case strings.Contains(message, "mapping values are not allowed"):
		message += `; check the indentation, and quote a value that holds ": "`
	case strings.Contains(message, "cannot start any token"):
		message += "; put the value in quotes"
	}
	return SyntaxError{line, "invalid YAML: " + message}
}

// splitSyntaxError returns the line that the library names, counted from 1, and the rest of its message.
func splitSyntaxError(err error) (int, string) {
	parts := lineAndMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // The library leaves out the first line's number.
	if countedFromZero.MatchString(parts[2]) {
		line++
	}
	return max(1, line), parts[2]
}

// hiddenMistake looks near the named line for a cause that the library's message does not name.
func hiddenMistake(text []byte, line int, message string) (SyntaxError, bool) {
	// A line with a no-break space can run on into the next one, where the library then stops.
	if at := firstMatch(text, noBreakSpace, line-1, line); at > 0 {
		return SyntaxError{at, noBreakSpaceAdvice}, true
	}
	// Here the library names the line of the value before the tab.
	if at := firstMatch(text, tabIndent, line, math.MaxInt); at > 0 && strings.Contains(message, "violates indentation") {
		return SyntaxError{at, tabAdvice}, true
	}
	switch {
	case strings.Contains(message, "cannot start any token") && firstMatch(text, tabIndent, line, line) > 0:
		return SyntaxError{line, tabAdvice}, true
	case bytes.HasPrefix(text, []byte("//")):
		return SyntaxError{1, `neither JSON nor YAML has "//" comments; remove it, or begin it with "#"`}, true
	case firstMatch(text, fence, line, line) > 0:
		return SyntaxError{line, "remove the Markdown fence around the YAML"}, true
	}
	return SyntaxError{}, false
}

// firstMatch returns the number of the first line from first to last that matches the pattern, or 0 if none does.
func firstMatch(text []byte, pattern *regexp.Regexp, first, last int) int {
	number := 0
	for content := range bytes.Lines(text) {
		number++
		if number >= first && number <= last && pattern.Match(content) {
			return number
		}
	}
	return 0
}

// onlyLineWith returns the line of an alias, for which the library gives none. It returns 0
// if the alias is written more than once, because a comment or a quoted value may hold it too.
func onlyLineWith(text []byte, alias string) int {
	before, after, _ := bytes.Cut(text, []byte(alias))
	if bytes.Contains(after, []byte(alias)) {
		return 0
	}
	return 1 + bytes.Count(before, []byte("\n"))
}
