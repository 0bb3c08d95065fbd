package trace

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Redactor replaces a Secret's values with salted digests, which still show whether a value changed.
// The salt is never stored, so nobody can test a guess against a trace.
type Redactor struct{ salt []byte }

// NewRedactor returns the Redactor for one trace.
func NewRedactor() Redactor { return Redactor{[]byte(rand.Text())} }

// Redact changes the event in place, but none of the objects that it points to.
func (r Redactor) Redact(event *Event) {
	var versions []Version
	changes := event.Amended
	switch {
	case event.Watching != nil:
		versions = event.Watching.First.Objects
	case event.Observed != nil:
		versions = event.Observed.Objects
	case event.Baseline != nil:
		changes = event.Baseline.Changes
	case event.Member != nil:
		event.Member = &Member{r.object(event.Member.Object), event.Member.Gone}
	case event.Following != nil:
		event.Following = new(event.Following.With(event.Following.Objects))
		for i, object := range event.Following.Objects {
			event.Following.Objects[i] = r.object(object)
		}
	case event.Expected != nil:
		event.Expected = &endstate.Reference{Objects: slices.Clone(event.Expected.Objects)}
		for i, expected := range event.Expected.Objects {
			event.Expected.Objects[i].Object = r.object(expected.Object)
		}
	}
	for i, c := range changes {
		// A plugin's parameters may be secret too. What is only nearby is not judged, and may be anyone's.
		c.Parameters, c.Family = nil, slices.DeleteFunc(slices.Clone(c.Family), func(item change.Item) bool { return !item.IsJudged() })
		changes[i] = c.Transformed(r.object)
	}
	for i := range versions {
		versions[i].Object = r.object(versions[i].Object)
	}
}

func (r Redactor) object(object *unstructured.Unstructured) *unstructured.Unstructured {
	if object == nil || !kinds.Secret.Is(object) {
		return object
	}
	object = object.DeepCopy()
	// Deployment tools copy a Secret's data into its annotations.
	for _, path := range [][]string{{"data"}, {"stringData"}, {"metadata", "annotations"}} {
		field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
		values, _ := field.(map[string]any)
		for key, value := range values {
			text, _ := value.(string)
			digest := r.digest(text)
			values[key] = digest
			if len(path) > 1 && compare.IsTime(text) {
				// It still has to look like a time, which comparisons pass over.
				number, _ := strconv.ParseUint(digest[:7], 16, 32)
				values[key] = time.Unix(int64(number), 0).UTC().Format(time.RFC3339)
			}
		}
	}
	return object
}

// digest keeps all that a comparison asks of a value: whether it is empty, a certificate, or another PEM block.
func (r Redactor) digest(value string) string {
	if value == "" {
		return ""
	}
	mac := hmac.New(sha256.New, r.salt)
	mac.Write([]byte(value))
	plain, _ := base64.StdEncoding.DecodeString(value)
	block, _ := pem.Decode(plain)
	if block == nil {
		return hex.EncodeToString(mac.Sum(nil))
	}
	if block.Type != "CERTIFICATE" {
		block.Type = "OTHER"
	}
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: mac.Sum(nil)}))
}
