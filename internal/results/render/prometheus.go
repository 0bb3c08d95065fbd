package render

import (
	"io"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/operator-chaos/operator-chaos/internal/results/aggregate"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Prometheus writes each experiment's latest outcome in the text exposition format.
func Prometheus(w io.Writer, agg *aggregate.Report) error {
	families, err := metrics(agg).Gather()
	if err != nil {
		return err
	}
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

// The target's labels have a prefix, because a scrape sets `namespace` itself.
var experimentLabels = []string{"operator", "component", "experiment", "target_group", "target_kind", "target_namespace", "target_name"}

// labelValues takes the target's name from target, because the ID of a scanned experiment omits it.
func labelValues(id aggregate.ID, target reports.Object, more ...string) []string {
	values := append([]string{id.Operator, id.Component, id.Name, id.TargetGroup, id.TargetKind, id.TargetNamespace, target.Name}, more...)
	for i, value := range values {
		// The format has no \u escapes, so the backslash of one has to be quoted with the rest of the value.
		values[i] = terminal.EscapeCommands(terminal.Sanitize(value))
	}
	return values
}

func metrics(agg *aggregate.Report) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Namespace: "operator_chaos", Name: name, Help: help}, labels)
		registry.MustRegister(vector)
		return vector
	}
	perExperiment := func(name, help string, more ...string) *prometheus.GaugeVec {
		return gauge(name, help, slices.Concat(experimentLabels, more)...)
	}
	var (
		verdict    = perExperiment("verdict", "1 for the worst verdict of the experiment's latest night.", "verdict")
		violation  = perExperiment("violation", "1 for each violation of the experiment's latest night.", "code")
		points     = perExperiment("score", "The worst run's score, from 0 to 100.")
		recovered  = perExperiment("recovery_seconds", "The median recovery time of the runs that recovered.")
		cycles     = perExperiment("reconcile_cycles", "The worst run's reconcile cycles.")
		flaky      = perExperiment("flaky", "1 if the latest night's runs disagree, else 0.")
		incomplete = perExperiment("revert_incomplete", "1 if a run left the cluster changed, else 0.")
		lastRun    = perExperiment("last_run_timestamp_seconds", "When the experiment's last run began.")
		change     = perExperiment("baseline_change", "1 for the way in which the experiment differs from the baseline.", "change")
		changes    = gauge("baseline_changes", "Experiments that differ from the baseline, by kind of change.", "change")
		verdicts   = gauge("experiments", "Experiments by their latest verdict.", "verdict")
		unreadable = gauge("unreadable_files", "Result files that were left out.")
	)
	oneIf := map[bool]float64{true: 1}
	for _, e := range agg.Experiments {
		target := e.Worst.Target
		labels := labelValues(e.ID, target)
		verdict.WithLabelValues(labelValues(e.ID, target, string(e.Worst.Verdict))...).Set(1)
		for _, code := range e.Codes() {
			violation.WithLabelValues(labelValues(e.ID, target, code)...).Set(1)
		}
		if e.Worst.Score != nil {
			points.WithLabelValues(labels...).Set(float64(*e.Worst.Score))
		}
		if e.Repeat.RecoverySeconds != nil {
			recovered.WithLabelValues(labels...).Set(e.Repeat.RecoverySeconds.Median)
		}
		if e.Worst.ReconcileCycles != nil {
			cycles.WithLabelValues(labels...).Set(float64(*e.Worst.ReconcileCycles))
		}
		flaky.WithLabelValues(labels...).Set(oneIf[e.Repeat.Flaky])
		incomplete.WithLabelValues(labels...).Set(oneIf[len(e.Incomplete()) > 0])
		if began := e.Runs[len(e.Runs)-1].StartedAt; !began.IsZero() {
			lastRun.WithLabelValues(labels...).Set(float64(began.Unix()))
		}
	}
	for _, v := range aggregate.Verdicts {
		verdicts.WithLabelValues(string(v)).Set(float64(agg.Verdicts[v]))
	}
	unreadable.WithLabelValues().Set(float64(len(agg.Unreadable)))
	if agg.Baseline != nil {
		for _, kind := range aggregate.ChangeKinds {
			changes.WithLabelValues(string(kind)).Set(float64(agg.Baseline.Counts[kind]))
		}
		for _, c := range agg.Baseline.Changes {
			change.WithLabelValues(labelValues(c.ID, c.Target, string(c.Kind))...).Set(1)
		}
	}
	return registry
}
