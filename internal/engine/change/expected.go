package change

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/kube/managers"
)

// Operator returns the field managers that seem to be the operator which answers for the plan's targets.
func (p Plan) Operator() (names managers.Names) {
	for _, c := range p {
		if len(c.Target.Object.GetOwnerReferences()) > 0 {
			names = names.With(managers.Creators(c.Target.Object))
		}
	}
	for _, item := range p.Family() {
		if item.Fate == Owner {
			names = names.With(managers.Controllers(item.Object))
		}
	}
	return names
}

// Lineage is an owner, and all that was found under it.
type Lineage struct {
	// operator is who makes those objects, if that is known.
	operator managers.Names
	// finished holds those of the objects that have run to their end.
	objects, finished []*unstructured.Unstructured
}

// LineageOf works out who the operator is. That is whoever made the owner, if that is itself a dependent, and
// its own controller, if that has made any of the objects.
func LineageOf(owner *unstructured.Unstructured, objects []*unstructured.Unstructured) Lineage {
	l := Lineage{objects: objects, finished: slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool { return !compare.Finished(object) })}
	if len(owner.GetOwnerReferences()) > 0 {
		l.operator = managers.Creators(owner)
	}
	controllers := managers.Controllers(owner)
	if len(controllers) > 0 && slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool { return controllers.Meets(managers.Creators(object)) }) {
		l.operator = l.operator.With(controllers)
	}
	return l
}

// WhyNotExpected says why the operator is not expected to bring one of the objects back. It returns "" if it is.
func (l Lineage) WhyNotExpected(object *unstructured.Unstructured) string {
	switch creators := managers.Creators(object); {
	case creators.AreKubernetes():
		return "Kubernetes makes it, not the operator"
	case l.isMadeByOthers(object):
		return creators.String() + " made it, not the operator"
	case l.isFromOneTimeStep(object):
		return "it is left from a step that is done only once"
	}
	return ""
}

func (l Lineage) isMadeByOthers(object *unstructured.Unstructured) bool {
	return len(object.GetOwnerReferences()) > 0 && managers.Creators(object).Excludes(l.operator) && !l.isOperatorsUnderAnotherName(object)
}

// isOperatorsUnderAnotherName goes by the owner. Other controllers attach reports of their own kinds to a custom
// resource, but only its operator names it as the controller, or as the owner of a built-in kind.
func (l Lineage) isOperatorsUnderAnotherName(object *unstructured.Unstructured) bool {
	if creators := managers.Creators(object); creators.AreTools() || creators.AreKubernetes() {
		return false
	}
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		ref := cluster.OwnerRef(owner, object.GetNamespace())
		return kinds.IsCustom(ref.Stub()) && (ptr.Deref(owner.Controller, false) || !kinds.IsCustom(object)) &&
			slices.ContainsFunc(l.objects, func(other *unstructured.Unstructured) bool {
				return compare.OwnedBy(other, ref) && managers.Creators(other).Meets(l.operator)
			})
	})
}

var oneTimeStep = regexp.MustCompile(`(?i)(^|[-./_])(bootstrap(ped)?|init|initdb|initial|initiali[sz]ed|seed(ed)?|migrat(e|ed|ion)|setup|(pre|post)-install|once|first-run)($|[-./_])`)

// isFromOneTimeStep goes by names, and by what a finished Job or Pod used. Whatever is still in use is needed again.
func (l Lineage) isFromOneTimeStep(object *unstructured.Unstructured) bool {
	if traits := kinds.Of(object); traits.RunsPods || kinds.Service.Is(object) {
		return false
	}
	// The owner's own name says nothing about the object.
	name := object.GetName()
	for _, owner := range object.GetOwnerReferences() {
		name = strings.Replace(name, owner.Name, "", 1)
	}
	labels := object.GetLabels()
	words := slices.AppendSeq([]string{name, labels["app.kubernetes.io/component"], labels["component"], labels["step"], labels["phase"]}, maps.Keys(labels))
	seemsSo := slices.ContainsFunc(words, oneTimeStep.MatchString) || object.GetAnnotations()["helm.sh/hook"] != ""
	seemsSo = seemsSo || slices.ContainsFunc(l.finished, func(other *unstructured.Unstructured) bool { return usesByName(other, object) })
	return seemsSo && !slices.ContainsFunc(l.objects, func(other *unstructured.Unstructured) bool {
		return other != object && !IsHistory(other) && usesByName(other, object)
	})
}

// usesByName leaves out labels and selectors, in which the name of a whole application is common.
func usesByName(user, object *unstructured.Unstructured) bool {
	for _, path := range [][]string{{"spec", "template", "spec"}, {"spec", "jobTemplate"}, {"spec"}, {"subjects"}, {"roleRef"}} {
		if value, found, _ := unstructured.NestedFieldNoCopy(user.Object, path...); found && mentions(value, object.GetName()) {
			return true
		} else if found && path[0] == "spec" {
			return false
		}
	}
	return false
}
