package controller_test

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/incluster/manifests"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// deleteSiblingOfASecret starts the run x, which deletes a ConfigMap whose owner also owns a Secret.
func (l *lab) deleteSiblingOfASecret() {
	l.Helper()
	l.configMaps("owner")
	owned := []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "owner", UID: l.find("ConfigMap", "owner").GetUID(), Controller: new(true)}}
	_, err := l.typed.CoreV1().ConfigMaps(l.namespace).Create(l.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a", OwnerReferences: owned}}, metav1.CreateOptions{})
	assert.NilError(l, err)
	_, err = l.typed.CoreV1().Secrets(l.namespace).Create(l.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "credentials", OwnerReferences: owned}, StringData: map[string]string{"password": "original"}}, metav1.CreateOptions{})
	assert.NilError(l, err)
	l.create(api.ExperimentKind, "x", lasting("a"))
	l.awaitGone("ConfigMap", "a")
}

func (l *lab) changePassword() {
	l.Helper()
	_, err := l.typed.CoreV1().Secrets(l.namespace).Patch(l.Context(), "credentials", types.MergePatchType, []byte(`{"stringData": {"password": "regenerated"}}`), metav1.PatchOptions{})
	assert.NilError(l, err)
}

// assertBackupKept also deletes the run x, and then follows its advice.
func (l *lab) assertBackupKept() {
	l.Helper()
	status := l.awaitPhase(api.ExperimentKind, "x", api.Finished)
	command := "operator-chaos restore " + status.UID
	assert.Equal(l, status.Report().ExitCode(reports.Degraded), reports.ExitIncomplete)
	assert.Check(l, is.Equal(status.Results[0].Backup.Command, command))
	assert.Check(l, meta.IsStatusConditionFalse(status.Conditions, api.PassedCondition))
	assert.Check(l, meta.IsStatusConditionFalse(status.Conditions, api.RevertedCondition))
	assert.Check(l, is.Regexp("credentials has other data.*"+command, status.Problem()))
	l.awaitEvent("RevertIncomplete")

	assert.NilError(l, l.objects(api.ExperimentKind).Delete(l.Context(), "x", metav1.DeleteOptions{}))
	l.awaitGone("ChaosExperiment", "x")
	r, err := runner.New(l.config, runner.Options{})
	assert.NilError(l, err)
	_, err = r.Restore(l.Context(), status.UID)
	assert.NilError(l, err)
	secret, err := l.typed.CoreV1().Secrets(l.namespace).Get(l.Context(), "credentials", metav1.GetOptions{})
	assert.NilError(l, err)
	assert.Equal(l, string(secret.Data["password"]), "original")
}

func TestARunWhoseBackupIsKeptFinishesAndSaysSo(t *testing.T) {
	l := newLab(t)
	l.deleteSiblingOfASecret()
	l.changePassword()
	assert.NilError(t, api.Abort(t.Context(), l.objects(api.ExperimentKind), "x", "enough"))
	judged := awaitStatus(l, api.ExperimentKind, "x", func(s api.RunStatus) bool { return s.Verdict != "" })
	assert.Check(t, is.Equal(judged.Phase, api.Finished), "there is nothing to try again")
	l.assertBackupKept()
}

func TestABackupIsKeptAfterARestart(t *testing.T) {
	t.Parallel()
	s := sandboxtest.Start(t, manifests.ApplyWithoutPod)
	kubeconfig := sandboxtest.Kubeconfig(t, installedIdentity(t, s.Config()), "default")
	byController, byHand := labIn(t, s.Config(), ""), labIn(t, s.Config(), "")
	first, _ := startProcess(t, kubeconfig)
	byController.deleteSiblingOfASecret()
	byHand.deleteSiblingOfASecret()
	assert.NilError(t, first.Process.Kill())
	byController.changePassword()
	byHand.changePassword()
	r, err := runner.New(s.Config(), runner.Options{})
	assert.NilError(t, err)
	_, err = r.Destroy(t.Context(), byHand.awaitPhase(api.ExperimentKind, "x", api.Running).UID, runner.DestroyOptions{})
	assert.NilError(t, err)

	startProcess(t, kubeconfig)
	byController.assertBackupKept()
	byHand.assertBackupKept()
}
