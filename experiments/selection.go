package experiments

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// Selection chooses the experiments that meet all of its conditions. The zero value chooses every one.
type Selection struct {
	// Operators and Components are values of spec.target.
	Operators, Components []string
	// Labels is a label selector for metadata.labels.
	Labels string
	// Exclude holds fault types, and names that may have wildcards.
	Exclude []string
	MaxTier int
}

// Apply returns the chosen experiments. A name that none of the experiments has is an error, since it is probably a
// typo, and so is choosing nothing. Any of the types may be excluded.
func (s Selection) Apply(all []Experiment, types []FaultType) ([]Experiment, error) {
	selector, err := labels.Parse(s.Labels)
	if err != nil {
		return nil, fmt.Errorf("the label selector is invalid: %w", err)
	}
	var operators, components, names []string
	for _, e := range all {
		operators, components, names = append(operators, e.Spec.Target.Operator), append(components, e.Spec.Target.Component), append(names, e.Metadata.Name)
	}
	if err := errors.Join(checkKnown("operator", s.Operators, operators), checkKnown("component", s.Components, components), s.checkExclusions(names, types)); err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(e Experiment) bool {
		return len(s.Operators) > 0 && !slices.Contains(s.Operators, e.Spec.Target.Operator) ||
			len(s.Components) > 0 && !slices.Contains(s.Components, e.Spec.Target.Component) ||
			s.MaxTier > 0 && e.Spec.Tier > s.MaxTier || !selector.Matches(labels.Set(e.Metadata.Labels)) ||
			slices.ContainsFunc(s.Exclude, func(word string) bool {
				return strings.EqualFold(word, e.Spec.Injection.Type) || matchesName(word, e.Metadata.Name)
			})
	})
	if len(chosen) == 0 && len(all) > 0 {
		return nil, fmt.Errorf("the selection matches none of the %s", phrase.Count(len(all), "experiment"))
	}
	return chosen, nil
}

func checkKnown(field string, wanted, present []string) error {
	present = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(present))), func(name string) bool { return name == "" })
	for _, name := range wanted {
		switch {
		case len(present) == 0:
			return fmt.Errorf("no experiment has the %s %.80q: none sets spec.target.%[1]s", field, name)
		case !slices.Contains(present, name):
			return fmt.Errorf("no experiment has the %s %.80q%s", field, name, suggest(name, present))
		}
	}
	return nil
}

func (s Selection) checkExclusions(names []string, types []FaultType) error {
	for _, word := range s.Exclude {
		isType := slices.ContainsFunc(types, func(t FaultType) bool { return strings.EqualFold(t.Name, word) })
		if !isType && !strings.Contains(word, "*") && !slices.ContainsFunc(names, func(name string) bool { return matchesName(word, name) }) {
			return fmt.Errorf("the exclusion %.80q is neither a fault type nor the name of an experiment; if it need not exist, end it with *", word)
		}
	}
	return nil
}

func matchesName(pattern, name string) bool {
	// A pattern that is malformed matches nothing.
	matched, _ := path.Match(pattern, name)
	return matched || pattern == name
}
