package kinds

import (
	"fmt"
	"maps"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// PrepareRestore returns a copy of a stored object that the API server accepts as a new one.
// If the kind has a status subresource, the status is left out, since it takes a write of its own.
func PrepareRestore(stored *unstructured.Unstructured, statusSubresource bool) *unstructured.Unstructured {
	object := stored.DeepCopy()
	drop(object.Object["metadata"], "uid", "resourceVersion", "generation", "creationTimestamp",
		"deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "selfLink")
	if statusSubresource {
		delete(object.Object, "status")
	}
	if rule := Of(object).prepareRestore; rule != nil {
		rule(object)
	}
	return object
}

func preparePod(pod *unstructured.Unstructured) { drop(pod.Object["spec"], "ephemeralContainers") }

func prepareJob(job *unstructured.Unstructured) {
	if manual, _, _ := unstructured.NestedBool(job.Object, "spec", "manualSelector"); manual {
		return
	}
	drop(job.Object["spec"], "selector")
	if template, _, _ := unstructured.NestedStringMap(job.Object, "spec", "template", "metadata", "labels"); maps.Equal(template, job.GetLabels()) {
		// The server gives a Job with no labels those of its template, including the new uid.
		job.SetLabels(nil)
	}
	for _, label := range []string{batchv1.ControllerUidLabel, "controller-uid"} {
		unstructured.RemoveNestedField(job.Object, "metadata", "labels", label)
		unstructured.RemoveNestedField(job.Object, "spec", "template", "metadata", "labels", label)
	}
}

// allocation is an address or port that the server assigned, and may since have given to another object.
type allocation struct {
	// mention is how the server's error refers to it, and name is how we do.
	mention, name string
	parent        map[string]any
	keys          []string
}

// release removes the value from its object, and reports whether it was there.
func (a allocation) release() bool {
	before := len(a.parent)
	drop(a.parent, a.keys...)
	return len(a.parent) < before
}

func serviceAllocations(service map[string]any) (all []allocation) {
	spec := child(service, "spec")
	if spec["clusterIP"] != corev1.ClusterIPNone {
		all = append(all, allocation{"spec.clusterIP", "cluster IP", spec, []string{"clusterIP", "clusterIPs"}})
	}
	all = append(all, allocation{"healthCheckNodePort", "health check node port", spec, []string{"healthCheckNodePort"}})
	for i, entry := range entries(spec, "ports") {
		port, _ := entry.(map[string]any)
		all = append(all, allocation{fmt.Sprintf("spec.ports[%d].nodePort", i), "node port", port, []string{"nodePort"}})
	}
	return all
}

func allocations(object *unstructured.Unstructured) []allocation {
	if rule := Of(object).allocations; rule != nil {
		return rule(object.Object)
	}
	return nil
}

// Allocated returns the addresses and ports that the server assigned to the object, by their field.
func Allocated(object *unstructured.Unstructured) map[string]string {
	values := map[string]string{}
	for _, allocated := range allocations(object) {
		if value := allocated.parent[allocated.keys[0]]; value != nil {
			values[allocated.mention] = fmt.Sprint(value)
		}
	}
	return values
}

// ReleaseAll removes from the object every address and port that the server assigned.
func ReleaseAll(object *unstructured.Unstructured) {
	for _, allocated := range allocations(object) {
		allocated.release()
	}
}

// ReleaseTaken removes from the object the address or port that the server rejected as taken, and
// returns its name. It returns "" if the error is about something else.
func ReleaseTaken(object *unstructured.Unstructured, rejection error) string {
	// A taken health check port is reported as an internal error that names no field.
	message := strings.ReplaceAll(fmt.Sprint(rejection), "HealthCheck NodePort", "healthCheckNodePort")
	if !apierrors.IsInvalid(rejection) && !strings.Contains(message, "healthCheckNodePort") {
		return ""
	}
	for _, allocated := range allocations(object) {
		if strings.Contains(message, allocated.mention) && allocated.release() {
			return allocated.name
		}
	}
	return ""
}

// Need is a right in the restored object's namespace. With no Name, it is for every object of the kind.
type Need struct {
	Verb string
	Kind Kind
	Name string
}

// RestoreNeeds returns the rights on other objects that it takes to write this one back. The note
// warns of a right that allows much more than that.
func RestoreNeeds(object *unstructured.Unstructured) (needs []Need, note string) {
	if rule := Of(object).restoreNeeds; rule != nil {
		return rule(object)
	}
	return nil, ""
}

// The bindings show whether the caller's own rights come from the Role. The server checks a create
// for escalation without the object's name, so that right cannot be limited to one Role.
func roleNeeds(*unstructured.Unstructured) ([]Need, string) {
	return []Need{{"list", RoleBinding, ""}, {"escalate", Role, ""}}, ""
}

func clusterRoleNeeds(role *unstructured.Unstructured) ([]Need, string) {
	needs := []Need{{"list", RoleBinding, ""}, {"list", ClusterRoleBinding, ""}, {"escalate", ClusterRole, role.GetName()}}
	return needs, "putting the ClusterRole " + role.GetName() + " back takes the right to escalate it, with which its holder can add any rule to it"
}

func roleBindingNeeds(binding *unstructured.Unstructured) ([]Need, string) {
	role, _, _ := unstructured.NestedStringMap(binding.Object, "roleRef")
	switch {
	case role["name"] == "":
		return nil, ""
	case role["kind"] == Role.Name:
		return []Need{{"bind", Role, role["name"]}}, ""
	}
	return []Need{{"bind", ClusterRole, role["name"]}}, "putting the " + binding.GetKind() + " back takes the right to bind the ClusterRole " + role["name"] + ", with which its holder can grant that role to anyone"
}
