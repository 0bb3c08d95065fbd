package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	cleanupHint       = "give each object an owner reference; where that is not possible, as across namespaces, add a finalizer that deletes it"
	endlessWritesHint = "write only when the object differs from what is wanted, keep times and counters out of it, and do not requeue when nothing is left to do"
)

// describe words a violation that the rubric has found.
func (h *history) describe(code reports.Code) reports.Violation {
	v, last, problems := reports.Violation{Code: code}, h.last(), h.problems(code)
	v.Message = fmt.Sprintf("after %s, %s", h.timeout(), abridge(problems))
	switch code {
	case reports.NotRecreated, reports.NotRepaired:
		v.Message, v.Hint = h.describeMiss()
		v.Hint, v.Diff = cmp.Or(h.diagnosisHint(), v.Hint), last.target.injected
		v.Cause = h.diagnosedCause()
	case reports.NotRecovered:
		v.Message = fmt.Sprintf("the steady state did not return within %s: %s", h.timeout(), phrase.Abridge(h.unrecovered()))
		v.Hint = "work out status from what is in the cluster on every reconcile, and requeue until it is healthy"
	case reports.StuckTerminating:
		v.Message = fmt.Sprintf("the finalizer %s still holds it after %s", strings.Join(last.target.finalizers, ", "), h.timeout())
		v.Hint = "when an object has a deletionTimestamp, do the clean-up and remove the finalizer, also while its owner lives on"
	case reports.SpecDrift:
		v.Message, v.Diff = "it came back with other content in "+compare.Paths(last.target.drift.Content), last.target.drift.Content
		v.Cause = fmt.Sprintf("the operator gets %s of a %s wrong", compare.Paths(v.Diff), last.target.ref.Kind)
		v.Hint = "build the object from its owner's spec alone, on creation and recreation alike; list fields that may differ in hypothesis.ignore"
	case reports.OperatorCrashLoop:
		v.Message, v.Cause = h.crashLoop().String(), "the operator crashes"
		v.Hint = "treat NotFound as a state to repair, not as fatal; `kubectl logs --previous` on that pod shows the crash"
	case reports.DependentsNotRecovered:
		v.Hint = "reconcile all that hangs off the object whenever it is recreated, not only the first time; for endpoints, check the selector and ports"
		if problems[0].kind == siblingMissing {
			v.Hint = "repair only what is missing, and leave the owner's other objects alone"
		}
	case reports.NotCleanedUp:
		if len(problems) == 0 {
			v.Message = "still terminating after " + h.timeout()
		}
		v.Hint = cleanupHint
	case reports.BrokenReference:
		v.Hint = "write the new CA to every caBundle whenever the certificate is made anew, not only at the start"
		if problems[0].kind == staleToken {
			v.Hint = "a token is bound to its account's uid: replace the pods when their ServiceAccount is made anew"
		}
	case reports.Duplicated:
		v.Hint = "the cache may not show what was just created: give the object a fixed name, or remember the creation until the cache has it"
	case reports.LeftBehind:
		v.Diff = problems[0].diff
		v.Hint = "remove what the spec no longer asks for, instead of only adding and updating; list fields that are meant to stay in hypothesis.ignore"
	case reports.Unstable:
		v.Message = h.describeRelapses()
		v.Hint = "two writers disagree, or the operator replaces what it should update: compare before writing, and check that the owner reference has the owner's current uid"
		if h.keepsRolling() {
			v.Message = fmt.Sprintf("the pod template of %s keeps changing, and each change is a rollout (%d so far)", h.rollouts.of, h.rollouts.count)
			v.Hint = "build the same template on every reconcile: sort what comes from a map, and keep times out of it"
		}
	case reports.CollateralDamage:
		v.Message, v.Hint = h.describeCollateral()
	case reports.DataRegenerated:
		v.Message, v.Diff = h.describeDrift(regenerated, "%s has new values in %s")
		v.Hint = "whoever holds the old values is locked out: recover them from where they are in use, or roll the new ones out; if that is done, list the keys in hypothesis.ignore"
	case reports.MetadataDrift:
		v.Message, v.Diff = h.describeDrift(lost, "%s lost %s")
		v.Hint = "set owner references, labels and annotations on every path that creates the object; list those that others add in hypothesis.ignore"
	case reports.SlowRecovery:
		took, _ := h.recovery()
		v.Message = fmt.Sprintf("it took %s, and %s is expected", phrase.Duration(took), phrase.Duration(h.Hypothesis.ExpectedRecovery.Duration))
		v.Hint = "a repair this late usually comes from a periodic resync or a long back-off: watch the kind, so that the deletion itself starts a reconcile"
	case reports.ExcessiveReconciles:
		v.Message = fmt.Sprintf("it was written %d times, and the writes did not stop", h.writes)
		if cycles, from := h.cycles(); h.tooManyCycles() {
			v.Message = fmt.Sprintf("%d reconcile cycles by its %s, and %d are allowed", cycles, from, h.Hypothesis.MaxReconcileCycles)
		}
		v.Hint = endlessWritesHint
	}
	return v
}

