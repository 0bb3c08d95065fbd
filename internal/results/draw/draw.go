// Package draw renders verdicts, scores, timelines and trends as HTML fragments. The fragments need only Stylesheet,
// have no inline style or script, stretch to any width, and never rely on colour alone.
package draw

import (
	_ "embed" // For the stylesheet.
	"fmt"
	"html"
	"html/template"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Stylesheet holds the light and dark palettes, and the CSS of the fragments.
//
//go:embed draw.css
var Stylesheet string

// VerdictClass returns the CSS class that gives an element a verdict's colours.
func VerdictClass(verdict reports.Verdict) string {
	switch verdict {
	case reports.Resilient, reports.Degraded, reports.Failed, reports.Accepted, reports.Advisory, reports.Refused, reports.Skipped:
		return strings.ToLower(string(verdict))
	default:
		return "inconclusive"
	}
}

// Symbol draws a verdict's symbol. Screen readers skip it, so show the verdict's name nearby.
func Symbol(verdict reports.Verdict) template.HTML {
	symbol, _ := phrase.VerdictSymbol(verdict)
	var c canvas
	c.add(`<i class="symbol %s" aria-hidden="true">%s</i>`, VerdictClass(verdict), symbol)
	return c.html()
}

// Badge draws a verdict's symbol and name.
func Badge(verdict reports.Verdict) template.HTML {
	var c canvas
	c.add(`<span class="badge %s">%s%s</span>`, VerdictClass(verdict), Symbol(verdict), string(verdict))
	return c.html()
}

// Ring draws a score out of 100.
func Ring(score int) template.HTML {
	var c canvas
	c.add(`<svg class="ring" viewBox="0 0 120 120" role="img" aria-label="Score %d of 100"><circle class="track" cx="60" cy="60" r="52"/>`, score)
	if score > 0 {
		c.add(`<circle class="value" cx="60" cy="60" r="52" pathLength="100" stroke-dasharray="%d 100" transform="rotate(-90 60 60)"/>`, score)
	}
	c.add(`<text class="number" x="60" y="66">%d</text><text x="60" y="84">score</text></svg>`, score)
	return c.html()
}

// Meter draws a score as a short bar. Screen readers skip it, so show the number nearby.
func Meter(score int) template.HTML {
	var c canvas
	c.add(`<svg class="meter" aria-hidden="true"><rect class="track" width="100%%" height="100%%"/><rect class="value" width="%d%%" height="100%%"/></svg>`, score)
	return c.html()
}

// canvas builds all of this package's markup, so that no text goes unescaped.
type canvas struct{ markup strings.Builder }

// add appends formatted markup. It escapes arguments of type string, and inserts template.HTML unchanged.
func (c *canvas) add(format string, arguments ...any) {
	escaped := make([]any, len(arguments))
	for i, argument := range arguments {
		if text, isText := argument.(string); isText {
			argument = html.EscapeString(terminal.Sanitize(text))
		}
		escaped[i] = argument
	}
	fmt.Fprintf(&c.markup, format, escaped...)
}

func (c *canvas) html() template.HTML { return template.HTML(c.markup.String()) }
