package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/internal/dashboard"
	"github.com/operator-chaos/operator-chaos/internal/lab/demo"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

func (a *app) demoCommand() *cobra.Command {
	var stayOpen bool
	var listen string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch an audit find the bugs of a small operator",
		Long: `Demo audits a small operator that has two bugs, in a throwaway lab, and stops everything.
It exits 0 if the audit found those bugs and nothing else.
It never reads your kubeconfig, and never touches your cluster.`,
		Args: argsBetween(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			options := demo.Options{Operator: []string{self, demoOperatorCommandName}, TextOptions: reports.TextOptions{Color: terminal.UseColor(a.stdout), Verbose: a.verbose}}
			switch {
			case (dashboard.Options{Listen: listen}).Check() != nil:
				return usageError(cmd, fmt.Errorf("--listen %q is not a loopback address such as 127.0.0.1:8080", listen))
			case stayOpen:
				options.Listen = listen
			case cmd.Flags().Changed("listen"):
				return usageError(cmd, errors.New("--listen goes with --dashboard"))
			}
			err = demo.Run(cmd.Context(), a.stdout, a.progress, options)
			if errors.Is(err, demo.ErrUnexpectedVerdict) {
				return &exitError{reports.ExitFailed, err}
			} else if err != nil {
				return asClusterError(err)
			}
			_, err = fmt.Fprint(a.stdout, `
The audit found both bugs and nothing else, and the lab is gone again.
To audit your own operator, run this in its repository:

    operator-chaos audit
`)
			return err
		},
	}
	cmd.Flags().BoolVar(&stayOpen, "dashboard", false, "then leave the dashboard open on the demo's cluster, until interrupted")
	cmd.Flags().StringVar(&listen, "listen", anyLoopbackPort, "the dashboard's `address`, on loopback")
	return cmd
}

const demoOperatorCommandName = "demo-operator"

// demoOperatorCommand is the process that the demo's lab runs. Its manifest probes that port.
func demoOperatorCommand() *cobra.Command {
	return &cobra.Command{
		Use: demoOperatorCommandName, Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return refoperator.Serve(cmd.Context(), refoperator.Options{HealthAddress: "127.0.0.1:8081"})
		},
	}
}
