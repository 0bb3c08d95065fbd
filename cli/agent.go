package cli

import (
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/internal/agent"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

func (a *app) agentCommand() *cobra.Command {
	helper := &cobra.Command{
		Use: "helper", Hidden: true, Args: argsBetween(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return agent.RunHelper(cmd.Context()) },
	}
	var options agent.Options
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Cause network, process and resource faults on one node",
		Long: `Agent serves the NodeFault resources of the node that it runs on, as root, until it is interrupted,
and then undoes them. It listens on no port. "manifests --agent" installs it as a DaemonSet.`,
		Example: `  operator-chaos manifests --crds | kubectl apply -f -
  sudo operator-chaos agent --node-name worker-1 --kubeconfig agent.kubeconfig`,
		Args: argsBetween(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Node == "" {
				return usageError(cmd, errors.New("agent needs --node-name, the name of this node"))
			}
			if a.connection.namespace() != "" {
				return usageError(cmd, errors.New("the agent serves every namespace: leave out --namespace"))
			}
			resolved, err := a.connection.resolve()
			if err != nil {
				return err
			}
			a.printStatus(resolved.String())
			options.HelperArgs, options.Log = []string{cmd.Name(), helper.Name()}, slog.New(slog.NewTextHandler(a.stderr, nil))
			defer a.trackRevert()()
			return asClusterError(agent.Run(cmd.Context(), cluster.WithTimeLimits(resolved.config), options))
		},
	}
	cmd.Flags().StringVar(&options.Node, "node-name", "", "the `name` of the node that this runs on")
	cmd.Flags().StringVar(&options.NodeRoot, "node-root", "/", "in a pod, the `folder` where the node's root is mounted")
	cmd.Flags().StringVar(&options.CRISocket, "cri-socket", "/run/containerd/containerd.sock", "the `path` of the container runtime's socket")
	cmd.Flags().StringVar(&options.StateDir, "state-dir", "/var/lib/operator-chaos-agent", "the `folder` for the records of what to undo after a crash")
	cmd.AddCommand(helper)
	return cmd
}
