// Package expression compiles and evaluates the CEL of a check. It needs no cluster.
package expression

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
)

const (
	longestExpression = 4096
	// costLimit is what the API server allows one validation rule.
	costLimit = 1_000_000
)

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append([]cel.EnvOption{
		cel.Variable("object", cel.MapType(cel.StringType, cel.DynType)),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(), ext.Sets(), ext.Encoders(),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	}, bounds()...)...)
})

// Expression is a compiled condition on the variable `object`.
type Expression struct{ program cel.Program }

// Compile parses and type-checks the text. The error is one line.
func Compile(text string) (*Expression, error) {
	if len(text) > longestExpression {
		return nil, fmt.Errorf("it is over the limit of %d bytes; %s", longestExpression, splitAdvice)
	}
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := Check(env, text)
	if issues.Err() != nil {
		return nil, explain(issues.Errors()[0])
	}
	if result := ast.OutputType(); !result.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("its type is %s; write a comparison that is true or false", result)
	}
	program, err := Program(env, ast, costLimit)
	return &Expression{program}, err
}

func explain(problem *cel.Error) error {
	message := strings.TrimSuffix(strings.Join(strings.Fields(problem.Message), " "), " (in container '')")
	if strings.HasPrefix(message, "undeclared reference") {
		message += "; the only variable is object"
	}
	if problem.Location.Line() < 1 {
		return errors.New(message)
	}
	return fmt.Errorf("at %d:%d of the expression: %s", problem.Location.Line(), problem.Location.Column()+1, message)
}

// Holds evaluates the expression. The error may quote the object's values.
func (e *Expression) Holds(object map[string]any) (bool, error) {
	result, _, err := e.program.Eval(map[string]any{"object": object})
	if err != nil {
		return false, err
	}
	holds, isBool := result.Value().(bool)
	if !isBool {
		return false, fmt.Errorf("its type is %s, not bool", result.Type().TypeName())
	}
	return holds, nil
}
