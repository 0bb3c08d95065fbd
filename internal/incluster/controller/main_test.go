package controller_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"gotest.tools/v3/assert"
	"gotest.tools/v3/poll"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/incluster/controller"
	"github.com/operator-chaos/operator-chaos/internal/incluster/manifests"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	ample = 3 * time.Minute
	// asProcess names a kubeconfig, with which the test binary is a controller that can be killed.
	asProcess = "OPERATOR_CHAOS_TEST_CONTROLLER"
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	if kubeconfig := os.Getenv(asProcess); kubeconfig != "" {
		os.Exit(process(kubeconfig))
	}
	os.Exit(sandboxtest.Main(m, refoperator.InstallCRD, manifests.ApplyWithoutPod))
}

func options() controller.Options {
	options := controller.Options{CleanAs: "operator-chaos-cleaner", Settle: 300 * time.Millisecond}
	if os.Getenv("OPERATOR_CHAOS_TEST_LOG") != "" {
		options.Log = logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	}
	return options
}

// process stops gracefully when its standard input is closed.
func process(kubeconfig string) int {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = os.Stdin.Read(make([]byte, 1))
	}()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err == nil {
		err = controller.Start(ctx, config, options())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// installedIdentity has only the rights that the manifests give the controller.
func installedIdentity(t testing.TB, admin *rest.Config) *rest.Config {
	t.Helper()
	token, err := sandboxtest.Client(t, admin).CoreV1().ServiceAccounts(backup.SystemNamespace).
		CreateToken(context.Background(), "operator-chaos-controller", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	assert.NilError(t, err)
	config := rest.CopyConfig(admin)
	config.BearerToken = token.Status.Token
	return config
}

// startController runs a controller with the installed identity, until the test ends or stop is called.
func startController(t *testing.T, admin *rest.Config, options controller.Options) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	config, stopped := installedIdentity(t, admin), make(chan error, 1)
	go func() { stopped <- controller.Start(ctx, config, options) }()
	stop = sync.OnceFunc(func() { cancel(); assert.Check(t, <-stopped) })
	t.Cleanup(stop)
	return stop
}

func freeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	assert.NilError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// shared is the controller of the shared sandbox. It runs until the tests end.
var shared struct {
	sync.Once
	controller.Options
}

// lab is a namespace in which the account chaos may do everything.
type lab struct {
	*testing.T
	namespace string
	config    *rest.Config
	client    *cluster.Client
	typed     kubernetes.Interface
}

func newLab(t *testing.T) *lab {
	t.Parallel()
	admin := sandboxtest.Shared(t).Config()
	shared.Do(func() {
		shared.Options = options()
		shared.RemoteServers = []string{"127.0.0.1"}
		shared.MetricsAddr, shared.HealthAddr = freeAddress(t), freeAddress(t)
		config := installedIdentity(t, admin)
		go func() { panic(controller.Start(context.Background(), config, shared.Options)) }()
	})
	return labIn(t, admin, "")
}

func labIn(t *testing.T, config *rest.Config, name string) *lab {
	t.Helper()
	client, err := cluster.New(config)
	assert.NilError(t, err)
	l := &lab{T: t, config: config, client: client, typed: client.Typed}
	namespace, err := l.typed.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, GenerateName: "lab-"}}, metav1.CreateOptions{})
	assert.NilError(t, err)
	l.namespace = namespace.Name
	l.account("chaos", rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}})
	return l
}

// account makes a ServiceAccount with the rules, and returns its config.
func (l *lab) account(name string, rules ...rbacv1.PolicyRule) *rest.Config {
	l.Helper()
	meta, ctx, create := metav1.ObjectMeta{Name: name}, l.Context(), metav1.CreateOptions{}
	_, err := l.typed.CoreV1().ServiceAccounts(l.namespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta}, create)
	assert.NilError(l, err)
	_, err = l.typed.RbacV1().Roles(l.namespace).Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: rules}, create)
	assert.NilError(l, err)
	_, err = l.typed.RbacV1().RoleBindings(l.namespace).Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}, Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: name}},
	}, create)
	assert.NilError(l, err)
	config := rest.CopyConfig(l.config)
	config.Impersonate.UserName = "system:serviceaccount:" + l.namespace + ":" + name
	l.await("the account's rights", func() bool {
		_, err := sandboxtest.Client(l, config).CoreV1().ConfigMaps(l.namespace).List(ctx, metav1.ListOptions{})
		return err == nil
	})
	return config
}

