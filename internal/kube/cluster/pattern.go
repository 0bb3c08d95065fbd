package cluster

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Pattern is KIND or KIND/NAME, where NAME may have wildcards and KIND may be *.
type Pattern struct {
	Text string
	// Kind is the one that kubectl would pick, and is empty for *. Namesakes lists all that go by that name.
	Kind      schema.GroupKind
	Namesakes []schema.GroupKind
	Name      string
}

// PatternError says that a pattern can match no object.
type PatternError struct{ error }

// ParsePatterns rejects a pattern that can match nothing, since a mistyped one would not protect what it was meant to.
func (c *Client) ParsePatterns(ctx context.Context, texts []string) (patterns []Pattern, err error) {
	for _, text := range texts {
		pattern, err := c.parsePattern(ctx, text)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}

func (c *Client) parsePattern(ctx context.Context, text string) (Pattern, error) {
	kind, name, err := kinds.SplitPattern(text)
	if err != nil {
		return Pattern{}, &PatternError{err}
	}
	p := Pattern{Text: text, Name: name}
	if kind == "*" {
		return p, nil
	}
	resource, err := c.Resolve(ctx, "", kind)
	unknown, isUnknown := errors.AsType[*KindError](err)
	if err != nil && !isUnknown {
		return p, err
	}
	if p.Namesakes, err = c.Namesakes(ctx, kind); err != nil {
		return p, err
	}
	switch {
	case len(p.Namesakes) == 0:
		return p, &PatternError{fmt.Errorf("%q can match nothing: %w", text, unknown)}
	case !slices.ContainsFunc(p.Namesakes, func(kind schema.GroupKind) bool { return kinds.CanBeNamed(kind, name) }):
		return p, &PatternError{fmt.Errorf(`%q can match nothing: the name of a %s has only lower-case letters, digits, "-" and "."`, text, p.Namesakes[0].Kind)}
	case !isUnknown:
		p.Kind = resource.Ref("", "").GroupKind()
	}
	return p, nil
}

// Covers is for a pattern that protects. A kind that names no group stands for its namesakes in every group.
func (p Pattern) Covers(ref Ref) bool {
	named, _ := path.Match(p.Name, ref.Name)
	return named && (len(p.Namesakes) == 0 || slices.Contains(p.Namesakes, ref.GroupKind()))
}

// Selects is for a pattern that chooses targets. Its kind is the one that kubectl would pick.
func (p Pattern) Selects(ref Ref) bool {
	return p.Covers(ref) && (p.Kind.Empty() || p.Kind == ref.GroupKind())
}
