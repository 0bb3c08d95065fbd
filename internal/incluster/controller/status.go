package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	maxMessage    = 2000
	maxViolations = 50
	maxLiveEvents = 30
	// maxResultBytes keeps a run, with its spec, under etcd's limit for one object.
	maxResultBytes = 512 << 10
)

func truncate(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…"
}

// updateStatus writes the status unless the object already has it. On success it overwrites object with the API
// server's response.
func (c *controller) updateStatus(ctx context.Context, object *unstructured.Unstructured, status any) error {
	data, err := json.Marshal(status)
	if err != nil {
		return err
	}
	var content map[string]any
	if err := utiljson.Unmarshal(data, &content); err != nil || reflect.DeepEqual(content, object.Object["status"]) {
		return err
	}
	next := object.DeepCopy()
	next.Object["status"] = content
	next, err = c.objects(api.Kind(object.GetKind()), object.GetNamespace()).UpdateStatus(ctx, next, metav1.UpdateOptions{})
	if err == nil {
		*object = *next
	}
	return err
}

func setCondition(conditions *[]metav1.Condition, conditionType string, isTrue bool, reason, message string) {
	status := metav1.ConditionFalse
	if isTrue {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(conditions, metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: truncate(message, maxMessage)})
}

// setReady sets the Ready condition to false if there is a problem, and records an Event when the reason changes.
func (c *controller) setReady(object *unstructured.Unstructured, conditions *[]metav1.Condition, reason string, problem error) {
	if problem == nil {
		setCondition(conditions, api.ReadyCondition, true, api.ReadyCondition, "")
		return
	}
	if old := meta.FindStatusCondition(*conditions, api.ReadyCondition); old == nil || old.Reason != reason {
		c.recordEvent(object, true, reason, problem.Error())
	}
	setCondition(conditions, api.ReadyCondition, false, reason, problem.Error())
}

// fillDerivedFields computes the score, violations and conditions from the rest of a run's status.
func fillDerivedFields(s *api.RunStatus) {
	s.Message, s.Score, s.Violations = truncate(s.Message, maxMessage), api.Summarize(s.Results).Score, nil
	for i := range s.Steps {
		s.Steps[i].Message = truncate(s.Steps[i].Message, maxMessage/4)
	}
	for _, result := range s.Results {
		for _, v := range result.Violations[:min(len(result.Violations), maxViolations-len(s.Violations))] {
			s.Violations = append(s.Violations, api.Violation{Experiment: result.Experiment, Code: v.Code, Message: truncate(v.Message, maxMessage), Hint: v.Hint})
		}
	}
	hasVerdict := s.Verdict != ""
	setCondition(&s.Conditions, api.FinishedCondition, hasVerdict, cmp.Or(string(s.Verdict), string(s.Phase)), "")
	advice := restoreAdvice(s.Results)
	if hasVerdict {
		passed := s.Verdict == reports.Resilient || s.Verdict == reports.Skipped
		setCondition(&s.Conditions, api.PassedCondition, passed && len(s.Faults) == 0 && advice == "", string(s.Verdict), "")
	}
	switch {
	case len(s.Faults) == 0 && advice != "":
		setCondition(&s.Conditions, api.RevertedCondition, false, "BackupKept", advice)
	case len(s.Faults) == 0:
		setCondition(&s.Conditions, api.RevertedCondition, true, "NoFaultInForce", "")
	case s.Phase != api.Reverting:
		setCondition(&s.Conditions, api.RevertedCondition, false, "FaultInForce", "")
	}
}

// shrinkResults replaces the results with a copy that fits in maxResultBytes. It drops details first, and then the
// least severe results.
func shrinkResults(s *api.RunStatus) {
	fits := func() bool { data, _ := json.Marshal(s.Results); return len(data) <= maxResultBytes }
	if fits() {
		return
	}
	s.Results, s.Notes = slices.Clone(s.Results), append(slices.Clip(s.Notes), "timelines, plans and diffs were left out, to fit the results in the status")
	for i := range s.Results {
		r := &s.Results[i]
		r.Timeline, r.Plan, r.Violations, r.Reason = nil, nil, slices.Clone(r.Violations), truncate(r.Reason, maxMessage)
		for j := range r.Violations {
			r.Violations[j].Diff = nil
		}
	}
	if fits() {
		return
	}
	all := len(s.Results)
	slices.SortStableFunc(s.Results, func(a, b reports.Result) int {
		return reports.New(b).ExitCode(reports.Degraded) - reports.New(a).ExitCode(reports.Degraded)
	})
	for !fits() {
		s.Results = s.Results[:len(s.Results)*3/4]
	}
	s.Notes = append(s.Notes, fmt.Sprintf("only the worst %d of %d results fit in the status", len(s.Results), all))
}
