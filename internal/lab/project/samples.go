package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

// Sample is a custom resource, with the objects that have to exist before it.
type Sample struct {
	Resource Object
	Needs    []Object
}

// Objects returns the sample's objects in the order in which to create them.
func (s Sample) Objects() []Object { return append(slices.Clone(s.Needs), s.Resource) }

// PlaceOf returns the namespace for one of the sample's objects, in a copy that has the given namespace.
func (s Sample) PlaceOf(object Object, namespace string) string {
	if written := object.GetNamespace(); written != "" && written != cmp.Or(s.Resource.GetNamespace(), metav1.NamespaceDefault) {
		return written
	}
	return namespace
}

// LoadSamples reads a path as --resource does. A relative path starts from the project's folder.
func (p *Project) LoadSamples(path string) ([]Sample, error) {
	return (&reader{dir: p.Dir}).samples([]string{path})
}

func (r *reader) samples(paths []string) ([]Sample, error) {
	if len(paths) == 0 {
		paths = []string{defaultSamples}
	}
	var all []Sample
	for _, path := range paths {
		objects, err := r.read(path)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(objects, isCustom) {
			return nil, fmt.Errorf("%s holds no custom resource: give one with --resource FILE", displayName(path))
		}
		if r.isFolder(path) || isKustomization(path) {
			all = append(all, samplesOfFolder(objects)...)
		} else {
			all = append(all, sampleOfFile(objects))
		}
	}
	return all, nil
}

func isCustom(object Object) bool { return kinds.IsCustom(object.Unstructured) }

// sampleOfFile takes the first custom resource that no other object names. All the rest is what it needs.
func sampleOfFile(objects []Object) Sample {
	chosen := slices.IndexFunc(objects, func(candidate Object) bool {
		return isCustom(candidate) && !slices.ContainsFunc(objects, func(other Object) bool { return isCustom(other) && names(other, candidate) })
	})
	if chosen < 0 {
		chosen = slices.IndexFunc(objects, isCustom)
	}
	return Sample{Resource: objects[chosen], Needs: slices.Delete(slices.Clone(objects), chosen, chosen+1)}
}

// samplesOfFolder makes a sample of each custom resource. It needs the folder's built-in objects, and the custom resources that it names.
func samplesOfFolder(objects []Object) (samples []Sample) {
	for _, resource := range objects {
		if isCustom(resource) {
			needs := slices.DeleteFunc(slices.Clone(objects), func(other Object) bool { return isCustom(other) && !names(resource, other) })
			samples = append(samples, Sample{Resource: resource, Needs: needs})
		}
	}
	return samples
}

// names reports whether the spec of one object holds the name of an object of another kind.
func names(referrer, other Object) bool {
	return referrer.GetKind() != other.GetKind() && holds(referrer.Object["spec"], other.GetName(), func(string) bool { return true })
}

// holds looks for the text in the fields that under accepts, at any depth.
func holds(value any, text string, under func(key string) bool) bool {
	switch value := value.(type) {
	case string:
		return value == text && under("")
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return holds(item, text, under) })
	case map[string]any:
		for key, field := range value {
			if holds(field, text, func(inner string) bool { return under(key) || under(inner) }) {
				return true
			}
		}
	}
	return false
}

// NamesNamespace reports whether the resource's spec holds the name of a namespace.
func (s Sample) NamesNamespace(name string) bool {
	return holds(s.Resource.Object["spec"], name, func(key string) bool { return strings.Contains(strings.ToLower(key), "namespace") })
}
