package api

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"k8s.io/utils/ptr"

	"github.com/operator-chaos/operator-chaos/internal/kube/expression"
	"github.com/operator-chaos/operator-chaos/reports"
)

const (
	maxConditionLength = 1024
	maxConditionCost   = 100_000
)

var conditionEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(cel.ParserExpressionSizeLimit(maxConditionLength), expression.RefuseUnbounded(),
		cel.Variable("steps", cel.MapType(cel.StringType, cel.MapType(cel.StringType, cel.DynType))))
})

// Holds reports whether a step's when condition is true. The condition can refer to the steps that have finished.
func Holds(condition string, steps []StepStatus) (bool, error) {
	ended, values := map[string]bool{}, map[string]map[string]any{}
	for _, step := range steps {
		if step.Phase == Finished {
			ended[step.Name], values[step.Name] = true, map[string]any{"verdict": string(step.Verdict), "score": ptr.Deref(step.Score, 0)}
		}
	}
	program, err := compileCondition(condition, ended)
	if err != nil {
		return false, err
	}
	value, _, err := program.Eval(map[string]any{"steps": values})
	if err != nil {
		return false, err
	}
	return value.Value() == true, nil
}

func compileCondition(condition string, ended map[string]bool) (cel.Program, error) {
	environment, err := conditionEnvironment()
	if err != nil {
		return nil, err
	}
	checked, issues := expression.Check(environment, condition)
	if issues.Err() != nil {
		return nil, fmt.Errorf(`%s; write CEL such as steps["a-name"].verdict == "Resilient"`, issues.Errors()[0].Message)
	}
	if checked.OutputType() != cel.BoolType {
		return nil, errors.New(`it is neither true nor false; write CEL such as steps["a-name"].verdict == "Resilient"`)
	}
	ast.PostOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if err == nil {
			err = findTypo(e, ended)
		}
	}))
	if err != nil {
		return nil, err
	}
	return expression.Program(environment, checked, maxConditionCost)
}

// findTypo rejects an unknown step, field or verdict. Such a typo would otherwise skip the step silently in every run.
func findTypo(e ast.Expr, ended map[string]bool) error {
	isSteps := func(e ast.Expr) bool { return e != nil && e.AsIdent() == "steps" }
	operand, key := splitSelection(e)
	outer, _ := splitSelection(operand)
	switch {
	case isSteps(operand) && !ended[key]:
		return fmt.Errorf("no step called %.80q has ended by then", key)
	case isSteps(outer) && key != "verdict" && key != "score":
		return fmt.Errorf("a step has verdict and score, and no %.80q", key)
	case e.Kind() != ast.CallKind || len(e.AsCall().Args()) != 2:
		return nil
	}
	sides := e.AsCall().Args()
	if !slices.ContainsFunc(sides, func(side ast.Expr) bool { _, key := splitSelection(side); return key == "verdict" }) {
		return nil
	}
	for _, side := range slices.Concat(sides, sides[1].AsList().Elements()) {
		if word, isText := stringLiteral(side); isText && !slices.Contains(bySeverity, reports.Verdict(word)) {
			return fmt.Errorf("%.80q is not a verdict; they are %v", word, bySeverity)
		}
	}
	return nil
}

// splitSelection splits operand.key and operand["key"]. For any other expression, the operand is nil.
func splitSelection(e ast.Expr) (operand ast.Expr, key string) {
	switch {
	case e == nil:
	case e.Kind() == ast.SelectKind:
		return e.AsSelect().Operand(), e.AsSelect().FieldName()
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		if key, isText := stringLiteral(e.AsCall().Args()[1]); isText {
			return e.AsCall().Args()[0], key
		}
	}
	return nil, ""
}

func stringLiteral(e ast.Expr) (text string, ok bool) {
	if e.Kind() == ast.LiteralKind {
		text, ok = e.AsLiteral().Value().(string)
	}
	return text, ok
}
