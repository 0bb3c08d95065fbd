package cases

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/testing/sandboxtest"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

func (s *site) deployment(name, metadata string) {
	s.create(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, %[2]s},
  spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {%[3]s}}}}`, name, metadata, podSpec)
	sandboxtest.Await(s, "its pod exists", func() bool { return len(s.pods()) == 1 })
}

func (s *site) pods() (names []string) {
	pods, err := s.objects("Pod").List(s.Context(), metav1.ListOptions{})
	assert.NilError(s, err)
	for _, pod := range pods.Items {
		names = append(names, pod.GetName())
	}
	return names
}

func TestNamespaceAdminRunsTheUsualExperimentsWithNoFlag(t *testing.T) {
	all := map[string]func(*site){}
	for name, e := range map[string]experiments.Experiment{
		"a Service":    deleting("Service", "db", brief),
		"a Secret":     fault("SecretDeletion", brief, "name", "credentials"),
		"a Deployment": deleting("Deployment", "db", brief),
		"a drift":      fault("ConfigDrift", brief, "name", "settings", "key", "mode"),
		"a label":      fault("LabelStomping", brief, "apiVersion", "v1", "kind", "ConfigMap", "name", "settings", "labelKey", "app"),
		"an orphan":    fault("OwnerRefOrphan", brief, "apiVersion", "v1", "kind", "ConfigMap", "name", "settings"),
		"a finalizer":  fault("FinalizerBlock", brief, "apiVersion", "v1", "kind", "ConfigMap", "name", "settings", "delete", "true"),
		"scaling":      fault("DeploymentScaleZero", brief, "name", "db"),
	} {
		all[name] = func(s *site) {
			owned := ownedBy(s.configMap("owner", ""))
			s.service("db", owned)
			s.secret("credentials", "original", owned)
			s.configMap("settings", "labels: {app: db}, "+owned)
			s.deployment("db", owned)
			s.actAsNamespaceAdmin()
			s.destroy(s.hold(e), backup.Restored)
			s.assertNoBackup()
		}
	}
	each(t, all)
}

func TestKindsThatTheCallerMayNotList(t *testing.T) {
	each(t, map[string]func(*site){
		"outlive their owner, while the dependents that it sees are deleted": func(s *site) {
			owner := ownedBy(s.configMap("owner", ""))
			child := s.secret("child", "original", owner)
			reports := []string{"of-owner", "of-child"}
			s.create(`{apiVersion: example.com/v1, kind: Report, metadata: {name: %s, %s}}`, reports[0], owner)
			s.create(`{apiVersion: example.com/v1, kind: Report, metadata: {name: %s, %s}}`, reports[1], ownedBy(child))
			s.actAsNamespaceAdmin()
			uid := s.hold(deleting("ConfigMap", "owner", brief))
			s.untilGone("ConfigMap", "owner")
			s.untilGone("Secret", "child")
			s.destroy(uid, backup.Restored)
			s.assertOwner("Secret", "child", "ConfigMap", "owner")
			for _, name := range reports {
				// With no owner reference left, garbage collection cannot take it later either.
				assert.Check(s, is.Nil(s.field("Report", name, "metadata", "ownerReferences")))
			}
		},
		"leave the verdict on a sound operator as it is": func(s *site) {
			s.deployment("web", "")
			before := s.pods()
			s.actAsNamespaceAdmin()
			s.atFault(func() {
				s.untilGone("Deployment", "web")
				s.deployment("web", "")
			})
			s.assertResult(s.run(deleting("Deployment", "web", ample)), reports.Resilient, reports.NotNeeded)
			assert.Assert(s, s.pods()[0] != before[0])
		},
		"refuse the deletion of a custom resource, which could well own them": func(s *site) {
			s.create(database)
			deletion := deleting("Database", "db", brief)
			preflight, err := s.runner().Preflight(s.Context(), []experiments.Experiment{deletion})
			assert.NilError(s, err)
			s.actAsNamespaceAdmin(rule("example.com", "databases", "*"))
			s.assertRefused(deletion, "cannot be listed: reports.example.com, servicemonitors.example.com, volumesnapshots.snapshot.storage.k8s.io (--allow-risk unlisted-dependents")
			s.assertAllowed(deletion, experiments.UnlistedDependents)
			s.caller = sandboxtest.Confined(s, s.namespace, preflight.Roles[0].Rules...)
			s.assertAllowed(deletion)
		},
	})
}

func TestTenantsJournalDoesNotBorrowTheRightsOfWhoeverCleans(t *testing.T) {
	// asAdministrator ends a tenant's fault with the rights of the whole cluster.
	asAdministrator := func(s *site, e experiments.Experiment, prepare func()) (uid string) {
		administrator := s.caller
		s.actAsNamespaceAdmin()
		uid = s.hold(e)
		prepare()
		s.caller = administrator
		return uid
	}
	each(t, map[string]func(*site){
		"what all its possible authors may do is done": func(s *site) {
			s.configMap("settings", "")
			s.destroy(asAdministrator(s, deleting("ConfigMap", "settings", brief), func() {}), backup.Restored)
		},
		"what one of them may not do needs the flag": func(s *site) {
			s.configMap("settings", "")
			uid := asAdministrator(s, deleting("ConfigMap", "settings", brief), func() { sandboxtest.Confined(s, s.namespace, rule("", "secrets", "create")) })
			finding := s.destroy(uid, backup.Incomplete)
			assert.Check(s, finding.Untrusted && s.find("ConfigMap", "settings") == nil)
			assert.Check(s, is.Contains(strings.Join(finding.Notes, " "), "would create configmaps, which the User"))
			s.options.BackupNamespace = s.namespace
			s.destroy(uid, backup.Restored)
		},
		"so does anything that grants rights": func(s *site) {
			s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: readers}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: reader}]}`)
			assert.Check(s, s.destroy(asAdministrator(s, deleting("RoleBinding", "readers", brief), func() {}), backup.Incomplete).Untrusted)
			assert.Assert(s, s.find("RoleBinding", "readers") == nil)
		},
	})
}

