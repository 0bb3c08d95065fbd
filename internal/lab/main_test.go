package lab_test

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/enclosure"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/testing/programs"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

// roleVariable makes the test binary play another part, which saves linking a program for each.
const roleVariable = "LAB_TEST_ROLE"

// usersKubeconfig is a file that no operator may see.
var usersKubeconfig string

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) == "operator" {
		if err := runWidgetOperator(); err != nil {
			log.Fatal(err)
		}
		return
	}
	// It is in the project's folder, which the operator can otherwise read.
	usersKubeconfig, _ = filepath.Abs("testdata/widgets/users-kubeconfig")
	if err := errors.Join(os.Setenv("KUBECONFIG", usersKubeconfig), os.Setenv("CLOUD_SECRET_KEY", "the user's")); err != nil {
		log.Fatal(err)
	}
	os.Exit(m.Run())
}

// widgets returns the options for the Widget operator with some of its manifests.
func widgets(t testing.TB, install ...string) project.Options {
	t.Helper()
	self, err := os.Executable()
	assert.NilError(t, err)
	return project.Options{
		Dir: "testdata/widgets", Install: append([]string{"crd.yaml", "webhook.yaml"}, install...), Resources: []string{"good.yaml"},
		Command: []string{self}, Env: []string{roleVariable + "=operator"},
	}
}

func referenceOperator(t testing.TB) project.Options {
	t.Helper()
	return project.Options{
		Dir: "refoperator", Install: []string{"crd.yaml", "config/operator.yaml"}, Resources: []string{"config/sample.yaml"},
		Command: []string{programs.Build(t, "internal/lab/refoperator/webapp-operator")},
	}
}

// needEnclosure skips the test on a machine without unprivileged namespaces, unless CI requires them.
func needEnclosure(t testing.TB) {
	t.Helper()
	sandboxtest.SkipIfShort(t)
	if err := enclosure.Check(t.TempDir()); os.Getenv("OPERATOR_CHAOS_REQUIRE_NODE") == "1" {
		assert.NilError(t, err)
	} else if err != nil {
		t.Skip("this machine allows no enclosure:", err)
	}
}

func tryStart(t testing.TB, from project.Options, opts lab.Options) (*lab.Lab, error) {
	t.Helper()
	sandboxtest.SkipIfShort(t)
	p, err := project.Load(from)
	assert.NilError(t, err)
	l, err := lab.Start(t.Context(), p, opts)
	if err == nil {
		t.Cleanup(func() { assert.Check(t, l.Close()) })
	}
	return l, err
}

func start(t testing.TB, from project.Options, opts lab.Options) (*lab.Lab, client.Client) {
	t.Helper()
	l, err := tryStart(t, from, opts)
	assert.NilError(t, err)
	c, err := client.New(l.Config(), client.Options{})
	assert.NilError(t, err)
	return l, c
}

// create makes an object from YAML, in the namespace default unless it names another.
func create(t *testing.T, c client.Client, manifest string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	assert.NilError(t, yaml.Unmarshal([]byte(manifest), object))
	if object.GetNamespace() == "" {
		object.SetNamespace("default")
	}
	assert.NilError(t, c.Create(t.Context(), object))
	return object
}

// awaitObject waits until the object exists, and holds is true of it if it is not nil.
func awaitObject[T any, P interface {
	*T
	client.Object
}](t *testing.T, c client.Client, namespace, name string, holds func(P) bool) P {
	t.Helper()
	var object P
	sandboxtest.Eventually(t, func() error {
		object = new(T)
		err := c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, object)
		if err == nil && holds != nil && !holds(object) {
			text, _ := yaml.Marshal(object)
			return errors.New("it is still:\n" + string(text))
		}
		return err
	})
	return object
}

func awaitGone(t *testing.T, c client.Client, object client.Object) {
	t.Helper()
	sandboxtest.Await(t, object.GetName()+" is gone", func() bool {
		err := c.Get(t.Context(), client.ObjectKeyFromObject(object), object)
		assert.NilError(t, client.IgnoreNotFound(err))
		return err != nil
	})
}

func assertFailure(t *testing.T, err error, reason lab.Reason, parts ...string) lab.Failure {
	t.Helper()
	failure, ok := errors.AsType[*lab.Failure](err)
	assert.Assert(t, ok, "not a Failure: %v", err)
	assert.Equal(t, failure.Reason, reason, err)
	assertContains(t, err.Error(), parts...)
	return *failure
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		assert.Check(t, strings.Contains(text, part), "%q is not in:\n%s", part, text)
	}
}
