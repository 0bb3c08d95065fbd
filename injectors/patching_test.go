package injectors_test

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors/internal/labtest"
	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
	"github.com/operator-chaos/operator-chaos/reports"
)

const plainConfigMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {a: "1"}}`

// drifts are the patches that the reference operator repairs.
var drifts = map[string]struct {
	faultType, kind, name string
	parameters            []string
	// path is where the result's diff shows it.
	path string
}{
	"a field by path":      {"CRDMutation", "Service", "web", []string{"path", "spec.ports[name=http].port", "value", "81"}, "spec.ports"},
	"a field under spec":   {"CRDMutation", "Service", "web", []string{"field", "selector", "value", `{"app": "other"}`}, "spec.selector.app"},
	"a removed field":      {"CRDMutation", "ConfigMap", "web-config", []string{"path", "data.port", "value", "null"}, "data.port"},
	"an overwritten label": {"LabelStomping", "Service", "web", []string{"labelKey", "app.kubernetes.io/name"}, "metadata.labels"},
	"a deleted label":      {"LabelStomping", "Service", "web", []string{"labelKey", "app.kubernetes.io/name", "action", "delete"}, "metadata.labels"},
	"the owner":            {"OwnerRefOrphan", "ConfigMap", "web-config", nil, "metadata.ownerReferences"},
	"replicas":             {"DeploymentScaleZero", "Deployment", "web", nil, "spec.replicas"},
	"a command":            {"CrashLoopInject", "Deployment", "web", nil, ""},
	"an image":             {"ImageCorrupt", "Deployment", "web", nil, ""},
}

func TestDriftIsRepairedOrElseReverted(t *testing.T) {
	for name, c := range drifts {
		parameters := append([]string{"name", c.name}, c.parameters...)
		if c.kind != "Deployment" {
			parameters = append(parameters, "kind", c.kind)
		}
		try := func(t *testing.T, bugs []refoperator.Bug, run func(*labtest.Lab)) {
			l, spec := newLab(t), refoperator.Spec{Bugs: bugs}
			if c.kind == "Deployment" {
				spec.Replicas = new(int32(1))
			}
			l.Deploy(spec)
			before := content(l.Find(c.kind, c.name))
			run(l)
			assert.DeepEqual(t, content(l.Find(c.kind, c.name)), before)
		}
		t.Run(name+" repaired", func(t *testing.T) {
			try(t, nil, func(l *labtest.Lab) {
				assert.Equal(t, l.Expect(fault(c.faultType, ample, parameters...), reports.Resilient).Revert, reports.NotNeeded)
			})
		})
		t.Run(name+" left", func(t *testing.T) {
			try(t, noRepair, func(l *labtest.Lab) {
				if c.path == "" {
					// With no node, no container runs.
					l.ExpectReason(fault(c.faultType, brief, parameters...), reports.Inconclusive, "not shown to take effect")
					return
				}
				result := l.Expect(fault(c.faultType, brief, parameters...), reports.Failed, reports.NotRepaired)
				assert.Check(t, is.Contains(result.Violations[0].Diff[0].Path, c.path))
			})
		})
	}
}

func content(object *unstructured.Unstructured) []any {
	return []any{object.Object["spec"], object.Object["data"], object.GetLabels(), object.GetOwnerReferences(), object.GetFinalizers()}
}

func TestPatchWithNoEffectSaysWhy(t *testing.T) {
	l := newLab(t)
	l.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: plain, labels: {a: b}, finalizers: [example.com/theirs]}, data: {a: "1"}}`)
	l.Apply(deployment(0))
	onConfigMap := func(faultType string, parameters ...string) experiments.Experiment {
		return fault(faultType, ample, append(parameters, "kind", "ConfigMap", "name", "plain")...)
	}
	for reason, e := range map[string]experiments.Experiment{
		"rejected the write":            onConfigMap("CRDMutation", "path", "data.a", "value", "2"),
		"would store":                   onConfigMap("CRDMutation", "field", "unknown"),
		"has no data.b to remove":       onConfigMap("CRDMutation", "path", "data.b", "value", "null"),
		`"finalizers" has no such item`: onConfigMap("CRDMutation", "path", "metadata.finalizers[3]"),
		"plain already has that value":  onConfigMap("LabelStomping", "labelKey", "a", "newValue", "b"),
		"has no label c":                onConfigMap("LabelStomping", "labelKey", "c", "action", "delete"),
		"has no owner reference":        onConfigMap("OwnerRefOrphan"),
		"already has the finalizer":     onConfigMap("FinalizerBlock", "finalizer", "example.com/theirs", "delete", "true"),
		"already has that value":        fault("DeploymentScaleZero", ample, "name", "plain"),
		"one of: side, main, setup":     fault("CrashLoopInject", ample, "name", "plain", "containerName", "mian"),
		"has made no pod":               fault("ImageCorrupt", brief, "name", "plain"),
	} {
		l.ExpectReason(e, reports.Inconclusive, reason)
	}
	assert.DeepEqual(t, l.Find("ConfigMap", "plain").GetFinalizers(), []string{"example.com/theirs"})
}

