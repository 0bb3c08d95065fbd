package demo

import (
	"bytes"
	"context"
	_ "embed" // For the live runs.
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/dashboard"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/incluster/controller"
	"github.com/operator-chaos/operator-chaos/internal/incluster/manifests"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/reports"
)

//go:embed live.yaml
var liveRuns []byte

// install adds the controller's CRDs, and the WebApps of the live runs. It also lets the runs' ServiceAccount
// do anything in its namespace.
func install(ctx context.Context, config *rest.Config) error {
	if err := manifests.ApplyWithoutPod(ctx, config); err != nil {
		return err
	}
	for name, bugs := range map[string][]refoperator.Bug{"web": nil, "search": nil, "cart": {refoperator.MissingWatch}} {
		if err := refoperator.Deploy(ctx, config, metav1.NamespaceDefault, name, refoperator.Spec{Bugs: bugs}); err != nil {
			return err
		}
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	_, err = client.RbacV1().RoleBindings(metav1.NamespaceDefault).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "demo"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: api.DefaultAccount}},
	}, metav1.CreateOptions{})
	return err
}

// serveDashboard runs the controller and the dashboard until ctx ends. The dashboard does not show the user's own
// history.
func serveDashboard(ctx context.Context, out io.Writer, config *rest.Config, listen string, report reports.Report, folder string) error {
	if _, err := report.Save(folder); err != nil {
		return err
	}
	if err := install(ctx, config); err != nil {
		return err
	}
	if err := createLiveRuns(ctx, config); err != nil {
		return err
	}
	server, err := dashboard.Listen(dashboard.Options{Listen: listen, Config: config, Namespace: metav1.NamespaceDefault, ReportDirs: []string{folder}})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe dashboard is open on this cluster, where a Workflow and a Schedule now run. Ctrl-C stops it all.\n\n    %s\n", server.URL())
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(ctx) })
	group.Go(func() error {
		return controller.Start(ctx, config, controller.Options{LeaderElection: true, Settle: time.Second})
	})
	return group.Wait()
}

func createLiveRuns(ctx context.Context, config *rest.Config) error {
	loaded, err := experiments.Loader{Types: injectors.Types(injectors.Builtin()), Bodies: api.Bodies()}.Parse("live.yaml", bytes.NewReader(liveRuns))
	if err != nil {
		return err
	}
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	for _, document := range loaded.Documents {
		kind := api.Kind(document.Kind)
		object, err := api.New(kind, document.Metadata, document.Spec)
		if err == nil {
			_, err = client.Resource(kind.Resource()).Namespace(object.GetNamespace()).Create(ctx, object, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
