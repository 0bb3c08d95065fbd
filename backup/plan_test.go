package backup

import (
	"encoding/json"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
)

func TestRevertAllowsForGracePeriods(t *testing.T) {
	for _, c := range []struct {
		kind  string
		grace int64
		stuck bool
		want  time.Duration
	}{
		{"ConfigMap", 0, false, time.Minute},
		{"Pod", 120, false, 3 * time.Minute},
		{"Pod", math.MaxInt64, false, 5 * time.Minute},
		{"Namespace", 0, false, 5 * time.Minute},
		{"Namespace", 0, true, time.Minute},
	} {
		object := cluster.Ref{APIVersion: "v1", Kind: c.kind}.Stub()
		object.SetDeletionGracePeriodSeconds(&c.grace)
		assert.Equal(t, terminationPatience(object, c.stuck), c.want, "%+v", c)
	}
}

func object(t *testing.T, kind, metadata string, fields ...string) *unstructured.Unstructured {
	t.Helper()
	parsed := &unstructured.Unstructured{}
	text := fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {namespace: shop, %s}, %s}", kind, metadata, strings.Join(fields, ", "))
	assert.NilError(t, yaml.Unmarshal([]byte(text), parsed))
	return parsed
}

// inMemory is a cluster that holds only these objects.
func inMemory(objects ...*unstructured.Unstructured) liveObjects {
	find := func(ref cluster.Ref) *unstructured.Unstructured {
		if i := slices.IndexFunc(objects, func(o *unstructured.Unstructured) bool { return cluster.RefOf(o).Same(ref) }); i >= 0 {
			return objects[i]
		}
		return nil
	}
	return liveObjects{
		find: func(ref cluster.Ref) (*unstructured.Unstructured, error) { return find(ref), nil },
		candidates: func(item change.Item) ([]*unstructured.Unstructured, error) {
			return slices.DeleteFunc(slices.Clone(objects), func(o *unstructured.Unstructured) bool {
				return o.GetKind() != item.Object.GetKind() || !compare.CanReplace(item.Object, o)
			}), nil
		},
		locked: func(cluster.Ref) (bool, error) { return false, nil },
		owner: func(owner metav1.OwnerReference, namespace string) (*unstructured.Unstructured, error) {
			return find(cluster.OwnerRef(owner, namespace)), nil
		},
	}
}

// summarize returns a line for each step that has something to do or to say.
func summarize(steps iter.Seq[step]) (lines []string) {
	for s := range steps {
		var parts []string
		if s.blocked != nil {
			parts = append(parts, "blocked: "+s.blocked.Error())
		} else if s.action != "" {
			parts = append(parts, string(s.action))
			for _, owner := range s.object.GetOwnerReferences() {
				parts = append(parts, "owner "+string(owner.UID))
			}
			if s.awaits != nil {
				parts = append(parts, "after its owner")
			}
		}
		if s.differs+s.lost+s.keep != "" {
			parts = append(parts, "keep the backup")
		}
		if len(parts) > 0 {
			lines = append(lines, s.item.Object.GetName()+": "+strings.Join(parts, ", "))
		}
	}
	return lines
}

