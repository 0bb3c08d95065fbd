package lab

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
)

// workload is the Deployment or StatefulSet that describes the operator. It is installed like any other, so its pod
// exists on a simulated node, and the local process plays the part of one of that pod's containers.
type workload struct {
	project.Object
	template  corev1.PodTemplateSpec
	container corev1.Container
	// isInvented is true if the manifests have none.
	isInvented bool
}

func (w *workload) namespace() string { return namespaceOf(w.Object) }

func (w *workload) account() string {
	return cmp.Or(w.template.Spec.ServiceAccountName, w.template.Spec.DeprecatedServiceAccount, "default")
}

func (w *workload) user() string { return cluster.AccountUser(w.namespace(), w.account()) }

func namespaceOf(object project.Object) string {
	return cmp.Or(object.GetNamespace(), metav1.NamespaceDefault)
}

// typed converts a manifest to its Go type.
func typed[T any](object project.Object) (*T, error) {
	result := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, result); err != nil {
		return nil, fail(BadManifest, "%s is not valid: %v", object, err)
	}
	return result, nil
}

// allOf returns the manifests of some kinds as a Go type. It leaves out invalid ones, which the API server will report.
func allOf[T any](manifests []project.Object, of ...kinds.Kind) (all []*T) {
	for _, manifest := range manifests {
		if slices.ContainsFunc(of, func(kind kinds.Kind) bool { return kind.Is(manifest.Unstructured) }) {
			if object, err := typed[T](manifest); err == nil {
				all = append(all, object)
			}
		}
	}
	return all
}

// labObject turns an object that the lab adds into a manifest.
func labObject(kind kinds.Kind, object runtime.Object) (project.Object, error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	manifest := project.Object{Unstructured: &unstructured.Unstructured{Object: fields}, Source: labSource}
	manifest.SetAPIVersion(kind.APIVersion)
	manifest.SetKind(kind.Name)
	return manifest, err
}

// workloadsIn returns the candidates for the operator's workload, the likeliest first.
func workloadsIn(manifests []project.Object, command []string, customGroups []string) ([]*workload, error) {
	program := builtProgram
	if len(command) > 0 {
		program = strings.TrimSuffix(filepath.Base(command[0]), ".exe")
	}
	var found []*workload
	for _, manifest := range manifests {
		if !kinds.Deployment.Is(manifest.Unstructured) && !kinds.StatefulSet.Is(manifest.Unstructured) {
			continue
		}
		// A StatefulSet has its template in the same place.
		deployment, err := typed[appsv1.Deployment](manifest)
		if err != nil {
			return nil, err
		}
		template := deployment.Spec.Template
		if len(template.Spec.Containers) == 0 {
			return nil, fail(BadManifest, "%s has no containers", manifest)
		}
		container := slices.MaxFunc(template.Spec.Containers, func(a, b corev1.Container) int {
			return containerScore(template, a, program) - containerScore(template, b, program)
		})
		found = append(found, &workload{Object: manifest, template: template, container: container})
	}
	score := func(w *workload) int {
		return points(8, isGranted(manifests, w, customGroups)) + points(4, runs(w.container, program)) +
			points(2, w.container.Name == builtProgram) + points(1, !strings.Contains(w.GetName(), "webhook"))
	}
	slices.SortStableFunc(found, func(a, b *workload) int { return score(b) - score(a) })
	return found, nil
}

func containerScore(template corev1.PodTemplateSpec, container corev1.Container, program string) int {
	return points(8, runs(container, program)) + points(4, template.Annotations["kubectl.kubernetes.io/default-container"] == container.Name) +
		points(2, container.Name == builtProgram) + points(1, !strings.Contains(container.Name, "proxy"))
}

func points(count int, earned bool) int {
	if earned {
		return count
	}
	return 0
}

// runs reports whether the container, its command or its image has the program's name.
func runs(container corev1.Container, program string) bool {
	image, _, _ := strings.Cut(path.Base(container.Image), ":")
	return container.Name == program || image == program || len(container.Command) > 0 && path.Base(container.Command[0]) == program
}

// isGranted reports whether the workload's ServiceAccount has a role that covers one of the API groups.
func isGranted(manifests []project.Object, w *workload, groups []string) bool {
	roles := allOf[rbacv1.ClusterRole](manifests, kinds.Role, kinds.ClusterRole)
	for _, binding := range allOf[rbacv1.RoleBinding](manifests, kinds.RoleBinding, kinds.ClusterRoleBinding) {
		isBound := slices.ContainsFunc(binding.Subjects, func(s rbacv1.Subject) bool { return s.Kind == rbacv1.ServiceAccountKind && s.Name == w.account() })
		if isBound && slices.ContainsFunc(roles, func(role *rbacv1.ClusterRole) bool {
			return role.Name == binding.RoleRef.Name && namesGroup(role, groups...)
		}) {
			return true
		}
	}
	return false
}

func namesGroup(role *rbacv1.ClusterRole, groups ...string) bool {
	return slices.ContainsFunc(role.Rules, func(rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(rule.APIGroups, func(group string) bool { return slices.Contains(groups, group) })
	})
}

// inventWorkload describes an operator that has no Deployment, and makes it an administrator.
func inventWorkload() (*workload, []project.Object, error) {
	const name = "operator-under-test"
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}
	labels := map[string]string{"app.kubernetes.io/name": name}
	container := corev1.Container{Name: builtProgram, Image: name}
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{ServiceAccountName: name, Containers: []corev1.Container{container}},
	}
	deployment, deploymentErr := labObject(kinds.Deployment, &appsv1.Deployment{
		ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: template},
	})
	account, accountErr := labObject(kinds.ServiceAccount, &corev1.ServiceAccount{ObjectMeta: meta})
	binding, bindingErr := labObject(kinds.ClusterRoleBinding, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		RoleRef:    rbacv1.RoleRef{Kind: kinds.ClusterRole.Name, Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: meta.Namespace, Name: name}},
	})
	w := &workload{Object: deployment, template: template, container: container, isInvented: true}
	return w, []project.Object{account, binding, deployment}, cmp.Or(deploymentErr, accountErr, bindingErr)
}
