package refoperator

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	readyTimeout             = time.Minute
	timeoutPerExtraConfigMap = 100 * time.Millisecond
)

//go:embed crd.yaml
var crdYAML []byte

//go:embed config/operator.yaml
var operatorYAML []byte

// Manifests returns the CRD, and the Deployment and rights with which a lab runs the operator.
func Manifests() string { return string(crdYAML) + "---\n" + string(operatorYAML) }

// Sample returns the manifest of a WebApp.
func Sample(name string, spec Spec) []byte {
	app := webApp{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	app.SetGroupVersionKind(webAppKind)
	manifest, _ := yaml.Marshal(app) // Its types all encode.
	return manifest
}

// InstallCRD applies the WebApp CRD and waits until it is served.
func InstallCRD(ctx context.Context, config *rest.Config) error {
	c, err := newClient(config)
	if err != nil {
		return err
	}
	crd := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(crdYAML, crd); err != nil {
		return err
	}
	if err := c.Apply(ctx, client.ApplyConfigurationFromUnstructured(crd), client.FieldOwner(operatorName), client.ForceOwnership); err != nil {
		return fmt.Errorf("installing the WebApp CRD: %w", err)
	}
	return waitFor(ctx, readyTimeout, "the WebApp CRD", func(ctx context.Context) error {
		// Use a new client each time, to prove that the next client will find the kind through discovery.
		c, err := newClient(config)
		if err != nil {
			return err
		}
		return c.List(ctx, &webAppList{}, client.Limit(1))
	})
}

// Deploy creates a WebApp and waits until a running operator has made it Ready. The operator is then idle: the
// status is its last write, and neither that write nor its own creates trigger another reconcile.
func Deploy(ctx context.Context, config *rest.Config, namespace, name string, spec Spec) error {
	c, err := newClient(config)
	if err != nil {
		return err
	}
	app := &webApp{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}
	key := client.ObjectKeyFromObject(app)
	if err := c.Create(ctx, app); err != nil {
		return fmt.Errorf("creating WebApp %s: %w", key, err)
	}
	timeout := readyTimeout + time.Duration(spec.ExtraConfigMaps)*timeoutPerExtraConfigMap
	return waitFor(ctx, timeout, "WebApp "+key.String(), func(ctx context.Context) error {
		if err := c.Get(ctx, key, app); err != nil {
			return err
		}
		switch ready := meta.FindStatusCondition(app.Status.Conditions, conditionReady); {
		case ready == nil:
			return errors.New("no operator has reconciled it")
		case ready.Status != metav1.ConditionTrue:
			return errors.New(ready.Message)
		}
		return nil
	})
}

func newClient(config *rest.Config) (client.Client, error) {
	discardGlobalLog()
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: scheme})
}

func waitFor(ctx context.Context, timeout time.Duration, what string, try func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		last = try(ctx)
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w: %w", what, err, last)
	}
	return nil
}
