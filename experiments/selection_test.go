package experiments

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
)

func TestSelection(t *testing.T) {
	experiment := func(name, operator, component, fault string, tier int) Experiment {
		return Experiment{
			Metadata: Metadata{Name: name, Labels: map[string]string{"team": operator}},
			Spec:     Spec{Tier: tier, Target: Target{Operator: operator, Component: component}, Injection: Injection{Type: fault}},
		}
	}
	all := []Experiment{experiment("web-kill", "shop", "web", "PodKill", 1), experiment("db-drift", "shop", "db", "ConfigDrift", 3), experiment("queue-kill", "mail", "queue", "PodKill", 0)}
	for _, c := range []struct {
		Selection
		want string
	}{
		{Selection{}, "web-kill db-drift queue-kill"},
		{Selection{Operators: []string{"shop"}}, "web-kill db-drift"},
		{Selection{Components: []string{"web", "queue"}}, "web-kill queue-kill"},
		{Selection{Labels: "team!=shop"}, "queue-kill"},
		{Selection{MaxTier: 2}, "web-kill queue-kill"},
		{Selection{Exclude: []string{"podkill"}}, "db-drift"},
		{Selection{Exclude: []string{"db-drift", "q*", "none-*", "DiskFill"}}, "web-kill"},
		{Selection{Operators: []string{"shop"}, Exclude: []string{"queue-kill", "ConfigDrift"}}, "web-kill"},
		{Selection{Operators: []string{"shop", "mial"}}, `no experiment has the operator "mial" (did you mean "mail"?)`},
		{Selection{Operators: []string{"mail"}, Components: []string{"web"}}, "the selection matches none of the 3 experiments"},
		{Selection{Exclude: []string{"web-kil"}}, `the exclusion "web-kil" is neither a fault type nor the name of an experiment; if it need not exist, end it with *`},
	} {
		chosen, err := c.Apply(all, []FaultType{{Name: "PodKill"}, {Name: "ConfigDrift"}, {Name: "DiskFill"}})
		var got []string
		for _, e := range chosen {
			got = append(got, e.Metadata.Name)
		}
		if err != nil {
			got = append(got, err.Error())
		}
		assert.Check(t, cmp.Equal(strings.Join(got, " "), c.want))
	}
}
