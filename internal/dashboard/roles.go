package dashboard

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
)

// roles holds the suggested viewer and editor Roles, as YAML.
type roles struct {
	Namespace string `json:"namespace"`
	Viewer    string `json:"viewer"`
	Editor    string `json:"editor"`
}

func (r *request) roles() (roles, error) {
	var resources []string
	for _, kind := range collections {
		resources = append(resources, kind.Resource().Resource)
	}
	slices.Sort(resources)
	role := func(name string, verbs []string, more ...rbacv1.PolicyRule) string {
		content, _ := yaml.Marshal(rbacv1.Role{ // Marshalling a Role cannot fail.
			TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "Role"},
			ObjectMeta: metav1.ObjectMeta{Namespace: r.namespaceOrDefault(), Name: name},
			Rules:      append([]rbacv1.PolicyRule{{APIGroups: []string{api.Group}, Resources: resources, Verbs: verbs}}, more...),
		})
		return string(content)
	}
	return roles{
		Namespace: r.namespaceOrDefault(),
		Viewer:    role("chaos-viewer", []string{"get", "list", "watch"}),
		// The admission policy accepts use as well, but a dry run needs impersonate to act as the run would.
		Editor: role("chaos-editor", []string{"get", "list", "watch", "create", "patch"},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"serviceaccounts"}, Verbs: []string{"get", "list"}},
			rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"serviceaccounts"}, ResourceNames: []string{"chaos"}, Verbs: []string{"impersonate"}}),
	}, nil
}
