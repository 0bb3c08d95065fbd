package sandboxtest

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"gotest.tools/v3/assert"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MutateConfigMaps serves a webhook until the test ends. In these operations, it sets data.mode
// to "mutated" in every ConfigMap whose label mutated-by has the webhook's name.
func MutateConfigMaps(t testing.TB, name, operations string) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) != nil {
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(`[{"op":"add","path":"/data/mode","value":"mutated"}]`),
		}
		// This fails only if the API server has given up on the request.
		_ = json.NewEncoder(w).Encode(review)
	}))
	t.Cleanup(server.Close)
	bundle := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	Apply(t, "", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: %[1]s}, webhooks: [{
  name: mutate.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %[2]q, caBundle: %[3]s},
  objectSelector: {matchLabels: {mutated-by: %[1]s}}, rules: [{operations: [%[4]s], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}]}]}`,
		name, server.URL, base64.StdEncoding.EncodeToString(bundle), operations))
	client := Client(t, Shared(t).Config())
	t.Cleanup(func() {
		assert.Check(t, client.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete(context.Background(), name, metav1.DeleteOptions{}))
	})
	probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"mutated-by": name}}, Data: map[string]string{"mode": "fast"}}
	Await(t, "the webhook is in force", func() bool {
		stored, err := client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Create(t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && stored.Data["mode"] == "mutated"
	})
}
