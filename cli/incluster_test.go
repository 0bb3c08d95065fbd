package cli

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"gotest.tools/v3/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/incluster/manifests"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab/faultproxy"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/internal/results/stored"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// TestInCluster has a cluster of its own, because a controller would end the other scripts' orphans.
func TestInCluster(t *testing.T) {
	t.Parallel()
	ctx := context.Background()
	s := sandboxtest.Start(t, refoperator.InstallCRD)
	config := s.Config()
	operator, err := refoperator.Start(ctx, config, refoperator.Options{})
	assert.NilError(t, err)
	t.Cleanup(operator.Stop)
	assert.NilError(t, refoperator.Deploy(ctx, config, "default", "web", refoperator.Spec{}))
	client, err := cluster.New(config)
	assert.NilError(t, err)

	front := httptest.NewServer(faultproxy.Forwarder(t, config))
	t.Cleanup(front.Close)

	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, run := range map[string]func(script, []string){
		"exits": script.exits, "capture": script.capture, "isjson": script.isJSON,
		"install": func(s script, _ []string) { s.Check(manifests.ApplyWithoutPod(ctx, config)) },
		// create FILE
		"create": func(s script, args []string) {
			objects, err := manifests.Split([]byte(s.ReadFile(args[0])))
			s.Check(err)
			for _, object := range objects {
				resource, err := client.Resolve(ctx, object.GetAPIVersion(), object.GetKind())
				s.Check(err)
				_, err = client.Objects(resource, "default").Create(ctx, object, metav1.CreateOptions{})
				s.Check(err)
			}
		},
		// delete KIND NAME
		"delete": func(s script, args []string) {
			resource, err := client.Resolve(ctx, "", args[0])
			s.Check(err)
			s.Check(client.Objects(resource, "default").Delete(ctx, args[1], metav1.DeleteOptions{}))
		},
		// await PATTERN KIND NAME [NAMESPACE] waits until the object's JSON, which may be null, matches.
		"await": func(s script, args []string) {
			ref := cluster.Ref{Kind: args[1], Name: args[2], Namespace: append(args, "default")[3]}
			s.Check(wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (bool, error) {
				object, err := client.Find(ctx, ref)
				text, _ := json.Marshal(object)
				return regexp.MustCompile(args[0]).Match(text), err
			}))
		},
		// stored FOLDER EXPERIMENT waits until the folder holds a result of the experiment.
		"stored": func(s script, args []string) {
			s.Check(wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
				// The folder need not exist yet.
				collection, _ := stored.Reader{}.Read(s.MkAbs(args[0]))
				return slices.ContainsFunc(collection.Results, func(r reports.Result) bool { return r.Experiment == args[1] }), nil
			}))
		},
		// strand NAME gives an experiment a fault on a cluster that is gone.
		"strand": func(s script, args []string) {
			const status = `{"status": {"phase": "Running", "faults": [{"uid": "0123456789abcdef", "remoteCluster": "far", "server": "https://far.invalid",
				"target": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "far"}}]}}`
			_, err := dynamic.NewForConfigOrDie(config).Resource(api.ExperimentKind.Resource()).Namespace("default").
				Patch(ctx, args[0], types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status")
			s.Check(err)
		},
	} {
		commands[name] = func(ts *testscript.TestScript, _ bool, args []string) { run(script{ts, t}, args) }
	}
	testscript.Run(t, testscript.Params{
		Dir: "../testdata/script/controller", Cmds: commands, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, "XDG_STATE_HOME="+filepath.Join(env.WorkDir, ".state"),
				"KUBECONFIG="+s.Kubeconfig(), "SERVER="+config.Host, "TOKEN="+config.BearerToken, "PROXY="+front.URL)
			return nil
		},
	})
}

func TestAResultFromTheControllerNamesTheClusterThatItRanOn(t *testing.T) {
	s := &submission{app: newApp(t.Context()), flags: &suiteFlags{}}
	s.connection.resolved.Store(&endpoint{config: &rest.Config{Host: "https://near.example"}})
	var run api.Run
	run.Status.Results = []reports.Result{{}, {Cluster: "https://far.example"}}

	results := s.reportOf(experiments.Document{}, run).Results

	assert.DeepEqual(t, []string{results[0].Cluster, results[1].Cluster}, []string{"https://near.example", "https://far.example"})
}

func TestNamespaceFlagMovesOnlyAScanThatNamesNone(t *testing.T) {
	a := newApp(t.Context())
	root := a.rootCommand()
	assert.NilError(t, root.ParseFlags([]string{"--namespace", "shop", "--kubectl-proxy", "http://unused.invalid"}))
	_, err := a.newRunner(runner.Options{})
	assert.NilError(t, err)
	own, none := &api.ScanSpec{Namespace: "caches"}, &api.ScanSpec{}

	s := &submission{app: a, flags: &suiteFlags{}}
	assert.NilError(t, s.applyFlags(&experiments.Document{Spec: &api.WorkflowSpec{Steps: []api.Step{{Scan: own}, {Scan: none}}}}))

	assert.DeepEqual(t, []string{own.Namespace, none.Namespace}, []string{"caches", "shop"})
}
