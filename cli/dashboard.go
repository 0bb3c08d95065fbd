package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/internal/dashboard"
	"github.com/operator-chaos/operator-chaos/runner"
)

const anyLoopbackPort = "127.0.0.1:0"

func (a *app) dashboardCommand() *cobra.Command {
	var options dashboard.Options
	var safetyOptions runner.Options
	auth := string(dashboard.KeyAuth)
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve a web page and an HTTP API that obey the cluster's RBAC",
		Long: `Dashboard shows results, runs, Schedules, Workflows and backups, and designs new runs for the
controller. By default it listens on loopback, acts with your kubeconfig, and demands the key in
the address that it prints. With --auth token it acts with each caller's own Kubernetes token,
and never with yours. With no cluster it shows the local history and --report-dir, read-only.`,
		Example: `  operator-chaos dashboard --report-dir results/
  operator-chaos dashboard --auth token --listen :8443 --tls-cert tls.crt --tls-key tls.key`,
		Args: argsBetween(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Auth, options.AllowNamespaces = dashboard.Auth(auth), safetyOptions.AllowNamespaces
			options.Namespace, options.BackupNamespace = a.connection.namespace(), a.connection.backupNamespace
			options.Record, options.Warn = a.history.Transition, a.warn
			switch cluster, err := a.connection.resolve(); {
			case errors.Is(err, errNoCluster) && options.Auth == dashboard.KeyAuth:
				a.note("no cluster is configured, so only stored results are shown, read-only")
			case err != nil:
				return err
			case options.Auth == dashboard.TokenAuth:
				a.printStatus("server " + cluster.config.Host + ", as each caller's token")
				options.Config = cluster.config
			default:
				a.printStatus(cluster.String())
				options.Config, options.DefaultNamespace = cluster.config, cluster.defaultNamespace
			}
			server, err := dashboard.Listen(options)
			if err != nil {
				return err
			}
			fmt.Fprintln(a.stdout, server.URL())
			return asClusterError(server.Serve(cmd.Context()))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Listen, "listen", anyLoopbackPort, "the `address` to serve; any but loopback needs --auth token and TLS")
	choiceFlag(cmd, &auth, "auth", "", "how callers authenticate", string(dashboard.KeyAuth), string(dashboard.TokenAuth))
	flags.StringVar(&options.CertFile, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	flags.StringVar(&options.KeyFile, "tls-key", "", "the `file` with the certificate's key")
	flags.BoolVar(&options.AllowPlainHTTP, "allow-plain-http", false, "take tokens without TLS on an address that is not loopback, behind a proxy that does TLS")
	flags.StringArrayVar(&options.ReportDirs, "report-dir", nil, "also show the results stored in this `folder`; can be repeated")
	flags.BoolVar(&options.History, "history", true, "show this machine's history of runs")
	addAllowNamespaceFlag(cmd, &safetyOptions)
	return cmd
}
