package experiments

import (
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

const (
	maxTier            = 6
	maxRecoveryTimeout = time.Hour
)

var metricNamePattern = regexp.MustCompile(`^[A-Za-z_:][\w:.]*$`)

// Validate applies a Loader's rules to an experiment built in Go, where APIVersion and Kind
// may be empty. The error joins an *Error for each problem.
func (e Experiment) Validate(types []FaultType) error {
	v := validator{newDiagnostics(), types}
	v.experiment(e)
	var errs []error
	for _, problem := range v.problems {
		errs = append(errs, &Error{File: e.Source, Message: problem.message})
	}
	return errors.Join(errs...)
}

// validator applies the rules that hold both for a file and for an experiment built in Go.
type validator struct {
	*diagnostics
	types []FaultType
}

func (v validator) experiment(e Experiment) {
	v.header(e.APIVersion, e.Kind, Kind, e.Metadata)
	if tier := e.Spec.Tier; tier > maxTier || tier < 0 || tier == 0 && v.given("spec.tier") {
		v.fail("spec.tier", "spec.tier: %d is not between 1 and %d", tier, maxTier)
	}
	if target := e.Spec.Target; target.Resource != "" && !target.namesObject() {
		v.noteUnused(targetResourcePath, "unless it is written as Kind/name")
	}
	if metrics := e.Spec.Target.Metrics; metrics != nil {
		v.metrics(*metrics)
	}
	for i, resource := range e.Spec.Target.ManagedResources {
		v.managedResource(item("spec.target.managedResources", i), resource)
	}
	v.duration("spec.steadyState.timeout", e.Spec.SteadyState.Timeout.Duration)
	for i, check := range e.Spec.SteadyState.Checks {
		v.steadyStateCheck(item(checksPath, i), check)
	}
	v.injection(e.Spec.Injection)
	v.hypothesis(e.Spec.Hypothesis)
	v.blastRadius(e.Spec.BlastRadius)
}

func (v validator) managedResource(path string, r ManagedResource) {
	v.required(path+".kind", r.Kind, checkKind)
	v.required(path+".name", r.Name, checkName)
	v.optional(path+".namespace", r.Namespace, checkNamespace)
}

func (v validator) metrics(m Metrics) {
	const path = "spec.target.metrics"
	v.optional(path+".url", m.URL, checkURL)
	v.optional(path+".pod", m.Pod, checkName)
	v.optional(path+".service", m.Service, checkName)
	v.optional(path+".namespace", m.Namespace, checkNamespace)
	v.optional(path+".port", m.Port, checkPort)
	v.oneOf(path+".scheme", m.Scheme, "http", "https")
	if m.Path != "" && !strings.HasPrefix(m.Path, "/") {
		v.fail(path+".path", `%s.path: %.80q must begin with "/"`, path, m.Path)
	}
	if m.Name != "" && !metricNamePattern.MatchString(m.Name) {
		v.fail(path+".name", "%s.name: %.80q is not a metric's name; its labels go under labels", path, m.Name)
	}
	v.exactlyOneAddress(path, m.URL, m.Pod, m.Service)
}

// checkURL does not quote the URL in its error, because a URL may hold a password.
func checkURL(text string) error {
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("write a whole URL, such as http://localhost:8080/metrics")
	}
	return nil
}

func checkPort(port string) error {
	number, err := strconv.Atoi(port)
	if err == nil && len(validation.IsValidPortNum(number)) > 0 || err != nil && checkNamespace(port) != nil {
		return errors.New("write a port's name, or a number from 1 to 65535")
	}
	return nil
}

func (v validator) injection(in Injection) {
	const path = "spec.injection"
	v.positive(path+".count", in.Count)
	v.duration(path+".ttl", in.TTL.Duration)
	var names []string
	for _, t := range v.types {
		if t.Name == in.Type {
			v.parameters(in, t)
			return
		}
		names = append(names, t.Name)
	}
	if in.Type == "" {
		v.fail(path+".type", "%s.type is missing%s", path, suggest("", names))
		return
	}
	v.fail(path+".type", "unknown injection type %.80q%s", in.Type, suggest(in.Type, names))
}

