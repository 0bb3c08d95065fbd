package runner_test

import (
	"fmt"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// These tests are about objects that a fault reaches without aiming at them.

const jobTemplate = `template: {spec: {restartPolicy: Never, containers: [{name: main, image: webapp}]}}`

func controlledBy(owner *unstructured.Unstructured) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %q, controller: true}]", owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

func TestNamespaceThatOwnsSomethingOutsideItself(t *testing.T) {
	t.Parallel()
	deleteNamespace := func(l *lab, options runner.Options) reports.Result {
		return l.runner(options).Run(l.Context(), fault("NamespaceDeletion", map[string]string{"namespace": l.namespace}, brief))
	}
	together(t, map[string]func(*lab){
		"is refused if that is cluster-scoped": func(l *lab) {
			l.apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s, %s}}`, l.namespace, controlledBy(l.find("Namespace", l.namespace))))
			result := deleteNamespace(l, runner.Options{})
			assertVerdict(l, result, reports.Refused)
			assert.Check(l, is.Contains(result.Reason, "reaches ClusterRole "+l.namespace))
		},
		"comes back with what it owned in another namespace": func(l *lab) {
			other := newLab(l)
			other.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: far, %s}}`, controlledBy(l.find("Namespace", l.namespace))))
			result := deleteNamespace(l, atFault(func() { l.await("it to go", func() bool { return other.find("ConfigMap", "far") == nil }) }))
			assert.Equal(l, result.Revert, reports.Restored, "%+v", result)
			assert.Equal(l, other.find("ConfigMap", "far").GetOwnerReferences()[0].UID, l.find("Namespace", l.namespace).GetUID())
		},
	})
}

func TestCronJobsRunningJobIsNotExpectedBackButIsRestored(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	const cronJob = `{apiVersion: batch/v1, kind: CronJob, metadata: {name: backup}, spec: {schedule: "@yearly", suspend: true, jobTemplate: {spec: {` + jobTemplate + `}}}}`
	l.apply(`{apiVersion: batch/v1, kind: Job, metadata: {name: backup-1, ` + controlledBy(l.apply(cronJob)[0]) + `}, spec: {` + jobTemplate + `}}`)
	l.await("the Job's pod", func() bool {
		pods, err := l.client.Typed.CoreV1().Pods(l.namespace).List(t.Context(), metav1.ListOptions{})
		return err == nil && len(pods.Items) == 1
	})

	result := l.runner(atFault(func() {
		l.await("the Job to go", func() bool { return l.find("Job", "backup-1") == nil })
		l.apply(cronJob)
	})).Run(t.Context(), deletion("CronJob", "backup", ample))

	assertVerdict(t, result, reports.Resilient)
	assert.Equal(t, l.find("Job", "backup-1").GetOwnerReferences()[0].UID, l.find("CronJob", "backup").GetUID())
}

func TestWhatHistoryOwnedIsKeptForRestore(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	past := l.apply(`{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: past, ` + controlledBy(l.apply(plainConfigMap)[0]) + `}, revision: 1, data: {}}`)[0]
	before := l.apply(`{apiVersion: v1, kind: Secret, metadata: {name: generated, ` + controlledBy(past) + `}, stringData: {password: hunter2}}`)[0]
	r := l.runner(atFault(func() { l.await("the Secret to go", func() bool { return l.find("Secret", "generated") == nil }) }))

	result := r.Run(t.Context(), deletion("ConfigMap", "plain", brief))

	assert.Assert(t, result.Backup != nil)
	assert.Check(t, is.Contains(result.Backup.Reason, "generated"))
	finding, err := r.Restore(t.Context(), result.UID)
	assert.NilError(t, err)
	assert.Equal(t, finding.Action, backup.Restored, finding.Notes)
	assert.DeepEqual(t, l.find("Secret", "generated").Object["data"], before.Object["data"])
}

func TestSiblingDoesNotSucceedAPatchedObject(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	const twin = "{apiVersion: v1, kind: ConfigMap, metadata: {generateName: shard-, labels: {app: web}}, data: {a: b}}\n---\n"
	name := l.apply(twin + twin)[0].GetName()
	options := atFault(func() {
		assert.Check(t, l.client.Typed.CoreV1().ConfigMaps(l.namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
	})
	options.Injectors = []injectors.Injector{planned(experiments.Repair, only(l.setField("ConfigMap", name, "c", "data", "a")))}

	result := l.runner(options).Run(t.Context(), fault("Custom", nil, brief))

	assert.Equal(t, result.Verdict, reports.Failed, "%+v", result.Timeline)
}
