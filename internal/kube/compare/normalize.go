package compare

import (
	"maps"
	"regexp"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// ProbeAnnotation is what a diagnosis puts on an owner. Operators may copy it to the owner's dependents.
const ProbeAnnotation = "chaos.operatorchaos.io/diagnose"

// volatileAnnotations record an object's past, which a recreated object does not have.
var volatileAnnotations = []string{
	ProbeAnnotation,
	corev1.LastAppliedConfigAnnotation,
	corev1.EndpointsLastChangeTriggerTime,
	"deployment.kubernetes.io/revision",
	"deployment.kubernetes.io/revision-history",
	"deployment.kubernetes.io/desired-replicas",
	"deployment.kubernetes.io/max-replicas",
	"deprecated.daemonset.template.generation",
	"kubernetes.io/change-cause",
	"kubectl.kubernetes.io/restartedAt",
}

// timeFormats matches RFC 3339 with or without its separators, Go's own format, the formats of HTTP and of date(1), and Unix times from 2001 on.
var timeFormats = regexp.MustCompile(`^(\d{4}-\d\d-\d\d[T _]\d\d:?\d\d[\d:.,+ -]*[A-Z]{0,5}( m=[+-][\d.]+)?|20\d\d[01]\d[0-3]\d[T_-]?[0-2]\d[0-5]\d[0-5]\dZ?|[A-Z][a-z]{2},? [\w ]{6,12} \d\d:\d\d:\d\d[\w +-]{0,12}|[12]\d{9}(\d{3}){0,3}(\.\d+)?)$`)

// IsTime reports whether a text is only a point in time. Such an annotation says when it was written, and so differs each time.
func IsTime(text string) bool {
	if !timeFormats.MatchString(text) {
		return false
	}
	// One or two GiB, in bytes, have as many digits as a Unix time.
	number, err := strconv.ParseUint(text, 10, 32)
	return err != nil || number%(1<<20) != 0
}

// normalized returns a copy without the ignored paths, and without what differs on a correct recreation.
func normalized(object *unstructured.Unstructured, ignore []fieldpath.Path) *unstructured.Unstructured {
	result := without(object, ignore)
	dropVolatileMetadata(result.Object)
	dropFromTemplates(result.Object["spec"])
	// Once its last key is ignored, the data is the same as no data.
	dropIfEmpty(result, "data")
	dropIfEmpty(result, "binaryData")
	kinds.Normalize(result)
	return result
}

// dropVolatileMetadata takes an object or a template. A time may be there in one version only, since some are written only on an update.
func dropVolatileMetadata(object map[string]any) {
	metadata, _ := object["metadata"].(map[string]any)
	annotations, isMap := metadata["annotations"].(map[string]any)
	maps.DeleteFunc(annotations, func(key string, value any) bool {
		text, _ := value.(string)
		return slices.Contains(volatileAnnotations, key) || IsTime(text)
	})
	if isMap && len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	// A label's value is often an id of ten digits, so its key has to say that it is a time too. The label itself must stay.
	labels, _ := metadata["labels"].(map[string]any)
	for key, value := range labels {
		if text, _ := value.(string); timeKeys.MatchString(key) && IsTime(text) {
			labels[key] = "(a time)"
		}
	}
}

var timeKeys = regexp.MustCompile(`(?i:time|date|stamp|created|updated|modified|[-_.]at$)|At$`)

// dropFromTemplates reaches templates at any depth, such as the pod template in a CronJob's job template.
func dropFromTemplates(value any) {
	switch value := value.(type) {
	case map[string]any:
		dropVolatileMetadata(value)
		dropIfEmpty(&unstructured.Unstructured{Object: value}, "metadata")
		for _, field := range value {
			dropFromTemplates(field)
		}
	case []any:
		for _, entry := range value {
			dropFromTemplates(entry)
		}
	}
}

func without(object *unstructured.Unstructured, ignore []fieldpath.Path) *unstructured.Unstructured {
	result := object.DeepCopy()
	for _, path := range ignore {
		path.Remove(result.Object)
	}
	return result
}

// anonymize replaces each object's own uid and name wherever they appear in it. For example, a Job's
// selector holds its uid, and a Pod's hostname may hold its name.
func anonymize(before, after *unstructured.Unstructured) {
	owners := slices.Concat(before.GetOwnerReferences(), after.GetOwnerReferences())
	renamed := before.GetName() != after.GetName()
	for _, object := range []*unstructured.Unstructured{before, after} {
		identities := map[string]string{string(object.GetUID()): "(its uid)"}
		for _, owner := range owners {
			identities[string(owner.UID)] = "(its owner's uid)"
		}
		if renamed {
			identities[object.GetName()] = "(its name)"
		}
		delete(identities, "")
		substitute(object.Object, identities)
	}
}

func dropIfEmpty(object *unstructured.Unstructured, path ...string) {
	value, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	if fields, isMap := value.(map[string]any); isMap && len(fields) == 0 {
		unstructured.RemoveNestedField(object.Object, path...)
	}
}

func drop(parent any, keys ...string) {
	fields, _ := parent.(map[string]any)
	for _, key := range keys {
		delete(fields, key)
	}
}

func substitute(value any, replacements map[string]string) any {
	switch value := value.(type) {
	case string:
		if replacement, found := replacements[value]; found {
			return replacement
		}
	case map[string]any:
		for key, field := range value {
			value[key] = substitute(field, replacements)
		}
	case []any:
		for i, item := range value {
			value[i] = substitute(item, replacements)
		}
	}
	return value
}
