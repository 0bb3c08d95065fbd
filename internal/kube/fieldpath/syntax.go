package fieldpath

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const quoted = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`

var (
	plainKey = regexp.MustCompile(`^[\w-]+$`)
	escape   = regexp.MustCompile(`\\(.)`)

	wordStep   = regexp.MustCompile(`^(?:[^\s.\[\]{}"'\\*=]|\\.)+`)
	quotedStep = regexp.MustCompile(`^\[\s*(` + quoted + `)\s*\]`)
	indexStep  = regexp.MustCompile(`^\[\s*(\d{1,9})\s*\]`)
	everyStep  = regexp.MustCompile(`^\[\s*\*\s*\]`)
	matchStep  = regexp.MustCompile(`^\[\s*([\w/-]+)\s*==?\s*(` + quoted + `|[^\]"']*?)\s*\]`)
	filterStep = regexp.MustCompile(`^\[\?\(\s*@\.([\w/-]+)\s*==\s*(` + quoted + `|[\w.-]+)\s*\)\]`)
)

// Key appends a map key to a printed path, quoting it where Parse needs that.
func Key(prefix, key string) string {
	switch {
	case !plainKey.MatchString(key):
		return prefix + "[" + strconv.Quote(key) + "]"
	case prefix == "":
		return key
	default:
		return prefix + "." + key
	}
}

// ParseValid is for paths that were validated earlier, as an experiment's are. It leaves out any that Parse rejects.
func ParseValid(texts []string) (paths []Path) {
	for _, text := range texts {
		if path, err := Parse(text); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

// Parse reads a path such as spec.ports[name=http].port or {.data.tls\.crt}.
func Parse(text string) (Path, error) {
	rest := strings.TrimSpace(text)
	if strings.HasPrefix(rest, "{") && strings.HasSuffix(rest, "}") {
		rest = strings.TrimSpace(rest[1 : len(rest)-1])
	}
	if strings.HasPrefix(rest, "$.") || strings.HasPrefix(rest, "$[") {
		rest = rest[1:]
	}
	if rest == "" || rest == "." {
		return nil, errors.New("the field path is empty; write one such as spec.replicas")
	}
	if rest[0] != '.' && rest[0] != '[' {
		rest = "." + rest
	}
	var path Path
	for rest != "" {
		step, length, err := parseStep(rest)
		if err != nil {
			return nil, fmt.Errorf("field path %.200q: %w", text, err)
		}
		path, rest = append(path, step), rest[length:]
	}
	return path, nil
}

// parseStep reads the step at the start of text, and returns it with its length.
func parseStep(text string) (Step, int, error) {
	switch {
	case text[0] == '[':
		return parseBrackets(text)
	case text[0] != '.':
		return Step{}, 0, fmt.Errorf(`unexpected %.20q; quote an unusual key, as in data["my key"]`, text)
	case strings.HasPrefix(text, ".["):
		step, length, err := parseBrackets(text[1:])
		return step, length + 1, err
	case strings.HasPrefix(text, ".*"):
		return Step{Kind: Every}, 2, nil
	}
	word := wordStep.FindString(text[1:])
	if word == "" {
		return Step{}, 0, errors.New(`a field name is missing; quote an unusual key, as in data[".dockerconfigjson"]`)
	}
	return Step{Kind: Word, Key: escape.ReplaceAllString(word, "$1")}, len(word) + 1, nil
}

func parseBrackets(text string) (Step, int, error) {
	if m := quotedStep.FindStringSubmatch(text); m != nil {
		return Step{Kind: Quoted, Key: unquote(m[1])}, len(m[0]), nil
	}
	if m := indexStep.FindStringSubmatch(text); m != nil {
		index, err := strconv.Atoi(m[1])
		return Step{Kind: Index, Index: index}, len(m[0]), err
	}
	if m := everyStep.FindString(text); m != "" {
		return Step{Kind: Every}, len(m), nil
	}
	for _, form := range []*regexp.Regexp{matchStep, filterStep} {
		if m := form.FindStringSubmatch(text); m != nil {
			return Step{Kind: Match, Key: m[1], Value: unquote(m[2])}, len(m[0]), nil
		}
	}
	return Step{}, 0, fmt.Errorf(`cannot read %.40q; write [0], [*], [name=http] or ["a.b/c"]`, text)
}

// unquote reverses the quoting that Key adds. In any other quoted text, a backslash only escapes the next character.
func unquote(text string) string {
	if text == "" || text[0] != '"' && text[0] != '\'' {
		return text
	}
	if plain, err := strconv.Unquote(text); err == nil {
		return plain
	}
	return escape.ReplaceAllString(text[1:len(text)-1], "$1")
}
