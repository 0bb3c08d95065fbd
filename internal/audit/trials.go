package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/scan"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	deleteFault   = "delete"
	restartFault  = "restart"
	offlineFault  = "offline"
	teardownFault = "teardown"
)

// promise orders the faults by how often they find something that an operator's maintainers want to fix.
var promise = []string{deleteFault, teardownFault, restartFault, "data", "selector", "replicas", offlineFault, "label", "owner"}

// trial is one fault, to be made in a copy of its own.
type trial struct {
	*subject
	// result names the trial until it is over, and is then its result.
	result reports.Result
	// stages is how much of the lifecycle the copy goes through before the fault.
	stages int
	// A trial has steps for the copy as a whole, or else the key of one of its objects.
	steps  []scenario.Step
	object cluster.Ref
	// first is the result of a try that has to be repeated.
	first *reports.Result
	// widest, if set, limits its wave, because it was in one that made the operator crash.
	widest int
}

func (t *trial) stopsOperator() bool {
	return t.result.ScanFault == restartFault || t.result.ScanFault == offlineFault
}

var driftWords = map[string]string{
	"data": "changed a value in", "selector": "changed the selector of", "replicas": "scaled to zero",
	"label": "changed a label of", "owner": "removed the owner references of", deleteFault: "deleted",
}

// trialsOf derives the trials from the reference runs.
func (a *auditor) trialsOf(s *subject) (trials []*trial) {
	seen := map[cluster.Ref]bool{}
	for stage, example := range s.examples[:len(s.versions)] {
		for _, object := range example.Lasting() {
			key := s.references[stage].KeyOf(example, object)
			// Deleting a claim that is in use only leaves it terminating.
			if !seen[key] && !cluster.RefOf(object).Same(example.Resource) && !kinds.PersistentVolumeClaim.Is(object) {
				trials = append(trials, a.objectTrials(s, stage, key)...)
			}
			seen[key] = true
		}
	}
	return append(trials, a.lifecycleTrials(s)...)
}

// testsOf returns the scan's tests for the object that has this key in a copy.
func (a *auditor) testsOf(s *subject, stage int, state endstate.State, key cluster.Ref) ([]scan.Test, *unstructured.Unstructured) {
	reference := s.references[stage]
	object, resource := reference.Locate(state, key), state.Find(state.Resource)
	if object == nil || resource == nil {
		return nil, nil
	}
	query := scan.Query{Namespace: state.Namespace, Faults: reports.ScanFaults(), RecoveryTimeout: a.timeoutFor(s)}
	return scan.TestsOf(query, resource, state.Objects, object, reference.ChanceOf(key)), object
}

func (a *auditor) objectTrials(s *subject, stage int, key cluster.Ref) (trials []*trial) {
	add := func(fault, did, expected string) *trial {
		t := a.newTrial(s, fault, key.Kind+"-"+key.Name, reports.Trial{Did: did, Expected: expected})
		t.stages, t.object, t.result.Target = stage+1, key, reports.Object(key)
		trials = append(trials, t)
		return t
	}
	const backAsItWas = "the operator makes it again, as it was"
	tests, _ := a.testsOf(s, stage, s.examples[stage], key)
	for _, test := range tests {
		did := driftWords[test.Fault] + " " + key.String()
		switch {
		case test.Skip != "":
			t := add(test.Fault, did, backAsItWas)
			t.result.Verdict, t.result.Reason = reports.Skipped, test.Skip
		case test.Fault == deleteFault:
			add(deleteFault, did, backAsItWas)
			add(offlineFault, did+" while the operator was stopped", backAsItWas+", once it runs again")
		default:
			add(test.Fault, did, "the operator changes it back")
		}
	}
	return trials
}

func (a *auditor) lifecycleTrials(s *subject) (trials []*trial) {
	target, limit, live := s.target(), a.timeoutFor(s), len(s.versions)
	add := func(fault string, stages int, trial reports.Trial, steps []scenario.Step) {
		t := a.newTrial(s, fault, trial.Variant, trial)
		t.stages, t.steps, t.result.Type = stages, steps, strings.ToUpper(fault[:1])+fault[1:]
		trials = append(trials, t)
	}
	const leavesNothing = "it goes, and so does all that the operator made for it, apart from claims"
	add(restartFault, live, reports.Trial{Did: fmt.Sprintf("restarted the operator, and made it reconcile %s %d times", target, touches), Expected: "nothing changes, since nothing needs repair"},
		scenario.Restart(limit, a.Runner.Settle))
	add(teardownFault, live, reports.Trial{Did: "deleted " + target.String(), Expected: leavesNothing}, scenario.Teardown(scenario.Delete, limit, a.Runner.Settle))
	if !s.staysHome {
		add(teardownFault, live, reports.Trial{Did: "deleted the namespace of " + target.String(), Expected: leavesNothing, Variant: "namespace"}, scenario.Teardown(scenario.DeleteNamespace, limit, a.Runner.Settle))
	}
	if last := len(s.lifecycle()) - 1; len(s.references) == last {
		// The reference runs got as far as creating it again, and no further.
		add(teardownFault, last, reports.Trial{Did: "deleted " + target.String() + ", and created it again", Expected: "it becomes healthy, as it does the first time", Variant: "create-again"},
			scenario.CreateAgain(limit, executor.QuietPeriod))
	}
	for i, stage := range s.lifecycle()[:len(s.references)] {
		variant, did := fmt.Sprint("version-", i+1), fmt.Sprintf("applied version %d of %s", i+1, target)
		switch {
		case i == 0:
			variant, did = "create", "created "+target.String()
		case stage.Do == scenario.Delete:
			variant, did = "delete", "deleted "+target.String()
		case stage.Do == scenario.Create:
			variant, did = "create-again", "created "+target.String()+" a second time"
		}
		add(offlineFault, i, reports.Trial{Did: did + " while the operator was stopped", Expected: "it ends as it does with the operator running", Variant: variant},
			scenario.Offline(stage, scenario.Await(scenario.AsReference, i, limit, a.Runner.Settle)))
	}
	return trials
}

func (a *auditor) newTrial(s *subject, fault, of string, about reports.Trial) *trial {
	result := a.newResult(s, a.uniqueName(s.name+"."+cluster.Slug(fault+"-"+of, longestName)))
	about.Replay = a.ReplayCommand(result.Experiment)
	result.ScanFault, result.Trial = fault, &about
	return &trial{subject: s, result: result}
}

func byPromise(a, b *trial) int {
	return cmp.Compare(slices.Index(promise, a.result.ScanFault), slices.Index(promise, b.result.ScanFault))
}
