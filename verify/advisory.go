package verify

import (
	"slices"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/reports"
)

// markAdvisories is for a scan, whose expectations are only guesses. It marks what is true but has no consequence that we can see.
func (h *history) markAdvisories(violations []reports.Violation) {
	fault, healthy := h.Changes.Primary(), h.last().checksHold()
	for i, v := range violations {
		switch {
		case v.Code == reports.NotRepaired && fault.Touches("metadata", "ownerReferences"):
			violations[i].Advisory = "many operators refuse to adopt an object that they do not own"
		case v.Code == reports.BrokenReference && !slices.ContainsFunc(h.problems(v.Code), func(p problem) bool { return p.kind != staleToken }):
			violations[i].Advisory = "the kubelet gives the pod a new token within the hour, and few operators replace pods for that"
		case v.Code == reports.DataRegenerated && healthy:
			violations[i].Advisory = "its owner stayed healthy with the new values"
		case v.Code == reports.NotRepaired && fault.Touches("metadata", "labels") && healthy && h.nothingSelects(h.injectedPaths()):
			violations[i].Advisory = "no selector in the namespace relies on that label"
		case v.Code == reports.MetadataDrift && healthy && len(v.Diff) == len(h.last().target.drift.Lost) && h.nothingSelects(pathsOf(v.Diff)):
			violations[i].Advisory = "no selector in the namespace relies on what it lost"
		}
	}
}

func (h *history) injectedPaths() (paths []string) {
	for _, edit := range h.Changes.Primary().Edits {
		paths = append(paths, edit.Path.String())
	}
	return paths
}

func pathsOf(diff []reports.Difference) (paths []string) {
	for _, d := range diff {
		paths = append(paths, d.Path)
	}
	return paths
}

// nothingSelects reports whether the fields of the target are all annotations, or labels that no selector relies on.
func (h *history) nothingSelects(paths []string) bool {
	return h.selected != nil && !slices.ContainsFunc(paths, func(path string) bool {
		return strings.HasPrefix(path, "metadata.ownerReferences") ||
			slices.ContainsFunc(*h.selected, func(key string) bool { return path == fieldpath.Key("metadata.labels", key) })
	})
}
