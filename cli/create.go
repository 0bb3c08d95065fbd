package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

const ttlHelp = `A background process on this machine ends the fault when its ttl is over. If that process
is lost, "clean", a running "clean --watch" or the controller ends it.`

const noTimerAdvice = `--no-timer leaves the ttl to "clean --watch" or the controller`

func (a *app) createCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use:   "create TYPE",
		Short: "Make a fault, and leave it in place",
		Long: `Create backs the target up, makes the fault, prints its UID, and judges nothing.
"destroy UID" puts everything back.

` + ttlHelp,
		Example: `  uid=$(operator-chaos create ResourceDeletion --kind Service --name web -n shop --allow-dangerous)
  operator-chaos destroy "$uid"`,
	}, a.createCommands()...)
}

// createOptions holds the flags of one `create TYPE` command.
type createOptions struct {
	*app
	options        runner.Options
	output         output
	ttl            time.Duration
	allowDangerous bool
	noTimer        bool
}

func (a *app) createTypeCommand(faultType experiments.FaultType) *cobra.Command {
	c := createOptions{app: a, ttl: 5 * time.Minute}
	cmd := &cobra.Command{
		Use:     faultType.Name,
		Aliases: slices.Compact([]string{kebabCase(faultType.Name), strings.ToLower(faultType.Name)}),
		Short:   faultType.Summary,
		Long:    faultType.Summary + ", and print the fault's UID.\n\n" + ttlHelp,
		Args:    argsBetween(0, 0),
	}
	// A parameter's own spelling, such as --apiVersion, works too.
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName { return pflag.NormalizedName(kebabCase(name)) })
	cmd.Flags().BoolVar(&c.allowDangerous, "allow-dangerous", false, "confirm that a dangerous fault may be injected")
	durationFlag(cmd, &c.ttl, "ttl", "after this long, the fault is ended")
	cmd.Flags().BoolVar(&c.noTimer, "no-timer", false, "start no background process, and leave the ttl to clean or the controller")
	addSafetyFlags(cmd, &c.options)
	c.output.addFlag(cmd)
	parameterFlags := a.addParameterFlags(cmd, faultType)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case c.ttl == 0:
			return errors.New("--ttl must be above zero")
		case faultType.Dangerous && !c.allowDangerous:
			return fmt.Errorf("refused: %s is dangerous, and needs --allow-dangerous; nothing was changed", faultType.Name)
		case os.Getpid() == 1 && !c.noTimer && !c.options.DryRun:
			return errors.New("refused: this container ends when create does, so nothing would end the fault; " + noTimerAdvice + "; nothing was changed")
		}
		parameters := changedFlagValues(parameterFlags)
		a.fillNamespaceParameter(faultType, parameters)
		experiment := newExperiment(faultType, parameters)
		spec := &experiment.Spec
		spec.Injection.TTL.Duration, spec.BlastRadius.AllowDangerous = c.ttl, c.allowDangerous
		if err := experiment.Validate(a.faultTypes()); err != nil {
			return err
		}
		if experiment.Spec.Injection.Parameters["duration"] != "" {
			a.note("--duration is how long a run holds the fault, and does not end one made by create: see --ttl")
		}
		return c.create(cmd.Context(), experiment)
	}
	return cmd
}

// fillNamespaceParameter copies --namespace into a required namespace parameter. Such a fault targets the namespace
// itself, so the user must name it: the kubeconfig's default is never used.
func (a *app) fillNamespaceParameter(faultType experiments.FaultType, parameters map[string]string) {
	needed := slices.ContainsFunc(faultType.Parameters, func(p experiments.Parameter) bool { return p.Name == "namespace" && p.Required })
	if needed && parameters["namespace"] == "" {
		parameters["namespace"] = a.connection.namespace()
	}
}

// addParameterFlags returns the flag of each parameter, by the parameter's name.
func (a *app) addParameterFlags(cmd *cobra.Command, faultType experiments.FaultType) map[string]*pflag.Flag {
	flags := map[string]*pflag.Flag{}
	for _, parameter := range faultType.Parameters {
		name, usage := kebabCase(parameter.Name), strings.ReplaceAll(parameter.Help, "`", `"`)
		// --namespace and --ttl already exist, and mean the same.
		if name == "namespace" || name == "ttl" {
			continue
		}
		if cmd.Flags().Lookup(name) != nil || a.connection.flags.Lookup(name) != nil || name == "verbose" || name == "help" {
			name = "fault-" + name
		}
		if parameter.Required {
			usage += " (required)"
		}
		for _, group := range faultType.Alternatives {
			if slices.Contains(group, parameter.Name) {
				usage += " (give one of " + kebabCase(strings.Join(group, ", ")) + ")"
			}
		}
		flag := cmd.Flags().VarPF(&parameterValue{parameter, parameter.Default}, name, "", usage)
		if parameter.Type == experiments.BooleanValue {
			flag.NoOptDefVal = "true"
		}
		if parameter.Required {
			// This fails only if the flag does not exist.
			_ = cmd.MarkFlagRequired(name)
		}
		if len(parameter.Choices) > 0 {
			_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(parameter.Choices, cobra.ShellCompDirectiveNoFileComp))
		}
		flags[parameter.Name] = flag
	}
	return flags
}

