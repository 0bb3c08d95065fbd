package api

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/reports"
)

// minInterval keeps a status check from overloading the API server.
const minInterval = 100 * time.Millisecond

// Validate implements experiments.Body.
func (s *ExperimentSpec) Validate(fail func(path, message string)) { validate(s, fail) }

// Validate implements experiments.Body.
func (s *WorkflowSpec) Validate(fail func(path, message string)) { validate(s, fail) }

// Validate implements experiments.Body.
func (s *ScanSpec) Validate(fail func(path, message string)) { validate(s, fail) }

// Validate implements experiments.Body.
func (s *StatusCheckSpec) Validate(fail func(path, message string)) { validate(s, fail) }

// Validate implements experiments.Body.
func (s *ScheduleSpec) Validate(fail func(path, message string)) { validate(s, fail) }

// Validate implements experiments.Body.
func (s *RemoteClusterSpec) Validate(fail func(path, message string)) { validate(s, fail) }

// validator checks the fields of the section at path.
type validator struct {
	path string
	fail func(path, message string)
}

func validate(spec experiments.Body, fail func(path, message string)) {
	for path, part := range AllSpecs(spec) {
		v := validator{path, fail}
		if placement := PlacementOf(part); placement != nil {
			v.name("serviceAccountName", placement.ServiceAccountName)
			v.name("remoteCluster", placement.RemoteCluster)
		}
		switch part := part.(type) {
		case *WorkflowSpec:
			v.workflow(part)
		case *ScanSpec:
			v.scan(part)
		case *StatusCheckSpec:
			v.statusCheck(part)
		case *ScheduleSpec:
			v.schedule(part)
		case *RemoteClusterSpec:
			v.required("kubeconfigSecret.name", part.KubeconfigSecret.Name != "")
			v.name("kubeconfigSecret.name", part.KubeconfigSecret.Name)
			v.name("serviceAccountName", part.ServiceAccountName)
		}
	}
}

func (v validator) reject(field, format string, args ...any) {
	v.fail(v.path+"."+field, v.path+"."+field+": "+fmt.Sprintf(format, args...))
}

func (v validator) required(field string, given bool) {
	if !given {
		v.fail(v.path+"."+field, v.path+"."+field+" is missing")
	}
}

func (v validator) name(field, name string) {
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		v.reject(field, `%.80q is not the name of an object in the same namespace: use lower-case letters, digits, "-" and "."`, name)
	}
}

func (v validator) notNegative(field string, n int) {
	if n < 0 {
		v.reject(field, "%d is negative", n)
	}
}

func (v validator) duration(field string, d metav1.Duration) {
	if d.Duration < 0 {
		v.reject(field, "%s is too short; write a duration above zero, or leave it out", d.Duration)
	}
}

func (v validator) scan(s *ScanSpec) {
	v.required("kind", s.Kind != "")
	if strings.Contains(s.Kind, "/") {
		v.reject("kind", "%.80q is not a kind; the owner's name goes in name", s.Kind)
	}
	if s.Namespace != "" && len(validation.IsDNS1123Label(s.Namespace)) > 0 {
		v.reject("namespace", "%.80q is not a namespace", s.Namespace)
	}
	if err := (experiments.Parameter{Type: experiments.SelectorValue}).Check(s.Selector); s.Selector != "" && err != nil {
		v.reject("selector", "%v", err)
	}
	for i, risk := range s.AllowRisks {
		if !slices.Contains(experiments.Risks(), string(risk)) {
			v.reject(fmt.Sprintf("allowRisks[%d]", i), "unknown value %.80q; write one of %s", risk, strings.Join(experiments.Risks(), ", "))
		}
	}
	for i, words := range [][]string{s.Only, s.Skip} {
		for n, word := range words {
			if !slices.Contains(reports.ScanFaults(), word) {
				v.reject(fmt.Sprintf("%s[%d]", []string{"only", "skip"}[i], n), "unknown value %.80q; write one of %s", word, strings.Join(reports.ScanFaults(), ", "))
			}
		}
	}
	v.notNegative("depth", s.Depth)
	v.duration("recoveryTimeout", s.RecoveryTimeout)
}

