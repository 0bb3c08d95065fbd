package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"

// Selection picks objects of one resource.
type Selection struct {
	Resource  Resource
	Namespace string
	// Name, Labels and Fields narrow the request. Only List and ListMeta support Fields.
	Name, Labels, Fields string
	// Keep, if set, filters the objects that the server returns.
	Keep func(*unstructured.Unstructured) bool
	// StartEmpty makes a Mirror skip its first list. Use it when only objects that are created later matter.
	StartEmpty bool
	// Seed, if set, is an object that the caller has just read. A Mirror starts from it, unless it has changed since.
	Seed *unstructured.Unstructured
	// Optional makes a Mirror rely on the watch alone once it has started. If that watch is not allowed, the Set is left out.
	Optional bool
}

// Meta is the part of an object's metadata that identifies the object, its version and its owners.
type Meta struct {
	Namespace string                  `json:"namespace"`
	Name      string                  `json:"name"`
	UID       types.UID               `json:"uid"`
	Version   string                  `json:"resourceVersion"`
	Owners    []metav1.OwnerReference `json:"ownerReferences"`
	// An Ownership leaves out the annotations, and the labels of an object that has an owner.
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

// List returns the selected objects. It decodes them one at a time, so only those that it keeps use memory.
func (c *Client) List(ctx context.Context, selection Selection) ([]*unstructured.Unstructured, error) {
	objects, _, err := c.list(ctx, selection)
	return objects, err
}

func (c *Client) list(ctx context.Context, selection Selection) (objects []*unstructured.Unstructured, version string, err error) {
	keep := func(object *unstructured.Unstructured) {
		if selection.Keep == nil || selection.Keep(object) {
			objects = append(objects, object)
		}
	}
	if selection.Name != "" {
		object, err := c.find(ctx, selection.Resource, selection.Namespace, selection.Name)
		if object == nil {
			return nil, "", err
		}
		keep(object)
		return objects, object.GetResourceVersion(), nil
	}
	version, err = Call(ctx, func(ctx context.Context) (string, error) {
		objects = nil
		return c.stream(ctx, selection, "application/json", func(decoder *json.Decoder) error {
			var raw json.RawMessage
			if err := decoder.Decode(&raw); err != nil {
				return err
			}
			object := &unstructured.Unstructured{}
			if err := utiljson.Unmarshal(raw, &object.Object); err != nil {
				return err
			}
			object.SetGroupVersionKind(selection.Resource.GroupVersion().WithKind(selection.Resource.Kind))
			keep(object)
			return nil
		})
	})
	return objects, version, err
}

// ListMeta returns the Meta of each selected object that keep accepts, and the list's resourceVersion.
func (c *Client) ListMeta(ctx context.Context, selection Selection, keep func(Meta) bool) (kept []Meta, version string, err error) {
	version, err = Call(ctx, func(ctx context.Context) (string, error) {
		kept = nil
		return c.stream(ctx, selection, metadataOnly, func(decoder *json.Decoder) error {
			var item struct{ Metadata Meta }
			err := decoder.Decode(&item)
			if err == nil && keep(item.Metadata) {
				kept = append(kept, item.Metadata)
			}
			return err
		})
	})
	return kept, version, err
}

// stream decodes a list as it arrives, in one request. Paging would limit memory
// too, but the number of requests would grow with the namespace.
func (c *Client) stream(ctx context.Context, selection Selection, accept string, item func(*json.Decoder) error) (string, error) {
	resource := selection.Resource
	prefix := path.Join("/apis", resource.Group, resource.Version)
	if resource.Group == "" {
		prefix = path.Join("/api", resource.Version)
	}
	namespace := resource.scope(selection.Namespace)
	request := c.raw.Get().AbsPath(prefix).NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource).SetHeader("Accept", accept)
	if selection.Labels != "" {
		request.Param("labelSelector", selection.Labels)
	}
	if selection.Fields != "" {
		request.Param("fieldSelector", selection.Fields)
	}
	body, err := request.Stream(ctx)
	if err != nil {
		return "", err
	}
	defer body.Close()
	version, err := decodeList(body, item)
	if err != nil {
		return "", Transient(fmt.Errorf("reading the list of %s: %w", resource.GroupResource(), err))
	}
	return version, nil
}

func decodeList(body io.Reader, item func(*json.Decoder) error) (string, error) {
	var list metav1.ListMeta
	decoder := json.NewDecoder(body)
	if _, err := decoder.Token(); err != nil {
		return "", err
	}
	for decoder.More() {
		key, err := decoder.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = decoder.Decode(&list)
		case key == "items":
			err = decodeItems(decoder, item)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return "", err
		}
	}
	// A list that was cut short lacks its closing brace.
	_, err := decoder.Token()
	return list.ResourceVersion, err
}

func decodeItems(decoder *json.Decoder, item func(*json.Decoder) error) error {
	if opening, err := decoder.Token(); err != nil || opening == nil {
		return err
	}
	for decoder.More() {
		if err := item(decoder); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}
