package sweep

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"k8s.io/client-go/kubernetes"
)

// snapshot holds a line of JSON for each object. It uses none of the product's code, and ignores only the fields that no client can set.
type snapshot map[string]string

type stored struct {
	fields   map[string]any
	metadata map[string]any
}

func list(t testing.TB, client kubernetes.Interface, path, selector string) []stored {
	t.Helper()
	body, err := client.CoreV1().RESTClient().Get().AbsPath(path).Param("labelSelector", selector).SetHeader("Accept", "application/json").DoRaw(t.Context())
	assert.NilError(t, err)
	var listed struct{ Items []map[string]any }
	assert.NilError(t, json.Unmarshal(body, &listed))
	var objects []stored
	for _, item := range listed.Items {
		objects = append(objects, stored{item, item["metadata"].(map[string]any)})
	}
	return objects
}

func takeSnapshot(t testing.TB, client kubernetes.Interface, namespace string, resources []string) snapshot {
	t.Helper()
	objects, names := map[string]stored{}, map[any]string{}
	for _, resource := range resources {
		prefix := "/api/v1"
		if resource == "databases" {
			prefix = "/apis/example.com/v1"
		}
		for _, object := range list(t, client, prefix+"/namespaces/"+namespace+"/"+resource, "") {
			if strings.HasPrefix(object.metadata["name"].(string), "chaos-backup-") {
				continue
			}
			name := fmt.Sprint(resource, "/", object.metadata["name"])
			objects[name], names[object.metadata["uid"]] = object, name
		}
	}
	taken := snapshot{}
	for name, object := range objects {
		for _, field := range []string{"uid", "resourceVersion", "creationTimestamp"} {
			delete(object.metadata, field)
		}
		// An owner's uid counts as the object that has it now, so a stale one shows. Their order means nothing.
		owners, _ := object.metadata["ownerReferences"].([]any)
		for _, owner := range owners {
			owner.(map[string]any)["uid"] = names[owner.(map[string]any)["uid"]]
		}
		slices.SortFunc(owners, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		object.metadata["managedFields"] = managers(object.metadata)
		taken[name] = encode(t, object.fields)
	}
	return taken
}

// managers returns who manages which fields, apart from owner references, which go by uid.
func managers(metadata map[string]any) map[string]any {
	byName := map[string]any{}
	entries, _ := metadata["managedFields"].([]any)
	for _, listed := range entries {
		entry := listed.(map[string]any)
		fields := entry["fieldsV1"].(map[string]any)
		own, _ := fields["f:metadata"].(map[string]any)
		if delete(own, "f:ownerReferences"); len(own) == 0 {
			delete(fields, "f:metadata")
		}
		if len(fields) > 0 {
			byName[fmt.Sprint(entry["manager"], "/", entry["operation"], "/", entry["subresource"])] = fields
		}
	}
	return byName
}

func encode(t testing.TB, fields map[string]any) string {
	encoded, err := json.Marshal(fields)
	assert.NilError(t, err)
	if len(encoded) > 10_000 {
		return fmt.Sprintf("%d bytes, %x, ending in %s", len(encoded), sha256.Sum256(encoded), encoded[len(encoded)-500:])
	}
	return string(encoded)
}

// leftovers names the Secrets and Leases of operator-chaos that match the selector.
func leftovers(t testing.TB, client kubernetes.Interface, selector string) (names []string) {
	t.Helper()
	for _, path := range []string{"/api/v1/secrets", "/apis/coordination.k8s.io/v1/leases"} {
		for _, object := range list(t, client, path, strings.TrimSuffix("app.kubernetes.io/managed-by=operator-chaos,"+selector, ",")) {
			names = append(names, object.metadata["name"].(string))
		}
	}
	return names
}
