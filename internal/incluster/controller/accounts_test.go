package controller_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/incluster/accountpolicy"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/incluster/manifests"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
)

const mayNotAct = "you may not act as"

func coreRule(verb, resource string, names ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{resource}, Verbs: []string{verb}, ResourceNames: names}
}

// author returns the lab as a new ServiceAccount sees it, which has the ClusterRole and the rules.
func (l *lab) author(name, clusterRole string, rules ...rbacv1.PolicyRule) *lab {
	l.Helper()
	_, err := l.typed.RbacV1().RoleBindings(l.namespace).Create(l.Context(), &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-" + clusterRole}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: name}},
	}, metav1.CreateOptions{})
	assert.NilError(l, err)
	author := *l
	author.config = l.account(name, append(rules, coreRule("list", "configmaps"))...)
	sandboxtest.Eventually(l, func() error {
		_, err := author.objects(api.ScanKind).List(l.Context(), metav1.ListOptions{})
		return err
	})
	return &author
}

// awaitPolicy waits until the API server has loaded the policy. The lab must be an author's with no right on accounts.
func (l *lab) awaitPolicy() {
	l.Helper()
	scan, err := api.New(api.ScanKind, experiments.Metadata{Name: "probe"}, api.ScanSpec{Kind: "Nothing"})
	assert.NilError(l, err)
	l.await("the admission policy", func() bool {
		_, err := l.objects(api.ScanKind).Create(l.Context(), scan, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
}

func (l *lab) tryPatch(kind api.Kind, name, patch string) error {
	_, err := l.objects(kind).Patch(l.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// pausesAs is the spec of a Workflow that acts as the first account, with a step for each of the others at the deepest level.
func pausesAs(first string, others ...string) string {
	steps := "{name: rest, pause: 1ms}"
	for i, account := range others {
		action := []string{"scan: {kind: Nothing", "statusCheck: {checks: [{type: ready}]", "experiment: {injection: {type: Nothing}"}[i%3]
		steps += fmt.Sprintf(", {name: s%d, %s, serviceAccountName: %s}}", i, action, account)
	}
	for level := range api.MaxDepth - 1 {
		steps = fmt.Sprintf("{name: g%d, %s: [%s]}", level, []string{"serial", "parallel"}[level%2], steps)
	}
	return fmt.Sprintf("serviceAccountName: %s, steps: [%s]", first, steps)
}

func TestAnAuthorMustBeAbleToActAsTheAccount(t *testing.T) {
	l := newLab(t)
	const editor, idle = "operator-chaos-editor", `schedule: "@daily", suspend: true, `
	five := []string{"chaos", "b", "c", "d", "e"}
	authors := map[string]*lab{
		"editor":       l.author("editor", editor),
		"user":         l.author("user", editor, coreRule("use", "serviceaccounts", "chaos")),
		"impersonator": l.author("impersonator", editor, coreRule("impersonate", "serviceaccounts", "chaos")),
		"minter":       l.author("minter", editor, coreRule("create", "serviceaccounts/token", append(five, "f")...)),
		"deployer":     l.author("deployer", editor, coreRule("create", "pods")),
		"any-user":     l.author("any-user", editor, coreRule("use", "serviceaccounts")),
	}
	authors["editor"].awaitPolicy()
	for i, c := range []struct {
		author  string
		kind    api.Kind
		spec    string
		allowed bool
	}{
		{"editor", api.ExperimentKind, lasting("a"), false},
		{"editor", api.ScanKind, "kind: Nothing", false},
		{"editor", api.ScanKind, `kind: Nothing, serviceAccountName: ""`, false},
		{"editor", api.StatusCheckKind, "serviceAccountName: chaos, " + canaryCheck, false},
		{"editor", api.WorkflowKind, pausesAs("chaos"), false},
		{"editor", api.RemoteClusterKind, "serviceAccountName: chaos, kubeconfigSecret: {name: far}", false},
		{"editor", api.ScheduleKind, idle + "experiment: {" + lasting("a") + "}", false},
		{"editor", api.ScheduleKind, idle + "scan: {kind: Nothing, serviceAccountName: chaos}", false},
		{"editor", api.ScheduleKind, idle + "workflow: {" + pausesAs("editor", "chaos") + "}", false},
		{"editor", api.WorkflowKind, pausesAs("editor", "editor", "chaos"), false},
		{"editor", api.WorkflowKind, pausesAs("editor", "editor", "editor", "chaos"), false},
		{"editor", api.WorkflowKind, pausesAs("editor", "editor", "editor", "editor"), true},
		{"user", api.ExperimentKind, lasting("a"), true},
		{"user", api.ExperimentKind, as("deployer", lasting("a")), false},
		{"user", api.ScheduleKind, idle + "scan: {kind: Nothing, serviceAccountName: chaos}", true},
		{"user", api.ScheduleKind, idle + "workflow: {" + pausesAs("chaos", "user") + "}", true},
		{"impersonator", api.ExperimentKind, lasting("a"), true},
		{"impersonator", api.ScanKind, "kind: Nothing", false},
		{"minter", api.WorkflowKind, pausesAs("chaos", strings.Fields(strings.Repeat("b c d e ", 22))...), true},
		{"minter", api.WorkflowKind, pausesAs("chaos", "b", "c", "d", "other"), false},
		{"minter", api.WorkflowKind, pausesAs("chaos", "b", "c", "d", "e", "other"), false},
		{"deployer", api.WorkflowKind, pausesAs("other", five...), true},
		{"any-user", api.WorkflowKind, pausesAs("other", five...), true},
	} {
		_, err := authors[c.author].tryCreate(c.kind, fmt.Sprint("x", i), c.spec)
		if c.allowed {
			assert.Check(t, err, "case %d", i)
		} else {
			assert.Check(t, apierrors.IsForbidden(err) && strings.Contains(err.Error(), mayNotAct), "case %d: %v", i, err)
		}
	}
}

// The admission policy reads only these fields, so no other spelling may name an account.
func TestAStepNamesItsAccountInOneWayOnly(t *testing.T) {
	l := newLab(t)
	editor := l.author("editor", "operator-chaos-editor")
	l.configMaps("canary")
	const checks = "checks: [{type: resourceExists, kind: ConfigMap, name: canary}]"
	for i, step := range []string{
		"statusCheck: {" + checks + ", ServiceAccountName: chaos}",
		"statusCheck: {" + checks + `, "<<": {serviceAccountName: chaos}}`,
		"StatusCheck: {" + checks + ", serviceAccountName: chaos}",
	} {
		name := fmt.Sprint("x", i)
		editor.create(api.WorkflowKind, name, "serviceAccountName: editor, steps: [{name: a, serial: [{name: b, "+step+"}]}]")
		l.awaitVerdict(api.WorkflowKind, name, reports.Refused)
	}
}

func TestEditAndAdminNeedNothingMore(t *testing.T) {
	l := newLab(t)
	for _, role := range []string{"edit", "admin"} {
		l.configMaps(role)
		l.author(role, role)
		l.author(role+"-author", role).create(api.ExperimentKind, role, as(role, deletion("ConfigMap", role, "1s")))
		assert.Equal(t, l.awaitVerdict(api.ExperimentKind, role, reports.Failed).Results[0].Revert, reports.Restored)
	}
}

func TestAnEditorMayStopButNotChangeWhatOthersWrote(t *testing.T) {
	l := newLab(t)
	editor := l.author("editor", "operator-chaos-editor")
	editor.awaitPolicy()
	l.create(api.ScheduleKind, "s", `schedule: "@daily", timeZone: UTC, experiment: {`+lasting("a")+"}")
	for _, spec := range []string{`{"experiment": {"injection": {"parameters": {"name": "b"}}}}`, `{"suspend": true, "schedule": "@hourly"}`, `{"timeZone": null}`} {
		assert.Check(t, is.ErrorContains(editor.tryPatch(api.ScheduleKind, "s", `{"spec": `+spec+`}`), mayNotAct), spec)
	}
	for _, patch := range []string{`{"spec": {"suspend": true}}`, `{"spec": {"suspend": false}}`, `{"metadata": {"labels": {"team": "a"}}}`} {
		assert.Check(t, editor.tryPatch(api.ScheduleKind, "s", patch))
	}
	l.create(api.WorkflowKind, "w", "steps: [{name: a, pause: 1h}]")
	l.awaitPhase(api.WorkflowKind, "w", api.Running)
	assert.NilError(t, api.Abort(t.Context(), editor.objects(api.WorkflowKind), "w", "enough"))
	l.awaitVerdict(api.WorkflowKind, "w", reports.Inconclusive)
}

func (l *lab) awaitNotReady(kind api.Kind, name, words string) (message string) {
	l.Helper()
	awaitStatus(l, kind, name, func(s struct{ Conditions []metav1.Condition }) bool {
		if meta.IsStatusConditionFalse(s.Conditions, api.ReadyCondition) {
			message = s.Conditions[0].Message
		}
		return strings.Contains(message, words)
	})
	return message
}

func TestWhatThePolicyHasNotCheckedDoesNotRun(t *testing.T) {
	t.Parallel()
	s := sandboxtest.Start(t, manifests.ApplyWithoutPod)
	l := labIn(t, s.Config(), "")
	editor, bindings := l.author("editor", "operator-chaos-editor"), l.typed.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()
	const pause = "serviceAccountName: chaos, steps: [{name: a, pause: 1ms}]"

	stop := startController(t, s.Config(), options())
	_, err := bindings.Patch(t.Context(), accountpolicy.Name, types.MergePatchType, []byte(`{"spec": {"validationActions": ["Warn"]}}`), metav1.PatchOptions{})
	assert.Check(t, err)
	l.create(api.WorkflowKind, "weakened", pause)
	assert.Check(t, is.Contains(l.awaitVerdict(api.WorkflowKind, "weakened", reports.Refused).Message, "differs"))
	assert.NilError(t, bindings.Delete(t.Context(), accountpolicy.Name, metav1.DeleteOptions{}))
	l.create(api.WorkflowKind, "absent", pause)
	assert.Check(t, is.Regexp("manifests --crds.*--allow-any-account", l.awaitVerdict(api.WorkflowKind, "absent", reports.Refused).Message))
	stop()

	trusting := options()
	trusting.AllowAnyAccount = true
	stop = startController(t, s.Config(), trusting)
	l.create(api.WorkflowKind, "trusted", pause)
	l.awaitVerdict(api.WorkflowKind, "trusted", reports.Skipped)
	stop()

	// These are stored before the upgrade.
	l.create(api.ScheduleKind, "old", `schedule: "@every 1s", workflow: {`+pause+"}")
	l.create(api.RemoteClusterKind, "old", "serviceAccountName: chaos, kubeconfigSecret: {name: far}")
	l.create(api.WorkflowKind, "old", pause)
	stored := l.find("Workflow", "old").GetCreationTimestamp()
	l.await("the next second", func() bool { return time.Since(stored.Time) > time.Second })
	assert.NilError(t, manifests.ApplyWithoutPod(t.Context(), s.Config()))
	editor.awaitPolicy()
	startController(t, s.Config(), options())
	assert.Check(t, is.Contains(l.awaitVerdict(api.WorkflowKind, "old", reports.Refused).Message, "create it again"))
	for _, kind := range []api.Kind{api.RemoteClusterKind, api.ScheduleKind} {
		advice := regexp.MustCompile(`--overwrite (\S+)=(\S+)`).FindStringSubmatch(l.awaitNotReady(kind, "old", "kubectl annotate"))
		approval := fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, advice[1], advice[2])
		assert.Check(t, is.ErrorContains(editor.tryPatch(kind, "old", approval), mayNotAct))
		assert.Check(t, is.Len(l.runsOf(api.WorkflowKind, "old"), 0))
		assert.NilError(t, l.tryPatch(kind, "old", approval))
	}
	l.awaitNotReady(api.RemoteClusterKind, "old", `secrets "far" not found`)
	awaitStatus(l, api.ScheduleKind, "old", func(s api.ScheduleStatus) bool { return s.LastVerdict == reports.Skipped })
}
