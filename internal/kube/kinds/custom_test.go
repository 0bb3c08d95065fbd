package kinds_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

func TestKindsThatStandForOutsideData(t *testing.T) {
	for text, standsFor := range map[string]string{
		`apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot`:                                                    "a snapshot",
		`apiVersion: objectbucket.io/v1alpha1, kind: ObjectBucketClaim`:                                                   "a bucket",
		`apiVersion: objectstorage.k8s.io/v1alpha1, kind: BucketClaim`:                                                    "a bucket",
		`apiVersion: cluster.x-k8s.io/v1beta1, kind: Cluster`:                                                             "a cluster or its machines",
		`apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachine`:                                           "a cluster or its machines",
		`apiVersion: s3.aws.upbound.io/v1beta1, kind: Bucket, spec: {forProvider: {}}`:                                    "a resource that Crossplane manages",
		`apiVersion: example.com/v1, kind: Store, spec: {crossplane: {compositionRef: {name: a}}}`:                        "the resources that Crossplane has composed",
		`apiVersion: rds.services.k8s.aws/v1alpha1, kind: DBInstance`:                                                     "a cloud resource",
		`apiVersion: argoproj.io/v1, kind: Application, metadata: {finalizers: [resources-finalizer.argocd.argoproj.io]}`: "everything that it has deployed",

		`apiVersion: argoproj.io/v1, kind: Application`:                                 "",
		`apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshotClass`:             "",
		`apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate`: "",
		`apiVersion: notazure.com/v1, kind: Cluster`:                                    "",
		`apiVersion: v1, kind: PersistentVolumeClaim`:                                   "",
	} {
		reason, _, _ := strings.Cut(kinds.ExternalData(object(t, "{"+text+"}")), ",")
		assert.Check(t, is.Equal(strings.TrimPrefix(reason, "stands for "), standsFor), text)
	}
}

func TestOneTimeStepsAreKnownByTheirNames(t *testing.T) {
	database := object(t, `{apiVersion: example.com/v1, kind: Database, status: {
  seeded: true, initialized: false, pendingMigrations: 0, imported: [], clusterID: a, replicas: 3, valid: true, storage: {phase: Provisioned, size: 1Gi},
  conditions: [{type: Bootstrapped, status: "True"}, {type: Migrated, status: "False"}, {type: Ready, status: "True"}]}}`)
	assert.DeepEqual(t, slices.Sorted(maps.Keys(kinds.OneTimeSteps(database))),
		[]string{"status.clusterID", "status.conditions[type=Bootstrapped]", "status.seeded", "status.storage.phase"})

	pod := object(t, `{apiVersion: v1, kind: Pod, status: {conditions: [{type: Initialized, status: "True"}]}}`)
	assert.Check(t, is.Len(kinds.OneTimeSteps(pod), 0))
}

func TestARestoredStatusIsAsCurrentAsItWas(t *testing.T) {
	stored := object(t, `{apiVersion: example.com/v1, kind: Database, metadata: {generation: 7},
  status: {observedGeneration: 7, conditions: [{type: Ready, observedGeneration: 6}]}}`)
	assert.DeepEqual(t, kinds.RestoredStatus(stored, 1),
		map[string]any{"observedGeneration": int64(1), "conditions": []any{map[string]any{"type": "Ready", "observedGeneration": int64(0)}}})
}
