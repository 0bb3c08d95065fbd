package expression

import (
	"fmt"
	"regexp"
	"regexp/syntax"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

const (
	// chargeFunction returns its argument, and costs by its weight. No expression can spell this name.
	chargeFunction = "@charge"
	// weightPerCost is the rate at which CEL itself charges for the bytes of a string.
	weightPerCost = 10
	// valueWeight is how many bytes a value counts for, since to visit one takes far longer than to read a byte.
	valueWeight = 10
	// maxWeight is more than any expression can pay for.
	maxWeight = costLimit * weightPerCost

	maxPatternSteps   = 10_000
	matchStepsPerCost = 40
)

// Program returns a program that stops at a cost limit. The cost includes the size of the values that it builds and
// compares. The expression must come from Check.
func Program(env *cel.Env, checked *cel.Ast, limit uint64) (cel.Program, error) {
	costs := bySize{limit: limit, patternSteps: map[string]int{}}
	return env.Program(checked, cel.CostTracking(costs), cel.CostLimit(limit),
		cel.OptimizeRegex(&interpreter.RegexOptimization{Function: overloads.Matches, RegexIndex: 1, Factory: costs.compilePattern}),
		cel.CostTrackerOptions(
			interpreter.OverloadCostTracker("list_sets_contains_list", setsCost),
			interpreter.OverloadCostTracker("list_sets_intersects_list", setsCost),
			interpreter.OverloadCostTracker("list_sets_equivalent_list", setsCost)))
}

// bySize charges by the size of the arguments or the result. CEL would charge only 1 for some calls, such as a + whose
// types are not known until it runs, and counts only the top level of a list or map.
type bySize struct {
	limit uint64
	// patternSteps holds the size of each compiled pattern. It is complete before the program runs.
	patternSteps map[string]int
}

func (b bySize) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	switch function {
	case overloads.TypeConvertDyn:
		return new(uint64(0))
	case chargeFunction:
		return costOf(weigh(result, maxWeight))
	case operators.Equals, operators.NotEquals:
		return costOf(comparisonWeight(args[0], args[1]))
	case operators.In:
		if list, isList := args[1].(traits.Lister); isList {
			return costOf(searchWeight(args[0], list))
		}
	case overloads.Matches:
		pattern, _ := args[1].(types.String)
		return new(1 + uint64(length(args[0])*b.patternSteps[string(pattern)]/matchStepsPerCost))
	}
	switch result.(type) {
	case traits.MutableLister:
		// A macro appends to its own list, and each element has been charged for.
	case types.String, types.Bytes:
		if length(result) > longestValue {
			return new(b.limit + 1)
		}
		return costOf(length(result))
	case traits.Lister:
		if function == operators.Add {
			return costOf(weigh(result, maxWeight))
		}
	case types.Int:
		if function == overloads.Size {
			// The size of a string is found by counting its characters.
			return costOf(length(args[0]))
		}
	}
	return nil
}

func costOf(weight int) *uint64 { return new(1 + uint64(weight)/weightPerCost) }

func setsCost(args []ref.Val, _ ref.Val) *uint64 { return costOf(setsWeight(args[0], args[1])) }

// length returns the bytes in a string or bytes, and 0 for any other value.
func length(value ref.Val) int {
	switch value := value.(type) {
	case types.String:
		return len(value)
	case types.Bytes:
		return len(value)
	}
	return 0
}

// weigh returns the size of all that is inside a value, and counts a shared part each time it appears. It stops soon
// after it has passed most.
func weigh(value ref.Val, most int) int {
	if optional, isOptional := value.(*types.Optional); isOptional && optional.HasValue() {
		return weigh(optional.GetValue(), most)
	}
	weight := length(value)
	if container, isContainer := value.(traits.Iterable); isContainer {
		entries, isMap := value.(traits.Mapper)
		for items := container.Iterator(); weight <= most && items.HasNext() == types.True; {
			item := items.Next()
			weight += valueWeight + weigh(item, most-weight)
			if isMap {
				weight += weigh(entries.Get(item), most-weight)
			}
		}
	}
	return weight
}

// comparisonWeight returns the weight of the lighter value, without visiting all of the heavier one.
func comparisonWeight(a, b ref.Val) int {
	for most := 1024; ; most *= 4 {
		if weight := min(weigh(a, most), weigh(b, most)); weight <= most || weight > maxWeight {
			return weight
		}
	}
}

// searchWeight is the most work that it takes to compare a value with each element of a list.
func searchWeight(value ref.Val, list traits.Lister) (weight int) {
	for items := list.Iterator(); weight <= maxWeight && items.HasNext() == types.True; {
		weight += valueWeight + comparisonWeight(value, items.Next())
	}
	return weight
}

// setsWeight is the most work that it takes to compare each element of one list with each element of another.
func setsWeight(a, b ref.Val) (weight int) {
	first, isList := a.(traits.Lister)
	second, isListToo := b.(traits.Lister)
	if !isList || !isListToo {
		return 0
	}
	for items := first.Iterator(); weight <= maxWeight && items.HasNext() == types.True; {
		weight += valueWeight + searchWeight(items.Next(), second)
	}
	return weight
}

// compilePattern compiles the pattern of a call of matches once. A short pattern such as a{1000} can be a long program.
func (b bySize) compilePattern(call interpreter.InterpretableCall, pattern string) (interpreter.InterpretableCall, error) {
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, err
	}
	steps := len(program.Inst)
	if steps > maxPatternSteps {
		return nil, fmt.Errorf("a pattern is too large: it has over %d steps once its repetitions are written out", maxPatternSteps)
	}
	b.patternSteps[pattern] = steps
	compiled, err := regexp.Compile(pattern)
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		text, isText := args[0].(types.String)
		switch {
		case !isText:
			return types.MaybeNoSuchOverloadErr(args[0])
		case uint64(len(text)*steps/matchStepsPerCost) > b.limit:
			return tooLargeFor(overloads.Matches)
		}
		return types.Bool(compiled.MatchString(string(text)))
	}), err
}
