// Package safety is the safety check: one table of rules, and a pure function from
// a plan to refusals. Programs reach it through the runner.
package safety

import (
	"fmt"
	"slices"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// Policy is what the experiment and the command line allow.
type Policy struct {
	// InLab says that the operator made the objects for this fault alone, so no cluster depends on them.
	InLab       bool
	Type        experiments.FaultType
	BlastRadius experiments.BlastRadius
	// Forbidden is BlastRadius.ForbiddenResources, resolved. Scanned says that it comes from a scan's exclusions.
	Forbidden []cluster.Pattern
	Scanned   bool
	// Lifted lists the protected namespaces that --allow-namespace names.
	Lifted []string
}

// Refusals returns a sentence for each reason not to carry out the plan. With an empty
// plan, it judges the policy alone. Rehearsed holds the hazards that only the cluster could show.
func (p Policy) Refusals(plan change.Plan, rehearsed ...change.Hazard) []string {
	var refusals []string
	if p.Type.Dangerous && !p.BlastRadius.AllowDangerous {
		refusals = append(refusals, p.Type.Name+" is a high-danger fault and needs blastRadius.allowDangerous: true")
	}
	pods := map[cluster.Ref]bool{}
	for _, c := range plan {
		for _, s := range subjects(c) {
			switch reason := p.firstBroken(s); {
			case reason == "":
			case s.Object == c.Target.Object:
				refusals = append(refusals, fmt.Sprintf("%s %s", s.Ref(), reason))
			default:
				refusals = append(refusals, fmt.Sprintf("the fault in %s reaches %s, which %s", c.Target.Ref(), s.Ref(), reason))
			}
			if s.effect&(deleted|disturbed) != 0 && kinds.Pod.Is(s.Object) && !compare.Finished(s.Object) {
				pods[s.Ref()] = true
			}
		}
	}
	if limit := p.BlastRadius.MaxPodsAffected; limit != nil && len(pods) > *limit {
		refusals = append(refusals, fmt.Sprintf("it would affect %s, and blastRadius.maxPodsAffected is %d", phrase.Count(len(pods), "pod"), *limit))
	}
	for _, hazard := range append(plan.Hazards(), rehearsed...) {
		if !p.Allows(hazard.Risk) {
			refusals = append(refusals, fmt.Sprintf("the fault in %s %s%s", plan.Target(), hazard.Reason, howToAllow(hazard.Risk)))
		}
	}
	return slices.Compact(refusals)
}

// Allows reports whether the experiment accepts the risk. One that limits the affected pods has said how many may lose their tokens.
func (p Policy) Allows(risk experiments.Risk) bool {
	return slices.Contains(p.BlastRadius.AllowRisks, risk) || risk == experiments.StaleTokens && p.BlastRadius.MaxPodsAffected != nil
}

func howToAllow(risk experiments.Risk) string {
	return " (--allow-risk " + string(risk) + " accepts that)"
}

// AllowsNamespace reports whether a fault may change objects in the namespace.
func (p Policy) AllowsNamespace(name string) bool {
	s := subject{Item: change.Item{Object: cluster.RefTo(kinds.Namespace, "", name).Stub()}}
	return protectedNamespace(p, s) == "" && outsideBlastRadius(p, s) == ""
}

// RefusesTouch says why an object may not be annotated. It returns "" if it may.
func (p Policy) RefusesTouch(ref cluster.Ref) string {
	return p.firstBroken(subject{Item: change.Item{Object: ref.Stub()}, effect: touched})
}

// effect is what a fault does to an object.
type effect int

const (
	deleted effect = 1 << iota
	patched
	created
	// A disturbed object is affected without being written to.
	disturbed
	// A touched object gets a write that does no harm.
	touched
	// A prunable object would be deleted if the operator answered the fault by pruning its target.
	prunable

	anyCertainEffect = deleted | patched | created | disturbed | touched
)

// subject is one object that a change affects.
type subject struct {
	change.Item
	effect effect
	change change.Change
}

func subjects(c change.Change) []subject {
	how := map[injectors.Action]effect{injectors.Delete: deleted, injectors.Patch: patched, injectors.Create: created, injectors.Exec: disturbed}[c.Action]
	var all []subject
	for _, item := range c.Reached() {
		if item.Fate == change.Survives {
			all = append(all, subject{item, touched, c})
		} else {
			all = append(all, subject{item, how, c})
		}
	}
	for _, pod := range c.Disturbed {
		all = append(all, subject{change.Item{Object: pod}, disturbed, c})
	}
	if c.InvitesPruning() {
		for _, item := range c.Pruned().Doomed() {
			all = append(all, subject{item, prunable, c})
		}
	}
	return all
}

func (p Policy) firstBroken(s subject) string {
	for _, rule := range rules {
		if rule.appliesTo&s.effect == 0 {
			continue
		}
		if reason := rule.broken(p, s); reason != "" {
			return reason
		}
	}
	return ""
}