func (v validator) statusCheck(s *StatusCheckSpec) {
	v.required("checks", len(s.Checks) > 0)
	if s.Mode != "" && s.Mode != Once && s.Mode != Continuous {
		v.reject("mode", "unknown value %.80q; write Once or Continuous", s.Mode)
	}
	if s.Interval.Duration != 0 && s.Interval.Duration < minInterval {
		v.reject("interval", "%s is under the limit of %s", s.Interval.Duration, minInterval)
	}
	v.duration("duration", s.Duration)
	if s.Duration.Duration != 0 && s.Mode != Continuous {
		v.reject("duration", "it needs mode: Continuous")
	}
	v.notNegative("failureThreshold", s.FailureThreshold)
	v.notNegative("successThreshold", s.SuccessThreshold)
	v.name("abortWorkflow", s.AbortWorkflow)
	if s.AbortWorkflow != "" && v.path != "spec" {
		v.reject("abortWorkflow", "in a workflow, give the step abortOnFailure: true instead")
	}
}

func (v validator) schedule(s *ScheduleSpec) {
	v.required("schedule", s.Schedule != "")
	if _, err := s.location(); err != nil {
		v.reject("timeZone", "%v", err)
	} else if _, err := s.Timetable(time.Now()); err != nil {
		v.reject("schedule", "%v", err)
	}
	switch s.ConcurrencyPolicy {
	case "", Forbid, Allow, Replace:
	default:
		v.reject("concurrencyPolicy", "unknown value %.80q; write Forbid, Allow or Replace", s.ConcurrencyPolicy)
	}
	if s.StartingDeadlineSeconds != nil && *s.StartingDeadlineSeconds < 1 {
		v.reject("startingDeadlineSeconds", "%d is too few; write 1 or more, or leave it out", *s.StartingDeadlineSeconds)
	}
	if s.HistoryLimit != nil {
		v.notNegative("historyLimit", *s.HistoryLimit)
	}
	if len(s.templates()) != 1 {
		v.fail(v.path, v.path+" needs exactly one of experiment, workflow and scan")
	}
}

func (v validator) workflow(s *WorkflowSpec) {
	v.duration("deadline", s.Deadline)
	v.required("steps", len(s.Steps) > 0)
	names := map[string]bool{}
	v.steps("steps", s.Steps, 1, names, map[string]bool{})
	if len(names) > MaxSteps {
		v.reject("steps", "%d steps are over the limit of %d; split the workflow", len(names), MaxSteps)
	}
}

// steps checks a list of steps. The steps in earlier have finished before the list starts, and it returns
// those that have finished when the list ends. It adds each step's name to names.
func (v validator) steps(field string, steps []Step, depth int, names, earlier map[string]bool) map[string]bool {
	if len(steps) == 0 || len(names) > MaxSteps {
		return earlier
	}
	if depth > MaxDepth {
		v.reject(field, "steps are nested more than %d levels deep", MaxDepth)
		return earlier
	}
	ended, before := maps.Clone(earlier), maps.Clone(earlier)
	for i, s := range steps {
		step := validator{fmt.Sprintf("%s.%s[%d]", v.path, field, i), v.fail}
		step.step(s, names, before)
		maps.Copy(ended, step.steps(SerialStep, s.Serial, depth+1, names, before))
		maps.Copy(ended, step.steps(ParallelStep, s.Parallel, depth+1, names, before))
		ended[s.Name] = !s.IsGuard()
		if field != ParallelStep {
			before = maps.Clone(ended)
		}
	}
	for _, s := range steps {
		ended[s.Name] = true
	}
	return ended
}

func (v validator) step(s Step, names, earlier map[string]bool) {
	v.required("name", s.Name != "")
	if len(validation.IsValidLabelValue(s.Name)) > 0 {
		v.reject("name", `%.80q is not a step's name: use up to 63 letters, digits, and inner "-", "_" or "."`, s.Name)
	}
	if names[s.Name] {
		v.reject("name", "another step is called %.80q", s.Name)
	}
	names[s.Name] = true
	v.duration("deadline", s.Deadline)
	v.duration("pause", s.Pause)
	if s.When != "" {
		if _, err := compileCondition(s.When, earlier); err != nil {
			v.reject("when", "%v", err)
		}
	}
	if len(s.types()) != 1 {
		v.fail(v.path, v.path+" needs exactly one of experiment, scan, statusCheck, pause, serial and parallel")
	}
}