func (h *history) timeout() string { return phrase.Duration(h.Hypothesis.RecoveryTimeout.Duration) }

func (h *history) describeMiss() (message, hint string) {
	state, target := h.last().target, h.Changes.Target()
	owned := len(h.Changes.Primary().Target.Object.GetOwnerReferences()) > 0
	message = "still missing after " + h.timeout()
	if state.presence == faulted {
		message = "the injected value is still there after " + h.timeout()
	} else if state.ref != target {
		message = state.ref.String() + " is " + message
	}
	switch {
	case state.presence == terminating:
		return "still terminating after " + h.timeout() + ", with no successor", "it is in its grace period: make it stop sooner, or give recoveryTimeout more than that period"
	case state.presence == faulted && h.action() == injectors.Create:
		return "it is still there after " + h.timeout(), "if the operator is not meant to remove it, set hypothesis.expect to Recover"
	case state.presence == faulted && owned:
		return message, fmt.Sprintf("watch the %s kind, and on every reconcile compare the object with what is wanted and update it, not only create it", target.Kind)
	case state.presence == faulted:
		return message, "it has no owner reference: if an operator manages it, watch it and update it on every reconcile; if none does, set hypothesis.expect to Recover"
	case owned:
		return message, fmt.Sprintf("watch the %s kind (Owns, in controller-runtime) and create the object on every reconcile; --diagnose tells which of the two is missing", target.Kind)
	}
	return message, "it has no owner reference; if an operator manages it, set one and watch the kind (Owns, in controller-runtime), or watch it by label"
}

// missWords returns the words for a target that is missing, or for one that is still wrong.
func (h *history) missWords() (came, stayed, mend, verb string) {
	if h.last().target.presence == faulted {
		return "it was repaired", "it stayed wrong", "repair", "compare and update"
	}
	return "it came back", "it stayed missing", "rebuild", "create"
}

func (h *history) diagnosisHint() string {
	came, stayed, mend, verb := h.missWords()
	switch d, kind := h.diagnosis, h.Changes.Target().Kind; {
	case d.Touch != nil && d.back:
		return fmt.Sprintf("%s %s after its owner was touched, so the operator can %s it but does not watch it: add a watch on the %s kind (Owns, in controller-runtime)",
			came, phrase.Duration(max(0, d.backAt-d.touchedAt)), mend, kind)
	case d.Touch != nil && d.complete:
		return fmt.Sprintf("%s for %s after its owner was touched, so a watch alone may not be enough: %s the %s on every reconcile, not only the first (or the operator is down, or ignores changes to annotations)",
			stayed, phrase.Duration(d.Wait), verb, kind)
	}
	return ""
}

// diagnosedCause is the same for every fault that the diagnosis explains in the same way.
func (h *history) diagnosedCause() string {
	_, _, _, verb := h.missWords()
	switch d, kind := h.diagnosis, h.Changes.Target().Kind; {
	case d.Touch != nil && d.back:
		return "the operator does not watch the " + kind + " kind"
	case d.Touch != nil && d.complete:
		return fmt.Sprintf("the operator does not %s a %s on every reconcile", verb, kind)
	}
	return ""
}

func (h *history) unrecovered() (failures []string) {
	switch last := h.last(); {
	case last.working():
		return []string{"it did so only later"}
	case last.broken():
	case last.target.unready != "":
		failures = append(failures, fmt.Sprintf("%s is less ready than it was: %s", last.target.ref, last.target.unready))
	case last.operator.lacksPods():
		failures = append(failures, fmt.Sprintf("%s has %d of its %d ready pods", h.seen.operator, last.operator.ready, last.operator.wasReady))
	}
	for _, check := range h.last().checks {
		if h.neverReturned(check) {
			failures = append(failures, check.String())
		}
	}
	return failures
}

func (h *history) describeRelapses() string {
	switch vanished, flipped := h.relapses(); {
	case h.flaps():
		return fmt.Sprintf("it came back, then vanished or went wrong again %d times", vanished+flipped)
	case vanished > 0 && h.action() == injectors.Patch:
		return "it was repaired, then went wrong again"
	}
	return "it came back, then vanished again"
}

func (h *history) describeCollateral() (message, hint string) {
	var damage []string
	for _, check := range h.collateralChecks() {
		if check.Throughout {
			damage = append(damage, "a check that must hold throughout broke: "+check.String())
			hint = "make it outlast the fault, with more replicas or no hard need of the faulted object; if it may break for a while, take throughout and abort off the check"
		} else {
			damage, hint = append(damage, "for a while "+check.String()), "repair only what is missing, and leave healthy objects alone"
		}
	}
	if h.restarted() {
		damage = append(damage, "the operator restarted ("+phrase.Abridge(h.last().operator.restarts)+")")
		hint = "return an error and requeue rather than exit or panic; `kubectl logs --previous` on that pod shows why it stopped"
	}
	return phrase.Abridge(slices.Compact(damage)), hint
}

