package render

import (
	"fmt"
	"io"
	"runtime"
	"slices"
	"testing"
	"time"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/internal/testing/sample"
	"github.com/operator-chaos/operator-chaos/reports"
)

// BenchmarkReportScale reads stored results, compares them with a baseline and
// writes every format, for 1,000 results and for 10,000.
func BenchmarkReportScale(b *testing.B) {
	const limit, rounds = 12, 5
	for _, shape := range []struct {
		name   string
		nights func(results int) int
	}{
		{"more-nights", func(results int) int { return results / 100 }},
		{"more-experiments", func(int) int { return 1 }},
	} {
		b.Run(shape.name, func(b *testing.B) {
			small, large := storeNights(b, 1_000, shape.nights(1_000)), storeNights(b, 10_000, shape.nights(10_000))
			var ratios []float64
			for b.Loop() {
				for range rounds { // Side by side, so that other load falls on both.
					ratios = append(ratios, timeReport(b, large)/timeReport(b, small))
				}
			}
			slices.Sort(ratios)
			median := ratios[len(ratios)/2]
			b.ReportMetric(median, "10k/1k")
			assert.Assert(b, median <= limit, "10,000 results took %.1f times what 1,000 took", median)
		})
	}
}

// storeNights stores a file for each component of ten experiments, each night.
func storeNights(b *testing.B, results, nights int) string {
	dir := b.TempDir()
	for day := range nights {
		for component := range results / nights / 10 {
			report := reports.New()
			for kind := range 10 {
				verdict := aggregate.Verdicts[max(0, (day+component+kind)%10-4)]
				report.Results = append(report.Results, sample.Run(day, fmt.Sprint("c", component), fmt.Sprint("Kind", kind), verdict))
			}
			_, err := report.Save(dir)
			assert.NilError(b, err)
		}
	}
	return dir
}

func timeReport(b *testing.B, dir string) float64 {
	runtime.GC()
	start := time.Now()
	collection, err := stored.Reader{}.Read(dir)
	assert.NilError(b, err)
	agg := aggregate.Against(collection, collection)
	for _, format := range Formats {
		assert.NilError(b, format.Write(io.Discard, agg))
	}
	return time.Since(start).Seconds()
}
