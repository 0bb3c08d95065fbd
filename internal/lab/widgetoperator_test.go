package lab_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// runWidgetOperator is an ordinary controller-runtime operator. For each Widget it writes a ConfigMap
// that reports what it can see from where it runs, and it misbehaves as the Widget's spec says.
func runWidgetOperator() error {
	flags := flag.NewFlagSet("widgets", flag.ExitOnError)
	options := manager.Options{Metrics: metricsserver.Options{BindAddress: "0"}, LeaderElectionID: "widgets"}
	// No test could pass by waiting for this Lease to expire.
	options.LeaseDuration = new(time.Hour)
	serving := webhook.Options{Host: "127.0.0.1"}
	flags.BoolVar(&options.LeaderElection, "leader-elect", false, "")
	flags.StringVar(&options.HealthProbeBindAddress, "health", "0", "")
	flags.StringVar(&serving.CertDir, "cert-dir", "", "")
	flags.IntVar(&serving.Port, "webhook-port", 0, "")
	namespace, selfSign := flags.String("namespace", "", ""), flags.Bool("self-sign", false, "")
	flags.String("note", "", "")
	if err := flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	ctrllog.SetLogger(klog.Background())
	options.WebhookServer = webhook.NewServer(serving)
	options.Cache.DefaultNamespaces = map[string]cache.Config{*namespace: {}}
	mgr, err := manager.New(config.GetConfigOrDie(), options)
	if err != nil {
		return err
	}
	ctx := signals.SetupSignalHandler()
	if *selfSign {
		if err := signOwnCertificate(ctx, mgr.GetClient(), serving.CertDir); err != nil {
			return err
		}
	}
	mgr.GetWebhookServer().Register("/admit", &webhook.Admission{Handler: admission.HandlerFunc(admitWidget)})
	mgr.GetWebhookServer().Register("/convert", http.HandlerFunc(convertWidgets))
	return errors.Join(
		mgr.AddReadyzCheck("ping", healthz.Ping),
		builder.ControllerManagedBy(mgr).For(newWidget()).Complete(widgetReconciler{mgr.GetClient()}),
		mgr.Start(ctx))
}

func newWidget() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget"}}
}

type widgetSpec struct {
	Reject, Exit, Restless, BlockOwnerDeletion, ListSecrets bool
	// Read lists files to report.
	Read []string
}

func specOf(widget []byte) (widgetSpec, error) {
	var content struct{ Spec widgetSpec }
	err := json.Unmarshal(widget, &content)
	return content.Spec, err
}

type widgetReconciler struct{ client.Client }

func (r widgetReconciler) Reconcile(ctx context.Context, request reconcile.Request) (result reconcile.Result, err error) {
	widget := newWidget()
	if err := r.Get(ctx, request.NamespacedName, widget); err != nil {
		return result, client.IgnoreNotFound(err)
	}
	text, _ := widget.MarshalJSON()
	spec, err := specOf(text)
	if err != nil {
		return result, err
	}
	report := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}, Data: surroundings(spec.Read)}
	report.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(widget, widget.GroupVersionKind())}
	report.OwnerReferences[0].BlockOwnerDeletion = &spec.BlockOwnerDeletion
	switch {
	case spec.Exit:
		log.Fatalf("cannot log in with %s", os.Getenv("PASSWORD"))
	case spec.ListSecrets:
		return result, r.List(ctx, &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "SecretList"}}, client.InNamespace(request.Namespace))
	case spec.Restless:
		result.RequeueAfter = 10 * time.Millisecond
	}
	return result, client.IgnoreAlreadyExists(r.Create(ctx, report))
}

func surroundings(paths []string) map[string]string {
	hostname, _ := os.Hostname()
	seen := map[string]string{"args": strings.Join(os.Args[1:], "|"), "hostname": hostname}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		seen["env."+name] = value
	}
	for i, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			content = []byte("unreadable")
		}
		seen[fmt.Sprint("file.", i)] = string(content)
	}
	return seen
}

func admitWidget(_ context.Context, request admission.Request) admission.Response {
	if spec, err := specOf(request.Object.Raw); err != nil || spec.Reject {
		return admission.Denied("this Widget is no good")
	}
	return admission.Patched("", webhook.JSONPatchOp{Operation: "add", Path: "/spec/admitted", Value: true})
}

func convertWidgets(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if json.NewDecoder(r.Body).Decode(&review) != nil {
		return
	}
	review.Response = &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, object := range review.Request.Objects {
		widget := newWidget()
		if widget.UnmarshalJSON(object.Raw) != nil {
			return
		}
		widget.SetAPIVersion(review.Request.DesiredAPIVersion)
		widget.Object["convertedTo"] = review.Request.DesiredAPIVersion
		object.Raw, _ = widget.MarshalJSON()
		review.Response.ConvertedObjects = append(review.Response.ConvertedObjects, object)
	}
	_ = json.NewEncoder(w).Encode(review) // This fails only if the API server has given up on the request.
}

// signOwnCertificate does what certificate rotators do: it fills the Secret, patches the webhooks, and waits for the kubelet to mount the files.
func signOwnCertificate(ctx context.Context, c client.Client, certDir string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("webhooks.widgets.svc", nil, nil)
	if err != nil {
		return err
	}
	bundle := base64.StdEncoding.EncodeToString(certificate)
	set := func(apiVersion, kind, namespace, name, path, value string) error {
		object := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}, ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		return c.Patch(ctx, object, client.RawPatch(types.JSONPatchType, fmt.Appendf(nil, `[{"op": "add", "path": %q, "value": %s}]`, path, value)))
	}
	if err := errors.Join(
		set("v1", "Secret", "widgets", "serving", "/data", fmt.Sprintf(`{"tls.crt": %q, "tls.key": %q}`, bundle, base64.StdEncoding.EncodeToString(key))),
		set("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", "widgets", "/webhooks/0/clientConfig/caBundle", `"`+bundle+`"`),
		set("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "widgets.example.com", "/spec/conversion/webhook/clientConfig/caBundle", `"`+bundle+`"`),
	); err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		mounted, _ := os.ReadFile(filepath.Join(certDir, "tls.crt"))
		return string(mounted) == string(certificate), nil
	})
}
