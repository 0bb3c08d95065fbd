package experiments

import (
	"slices"
	"strings"
)

const targetResourcePath = "spec.target.resource"

// descriptivePaths lists the fields that a run can do without, so that a mistake in one gives only a note. The tier
// is not among them: without it, --max-tier would run an experiment that was meant to be left out.
var descriptivePaths = []string{
	"metadata.labels", "metadata.annotations",
	"spec.target.operator", "spec.target.component", targetResourcePath,
	"spec.injection.dangerLevel", "spec.hypothesis.description",
}

func isDescriptive(path string) bool { return slices.Contains(descriptivePaths, path) }

// demoteProblems turns the problems from the index first on into notes.
func (d *diagnostics) demoteProblems(first int) {
	for _, problem := range d.problems[first:min(len(d.problems), first+maxProblems)] {
		d.notes = append(d.notes, diagnostic{problem.line, "ignored: " + problem.message})
	}
	d.problems = d.problems[:first]
}

// namesObject reports whether the resource is written as Kind/name. Any other text only describes the target.
func (t Target) namesObject() bool {
	kind, name, _ := strings.Cut(t.Resource, "/")
	return checkKind(kind) == nil && checkName(name) == nil
}
