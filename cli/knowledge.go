package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
)

// knowledgeFlags are --knowledge and --knowledge-dir.
type knowledgeFlags struct{ files, folders []string }

func (f *knowledgeFlags) add(cmd *cobra.Command, effect string) {
	cmd.Flags().StringArrayVar(&f.files, "knowledge", nil, effect+" the managedResources of this knowledge `file`, and use its recovery as the default; can be repeated")
	cmd.Flags().StringArrayVar(&f.folders, "knowledge-dir", nil, "like --knowledge, for each file in this `folder`")
}

func (f *knowledgeFlags) paths() []string { return slices.Concat(f.files, f.folders) }

// applyKnowledge gives each experiment, also those in workflows, what is known about its operator.
// With only one knowledge file, that is also the operator of the experiments that name none.
func (a *app) applyKnowledge(flags knowledgeFlags, loaded *experiments.Loaded) error {
	all, err := experiments.LoadKnowledge(flags.paths()...)
	if err != nil {
		return err
	}
	var specs []*experiments.Spec
	for i := range loaded.Experiments {
		specs = append(specs, &loaded.Experiments[i].Spec)
	}
	for _, d := range loaded.Documents {
		for _, part := range api.AllSpecs(d.Spec) {
			if experiment, ok := part.(*api.ExperimentSpec); ok {
				specs = append(specs, &experiment.Spec)
			}
		}
	}
	for _, knowledge := range all {
		used := false
		for _, spec := range specs {
			if knowledge.Describes(spec.Target) || len(all) == 1 && spec.Target.Operator == "" {
				knowledge.ApplyTo(spec)
				used = true
			}
		}
		if !used && slices.Contains(flags.files, knowledge.Source) {
			a.note(knowledge.Source + " is not used: no experiment has the operator " + knowledge.Operator)
		}
	}
	return nil
}
