package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

func (a *app) initCommand() *cobra.Command {
	var typeName string
	var given []string
	cmd := &cobra.Command{
		Use:   "init [FILE]",
		Short: "Write a short experiment that works",
		Long: `Init writes an experiment to FILE, which it never overwrites, or else to standard output.
As it comes, the experiment runs against "operator-chaos sandbox --operator".`,
		Example: `  operator-chaos init web.yaml --kind Deployment --name web -n shop`,
		Args:    argsBetween(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				if named, err := a.faultType(args[0]); err == nil {
					return fmt.Errorf("%s is a type of fault, and init takes a file (did you mean --type %s?)", args[0], named.Name)
				}
			}
			faultType, err := a.faultType(typeName)
			if err != nil {
				return err
			}
			parameters, err := initParameters(cmd, faultType, given)
			if err != nil {
				return err
			}
			a.fillNamespaceParameter(faultType, parameters)
			experiment := newExperiment(faultType, parameters)
			experiment.Metadata.Namespace, experiment.Spec.BlastRadius.AllowDangerous = a.connection.namespace(), faultType.Dangerous
			if err := experiment.Validate(a.faultTypes()); err != nil {
				return fmt.Errorf("%w\n--parameter NAME=VALUE gives a parameter, and \"operator-chaos types %s\" lists them", err, faultType.Name)
			}
			content, err := experiment.YAML()
			if err != nil {
				return err
			}
			if len(args) == 0 || args[0] == "-" {
				if content, err = yamlForStdout(content); err == nil {
					_, err = a.stdout.Write(content)
				}
				return err
			}
			if err := writeNewFile(args[0], content); errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists, and was left as it is; choose another name", args[0])
			} else if err != nil {
				return fmt.Errorf("cannot write %s: %w", args[0], phrase.WithoutPath(err))
			}
			a.printStatus(fmt.Sprintf("wrote %s; next: %s", args[0], a.connection.command("run", shellQuote(args[0]), "--dry-run")))
			return nil
		},
	}
	cmd.Flags().StringVar(&typeName, "type", injectors.ResourceDeletion, "the `type` of fault")
	cmd.Flags().String("kind", "Service", "the target's `kind`")
	cmd.Flags().String("name", "web", "the target's `name`")
	cmd.Flags().StringArrayVarP(&given, "parameter", "p", nil, "another parameter of the type, as `name=value`; can be repeated")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if errors.As(err, new(*pflag.NotExistError)) {
			err = fmt.Errorf("%w (a type's own parameters are given as --parameter NAME=VALUE)", err)
		}
		return usageError(cmd, err)
	})
	_ = cmd.RegisterFlagCompletionFunc("type", cobra.FixedCompletions(a.faultTypeNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// initParameters collects the fault's parameters. It uses the defaults of --kind and --name only if the fault type
// requires those parameters.
func initParameters(cmd *cobra.Command, faultType experiments.FaultType, given []string) (map[string]string, error) {
	parameters := map[string]string{}
	for _, name := range []string{"kind", "name"} {
		required := slices.ContainsFunc(faultType.Parameters, func(p experiments.Parameter) bool { return p.Name == name && p.Required })
		if flag := cmd.Flags().Lookup(name); flag.Changed || required {
			parameters[name] = flag.Value.String()
		}
	}
	for _, pair := range given {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usageError(cmd, errors.New("--parameter must be NAME=VALUE"))
		}
		parameters[name] = value
	}
	return parameters, nil
}

// newExperiment names the experiment after its type and target.
func newExperiment(faultType experiments.FaultType, parameters map[string]string) experiments.Experiment {
	name := cluster.Slug(kebabCase(faultType.Name)+"-"+parameters["kind"]+"-"+parameters["name"], 63)
	return experiments.Experiment{
		Metadata: experiments.Metadata{Name: name},
		Spec:     experiments.Spec{Injection: experiments.Injection{Type: faultType.Name, Parameters: parameters}},
	}
}