func TestJournalInATenantsNamespaceHoldsNothingFromAnother(t *testing.T) {
	t.Parallel()
	s, other := newSite(t), newSite(t)
	platform := s.create(`{apiVersion: example.com/v1, kind: Platform, metadata: {name: shared-%s}}`, s.namespace)
	s.service("db", ownedBy(platform))
	other.secret("credentials", "original", ownedBy(platform))
	s.actAsNamespaceAdmin()
	reader := s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: all-%s}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}`, s.namespace)
	s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s}, roleRef: {kind: ClusterRole, name: %[1]s}, subjects: [{kind: User, name: %s}]}`,
		reader.GetName(), s.caller.Impersonate.UserName)
	sandboxtest.Await(t, "the binding takes effect", func() bool {
		_, err := sandboxtest.Client(t, s.caller).CoreV1().Secrets(other.namespace).List(t.Context(), metav1.ListOptions{})
		return err == nil
	})
	uid := s.hold(deleting("Service", "db", brief))
	other.remove("Secret", "credentials")
	s.destroy(uid, backup.Restored)
	s.assertNoBackup()
}

func TestConfinedCallerCleansUpUnderAClusterScopedOwner(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.service("db", ownedBy(s.create(`{apiVersion: example.com/v1, kind: Platform, metadata: {name: %s}}`, s.namespace)))
	s.actAsNamespaceAdmin()
	cleaner := s.runner()
	s.options.Diagnose = true
	s.atFault(func() {
		// To `clean`, a run whose Lease has expired is dead.
		assert.Equal(t, sandboxtest.ExpireLeases(t, s.namespace), 1)
		survey, err := cleaner.Clean(t.Context())
		assert.NilError(t, err)
		assert.Equal(t, survey.Findings[0].Action, backup.Restored, "%+v", survey)
	})
	s.run(deleting("Service", "db", ample))
	s.assertOwner("Service", "db", "Platform", s.namespace)
}

func TestFaultInAClusterScopedObjectIsFoundFromItsExperimentsNamespace(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s}, roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: %[1]s}]}`, s.namespace)
	revoke := fault("RBACRevoke", ample, "bindingType", "ClusterRoleBinding", "bindingName", s.namespace)
	sandboxtest.Await(t, "the binding takes effect", func() bool {
		r := s.runner().With(runner.Options{Namespace: s.namespace, DryRun: true})
		return r.Run(t.Context(), revoke).Verdict == reports.Skipped
	})
	uid := s.hold(revoke)

	survey, err := s.runner().Journals(t.Context())
	assert.NilError(t, err)
	assert.Assert(t, len(survey.Findings) == 1 && survey.Findings[0].UID == uid, "%+v", survey)
	newSite(t).assertNoBackup()
	s.destroy(uid, backup.Restored)
}
