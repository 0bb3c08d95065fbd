package lab

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/certmanager"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
)

const labSource = "the lab"

// plan holds the project's manifests, changed to what the lab installs. Making it needs no cluster.
type plan struct {
	manifests []project.Object
	workload  *workload
	// customGroups are the API groups of the project's own CRDs.
	customGroups []string
	// webhookServices are the Services through which the operator's webhooks are called.
	webhookServices []types.NamespacedName
	// usedKinds are the kinds of the manifests and the samples.
	usedKinds       sets.Set[schema.GroupKind]
	authority       *certmanager.Authority
	usesCertManager bool

	note func(format string, args ...any)
}

func newPlan(p *project.Project, note func(string, ...any)) (*plan, error) {
	authority, err := certmanager.NewAuthority()
	if err != nil {
		return nil, err
	}
	plan := &plan{authority: authority, note: note, usedKinds: sets.New[schema.GroupKind]()}
	for _, manifest := range p.Manifests {
		plan.add(manifest.Copy())
	}
	if len(plan.customGroups) == 0 { // The operator installs its CRDs itself.
		for _, sample := range p.Samples {
			plan.customGroups = append(plan.customGroups, sample.Resource.GroupVersionKind().Group)
		}
	}
	if err := plan.chooseWorkload(p.Command); err != nil {
		return nil, err
	}
	objects := slices.Clone(plan.manifests)
	for _, sample := range p.Samples {
		objects = append(objects, sample.Objects()...)
	}
	for _, object := range objects {
		plan.usedKinds.Insert(object.GroupVersionKind().GroupKind())
	}
	plan.addCertManager()
	if err := plan.connectWebhooks(); err != nil {
		return nil, err
	}
	return plan, plan.addServingSecrets()
}

func (p *plan) add(manifest project.Object) {
	if manifest.GroupVersionKind().Group == "apiregistration.k8s.io" {
		// An API that is registered and down would stop garbage collection and the deletion of namespaces.
		p.note("skipped %s, because the lab does not run aggregated APIs", manifest)
		return
	}
	if kinds.CustomResourceDefinition.Is(manifest.Unstructured) {
		p.customGroups = append(p.customGroups, schema.ParseGroupResource(manifest.GetName()).Group)
	}
	p.manifests = append(p.manifests, manifest)
}

func (p *plan) has(kind kinds.Kind, name types.NamespacedName) bool {
	return slices.ContainsFunc(p.manifests, func(manifest project.Object) bool {
		return kind.Is(manifest.Unstructured) && manifest.GetName() == name.Name && (name.Namespace == "" || namespaceOf(manifest) == name.Namespace)
	})
}

func (p *plan) chooseWorkload(command []string) error {
	candidates, err := workloadsIn(p.manifests, command, p.customGroups)
	if err != nil {
		return err
	}
	if len(candidates) == 0 {
		p.note("the manifests have no Deployment, so the operator runs as an administrator, and a missing RBAC rule will not show")
		var added []project.Object
		p.workload, added, err = inventWorkload()
		p.manifests = append(p.manifests, added...)
		return err
	}
	p.workload = candidates[0]
	if len(candidates) > 1 {
		p.note("of %d workloads, %s is taken to be the operator; the pods of the others are only simulated", len(candidates), p.workload.Title())
	}
	var others []string
	for _, container := range slices.Concat(p.workload.template.Spec.InitContainers, p.workload.template.Spec.Containers) {
		if container.Name != p.workload.container.Name {
			others = append(others, container.Name)
		}
	}
	if len(others) > 0 {
		p.note("the operator runs as the container %s; these containers of its pod do not run: %s", p.workload.container.Name, strings.Join(others, ", "))
	}
	// There is one process, so there is one pod.
	return unstructured.SetNestedField(p.workload.Object.Object, int64(1), "spec", "replicas")
}

// addCertManager adds cert-manager's CRDs if the project holds its objects, or if the operator has the right to create some.
func (p *plan) addCertManager() {
	p.usesCertManager = slices.ContainsFunc(p.usedKinds.UnsortedList(), func(kind schema.GroupKind) bool { return kind.Group == certmanager.Group }) ||
		slices.ContainsFunc(allOf[rbacv1.ClusterRole](p.manifests, kinds.Role, kinds.ClusterRole), func(role *rbacv1.ClusterRole) bool {
			return namesGroup(role, certmanager.Group)
		})
	for _, crd := range certmanager.CRDs() {
		if p.usesCertManager && !p.has(kinds.CustomResourceDefinition, types.NamespacedName{Name: crd.GetName()}) {
			p.manifests = append(p.manifests, project.Object{Unstructured: crd, Source: labSource})
		}
	}
}
