package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/experiments/library"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

func addSelectionFlags(cmd *cobra.Command, s *experiments.Selection) {
	cmd.Flags().StringSliceVar(&s.Operators, "operator", nil, "run only the experiments of the operator with this `name`, from the library if there is no PATH; can be repeated")
	cmd.Flags().StringSliceVar(&s.Components, "component", nil, "run only the experiments of the component with this `name`, from the library if there is no PATH; can be repeated")
	cmd.Flags().StringVarP(&s.Labels, "selector", "l", "", "run only the experiments with these `labels`")
	cmd.Flags().StringSliceVar(&s.Exclude, "exclude", nil, "leave out the experiments with this `type or name`, where a name may hold *; can be repeated")
	numberFlag(cmd, &s.MaxTier, "max-tier", 0, 6, "leave out the experiments of a higher tier")
	for _, name := range []string{"operator", "component"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(library.Components(), cobra.ShellCompDirectiveNoFileComp))
	}
}

// refuseSelection is for workflows and the like, which a selection does not reach. Ignoring it would inject faults that the user did not ask for.
func refuseSelection(cmd *cobra.Command, documents []experiments.Document) error {
	for _, d := range documents {
		if d.Kind != experiments.Kind {
			return refuseFlags(cmd, "the "+d.Kind+" in "+d.Source, "operator", "component", "selector", "exclude", "max-tier")
		}
	}
	return nil
}

// choose takes the experiments that are not selected out of what was loaded. They get no result.
func (a *app) choose(s experiments.Selection, loaded *experiments.Loaded) error {
	chosen, err := s.Apply(loaded.Experiments, a.faultTypes())
	if err != nil {
		return fmt.Errorf("no experiment ran: %w", err)
	}
	if len(chosen) < len(loaded.Experiments) {
		a.printStatus(fmt.Sprintf("selected %d of %s", len(chosen), phrase.Count(len(loaded.Experiments), "experiment")))
	}
	loaded.Experiments = chosen
	loaded.Documents = slices.DeleteFunc(loaded.Documents, func(d experiments.Document) bool {
		return d.Kind == experiments.Kind && !slices.ContainsFunc(chosen, func(e experiments.Experiment) bool { return e.Source == d.Source && e.Metadata.Name == d.Metadata.Name })
	})
	return nil
}
