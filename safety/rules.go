package safety

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

var protectedNamespaces = []string{"kube-system", "kube-public", "kube-node-lease", "openshift", "openshift-*", "operator-chaos-system"}

// rules is the whole safety check. A rule returns "" for an object that it allows, and otherwise the
// end of a sentence about the object.
var rules = []struct {
	appliesTo effect
	broken    func(Policy, subject) string
}{
	{deleted | patched | created, clusterScoped},
	{deleted | patched | created | prunable, untouchable},
	{anyCertainEffect, protectedNamespace},
	{anyCertainEffect, outsideBlastRadius},
	{anyCertainEffect | prunable, forbidden},
	{deleted | patched | created, denied},
	{created, nodeFault},
	{deleted | prunable, externalData},
	{deleted, irreversibleDeletion},
	{deleted, deletionWithoutOptIn},
	{patched, irreversiblePatch},
	{anyCertainEffect, func(_ Policy, s subject) string { return s.Objection }},
}

func clusterScoped(policy Policy, s subject) string {
	traits, name := kinds.Of(s.Object), s.Object.GetName()
	role, _, _ := unstructured.NestedString(s.Object.Object, "roleRef", "name")
	switch {
	case s.Object.GetNamespace() != "", policy.InLab:
		return ""
	case s.effect == deleted && (!kinds.Namespace.Is(s.Object) || !policy.Type.ClusterScoped), s.effect == created && !policy.Type.ClusterScoped:
		return "is cluster-scoped, and " + policy.Type.Name + " keeps to namespaced objects"
	case role == "cluster-admin", traits.GrantsRights && (strings.HasPrefix(name, "system:") || name == "cluster-admin"):
		return "is one of the cluster's own, which no fault may touch"
	case !policy.BlastRadius.AllowDangerous:
		return "is cluster-scoped, which needs blastRadius.allowDangerous: true"
	}
	return ""
}

func protectedNamespace(policy Policy, s subject) string {
	switch namespace := change.NamespaceOf(s.Ref()); {
	case namespace == "kube-system":
		return "is in a protected namespace"
	case kinds.MatchesAny(protectedNamespaces, namespace) && !slices.Contains(policy.Lifted, namespace):
		return "is in a protected namespace (--allow-namespace " + namespace + " lifts that)"
	}
	return ""
}

func outsideBlastRadius(policy Policy, s subject) string {
	ref, allowed := s.Ref(), policy.BlastRadius.AllowedNamespaces
	if home := change.NamespaceOf(ref); home != "" && len(allowed) > 0 && !slices.Contains(allowed, home) {
		return fmt.Sprintf("is outside blastRadius.allowedNamespaces (%s)", strings.Join(allowed, ", "))
	}
	return ""
}

func forbidden(policy Policy, s subject) string {
	switch {
	case !slices.ContainsFunc(policy.Forbidden, func(pattern cluster.Pattern) bool { return pattern.Covers(s.Ref()) }):
		return ""
	case policy.Scanned:
		return "is excluded from the scan" + howToAllow(experiments.ExcludedDependents)
	}
	return "is in blastRadius.forbiddenResources"
}

// untouchable keeps a pruned owner from taking a CRD along, and with it every object of that kind.
func untouchable(_ Policy, s subject) string {
	if kinds.Of(s.Object).Untouchable {
		return "is one of the cluster's own, which no fault may touch"
	}
	return ""
}

func denied(policy Policy, s subject) string {
	// Every namespace holds some protected objects, and they can be restored together with it.
	withNamespace := kinds.Namespace.Is(s.change.Target.Object) && !strings.HasPrefix(s.Object.GetName(), "chaos-")
	switch {
	case policy.InLab:
	case kinds.IsProtected(s.Ref().GroupKind(), s.Object.GetName()) && !withNamespace:
		return "is on the deny-list of objects that the cluster or the harness depends on"
	case kinds.IsSecretOfType(s.Object, corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken):
		return "is a token Secret"
	}
	return ""
}

// deletionWithoutOptIn keeps a low-danger fault type from deleting an object, for which ResourceDeletion needs allowDangerous.
func deletionWithoutOptIn(policy Policy, s subject) string {
	if s.Object == s.change.Target.Object && !kinds.Pod.Is(s.Object) && !policy.Type.Dangerous && !policy.BlastRadius.AllowDangerous {
		return "would be deleted, which needs blastRadius.allowDangerous: true"
	}
	return ""
}

// nodeFault covers the types that are high-danger only when the node agent injects them.
func nodeFault(policy Policy, s subject) string {
	if kinds.NodeFault.Is(s.Object) && !policy.BlastRadius.AllowDangerous {
		return "is a high-danger fault of the node agent, and needs blastRadius.allowDangerous: true"
	}
	return ""
}

func externalData(_ Policy, s subject) string {
	reason := kinds.ExternalData(s.Object)
	if reason != "" && s.effect == prunable {
		return "could be pruned for a lost label or owner, and " + reason
	}
	return reason
}

func irreversibleDeletion(_ Policy, s subject) string {
	switch {
	case s.Fate == change.History:
		return ""
	case s.Object.GetDeletionTimestamp() != nil:
		return "is already terminating"
	case compare.Finished(s.Object):
		return "has finished, and would run again if it were restored"
	}
	return ""
}

// irreversiblePatch finds the patches that writing the old value back would not undo.
func irreversiblePatch(_ Policy, s subject) string {
	switch ofKind := kinds.IrreversiblePatch(s.Object, s.change.Touches); {
	case s.Object.GetDeletionTimestamp() != nil:
		return "is terminating"
	case s.change.Touches("immutable"):
		return "could not be changed back once it is immutable"
	case ofKind != "":
		return ofKind
	case slices.ContainsFunc(s.change.Edits, func(edit change.Edit) bool { return edit.Under("metadata", "ownerReferences") && !edit.Removes() }):
		return "could be garbage collected under another owner reference"
	}
	return ""
}
