package cli

import (
	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/internal/incluster/manifests"
)

func (a *app) manifestsCommand() *cobra.Command {
	var crds, webhook, agent, dashboard, allowAnyAccount, allowPlainHTTP bool
	var image, socket, tlsSecret string
	var remoteServers []string
	replicas := 1
	cmd := &cobra.Command{
		Use:   "manifests",
		Short: "Print the YAML that installs the controller",
		Long: `Manifests prints the custom resource definitions, the rights, the controller, its webhook and the dashboard.
It needs no cluster. The Helm chart in charts/operator-chaos gives the same, with more settings.`,
		Example: "  operator-chaos manifests --image registry.example/operator-chaos:v1 | kubectl apply -f -",
		Args:    argsBetween(0, 0),
		RunE: func(*cobra.Command, []string) error {
			values := manifests.Values{
				"controller.replicas": replicas, "webhook.enabled": webhook, "agent.enabled": agent, "dashboard.enabled": dashboard,
				"controller.remoteServers":   remoteServers,
				"controller.allowAnyAccount": allowAnyAccount,
				"dashboard.tlsSecret":        tlsSecret, "dashboard.allowPlainHTTP": allowPlainHTTP,
			}
			if socket != "" {
				values["agent.criSocket"] = socket
			}
			if image != "" {
				values["image"] = image
			}
			documents, err := manifests.Install(values)
			if crds {
				documents, err = manifests.CRDs(values)
			}
			if err == nil {
				_, err = a.stdout.Write(documents)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&crds, "crds", false, "print only the custom resource definitions and their admission policy")
	cmd.Flags().StringVar(&image, "image", "", "the `image` built from the Containerfile (default operator-chaos:dev)")
	cmd.Flags().BoolVar(&webhook, "webhook", true, "check resources when they are applied")
	cmd.Flags().BoolVar(&agent, "agent", false, "add the node agent, a privileged DaemonSet")
	cmd.Flags().StringVar(&socket, "cri-socket", "", "for --agent, the `path` of the container runtime's socket on the nodes (default containerd's)")
	cmd.Flags().BoolVar(&dashboard, "dashboard", true, "install the dashboard, which has no rights of its own")
	cmd.Flags().StringVar(&tlsSecret, "dashboard-tls-secret", "", "open the dashboard's Service, with the certificate in this `Secret` of operator-chaos-system")
	cmd.Flags().BoolVar(&allowPlainHTTP, "dashboard-allow-plain-http", false, "open the dashboard's Service without TLS, for a proxy that does TLS")
	cmd.Flags().StringSliceVar(&remoteServers, "remote-server", nil, remoteServerUsage)
	cmd.Flags().BoolVar(&allowAnyAccount, "allow-any-account", false, allowAnyAccountUsage)
	numberFlag(cmd, &replicas, "replicas", 0, 9, "how many controller pods; 0 suits a controller outside the cluster")
	return cmd
}
