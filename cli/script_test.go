package cli

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"gotest.tools/v3/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
)

type testKey struct{}

// TestScripts runs testdata/script, whose README describes the commands.
func TestScripts(t *testing.T) {
	t.Parallel()
	commands := map[string]func(*testscript.TestScript, bool, []string){"object": scriptObject}
	for name, run := range map[string]func(script, []string){
		"exits": script.exits, "capture": script.capture, "isjson": script.isJSON,
		"cluster": script.cluster, "webapp": script.webApp, "apply": script.apply, "confine": script.confine,
		"proxy": script.proxy, "server": script.server, "binaries": script.binaries, "upload": script.upload,
	} {
		commands[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			if negated {
				ts.Fatalf("%s cannot be negated", name)
			}
			run(script{ts, ts.Value(testKey{}).(testing.TB)}, args)
		}
	}
	testdata, err := filepath.Abs("../testdata")
	assert.NilError(t, err)
	testscript.Run(t, testscript.Params{
		Dir:                 filepath.Join(testdata, "script"),
		Cmds:                commands,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Values[testKey{}] = env.T()
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, ".state"))
			env.Setenv("TESTDATA", testdata)
			return nil
		},
	})
}

type script struct {
	*testscript.TestScript
	t testing.TB
}

func (s script) exits(args []string) {
	code := 0
	err := s.Exec(args[1], args[2:]...)
	if exited, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exited.ExitCode()
	} else {
		s.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		s.Fatalf("the exit code is %d, and should be %s", code, args[0])
	}
}

func (s script) capture(args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(s.ReadFile("stdout"))
	if match == nil {
		s.Fatalf("stdout has no match for %s", args[1])
	}
	s.Setenv(args[0], match[1])
}

func (s script) isJSON(args []string) {
	if !json.Valid([]byte(s.ReadFile(args[0]))) {
		s.Fatalf("%s is not one JSON document", args[0])
	}
}

func (s script) cluster([]string) {
	namespace, config := sandboxtest.Namespace(s.t), sandboxtest.Shared(s.t).Config()
	s.Setenv("NS", namespace)
	s.Setenv("SERVER", config.Host)
	s.Setenv("TOKEN", config.BearerToken)
	s.Setenv("KUBECONFIG", sandboxtest.Kubeconfig(s.t, config, namespace))
	leaveNoTimer(s.t, "KUBECONFIG="+s.Getenv("KUBECONFIG"))
}

func (s script) webApp(args []string) {
	var bugs []refoperator.Bug
	for _, bug := range args[1:] {
		bugs = append(bugs, refoperator.Bug(bug))
	}
	deployWebApp(s.t, s.Getenv("NS"), args[0], bugs...)
}

func (s script) apply(args []string) { sandboxtest.Apply(s.t, s.Getenv("NS"), s.ReadFile(args[0])) }

// upload creates the objects of a List that was read from another cluster, and their namespaces.
func (s script) upload(args []string) {
	var list unstructured.UnstructuredList
	s.Check(list.UnmarshalJSON([]byte(s.ReadFile(args[0]))))
	namespaces := sandboxtest.Client(s.t, sandboxtest.Shared(s.t).Config()).CoreV1().Namespaces()
	for _, object := range list.Items {
		_, err := namespaces.Create(s.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: object.GetNamespace()}}, metav1.CreateOptions{})
		if !apierrors.IsAlreadyExists(err) {
			s.Check(err)
		}
		object.SetResourceVersion("")
		document, err := object.MarshalJSON()
		s.Check(err)
		sandboxtest.Apply(s.t, object.GetNamespace(), string(document))
	}
}

func (s script) confine(args []string) {
	_, document, _ := strings.Cut(s.ReadFile(args[0]), "---\n")
	var role rbacv1.Role
	s.Check(yaml.UnmarshalStrict([]byte(document), &role))
	if len(role.Rules) == 0 {
		s.Fatalf("%s holds no rules", args[0])
	}
	s.Setenv("CONFINED", sandboxtest.Confined(s.t, s.Getenv("NS"), role.Rules...).Impersonate.UserName)
}

func (s script) proxy([]string) {
	s.Setenv("PROXY", startProxy(s.t, func(*http.Request) bool { return true }))
}

func (s script) server(args []string) {
	status, err := strconv.Atoi(args[1])
	s.Check(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if status == 0 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(status)
	}))
	s.Defer(server.Close)
	s.Setenv(args[0], server.URL)
}

func (s script) binaries([]string) {
	sandboxtest.Shared(s.t) // It installs them.
	for _, name := range []string{"HOME", "XDG_CACHE_HOME", "OPERATOR_CHAOS_CACHE", "KUBEBUILDER_ASSETS"} {
		s.Setenv(name, os.Getenv(name))
	}
}

func scriptObject(ts *testscript.TestScript, absent bool, args []string) {
	t := ts.Value(testKey{}).(testing.TB)
	client, err := cluster.New(sandboxtest.Shared(t).Config())
	ts.Check(err)
	object, err := client.Find(t.Context(), cluster.Ref{Kind: args[0], Namespace: ts.Getenv("NS"), Name: args[1]})
	ts.Check(err)
	if (object == nil) != absent {
		ts.Fatalf("%s %s exists: %t", args[0], args[1], object != nil)
	}
	ts.Check(json.NewEncoder(ts.Stdout()).Encode(object))
}
