package experiments

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	defaultRecoveryTimeout    = 60 * time.Second
	defaultExpectedRecovery   = 60 * time.Second
	defaultMaxReconcileCycles = 10
	defaultTTL                = 300 * time.Second
	// ttlMargin is added to the default ttl, so that the ttl does not end a fault before a long recoveryTimeout has passed.
	ttlMargin = 30 * time.Second
	// ttlParameter is another spelling of injection.ttl.
	ttlParameter = "ttl"
	// countParameter is another spelling of injection.count.
	countParameter = "count"
	// durationParameter is how long a fault stays active.
	durationParameter = "duration"
)

// WithDefaults returns a deep copy of a valid experiment, with the defaults filled in. SteadyState.Timeout stays
// zero, which means that a run does not wait for the steady state before the fault. Parameters get their canonical
// spelling, and a target.resource that names no object is left out.
func (e Experiment) WithDefaults(t FaultType) Experiment {
	e = e.clone()
	e.APIVersion, e.Kind = cmp.Or(e.APIVersion, APIVersion), cmp.Or(e.Kind, Kind)

	if !e.Spec.Target.namesObject() {
		e.Spec.Target.Resource = ""
	}

	h := &e.Spec.Hypothesis
	h.Expect = cmp.Or(h.Expect, t.Expect)
	h.RecoveryTimeout.Duration = cmp.Or(h.RecoveryTimeout.Duration, defaultRecoveryTimeout)
	h.ExpectedRecovery.Duration = cmp.Or(h.ExpectedRecovery.Duration, defaultExpectedRecovery)
	h.MaxReconcileCycles = cmp.Or(h.MaxReconcileCycles, defaultMaxReconcileCycles)

	in := &e.Spec.Injection
	for _, p := range t.Parameters {
		fallback := p.Default
		if p.Name == countParameter && in.Count > 0 {
			fallback = strconv.Itoa(in.Count)
		}
		// An empty string is a valid text or label value. For the other types it means that the parameter is left out.
		value, given := in.Parameters[p.Name]
		mayBeEmpty := (p.Type == TextValue || p.Type == LabelValue) && len(p.Choices) == 0
		if given {
			in.Parameters[p.Name] = p.Canonical(value)
		}
		if fallback == "" || p.Name == ttlParameter || value != "" || given && mayBeEmpty {
			continue
		}
		if in.Parameters == nil {
			in.Parameters = map[string]string{}
		}
		in.Parameters[p.Name] = p.Canonical(fallback)
	}
	ttl, _ := parseDuration(in.Parameters[ttlParameter]) // zero when left out
	hold, _ := parseDuration(in.Parameters[durationParameter])
	in.TTL.Duration = cmp.Or(in.TTL.Duration, ttl, max(defaultTTL, h.RecoveryTimeout.Duration+hold+ttlMargin))

	if m := e.Spec.Target.Metrics; m != nil {
		m.Name = cmp.Or(m.Name, "controller_runtime_reconcile_total")
		m.Path = cmp.Or(m.Path, "/metrics")
		m.Scheme = cmp.Or(m.Scheme, "http")
	}
	return e
}

// InNamespace chooses the experiment's namespace, and returns it with a deep copy whose checks, metrics and managed resources use it.
// The namespace is the first of these that is set: flag, the only allowed namespace, the first check's namespace,
// metadata.namespace, kubeconfig, "default". If flag replaces a namespace, all of these that named it
// are changed too, and so is the allowed entry. A namespace parameter is never changed.
func (e Experiment) InNamespace(flag, kubeconfig string) (Experiment, string) {
	e = e.clone()
	allowed, checks := e.Spec.BlastRadius.AllowedNamespaces, e.Spec.SteadyState.Checks
	var onlyAllowed, firstChecked string
	if len(allowed) == 1 {
		onlyAllowed = allowed[0]
	}
	// A check of a URL has no namespace.
	if i := slices.IndexFunc(checks, func(c Check) bool { return c.Type != HTTP || c.URL == "" }); i >= 0 {
		firstChecked = checks[i].Namespace
	}
	old := cmp.Or(onlyAllowed, firstChecked, e.Metadata.Namespace, kubeconfig, metav1.NamespaceDefault)
	namespace := cmp.Or(flag, old)

	place := func(field *string) {
		if *field == "" || *field == old {
			*field = namespace
		}
	}
	for i := range checks {
		place(&checks[i].Namespace)
	}
	for i := range e.Spec.Target.ManagedResources {
		place(&e.Spec.Target.ManagedResources[i].Namespace)
	}
	if m := e.Spec.Target.Metrics; m != nil {
		place(&m.Namespace)
	}
	if i := slices.Index(allowed, old); i >= 0 && !slices.Contains(allowed, namespace) {
		allowed[i] = namespace
	}
	return e, namespace
}

func (e Experiment) clone() Experiment {
	e.Metadata.Labels = maps.Clone(e.Metadata.Labels)
	e.Metadata.Annotations = maps.Clone(e.Metadata.Annotations)
	s := &e.Spec
	if s.Target.Metrics != nil {
		s.Target.Metrics = new(*s.Target.Metrics)
		s.Target.Metrics.Labels = maps.Clone(s.Target.Metrics.Labels)
	}
	s.Target.ManagedResources = slices.Clone(s.Target.ManagedResources)
	s.SteadyState.Checks = slices.Clone(s.SteadyState.Checks)
	s.Injection.Parameters = maps.Clone(s.Injection.Parameters)
	s.Hypothesis.Ignore = slices.Clone(s.Hypothesis.Ignore)
	if s.BlastRadius.MaxPodsAffected != nil {
		s.BlastRadius.MaxPodsAffected = new(*s.BlastRadius.MaxPodsAffected)
	}
	s.BlastRadius.AllowedNamespaces = slices.Clone(s.BlastRadius.AllowedNamespaces)
	s.BlastRadius.ForbiddenResources = slices.Clone(s.BlastRadius.ForbiddenResources)
	s.BlastRadius.AllowRisks = slices.Clone(s.BlastRadius.AllowRisks)
	return e
}