func (v validator) parameters(in Injection, t FaultType) {
	names := t.parameterNames()
	for _, key := range slices.Sorted(maps.Keys(in.Parameters)) {
		if !slices.Contains(names, key) {
			advice, intended := adviceForUnknownKey(key, parametersPath, names, nil)
			v.fail(fieldpath.Key(parametersPath, key), "unknown parameter %.80q for %s%s", key, t.Name, advice)
			v.alreadyReported[intended] = true
		}
	}
	for _, p := range t.Parameters {
		path, value := fieldpath.Key(parametersPath, p.Name), in.Parameters[p.Name]
		if p.Required && strings.TrimSpace(value) == "" {
			v.fail(path, "%s needs the parameter %q", t.Name, p.Name)
		} else {
			v.optional(path, value, p.Check)
		}
	}
	for _, group := range t.Alternatives {
		v.alternatives(in, group)
	}
	if count, err := parseInteger(in.Parameters[countParameter]); err == nil && in.Count > 0 && count != in.Count {
		v.fail(fieldpath.Key(parametersPath, countParameter), "the count parameter is %d but spec.injection.count is %d; keep one of them", count, in.Count)
	}
	if ttl, err := parseDuration(in.Parameters[ttlParameter]); err == nil && in.TTL.Duration > 0 && ttl != in.TTL.Duration {
		v.fail(fieldpath.Key(parametersPath, ttlParameter), "the ttl parameter is %s but spec.injection.ttl is %s; keep one of them",
			formatDuration(ttl), formatDuration(in.TTL.Duration))
	}
}

func (v validator) alternatives(in Injection, group []string) {
	given := slices.DeleteFunc(slices.Clone(group), func(name string) bool { return in.Parameters[name] == "" })
	misspelled := slices.ContainsFunc(group, func(name string) bool { return v.alreadyReported[fieldpath.Key(parametersPath, name)] })
	switch {
	case len(given) > 1:
		v.fail(fieldpath.Key(parametersPath, given[1]), "%s takes only one of the parameters %s", in.Type, strings.Join(given, " and "))
	case len(given) == 0 && !misspelled:
		v.fail(fieldpath.Key(parametersPath, group[0]), "%s needs the parameter %s", in.Type, joinWithOr(group))
	}
}

func (v validator) hypothesis(h Hypothesis) {
	const path = "spec.hypothesis"
	v.oneOf(path+".expect", string(h.Expect), string(Repair), string(Recover), string(Cleanup))
	v.duration(path+".recoveryTimeout", h.RecoveryTimeout.Duration)
	if h.RecoveryTimeout.Duration > maxRecoveryTimeout {
		v.fail(path+".recoveryTimeout", "%s.recoveryTimeout: %s is over the limit of %s",
			path, formatDuration(h.RecoveryTimeout.Duration), formatDuration(maxRecoveryTimeout))
	}
	v.duration(path+".expectedRecovery", h.ExpectedRecovery.Duration)
	v.positive(path+".maxReconcileCycles", h.MaxReconcileCycles)
	v.each(path+".ignore", h.Ignore, checkFieldPath)
}

func checkFieldPath(text string) error {
	_, err := fieldpath.Parse(text)
	return err
}

func (v validator) blastRadius(b BlastRadius) {
	const path = "spec.blastRadius"
	if b.MaxPodsAffected != nil && *b.MaxPodsAffected < 0 {
		v.fail(path+".maxPodsAffected", "%s.maxPodsAffected: %d is negative; leave it out for no bound", path, *b.MaxPodsAffected)
	}
	v.each(path+".allowedNamespaces", b.AllowedNamespaces, checkNamespace)
	v.each(path+".forbiddenResources", b.ForbiddenResources, func(text string) error {
		_, _, err := kinds.SplitPattern(text)
		return err
	})
	for i, risk := range b.AllowRisks {
		v.check(item(path+".allowRisks", i), checkOneOf(string(risk), Risks()...))
	}
}

func (v validator) required(path, value string, rule func(string) error) {
	if value == "" {
		v.fail(path, "%s is missing", path)
	}
	v.optional(path, value, rule)
}

func (v validator) optional(path, value string, rule func(string) error) {
	if value != "" {
		v.check(path, rule(value))
	}
}

func (v validator) each(path string, values []string, rule func(string) error) {
	for i, value := range values {
		v.check(item(path, i), rule(value))
	}
}

func (v validator) oneOf(path, value string, names ...string) {
	if value != "" {
		v.check(path, checkOneOf(value, names...))
	}
}

// duration rejects a duration that is not above zero. Zero passes if the document does not set the field.
func (v validator) duration(path string, d time.Duration) {
	if d != 0 || v.given(path) {
		v.check(path, checkPositive(d))
	}
}

// positive rejects a number that is not above zero. Zero passes if the document does not set the field.
func (v validator) positive(path string, n int) {
	if n < 0 || n == 0 && v.given(path) {
		v.fail(path, "%s: %d is too few; write 1 or more, or leave it out", path, n)
	}
}

func (t FaultType) parameterNames() []string {
	var names []string
	for _, p := range t.Parameters {
		names = append(names, p.Name)
	}
	return names
}
