package backup_test

import (
	"slices"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
)

func TestPlanRightsFollowWhatBecomesOfEachObject(t *testing.T) {
	t.Parallel()
	s := newSite(t, settings)
	item := func(apiVersion, kind, name string, fate change.Fate) change.Item {
		return change.Item{Object: cluster.Ref{APIVersion: apiVersion, Kind: kind, Namespace: s.namespace, Name: name}.Stub(), Fate: fate}
	}
	service := s.create(`{apiVersion: v1, kind: Service, metadata: {name: web, %s}, spec: {clusterIP: None}}`, ownedBy(s.get("cm", "settings")))
	plan := change.Plan{{Action: injectors.Delete, Target: change.Item{Object: service, Fate: change.Restore}, Cascade: []change.Item{
		item("v1", "Endpoints", "web", change.Rebuilt),
		item("apps/v1", "ControllerRevision", "first", change.History),
		item("rbac.authorization.k8s.io/v1", "Role", "reader", change.Restore),
		item("v1", "Secret", "shared", change.Survives),
	}}}

	rights, notes := backup.PlanRights(t.Context(), s.admin, plan, new(cluster.RefOf(s.get("cm", "settings"))))

	var got []string
	for _, right := range rights {
		assert.Equal(t, right.Namespace, s.namespace)
		// Every kind in a cascade is both listed and watched.
		if right.Verb != "watch" {
			got = append(got, right.String())
		}
	}
	const roles = "roles.rbac.authorization.k8s.io"
	assert.DeepEqual(t, slices.Compact(slices.Sorted(slices.Values(got))), []string{
		"create " + roles, "create secrets", "create services", "delete " + roles + " reader", "delete services web", "escalate " + roles,
		"get configmaps settings", "get controllerrevisions.apps", "get endpoints web", "get " + roles + " reader", "get secrets shared", "get services web",
		"list controllerrevisions.apps", "list rolebindings.rbac.authorization.k8s.io", "list " + roles, "list secrets", "list services",
		"patch configmaps settings", "patch " + roles + " reader", "patch secrets shared", "patch services web",
		"update " + roles + " reader", "update secrets shared", "update services web",
	})
	assert.Equal(t, len(notes), 0)
}

func TestPlanRightsOutliveADeletedNamespace(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	plan := change.Plan{{Action: injectors.Delete, Target: change.Item{Object: s.get("namespace", s.namespace), Fate: change.Restore}}}
	inside, outside := cluster.Right{Namespace: s.namespace, Resource: "pods", Verb: "get"}, cluster.Right{Namespace: "other", Resource: "pods", Verb: "get"}

	rights, _ := backup.PlanRights(t.Context(), s.admin, plan, nil, inside, outside)

	assert.DeepEqual(t, rights[:2], []cluster.Right{{Resource: "pods", Verb: "get"}, outside})
	assert.Check(t, slices.Contains(rights, cluster.Right{Resource: "configmaps", Verb: "list"}))
}
