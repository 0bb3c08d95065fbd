package compare

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// echoedPatch is how the API server quotes a whole object that it cannot decode once it is patched.
var echoedPatch = regexp.MustCompile(`(patch: Invalid value): "(?:[^"\\]|\\.)*"`)

// Scrub hides a Secret's values in a text, such as a webhook's answer to a write of that Secret.
func Scrub(text string, object *unstructured.Unstructured) string {
	if !kinds.Secret.Is(object) {
		return text
	}
	var forms []string
	unstored, _, _ := unstructured.NestedStringMap(object.Object, "stringData")
	for _, value := range slices.Concat(lastApplied(object), slices.Collect(maps.Values(secretValues(object))), slices.Collect(maps.Values(unstored))) {
		// Hiding a value of one or two letters would garble every word. A value longer than the text cannot be in it.
		if size := len(strings.TrimSpace(value)); size > 2 && size <= len(text) {
			forms = append(append(forms, base64.StdEncoding.EncodeToString([]byte(value))), quotings(value, strings.TrimSpace(value))...)
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, hidden)
	}
	return strings.NewReplacer(pairs...).Replace(echoedPatch.ReplaceAllString(text, "$1"))
}

// lastApplied returns the values in kubectl's annotation, which the Secret itself may no longer hold.
func lastApplied(secret *unstructured.Unstructured) (values []string) {
	var applied corev1.Secret
	// An annotation that does not decode holds no copy of the Secret.
	_ = json.Unmarshal([]byte(secret.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied)
	for _, value := range applied.Data {
		values = append(values, string(value))
	}
	return slices.AppendSeq(values, maps.Values(applied.StringData))
}

// quotings adds the escaped forms of the texts. A value can be quoted up to three times: in kubectl's
// annotation, in the object's JSON, and in an error message.
func quotings(texts ...string) []string {
	for range 3 {
		for _, text := range texts {
			inJSON, _ := json.Marshal(text)
			for _, quoted := range []string{strconv.Quote(text), string(inJSON), string(encode(text))} {
				texts = append(texts, quoted[1:len(quoted)-1])
			}
		}
		slices.Sort(texts)
		texts = slices.Compact(texts)
	}
	return texts
}