func changedFlagValues(flags map[string]*pflag.Flag) map[string]string {
	values := map[string]string{}
	for name, flag := range flags {
		if flag.Changed {
			values[name] = flag.Value.String()
		}
	}
	return values
}

// parameterValue accepts any text and leaves the checking to the experiment's validation. An error from pflag would
// quote the value, which may be a secret.
type parameterValue struct {
	parameter experiments.Parameter
	text      string
}

func (v *parameterValue) String() string { return v.text }

func (v *parameterValue) Set(text string) error {
	v.text = text
	return nil
}

func (v *parameterValue) Type() string {
	if v.parameter.Type == experiments.BooleanValue {
		return "bool"
	}
	return valueHint(v.parameter)
}

var wordBoundary = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z]{2})`)

// kebabCase converts a name to a flag's spelling: apiVersion becomes api-version, and CRDMutation becomes
// crd-mutation.
func kebabCase(name string) string {
	return strings.ToLower(wordBoundary.ReplaceAllString(name, "$1$3-$2$4"))
}

func (c *createOptions) create(ctx context.Context, experiment experiments.Experiment) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var timer *timerProcess
	c.options.Progress = c.progress.UpdateTransient
	c.options.Record = func(transition reports.Transition) {
		c.record(transition)
		// The timer starts between the backup and the first change, so the fault is never in force without it.
		if transition.State == reports.FaultCreated && !c.noTimer {
			var err error
			if timer, err = c.startTimerFor(ctx, transition); err != nil {
				abort(fmt.Errorf("cannot start the process that ends the fault at its ttl: %w; %s", err, noTimerAdvice))
			}
		}
	}
	r, err := c.newRunner(c.options)
	if err != nil {
		return err
	}
	result, expires := r.Create(ctx, experiment)
	c.progress.Close()
	report := reports.New(result)
	if !expires.IsZero() {
		ending := `Only "clean", a running "clean --watch", the controller or, for its own faults, the node agent ends it then.`
		if !c.noTimer {
			if timer == nil || !timer.isRunning() {
				return c.revertUntimed(ctx, r, result.UID)
			}
			ending = fmt.Sprintf(`A background process (pid %d) ends it then; if this machine or CI job stops first, run "clean".`, timer.pid)
		}
		c.printStatus(fmt.Sprintf("made the fault %s on %s; to end it: %s", result.Type, result.Target, c.connection.command("destroy", result.UID)))
		c.printStatus(fmt.Sprintf("Its ttl of %s runs out at %s.\n%s", c.ttl, formatTime(expires), ending))
		c.note(result.Notes...)
	}
	code := report.ExitCode(reports.Degraded)
	switch {
	case c.output.isJSON():
		return exit(code, c.printJSON(createdFault{result.UID, result.Type, result.Target, !expires.IsZero(), expires, result}))
	case !expires.IsZero():
		_, err := fmt.Fprintln(c.stdout, result.UID)
		return exit(code, err)
	case result.DryRun:
		return exit(code, report.WriteText(c.stdout, reports.TextOptions{Color: terminal.UseColor(c.stdout), Verbose: c.verbose}))
	}
	// The explanation goes to stderr, because scripts read the UID from stdout.
	var explanation strings.Builder
	err = report.WriteText(&explanation, reports.TextOptions{Verbose: c.verbose})
	c.printStatus(explanation.String())
	return exit(code, err)
}

func (c *createOptions) startTimerFor(ctx context.Context, fault reports.Transition) (*timerProcess, error) {
	connection, err := c.connection.handOver()
	if err != nil {
		return nil, err
	}
	return startTimer(ctx, timerOrder{fault.UID, fault.ExpiresAt, connection})
}

// revertUntimed ends a fault that is in force with no timer, and returns the error that create exits with.
func (c *createOptions) revertUntimed(ctx context.Context, r *runner.Runner, uid string) error {
	const cause = "the process that was to end the fault at its ttl is not running"
	finding, err := r.Destroy(context.WithoutCancel(ctx), uid, runner.DestroyOptions{})
	if err != nil && !errors.Is(err, backup.ErrNoJournal) {
		return &exitError{reports.ExitIncomplete, fmt.Errorf("%s, and the fault is STILL IN FORCE: %w; to end it: %s", cause, err, c.connection.command("destroy", uid))}
	}
	c.printStatus(cause)
	return cmp.Or(c.incompleteError("destroy "+uid, finding), asClusterError(errors.New("the fault was reverted")))
}

// createdFault is what `create -o json` prints.
type createdFault struct {
	UID       string         `json:"uid"`
	Type      string         `json:"type"`
	Target    reports.Object `json:"target"`
	InForce   bool           `json:"inForce"`
	ExpiresAt time.Time      `json:"expiresAt,omitzero"`
	Result    reports.Result `json:"result"`
}