func (h *history) describeDrift(part func(compare.Drift) []reports.Difference, format string) (message string, diff []reports.Difference) {
	var sentences []string
	for _, drift := range h.drifts() {
		if found := part(drift.Drift); len(found) > 0 {
			sentences, diff = append(sentences, fmt.Sprintf(format, drift.ref, compare.Paths(found))), append(diff, found...)
		}
	}
	return phrase.Abridge(sentences), diff
}

// explain words the reason for an Inconclusive verdict.
func (h *history) explain(d doubt) string {
	return map[doubt]string{
		blindAtTheEnd:           "the API server could not be reached when the time was up, so the operator's work could not be seen",
		faultUnseen:             fmt.Sprintf("the write was accepted, but %s was not seen to change", h.last().target.ref),
		noCheckBroke:            "no steady-state check went false, so nothing shows that there was anything to repair",
		outageTookTime:          "the API server was out of reach for a part of the operator's time, and it had not recovered by the end",
		kubernetesMissedService: abridge(h.last().problems) + ", though it is back as it was: Kubernetes can miss a Service that is recreated at once, which is no fault of the operator's",
		recoveryUntimed:         "everything was correct after the timeout, but no watch showed when it recovered, so we cannot tell whether it was so in time",
		ownerGone:               fmt.Sprintf("its owner %s was deleted during the run, so the operator had no reason to repair it", h.missingOwner()),
		ownerChanged:            fmt.Sprintf("its owner %s was changed during the run, which may have woken the operator or asked it for something else", h.last().owner.ref),
		othersRestored:          fmt.Sprintf("%s was put back by another run of operator-chaos, not by the operator", h.restoredByOthers),
		toolRepaired:            fmt.Sprintf("%s, not the operator, brought it back", h.repairingTools()),
		othersHold:              fmt.Sprintf("%s still held it after the ttl of %s; that is not the operator's, so the operator never had its turn", h.last().heldBy, phrase.Duration(h.TTL)),
		autoscalersField:        fmt.Sprintf("%s chooses the replicas of %s, so they are not the operator's to repair", managers.Autoscaler(h.Changes.Primary().Target.Object), h.Changes.Target()),
		recreatedUnderCleanup:   fmt.Sprintf("something created %s again, so the operator had no reason to clean up", h.last().target.ref),
		ttlTooShort:             fmt.Sprintf("the ttl of %s ended the fault before the recoveryTimeout of %s", phrase.Duration(h.TTL), h.timeout()),
	}[d]
}

// remarks returns the notes that go with a verdict.
func (h *history) remarks() (notes []string) {
	if h.Hypothesis.Expect == experiments.Recover && len(h.seen.checks) == 0 && !h.Changes.Primary().NeedsTarget() {
		notes = append(notes, "with no steadyState.checks, little could show that the fault did harm")
	}
	for _, drift := range h.drifts() {
		if len(drift.Renewed) > 0 {
			notes = append(notes, fmt.Sprintf("%s has a new certificate in %s", drift.ref, compare.Paths(drift.Renewed)))
		}
		if len(drift.Others) > 0 {
			notes = append(notes, fmt.Sprintf("%s differs in %s, which the operator had not set", drift.ref, compare.Paths(drift.Others)))
		}
		if len(drift.Annotated) > 0 {
			notes = append(notes, fmt.Sprintf("%s has new values in the annotations %s", drift.ref, strings.Join(drift.Annotated, ", ")))
		}
	}
	if h.releasedAt > 0 {
		notes = append(notes, "another controller's finalizer held it for "+phrase.Duration(h.releasedAt)+", which does not count as the operator's time")
	}
	var excused []cluster.Ref
	for _, c := range h.Changes {
		for _, item := range c.Doomed() {
			if item.Excused && h.Hypothesis.Expect == experiments.Repair {
				excused = append(excused, item.Ref())
			}
		}
	}
	if len(excused) > 0 {
		notes = append(notes, "not expected back, because others made it or the operator makes it only once: "+abridge(excused))
	}
	if h.cutShort() {
		notes = append(notes, "the fault was aborted after "+phrase.Duration(h.end)+", so the repair was not judged")
	}
	if h.outage && h.settled() {
		notes = append(notes, "the API server was out of reach for a while, so the recovery time may be too long")
	}
	return notes
}

func (c checkState) String() string {
	return cmp.Or(c.Address, c.Ref.String()) + " " + c.failure.String()
}

func (c crashes) String() string {
	if c.count > 1 {
		return fmt.Sprintf("the container %s of %s crashed %d times", c.container, c.pod, c.count)
	}
	return fmt.Sprintf("the container %s of %s is in CrashLoopBackOff", c.container, c.pod)
}

func abridge[T fmt.Stringer](items []T) string {
	var texts []string
	for _, item := range items {
		texts = append(texts, item.String())
	}
	return phrase.Abridge(texts)
}