func (l *lab) webApp(spec refoperator.Spec) {
	l.Helper()
	operator, err := refoperator.Start(context.Background(), l.config, refoperator.Options{Namespace: l.namespace})
	assert.NilError(l, err)
	l.Cleanup(operator.Stop)
	assert.NilError(l, refoperator.Deploy(l.Context(), l.config, l.namespace, "web", spec))
}

// configMaps makes objects that no operator repairs.
func (l *lab) configMaps(names ...string) {
	l.Helper()
	for _, name := range names {
		_, err := l.typed.CoreV1().ConfigMaps(l.namespace).Create(l.Context(),
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"key": "precious " + name}}, metav1.CreateOptions{})
		assert.NilError(l, err)
	}
}

func (l *lab) isIntact(name string) bool {
	found, err := l.typed.CoreV1().ConfigMaps(l.namespace).Get(l.Context(), name, metav1.GetOptions{})
	return err == nil && found.Data["key"] == "precious "+name
}

func (l *lab) objects(kind api.Kind) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(l.config).Resource(kind.Resource()).Namespace(l.namespace)
}

func (l *lab) tryCreate(kind api.Kind, name, spec string) (*unstructured.Unstructured, error) {
	l.Helper()
	objects, err := manifests.Split(fmt.Appendf(nil, "apiVersion: chaos.operatorchaos.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}", kind, name, spec))
	assert.NilError(l, err)
	return l.objects(kind).Create(l.Context(), objects[0], metav1.CreateOptions{})
}

func (l *lab) create(kind api.Kind, name, spec string) {
	l.Helper()
	_, err := l.tryCreate(kind, name, spec)
	assert.NilError(l, err)
}

// deletion is an experiment's spec, without its braces.
func deletion(kind, name, timeout string) string {
	return fmt.Sprintf(`serviceAccountName: chaos, injection: {type: ResourceDeletion, parameters: {kind: %s, name: %s}},
		hypothesis: {recoveryTimeout: %s}, blastRadius: {allowDangerous: true}`, kind, name, timeout)
}

// lasting is a fault that stays until something ends it.
func lasting(configMap string) string { return deletion("ConfigMap", configMap, "30m") }

func as(account, spec string) string {
	return strings.Replace(spec, "serviceAccountName: chaos", "serviceAccountName: "+account, 1)
}

// find returns nil for an object that does not exist.
func (l *lab) find(kind, name string) *unstructured.Unstructured {
	l.Helper()
	return sandboxtest.Find(l, l.client, kind, l.namespace, name)
}

func (l *lab) await(what string, holds func() bool) {
	l.Helper()
	sandboxtest.Await(l, what, holds)
}

func (l *lab) awaitGone(kind, name string) {
	l.Helper()
	l.await(kind+" "+name+" to be gone", func() bool { return l.find(kind, name) == nil })
}

func awaitStatus[Status any](l *lab, kind api.Kind, name string, holds func(Status) bool) (status Status) {
	l.Helper()
	poll.WaitOn(l, func(poll.LogT) poll.Result {
		object, err := l.objects(kind).Get(l.Context(), name, metav1.GetOptions{})
		if err != nil {
			return poll.Error(err)
		}
		decoded, err := api.Decode[api.Object[struct{}, Status]](object)
		if err != nil {
			return poll.Error(err)
		}
		if status = decoded.Status; holds(status) {
			return poll.Success()
		}
		return poll.Continue("%s %s is at %+v", kind, name, status)
	}, poll.WithTimeout(ample), poll.WithDelay(100*time.Millisecond))
	return status
}

func (l *lab) awaitPhase(kind api.Kind, name string, phase api.Phase) api.RunStatus {
	l.Helper()
	return awaitStatus(l, kind, name, func(s api.RunStatus) bool { return s.Phase == phase })
}

func (l *lab) awaitVerdict(kind api.Kind, name string, want reports.Verdict) api.RunStatus {
	l.Helper()
	status := l.awaitPhase(kind, name, api.Finished)
	assert.Equal(l, status.Verdict, want, "%+v", status)
	return status
}

func (l *lab) journals() int {
	l.Helper()
	list, err := l.typed.CoreV1().Secrets("").List(l.Context(), metav1.ListOptions{LabelSelector: "chaos.operatorchaos.io/target-namespace=" + l.namespace})
	assert.NilError(l, err)
	return len(list.Items)
}

func (l *lab) awaitEvent(reason string) {
	l.Helper()
	l.await("the Event "+reason, func() bool {
		events, err := l.typed.CoreV1().Events(l.namespace).List(l.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		return err == nil && len(events.Items) > 0
	})
}
