package lab

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/config"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/operator-chaos/operator-chaos/internal/lab/certmanager"
	"github.com/operator-chaos/operator-chaos/internal/lab/simnode"
)

// startStandIns runs the simulated nodes and the stand-in for cert-manager in this process, until Close.
func (l *Lab) startStandIns(ctx context.Context) error {
	certificate, err := l.sandbox.Certificate()
	if err != nil {
		return err
	}
	kubelet, err := simnode.StartKubelet(certificate)
	if err != nil {
		return err
	}
	l.onClose(kubelet.Close)
	l.router.kubelet.Store(kubelet)

	mgr, err := l.newManager(ctx)
	if err != nil {
		return fmt.Errorf("starting the simulated nodes: %w", err)
	}
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan error, 1)
	go func() {
		defer close(ended)
		// A manager that is stopped while its caches still fill reports that as an error.
		if err := mgr.Start(running); running.Err() == nil {
			ended <- fmt.Errorf("the simulated nodes stopped early: %w", err)
		}
	}()
	l.onClose(func() error {
		stop()
		return <-ended
	})
	return nil
}

func (l *Lab) newManager(ctx context.Context) (manager.Manager, error) {
	// controller-runtime prints a stack trace if its global logger is still unset after 30 s.
	ctrllog.SetLogger(logr.Discard())
	restConfig := l.Config()
	// What they write then counts as Kubernetes' work, and not as the operator's.
	restConfig.WarningHandler, restConfig.UserAgent = rest.NoWarnings{}, "kubelet"
	mgr, err := manager.New(restConfig, manager.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		// Names are unique in a process by default, and a process may run several labs.
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return nil, err
	}
	version, err := l.client.Typed.Discovery().ServerVersion()
	if err != nil {
		return nil, err
	}
	if err := simnode.Add(ctx, mgr, version.GitVersion); err != nil || !l.plan.usesCertManager {
		return mgr, err
	}
	return mgr, certmanager.Add(mgr, l.plan.authority)
}
