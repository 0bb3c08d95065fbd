package experiments

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/internal/yamlfile"
)

// Knowledge is what a team has written down about one operator.
type Knowledge struct {
	// Source is the file that it was read from.
	Source              string
	Operator, Namespace string
	Components          []Component
	// RecoveryTimeout and MaxReconcileCycles are defaults for the operator's experiments. Zero is none.
	RecoveryTimeout    time.Duration
	MaxReconcileCycles int
}

// Component is one part of an operator, and the objects that it keeps.
type Component struct {
	Name             string
	ManagedResources []ManagedResource `yaml:"managedResources"`
}

// knowledgeFile has the fields that are used. The files have many others.
type knowledgeFile struct {
	Operator   struct{ Name, Namespace string }
	Components []Component
	Recovery   struct {
		ReconcileTimeout   string `yaml:"reconcileTimeout"`
		MaxReconcileCycles string `yaml:"maxReconcileCycles"`
	}
}

var errNotKnowledge = errors.New("this is not a knowledge file, which has operator.name and components")

// LoadKnowledge reads knowledge files, and the folders that hold them. In a folder it passes over other documents.
func LoadKnowledge(paths ...string) (all []Knowledge, err error) {
	for _, path := range paths {
		files, before := []string{path}, len(all)
		entries, notFolder := os.ReadDir(path)
		if notFolder == nil {
			files = nil
		}
		for _, entry := range entries {
			if !entry.IsDir() && !isHidden(entry.Name()) && hasDocumentSuffix(entry.Name()) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
		for _, file := range files {
			documents, err := yamlfile.Read(file)
			if err != nil {
				return nil, err
			}
			for _, document := range documents {
				if k, err := decodeKnowledge(file, document); err == nil {
					all = append(all, k)
				} else if notFolder != nil || !errors.Is(err, errNotKnowledge) {
					return nil, fmt.Errorf("%s: %w", file, err)
				}
			}
		}
		if len(all) == before {
			return nil, fmt.Errorf("%s: it holds no knowledge about an operator", path)
		}
	}
	return all, nil
}

func decodeKnowledge(source string, document *yaml.Node) (k Knowledge, err error) {
	var file knowledgeFile
	if root := document.Content[0]; resolvedChild(root, "operator") == nil && resolvedChild(root, "components") == nil {
		return k, errNotKnowledge
	}
	if err := document.Decode(&file); err != nil {
		return k, err
	}
	k = Knowledge{Source: source, Operator: file.Operator.Name, Namespace: file.Operator.Namespace, Components: file.Components}
	v := validator{diagnostics: newDiagnostics()}
	v.required("operator.name", k.Operator, func(string) error { return nil })
	v.optional("operator.namespace", k.Namespace, checkNamespace)
	v.optional("recovery.reconcileTimeout", file.Recovery.ReconcileTimeout, func(text string) (err error) {
		if k.RecoveryTimeout, err = parseDuration(text); err == nil && k.RecoveryTimeout > maxRecoveryTimeout {
			return fmt.Errorf("it is over the limit of %s", formatDuration(maxRecoveryTimeout))
		}
		return cmp.Or(err, checkPositive(k.RecoveryTimeout))
	})
	v.optional("recovery.maxReconcileCycles", file.Recovery.MaxReconcileCycles, func(text string) (err error) {
		k.MaxReconcileCycles, err = parseInteger(text)
		return err
	})
	v.positive("recovery.maxReconcileCycles", k.MaxReconcileCycles)
	for i, component := range k.Components {
		for n, resource := range component.ManagedResources {
			v.managedResource(item(item("components", i)+".managedResources", n), resource)
			component.ManagedResources[n].Namespace = cmp.Or(resource.Namespace, k.Namespace)
		}
	}
	if len(k.ManagedResources()) == 0 && k.RecoveryTimeout == 0 && k.MaxReconcileCycles == 0 {
		v.fail("components", "it has neither components[].managedResources nor recovery, so it would have no effect")
	}
	var problems []string
	for _, problem := range v.problems {
		problems = append(problems, problem.message)
	}
	if len(problems) > 0 {
		return k, errors.New(phrase.Abridge(problems))
	}
	return k, nil
}

// ManagedResources returns those of all components.
func (k Knowledge) ManagedResources() (all []ManagedResource) {
	for _, component := range k.Components {
		all = append(all, component.ManagedResources...)
	}
	return all
}

// MovedTo returns the knowledge about the same operator in another namespace. What it keeps elsewhere stays there.
func (k Knowledge) MovedTo(namespace string) Knowledge {
	k.Components = slices.Clone(k.Components)
	for i, component := range k.Components {
		k.Components[i].ManagedResources = slices.Clone(component.ManagedResources)
		for n, resource := range component.ManagedResources {
			if resource.Namespace == k.Namespace {
				k.Components[i].ManagedResources[n].Namespace = namespace
			}
		}
	}
	k.Namespace = namespace
	return k
}

// Describes reports whether the target is this operator. A target with no operator's name is matched by its component.
func (k Knowledge) Describes(target Target) bool {
	return target.Operator == k.Operator || target.Operator == "" && target.Component != "" &&
		(target.Component == k.Operator || slices.ContainsFunc(k.Components, func(c Component) bool { return c.Name == target.Component }))
}

// ApplyTo adds the managed resources to an experiment's spec, and fills in the limits that it leaves out.
func (k Knowledge) ApplyTo(spec *Spec) {
	for _, resource := range k.ManagedResources() {
		if !slices.Contains(spec.Target.ManagedResources, resource) {
			spec.Target.ManagedResources = append(slices.Clip(spec.Target.ManagedResources), resource)
		}
	}
	// A ttl that ends the fault before the timeout would make every miss Inconclusive.
	ttl, _ := parseDuration(spec.Injection.Parameters[ttlParameter])
	timeout := min(k.RecoveryTimeout, cmp.Or(spec.Injection.TTL.Duration, ttl, k.RecoveryTimeout))
	h := &spec.Hypothesis
	h.RecoveryTimeout.Duration, h.MaxReconcileCycles = cmp.Or(h.RecoveryTimeout.Duration, timeout), cmp.Or(h.MaxReconcileCycles, k.MaxReconcileCycles)
}
