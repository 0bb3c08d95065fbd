package draw

import (
	"fmt"
	"html/template"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	plotTop     = 10.0
	trendHeight = 130.0
	sparkHeight = 56.0
	maxDates    = 4
	maxDots     = 60
	recentDays  = 10
)

// slots divides the width into n equal slots. Positions are in percent.
type slots int

func (n slots) middle(i int) float64 { return (float64(i) + 0.5) * 100 / float64(n) }

// plot maps values from 0 to most onto y coordinates.
type plot struct{ most, height float64 }

func (p plot) y(value float64) float64 { return plotTop + p.height*(1-value/p.most) }

func (c *canvas) beginPlot(p plot, description string) {
	c.add(`<svg class="plot" height="%.0f" role="img" aria-label="%s">`, plotTop+p.height+22, description)
}

func (c *canvas) gridLine(p plot, value float64, label string) {
	c.add(`<line x2="100%%" y1="%.1f" y2="%.1[1]f"/><text class="label" x="-8" y="%.1f">%s</text>`, p.y(value), p.y(value)+4, label)
}

// endPlot labels a few of the days, always including the newest, and closes the SVG.
func (c *canvas) endPlot(p plot, days []*aggregate.Day) {
	for i := len(days) - 1; i >= 0; i -= (len(days) + maxDates - 1) / maxDates {
		date := days[i].Start.Format("Jan 2")
		if days[i].Start.IsZero() {
			date = days[i].Date()
		}
		c.add(`<text class="tick" x="%.2f%%" y="%.0f">%s</text>`, slots(len(days)).middle(i), p.y(0)+18, date)
	}
	c.add(`</svg>`)
}

// point is one day's value. A day without a value has a nil point, which leaves a gap in the curve.
type point struct {
	value float64
	title string
}

func (c *canvas) curve(p plot, points []*point) {
	x := slots(len(points))
	for i := 1; i < len(points); i++ {
		if from, to := points[i-1], points[i]; from != nil && to != nil {
			c.add(`<line class="curve" x1="%.2f%%" y1="%.1f" x2="%.2f%%" y2="%.1f"/>`, x.middle(i-1), p.y(from.value), x.middle(i), p.y(to.value))
		}
	}
	radius := 3.5
	if len(points) > maxDots {
		radius = 1
	}
	for i, point := range points {
		if point != nil {
			c.add(`<circle class="dot" cx="%.2f%%" cy="%.1f" r="%g"><title>%s</title></circle>`, x.middle(i), p.y(point.value), radius, point.title)
		}
	}
}

// ScoreTrend draws each day's mean score.
func ScoreTrend(days []*aggregate.Day) template.HTML {
	var c canvas
	p := plot{100, trendHeight}
	c.beginPlot(p, "Score over "+phrase.Count(len(days), "night"))
	for score := 0; score <= 100; score += 25 {
		c.gridLine(p, float64(score), fmt.Sprint(score))
	}
	points := make([]*point, len(days))
	for i, day := range days {
		if score := day.Score(); score != nil {
			points[i] = &point{float64(*score), fmt.Sprintf("%s: %d", day.Date(), *score)}
		}
	}
	c.curve(p, points)
	c.endPlot(p, days)
	return c.html()
}

// RecoveryTrend draws an experiment's median recovery time for each day. It draws nothing if the experiment
// recovered on fewer than two days.
func RecoveryTrend(history []*aggregate.Outcome) template.HTML {
	p := plot{minSpan, sparkHeight}
	days := make([]*aggregate.Day, len(history))
	points := make([]*point, len(history))
	recovered := 0
	for i, outcome := range history {
		days[i] = outcome.Day
		if spread := outcome.Repeat.RecoverySeconds; spread != nil {
			points[i] = &point{spread.Median, outcome.Day.Date() + ": " + phrase.Seconds(spread.Median)}
			p.most = max(p.most, spread.Median)
			recovered++
		}
	}
	if recovered < 2 {
		return ""
	}
	var c canvas
	c.beginPlot(p, "Recovery time over "+phrase.Count(len(days), "night")+", at most "+phrase.Seconds(p.most))
	c.gridLine(p, 0, "0s")
	c.gridLine(p, p.most, phrase.Seconds(p.most))
	c.curve(p, points)
	c.endPlot(p, days)
	return c.html()
}

// barSegments lists the segments of a bar from the bottom up. Textures tell them apart without colour.
var barSegments = []struct {
	class, name string
	verdicts    []reports.Verdict
	texture     string
}{
	{"failed", "Failed", []reports.Verdict{reports.Failed}, ""},
	{"degraded", "Degraded", []reports.Verdict{reports.Degraded}, "M0 6 6 0M-1 1 1-1M5 7 7 5"},
	{"accepted", "Accepted or advisory", []reports.Verdict{reports.Accepted, reports.Advisory}, "M0 3H6"},
	{"skipped", "Not judged", []reports.Verdict{reports.Inconclusive, reports.Refused, reports.Skipped}, "M2.2 3H3.8"},
	{"resilient", "Resilient", []reports.Verdict{reports.Resilient}, ""},
}

// VerdictTrend draws each day's verdicts as a stacked bar, with a legend. A page can contain it only once, because
// its textures have fixed IDs.
func VerdictTrend(days []*aggregate.Day) template.HTML {
	var c canvas
	p := plot{1, trendHeight}
	for _, day := range days {
		p.most = max(p.most, float64(day.Total))
	}
	c.beginPlot(p, "Verdicts over "+phrase.Count(len(days), "night"))
	for _, part := range barSegments {
		c.add(`<pattern id="texture-%s" class="texture %[1]s" width="6" height="6" patternUnits="userSpaceOnUse"><rect width="6" height="6"/><path d="%s"/></pattern>`, part.class, part.texture)
	}
	c.gridLine(p, 0, "0")
	c.gridLine(p, p.most, fmt.Sprint(int(p.most)))
	width := min(12, 72/float64(len(days)))
	for i, day := range days {
		c.add(`<g><title>%s: %s</title>`, day.Date(), phrase.Tally(day.Verdicts))
		below := 0.0
		for _, part := range barSegments {
			top := below
			for _, verdict := range part.verdicts {
				top += float64(day.Verdicts[verdict])
			}
			if top > below {
				c.add(`<rect fill="url(#texture-%s)" x="%.2f%%" y="%.1f" width="%.2f%%" height="%.1f"/>`,
					part.class, slots(len(days)).middle(i)-width/2, p.y(top), width, p.y(below)-p.y(top))
			}
			below = top
		}
		c.add(`</g>`)
	}
	c.endPlot(p, days)
	c.add(`<ul class="legend">`)
	for _, part := range barSegments {
		c.add(`<li><svg aria-hidden="true"><rect width="12" height="12" rx="2" fill="url(#texture-%s)"/></svg>%s</li>`, part.class, part.name)
	}
	c.add(`</ul>`)
	return c.html()
}

// Recent draws an experiment's verdicts of the last few days, the newest last.
func Recent(history []*aggregate.Outcome) template.HTML {
	var c canvas
	c.add(`<span class="recent">`)
	for _, outcome := range history[max(0, len(history)-recentDays):] {
		verdict := outcome.Worst.CountsAs()
		symbol, _ := phrase.VerdictSymbol(verdict)
		c.add(`<i class="%s" role="img" title="%s: %s">%s</i>`, VerdictClass(verdict), outcome.Day.Date(), string(verdict), symbol)
	}
	c.add(`</span>`)
	return c.html()
}