func TestDeploymentWithNoOwnerIsHeldAtZero(t *testing.T) {
	l := newLab(t)
	before := l.Apply(deployment(2))
	awaitPods(l, 2)
	l.During(func() { awaitPods(l, 0) })

	l.Expect(fault("DeploymentScaleZero", ample, "name", "plain"), reports.Resilient)

	assert.DeepEqual(t, l.Find("Deployment", "plain").Object["spec"], before.Object["spec"])
}

func TestContainerFaultIsShownByTheRightContainer(t *testing.T) {
	const crashed, unpulled = `{"terminated": {"exitCode": 128}}`, `{"waiting": {"reason": "ErrImagePull"}}`
	for name, c := range map[string]struct{ faultType, asked, section, reported, state, reason string }{
		"kubectl's default": {"CrashLoopInject", "", "containerStatuses", "main", crashed, ""},
		"an init container": {"ImageCorrupt", "setup", "initContainerStatuses", "setup", unpulled, ""},
		"another container": {"CrashLoopInject", "", "containerStatuses", "side", crashed, "no container has crashed"},
		"another symptom":   {"ImageCorrupt", "side", "containerStatuses", "side", crashed, "no container has failed to pull"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			before := l.Apply(deployment(1))
			awaitPods(l, 1)
			l.Progress = func(message string) {
				if message == "waiting for the fault to take effect" {
					for _, pod := range awaitPods(l, 2) {
						setStatus(l, pod.Name, fmt.Sprintf(`{%q: [{"name": %q, "state": %s}]}`, c.section, c.reported, c.state))
					}
				}
			}

			if c.reason == "" {
				l.Expect(fault(c.faultType, ample, "name", "plain", "containerName", c.asked), reports.Resilient)
			} else {
				l.ExpectReason(fault(c.faultType, 3*brief, "name", "plain", "containerName", c.asked), reports.Inconclusive, c.reason)
			}

			assert.DeepEqual(t, l.Find("Deployment", "plain").Object["spec"], before.Object["spec"])
		})
	}
}

func TestFinalizerBlock(t *testing.T) {
	for typed, deletes := range map[string]bool{"off": false, "True": true} {
		t.Run(fmt.Sprint("delete=", typed), func(t *testing.T) {
			l := newLab(t)
			before := l.Apply(plainConfigMap)
			l.During(func() {
				held := l.Find("ConfigMap", "plain")
				assert.DeepEqual(t, held.GetFinalizers(), []string{"chaos.operatorchaos.io/finalizer-block"})
				assert.Equal(t, held.GetDeletionTimestamp() != nil, deletes)
			})

			l.Expect(fault("FinalizerBlock", ample, "kind", "cm", "name", "plain", "delete", typed), reports.Resilient)

			assert.DeepEqual(t, content(l.Find("ConfigMap", "plain")), content(before))
		})
	}
}

func TestRejectedMutationOfASecretQuotesNoValue(t *testing.T) {
	l := newLab(t)
	l.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: plain}, data: {a: YQ==, other: c3dvcmRmaXNo}}`)
	for _, value := range []string{"hunter2!", `{"nested": "hunter2"}`, "20250607"} {
		reason := l.Expect(fault("CRDMutation", ample, "kind", "Secret", "name", "plain", "path", "data.a", "value", value), reports.Inconclusive).Reason

		assert.Check(t, is.Contains(reason, "so there was no fault"))
		for _, secret := range []string{"hunter2", "20250607", "c3dvcmRmaXNo"} {
			assert.Check(t, !strings.Contains(reason, secret), reason)
		}
	}
}

func TestRejectedMutationOfASecretQuotesNothingThatWasApplied(t *testing.T) {
	l := newLab(t)
	l.Apply(`{apiVersion: v1, kind: Secret, stringData: {key: "current\npassphrase"},
  metadata: {name: plain, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"key":"current\npassphrase","old":"former"}}'}}}`)
	for _, path := range []string{"data.key", "metadata.labels"} {
		reason := l.Expect(fault("CRDMutation", ample, "kind", "Secret", "name", "plain", "path", path, "value", "not base64!"), reports.Inconclusive).Reason

		assert.Check(t, is.Contains(reason, "so there was no fault"))
		assert.Check(t, !strings.Contains(reason, "passphrase") && !strings.Contains(reason, "former"), reason)
	}
}

func TestLeaderThatTakesItsLeaseBackHasRepairedIt(t *testing.T) {
	l := newLab(t)
	lead(l, func() string { return "bare_1" })
	l.Expect(fault("CRDMutation", ample, "kind", "Lease", "name", "leader", "field", "holderIdentity"), reports.Resilient)
}
