package compare

import (
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

// Generated reports whether the API server made up the object's name. A
// StatefulSet's Pod has a generateName too, but always gets the same name.
func Generated(object *unstructured.Unstructured) bool {
	const suffix, longestPrefix = 5, 58
	prefix := object.GetGenerateName()
	random, found := strings.CutPrefix(object.GetName(), prefix[:min(len(prefix), longestPrefix)])
	return prefix != "" && found && len(random) == suffix
}

// CanReplace reports whether a controller would accept the candidate in place of the original.
func CanReplace(original, candidate *unstructured.Unstructured) bool {
	switch {
	case candidate.GetName() == original.GetName():
		return true
	case !Generated(original) || candidate.GetGenerateName() != original.GetGenerateName():
		return false
	case len(original.GetOwnerReferences()) == 0 || len(candidate.GetOwnerReferences()) == 0:
		return keepsLabels(original, candidate)
	}
	return sharesOwner(original, candidate)
}

// versionedName ends in a revision's number, or in a hash.
var versionedName = regexp.MustCompile(`^(.+)-([0-9]+|[0-9a-f]{5,}|[0-9bcdfghjklmnpqrstvwxz]{5,})$`)

// Versioned reports whether an object's name suggests that its controller replaces it with one of another name, instead of updating it.
func Versioned(object *unstructured.Unstructured) bool {
	return len(object.GetOwnerReferences()) > 0 && versionedName.MatchString(object.GetName())
}

// Supersedes reports whether the candidate is another version of the original, under the same owner.
func Supersedes(candidate, original *unstructured.Unstructured) bool {
	stem := func(object *unstructured.Unstructured) string {
		return versionedName.ReplaceAllString(object.GetName(), "$1")
	}
	return Versioned(original) && Versioned(candidate) && stem(original) == stem(candidate) && sharesOwner(original, candidate)
}

func sharesOwner(original, candidate *unstructured.Unstructured) bool {
	return slices.ContainsFunc(original.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return OwnedBy(candidate, cluster.OwnerRef(owner, candidate.GetNamespace()))
	})
}

// Successor picks the candidate that takes the original's place, if any. The candidates in taken
// are skipped, because they were there before or already replace another object.
func Successor(original *unstructured.Unstructured, candidates []*unstructured.Unstructured, taken []types.UID) *unstructured.Unstructured {
	var best *unstructured.Unstructured
	for _, candidate := range candidates {
		switch {
		case candidate.GetUID() == original.GetUID(), candidate.GetDeletionTimestamp() != nil, slices.Contains(taken, candidate.GetUID()), !CanReplace(original, candidate):
		case candidate.GetName() == original.GetName():
			return candidate
		case best == nil, fitness(original, candidate) > fitness(original, best):
			best = candidate
		}
	}
	return best
}

// fitness ranks the candidates. A failed Pod comes last, since it will be replaced too.
func fitness(original, candidate *unstructured.Unstructured) int {
	switch {
	case phase(candidate) == "Failed":
		return 0
	case !keepsLabels(original, candidate):
		return 1
	}
	return 2
}

// OwnedBy reports whether the object names the owner, whatever its uid.
func OwnedBy(object *unstructured.Unstructured, owner cluster.Ref) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(reference metav1.OwnerReference) bool {
		return cluster.OwnerRef(reference, owner.Namespace).Same(owner)
	})
}

func keepsLabels(original, candidate *unstructured.Unstructured) bool {
	return labels.SelectorFromValidatedSet(original.GetLabels()).Matches(labels.Set(candidate.GetLabels()))
}
