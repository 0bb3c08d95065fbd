package experiments_test

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/experiments"
)

func TestAParameterTakesWhatAFieldOfItsTypeTakes(t *testing.T) {
	for valueType, spellings := range map[experiments.ValueType]map[string]string{
		experiments.BooleanValue:  {"True": "true", "YES": "true", "y": "true", "on": "true", "FALSE": "false", "No": "false", "off": "false"},
		experiments.IntegerValue:  {"3.0": "3", "\t3": "3", "010": "10"},
		experiments.DurationValue: {" 90s ": "90s"},
		experiments.TextValue:     {"True": "True", "3.0": "3.0"},
	} {
		for typed, want := range spellings {
			faultType := experiments.FaultType{Name: "Any", Parameters: []experiments.Parameter{
				{Name: "given", Type: valueType, Min: new(3)}, {Name: "defaulted", Type: valueType, Default: typed},
			}}
			e := experiments.Experiment{Metadata: experiments.Metadata{Name: "a"}}
			e.Spec.Injection = experiments.Injection{Type: "Any", Parameters: map[string]string{"given": typed}}
			assert.Check(t, e.Validate([]experiments.FaultType{faultType}))
			assert.DeepEqual(t, e.WithDefaults(faultType).Spec.Injection.Parameters, map[string]string{"given": want, "defaulted": want})
		}
	}
	assert.Error(t, experiments.Parameter{Type: experiments.BooleanValue}.Check("1"), `"1" is neither true nor false`)
}
