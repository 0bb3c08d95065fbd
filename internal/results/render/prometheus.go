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

// labelValues leaves out the generated part of the target's name, which would start a new series every night.
func labelValues(run *reports.Result, more ...string) []string {
	values := append([]string{run.Operator, run.Component, run.Experiment, run.Target.Group(), run.Target.Kind, run.Target.Namespace, run.LastingTarget().Name}, more...)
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
		resilient  = gauge("resilient", "Resilient experiments, by whether the operator repaired the fault or the workload tolerated it.", "recovery")
		missing    = gauge("baseline_missing_jobs", "Jobs of the baseline that have no results.")
		build      = perExperiment("build_info", "1 for the build that the worst run tested.", "image", "commit")
		unreadable = gauge("unreadable_files", "Result files that were left out.")
	)
	oneIf := map[bool]float64{true: 1}
	for _, e := range agg.Experiments {
		labels := labelValues(e.Worst)
		verdict.WithLabelValues(labelValues(e.Worst, string(e.Worst.CountsAs()))...).Set(1)
		for _, code := range e.Codes() {
			violation.WithLabelValues(labelValues(e.Worst, code)...).Set(1)
		}
		if tested := e.Worst.Build; tested.Image+tested.Commit != "" {
			build.WithLabelValues(labelValues(e.Worst, tested.Image, tested.Commit)...).Set(1)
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
	for _, v := range aggregate.Standings {
		verdicts.WithLabelValues(string(v)).Set(float64(agg.Verdicts[v]))
	}
	resilient.WithLabelValues(string(reports.Repaired)).Set(float64(agg.Repaired))
	resilient.WithLabelValues(string(reports.Tolerated)).Set(float64(agg.Tolerated))
	unreadable.WithLabelValues().Set(float64(len(agg.Unreadable)))
	if agg.Baseline != nil {
		missing.WithLabelValues().Set(float64(len(agg.Baseline.MissingJobs)))
		for _, kind := range aggregate.ChangeKinds {
			changes.WithLabelValues(string(kind)).Set(float64(agg.Baseline.Counts[kind]))
		}
		for _, c := range agg.Baseline.Changes {
			change.WithLabelValues(labelValues(c.Run, string(c.Kind))...).Set(1)
		}
	}
	return registry
}
