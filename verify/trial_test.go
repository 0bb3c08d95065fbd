package verify

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	database = `{apiVersion: example.com/v1, kind: Database, metadata: {name: db, namespace: ns, uid: uid-db}}`
	ownedBy  = `ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: uid-db}]`
)

// judgeCopy takes the objects at the start, and then one change a second. A change that begins with "-" is a deletion.
func judgeCopy(t *testing.T, goal scenario.Goal, start []string, changes ...string) string {
	t.Helper()
	parse := func(manifest string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		assert.NilError(t, yaml.Unmarshal([]byte(strings.TrimPrefix(manifest, "-")), object))
		return object
	}
	state := endstate.State{Resource: cluster.RefOf(parse(database)), Namespace: "ns", Home: "ns"}
	for _, manifest := range append(start, database) {
		state.Objects = append(state.Objects, parse(manifest))
	}
	var timeline Timeline
	timeline.Add(trace.Event{Following: &state})
	timeline.Add(trace.Event{Step: new(scenario.Await(goal, 0, 10*time.Second, 2*time.Second))})
	for i, change := range changes {
		if at := time.Duration(i+1) * time.Second; at < timeline.Deadline() {
			timeline.Add(trace.Event{At: at, Member: &trace.Member{Object: parse(change), Gone: strings.HasPrefix(change, "-")}})
		}
	}
	end := timeline.Deadline()
	timeline.Add(trace.Event{At: end, Mark: trace.Awaited})
	result := timeline.Result()
	verdict := fmt.Sprint(result.CountsAs(), " after ", end)
	for _, v := range result.Violations {
		verdict += " " + string(v.Code)
	}
	assert.Equal(t, result.Verdict == reports.Resilient, *result.Score == 100)
	return verdict
}

func TestWhatMayOutliveAResource(t *testing.T) {
	object := func(kind, metadata string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {uid: left, %s}}`, kind, metadata)
	}
	for left, want := range map[string]string{
		object("ConfigMap", "namespace: ns, name: db-config"):                                      "Failed after 10s NotCleanedUp",
		object("ConfigMap", "namespace: ns, name: db-config, "+ownedBy):                            "Resilient after 3s",
		object("ConfigMap", "namespace: ns, name: db-config, finalizers: [a.example/b], "+ownedBy): "Failed after 10s NotCleanedUp",
		object("Namespace", "name: data, "+ownedBy):                                                "Failed after 10s NotCleanedUp",
		object("PersistentVolumeClaim", "namespace: ns, name: db-0"):                               "Resilient after 3s",
		object("Secret", "namespace: ns, name: db-password"):                                       "Advisory after 10s NotCleanedUp",
		object("ConfigMap", "namespace: ns, name: dashboards"):                                     "Advisory after 10s NotCleanedUp",
	} {
		assert.Equal(t, judgeCopy(t, scenario.CleanedUp, []string{left}, "-"+database), want, left)
	}
	assert.Equal(t, judgeCopy(t, scenario.CleanedUp, nil), "Failed after 10s StuckTerminating")
}

func TestWhatMayChangeOnARestart(t *testing.T) {
	workload := func(annotations, env string) string {
		return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: db, namespace: ns, uid: uid-workload}, spec: {template: {metadata: {annotations: {%s}}, spec: {containers: [{name: db, env: [%s]}]}}}}`, annotations, env)
	}
	config := func(uid, value string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: db, namespace: ns, uid: uid-config-%s}, data: {key: %s}}`, uid, value)
	}
	const ordered, shuffled = "{name: A}, {name: B}", "{name: B}, {name: A}"
	same := workload("hash: a", ordered)
	for _, c := range []struct {
		want    string
		changes []string
	}{
		{"Resilient after 2s", nil},
		{"Failed after 4s NeedlessRollout", []string{workload("hash: a", shuffled), same}},
		{"Failed after 3s NeedlessRollout", []string{workload("hash: b", ordered)}},
		// The touch of the resource reached the pods, and was taken back.
		{"Resilient after 4s", []string{workload("hash: b", ordered), same}},
		{"Failed after 10s SpecDrift", []string{config("c", "other"), config("c", "value")}},
		{"Resilient after 4s", []string{"-" + config("c", "value"), config("again", "value")}},
		{"Failed after 4s Destroyed", []string{"-" + same, strings.Replace(same, "uid-workload", "uid-again", 1)}},
		{"Degraded after 12s ExcessiveReconciles", strings.Split(strings.Repeat(database+"\n", 20)+database, "\n")},
	} {
		assert.Equal(t, judgeCopy(t, scenario.Unchanged, []string{same, config("c", "value")}, c.changes...), c.want, c.changes)
	}
}

func TestANewResourceGetsMoreTimeUnlessItSaysThatItIsReady(t *testing.T) {
	withCondition := func(status string) string {
		return strings.TrimSuffix(database, "}") + `, status: {conditions: [{type: Available, status: "` + status + `"}]}}`
	}
	assert.Equal(t, judgeCopy(t, scenario.Healthy, nil), "Resilient after 6s")
	assert.Equal(t, judgeCopy(t, scenario.Healthy, nil, withCondition("True")), "Resilient after 3s")
	assert.Equal(t, judgeCopy(t, scenario.Healthy, nil, withCondition("False")), "Failed after 10s NotRecovered")
}
