package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

func (a *app) preflightCommand() *cobra.Command {
	var loading loadFlags
	var options runner.Options
	var output output
	cmd := &cobra.Command{
		Use:   "preflight PATH...",
		Short: "Say which rights and steady states experiments lack",
		Long: `Preflight looks at the cluster as a run would, and changes nothing. It prints the smallest
Role that runs the experiments, with what it found as comments, so kubectl takes all of it.

It exits 0 if every experiment is ready, 2 if one would be refused, and 3 if one lacks
a right, its target or its steady state.`,
		Example: `  operator-chaos preflight experiments/ --as ci-user
  operator-chaos preflight experiments/ | kubectl apply -f -`,
		Args: argsBetween(1, -1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			suite, statusChecks, err := a.loadForPreflight(loading, paths)
			if err != nil {
				return err
			}
			options.Progress = discardProgress
			r, err := a.newRunner(options)
			if err != nil {
				return err
			}
			preflight, err := r.Preflight(cmd.Context(), suite, statusChecks...)
			if err != nil {
				return asClusterError(err)
			}
			code := reports.ExitOK
			for _, readiness := range preflight.Experiments {
				if readiness.Refusal != "" {
					code = max(code, reports.ExitRefused)
				} else if !readiness.Ready() {
					code = reports.ExitInconclusive
				}
			}
			if output.isJSON() {
				return exit(code, a.printJSON(preflight))
			}
			return exit(code, a.printPreflight(preflight))
		},
	}
	loading.add(cmd)
	addAllowNamespaceFlag(cmd, &options)
	addAllowRiskFlag(cmd, &options)
	cmd.Flags().BoolVar(&options.Diagnose, "diagnose", false, "add the rights that run --diagnose needs")
	output.addFlag(cmd)
	return cmd
}

// loadForPreflight returns the experiments and the status checks, also those inside workflows and schedules.
func (a *app) loadForPreflight(flags loadFlags, paths []string) (suite, statusChecks []experiments.Experiment, err error) {
	loaded, err := a.loadDocuments(flags, paths)
	suite = loaded.Experiments
	for _, d := range loaded.Documents {
		for path, part := range api.AllSpecs(d.Spec) {
			step := experiments.Experiment{Metadata: d.Metadata, Source: d.Source}
			switch part := part.(type) {
			case *api.ExperimentSpec:
				if d.Kind != experiments.Kind {
					step.Spec = part.Spec
					suite = append(suite, step)
				}
			case *api.StatusCheckSpec:
				step.Spec.SteadyState.Checks = part.Checks
				statusChecks = append(statusChecks, step)
			case *api.ScanSpec:
				a.note(fmt.Sprintf("%s: left out %s of %s: it is no experiment", d.Source, path, d.Metadata.Name))
			}
		}
	}
	if err == nil && len(suite)+len(statusChecks) == 0 {
		err = errors.New("there is no experiment or status check, by itself or in a workflow")
	}
	return suite, statusChecks, err
}

func (a *app) printPreflight(preflight runner.Preflight) error {
	p := a.newPage()
	for _, readiness := range preflight.Experiments {
		answer := span{Style: terminal.Red, Text: "✗ Not ready"}
		if readiness.Ready() {
			answer = span{Style: terminal.Green, Text: "✓ Ready"}
		}
		p.spans(span{Text: "# "}, answer, span{Text: "  " + readiness.Target.String() + "  (" + readiness.Experiment + ")"})
		comment := func(label string, texts ...string) {
			for _, text := range texts {
				if text != "" {
					p.line("#     " + label + text)
				}
			}
		}
		comment("refused: ", readiness.Refusal)
		comment("", readiness.Problem)
		comment("missing right: ", readiness.MissingRights...)
		comment("not steady: ", readiness.Unsteady...)
		comment("note: ", readiness.Notes...)
	}
	for _, role := range preflight.Roles {
		if err := p.document(role); err != nil {
			return err
		}
	}
	if preflight.ClusterRole != nil {
		if err := p.document(preflight.ClusterRole); err != nil {
			return err
		}
	}
	return p.print()
}

// document adds a Kubernetes object as YAML, which escapes control characters itself.
func (p *page) document(object any) error {
	content, err := yaml.Marshal(object)
	if err == nil {
		content, err = yamlForStdout(content)
	}
	p.text.WriteString("---\n" + string(content))
	return err
}