func TestPlan(t *testing.T) {
	type objects = []*unstructured.Unstructured
	const (
		owned   = "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: app, uid: app-1}]"
		fast    = "data: {mode: fast}"
		slow    = "data: {mode: slow}"
		faultID = "0123456789abcdef"
	)
	app, newApp := object(t, "ConfigMap", "name: app, uid: app-1", fast), object(t, "ConfigMap", "name: app, uid: app-2", fast)
	otherApp := object(t, "ConfigMap", "name: app, uid: app-2", slow)
	stuckApp := object(t, "ConfigMap", `name: app, uid: app-1, finalizers: [a.example.com/hold], deletionTimestamp: "2020-01-01T00:00:00Z"`, fast)
	key := object(t, "Secret", "name: key, uid: key-1, "+owned)
	generated := func(name string) *unstructured.Unstructured {
		return object(t, "Secret", fmt.Sprintf("generateName: key-, name: key-%s, uid: %[1]s", name))
	}
	withCascade := func(fate change.Fate) change.Plan {
		plan := deletionOf(app)
		plan[0].Cascade = []change.Item{{Object: key, Fate: fate}}
		return plan
	}
	patchOf := func(target *unstructured.Unstructured, injected string, path ...string) change.Plan {
		edit := change.Edit{Path: fieldpath.Keys(path...), Injected: json.RawMessage(injected)}
		return change.Plan{{Action: injectors.Patch, Target: change.Item{Object: target, Fate: change.Restore}, Edits: []change.Edit{edit}}}
	}
	drift := patchOf(app, `"slow"`, "data", "mode")
	relabel := patchOf(object(t, "Secret", "name: key, uid: key-1, labels: {app: web}, "+owned), "null", "metadata", "labels", "app")
	creation := change.Plan{{Action: injectors.Create, Target: change.Item{Object: cluster.RefOf(app).Stub(), Fate: change.Restore}}}
	ofHistory := withCascade(change.Tied)
	ofHistory[0].Target.Fate = change.History

	for name, c := range map[string]struct {
		plan     planFunc
		changes  change.Plan
		live     objects
		restores int
		want     []string
	}{
		"a target that was never deleted needs nothing": {changes: withCascade(change.Restore), live: objects{app}},
		"an owner comes before its dependent": {changes: withCascade(change.Restore),
			want: []string{"app: recreate from the backup", "key: recreate from the backup, owner app-1, after its owner"}},
		"a dependent gets its owner's new uid": {changes: withCascade(change.Restore), live: objects{newApp},
			want: []string{"key: recreate from the backup, owner app-2"}},
		"a dependent that was not collected yet is adopted": {changes: withCascade(change.Restore), live: objects{newApp, key},
			want: []string{"key: update the owner references, owner app-2"}},
		"a survivor gets its reference back": {changes: withCascade(change.Survives), live: objects{newApp, object(t, "Secret", "name: key, uid: key-1")},
			want: []string{"key: update the owner references, owner app-2"}},
		"what a controller rebuilds is left to it":  {changes: withCascade(change.Rebuilt), live: objects{newApp}},
		"data whose owner is history is only kept":  {changes: ofHistory, want: []string{"key: keep the backup"}},
		"a restore brings it back without an owner": {plan: planRestore, changes: ofHistory, want: []string{"key: recreate from the backup"}},
		"other data is left alone":                  {changes: deletionOf(app), live: objects{otherApp}, want: []string{"app: keep the backup"}},
		"a restore overwrites other data": {plan: planRestore, changes: deletionOf(app), live: objects{otherApp},
			want: []string{"app: overwrite from the backup, keep the backup"}},
		"a restore overwrites only once": {plan: planRestore, changes: deletionOf(app), live: objects{otherApp}, restores: 1, want: []string{"app: keep the backup"}},
		"a finalizer blocks the dependents too": {changes: withCascade(change.Restore), live: objects{stuckApp},
			want: []string{"app: blocked: the finalizer a.example.com/hold holds it in Terminating (`force` releases that)", "key: blocked: its owner ConfigMap app is not back"}},
		"force releases the finalizer": {plan: planForcedRevert, changes: deletionOf(app), live: objects{stuckApp}, want: []string{"app: release the finalizers"}},
		"an object that keeps being deleted is given up": {changes: deletionOf(app), restores: maxRestores,
			want: []string{"app: blocked: it was restored 3 times, and something keeps deleting it"}},
		"one successor replaces one object": {changes: slices.Concat(deletionOf(generated("aaaaa")), deletionOf(generated("bbbbb"))), live: objects{generated("ccccc")},
			want: []string{"key-aaaaa: recreate from the backup"}},
		"a restored copy is not another object's successor": {changes: slices.Concat(deletionOf(generated("aaaaa")), deletionOf(generated("bbbbb"))),
			live: objects{object(t, "Secret", "generateName: key-, name: key-aaaaa, uid: copy")}, want: []string{"key-bbbbb: recreate from the backup"}},
		"an injected value is undone":           {changes: drift, live: objects{object(t, "ConfigMap", "name: app, uid: app-1", slow)}, want: []string{"app: undo the patch"}},
		"a repaired value needs nothing":        {changes: drift, live: objects{app}},
		"only the patched object is written to": {changes: drift, live: objects{otherApp}, want: []string{"app: keep the backup"}},
		"a patched object stays deleted":        {changes: drift, want: []string{"app: keep the backup"}},
		"a pruned object is recreated":          {changes: relabel, live: objects{app}, want: []string{"key: recreate from the backup, owner app-1"}},
		"unless its owner is gone":              {changes: relabel, want: []string{"key: keep the backup"}},
		"what the fault created is deleted": {changes: creation, live: objects{object(t, "ConfigMap", `name: app, labels: {`+labelUID+`: "`+faultID+`"}`)},
			want: []string{"app: delete"}},
		"another object of that name is not": {changes: creation, live: objects{app}},
	} {
		t.Run(name, func(t *testing.T) {
			if c.plan == nil {
				c.plan = planRevert
			}
			steps := c.plan(revertInput{
				record: record{UID: faultID, Changes: c.changes}, live: inMemory(c.live...), forceCommand: "force",
				attempts: map[attempt]int{{cluster.RefOf(app), recreate}: c.restores, {cluster.RefOf(app), overwrite}: c.restores},
			})
			assert.DeepEqual(t, summarize(steps), c.want)
			// Planning changes neither the record nor the live objects, so it gives the same steps again.
			assert.DeepEqual(t, summarize(steps), c.want)
		})
	}
}
