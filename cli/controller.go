package cli

import (
	"errors"
	"log/slog"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/operator-chaos/operator-chaos/internal/incluster/controller"
	"github.com/operator-chaos/operator-chaos/runner"
)

// These describe the flags that `controller start` and `manifests` share.
const (
	remoteServerUsage    = "a `host` or host:port that RemoteClusters may name, with wildcards in the host (default none); can be repeated"
	allowAnyAccountUsage = "do without the admission policy, so that whoever may create a run can act as any ServiceAccount of its namespace"
)

func (a *app) controllerCommand() *cobra.Command {
	options := controller.Options{MaxConcurrent: controller.DefaultMaxConcurrent, Settle: runner.DefaultSettle}
	var safetyOptions runner.Options
	start := &cobra.Command{
		Use:   "start",
		Short: "Run the controller until it is interrupted",
		Long: `Start runs the cluster's ChaosExperiments, Workflows, Scans, StatusChecks and Schedules, each as
its own ServiceAccount, and reverts abandoned backups and expired faults. "manifests" installs it
as a pod. It also runs from outside the cluster, once "manifests --crds" has been applied.`,
		Example: `  operator-chaos manifests --crds | kubectl apply -f -
  operator-chaos controller start --metrics-addr 0 --health-addr 0`,
		Args: argsBetween(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.connection.namespace() != "" || a.connection.backupNamespace != "" {
				return usageError(cmd, errors.New("the controller serves every namespace, and keeps its backups in operator-chaos-system: leave out --namespace and --backup-namespace"))
			}
			cluster, err := a.connection.resolve()
			if err != nil {
				return err
			}
			a.printStatus(cluster.String())
			options.AllowNamespaces, options.Log = safetyOptions.AllowNamespaces, logr.FromSlogHandler(slog.NewTextHandler(a.stderr, nil))
			ctrllog.SetLogger(options.Log)
			if a.verbose {
				klog.SetLogger(options.Log)
			}
			defer a.trackRevert()()
			return asClusterError(controller.Start(cmd.Context(), cluster.config, options))
		},
	}
	flags := start.Flags()
	flags.StringVar(&options.MetricsAddr, "metrics-addr", "127.0.0.1:8080", "the `address` of /metrics, or 0 for none")
	flags.StringVar(&options.HealthAddr, "health-addr", "127.0.0.1:8081", "the `address` of /healthz and /readyz, or 0 for none")
	flags.StringVar(&options.WebhookAddr, "webhook-addr", "0", "the `address` of the admission webhook, which only the installed pod serves, or 0 for none")
	flags.BoolVar(&options.LeaderElection, "leader-elect", true, "let only one controller of the cluster work at a time")
	flags.StringVar(&options.CleanAs, "clean-as", "", "revert the command line's abandoned backups as this `ServiceAccount` in operator-chaos-system, instead of as the controller")
	flags.StringSliceVar(&options.RemoteServers, "remote-server", nil, remoteServerUsage)
	flags.BoolVar(&options.AllowAnyAccount, "allow-any-account", false, allowAnyAccountUsage)
	numberFlag(start, &options.MaxConcurrent, "max-concurrent", 1, 1000, "how many experiments and scans run at once")
	durationFlag(start, &options.Settle, "settle", "how long everything must stay correct before a run ends")
	addAllowNamespaceFlag(start, &safetyOptions)
	return parentCommand(&cobra.Command{Use: "controller", Short: "Run experiments that are custom resources"}, start)
}
