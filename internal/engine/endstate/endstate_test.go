package endstate

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
)

// copyOf returns a copy in which NS stands for its namespace, and RANDOM for a word that no other copy has.
func copyOf(t *testing.T, id string, manifests ...string) State {
	t.Helper()
	state := State{Namespace: "audit-" + id, Home: "default"}
	for i, manifest := range manifests {
		object := &unstructured.Unstructured{}
		assert.NilError(t, yaml.Unmarshal([]byte(strings.NewReplacer("NS", state.Namespace, "RANDOM", "r"+id).Replace(manifest)), object))
		object.SetNamespace(state.Namespace)
		object.SetUID(types.UID(fmt.Sprint("uid-", id, "-", i)))
		state.Objects = append(state.Objects, object)
	}
	return state
}

func learnFrom(t *testing.T, manifests ...string) Reference {
	t.Helper()
	var runs []Run
	for _, id := range []string{"aa", "ab", "cd"} {
		runs = append(runs, Run{After: copyOf(t, id, manifests...)})
	}
	return Learn(runs...)
}

func describe(m Mismatch) (found []string) {
	for label, keys := range map[string]string{"missing": fmt.Sprint(m.Missing), "surplus": fmt.Sprint(m.Surplus), "unexpected": fmt.Sprint(m.Unexpected)} {
		if keys != "[]" {
			found = append(found, label+" "+keys)
		}
	}
	for _, d := range m.Differing {
		found = append(found, d.Key.Name+": "+compare.Paths(d.Diff))
	}
	return append(found, m.Unready...)
}

func TestOnlyWhatDiffersBetweenReferenceRunsIsChance(t *testing.T) {
	const (
		config = `{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {host: db.NS.svc, id: RANDOM, mode: fast, mounts: db-RANDOM-tls}}`
		named  = `{apiVersion: v1, kind: Secret, metadata: {name: db-RANDOM-tls}, data: {password: RANDOM}}`
		keyed  = `{apiVersion: v1, kind: ConfigMap, metadata: {name: peers, labels: {app: db}}, data: {RANDOM: up}}`
		pod    = `{apiVersion: v1, kind: Pod, metadata: {generateName: db-, name: db-xRANDOM1}, spec: {containers: [{name: db, args: [a, b]}]}, status: {phase: Running, conditions: [{type: Ready, status: "True"}]}}`
	)
	reference := learnFrom(t, config, named, keyed, pod)
	change := func(manifest, from, to string) string { return strings.Replace(manifest, from, to, 1) }
	for want, manifests := range map[string][]string{
		"":                                   {config, named, keyed, change(pod, "a, b", "b, a")},
		"db: data.mode":                      {change(config, "fast", "slow"), named, keyed, pod},
		"db: data.host":                      {change(config, "NS", "elsewhere"), named, keyed, pod},
		"db: data.mounts":                    {change(config, "db-RANDOM-tls", "db-gone-tls"), named, keyed, pod},
		"peers: labels.app":                  {config, named, change(keyed, "app: db", "other: db"), pod},
		"missing [Pod default/db-*]":         {config, named, keyed},
		"surplus [Pod default/db-*]":         {config, named, keyed, pod, change(pod, "RANDOM1", "RANDOM2")},
		"unexpected [Secret default/db-old]": {config, named, keyed, pod, change(named, "RANDOM-tls", "old")},
		"Pod default/db-* is not ready (its Ready condition is not True)": {config, named, keyed, change(pod, "True", "False")},
	} {
		assert.Equal(t, strings.Join(describe(reference.Compare(copyOf(t, "zz", manifests...))), "; "), want)
	}
}

func TestAnObjectThatSomeRunsLackMayBeThereOrNot(t *testing.T) {
	const always, sometimes = `{apiVersion: v1, kind: Service, metadata: {name: db}}`, `{apiVersion: v1, kind: ConfigMap, metadata: {name: lock}}`
	reference := Learn(Run{After: copyOf(t, "aa", always)}, Run{After: copyOf(t, "bb", always, sometimes)})
	assert.Check(t, describe(reference.Compare(copyOf(t, "zz", always))) == nil)
	assert.Check(t, describe(reference.Compare(copyOf(t, "zz", always, sometimes))) == nil)
	assert.DeepEqual(t, describe(reference.Compare(copyOf(t, "zz", sometimes))), []string{"missing [Service default/db]"})
}

func TestOnlyWhatTheReferenceKeepsCanBeDestroyed(t *testing.T) {
	manifests := []string{
		`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}`, `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}}`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: db}}`, `{apiVersion: v1, kind: Secret, metadata: {name: db}, data: {password: RANDOM}}`,
	}
	replacing := func(id string, replaced ...int) Run {
		run := Run{copyOf(t, id, manifests...), copyOf(t, id, manifests...)}
		for _, i := range replaced {
			run.After.Objects[i].SetUID("new")
		}
		return run
	}
	reference, trial := Learn(replacing("aa", 1), replacing("bb", 1)), replacing("zz", 0, 1, 2, 3)
	assert.DeepEqual(t, reference.Destroyed(trial.Before, trial.After), trial.Before.Objects[:1])
	trial.After.Objects[3].Object["data"] = map[string]any{"password": "other"}
	assert.Equal(t, len(reference.Destroyed(trial.Before, trial.After)), 2)
}
