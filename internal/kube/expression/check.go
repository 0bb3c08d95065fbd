package expression

import (
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/overloads"
)

// Neither the parser nor the type checker can be interrupted, so their input has to be bounded beforehand.
const (
	maxNesting      = 32
	maxMacroNesting = 12
	// maxOptionalMacros is low because optMap and optFlatMap each expand to two copies of what precedes them.
	maxOptionalMacros = 8
	maxNodes          = 2 * longestExpression

	splitAdvice = "split it into several checks"
)

// Check parses and type-checks the text, with a bounded amount of work. The environment must include RefuseUnbounded.
func Check(env *cel.Env, text string) (*cel.Ast, *cel.Issues) {
	refuse := func(format string, limit int) (*cel.Ast, *cel.Issues) {
		problems := common.NewErrors(common.NewTextSource(text))
		problems.ReportError(common.NoLocation, format+"; "+splitAdvice, limit)
		return nil, cel.NewIssues(problems)
	}
	if strings.Count(text, "optMap")+strings.Count(text, "optFlatMap") > maxOptionalMacros {
		return refuse("it uses optMap and optFlatMap more than %d times", maxOptionalMacros)
	}
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		if strings.Contains(issues.Errors()[0].Message, "recursion") {
			return refuse("it nests more than %d levels deep", maxNesting)
		}
		return nil, issues
	}
	root := ast.NavigateAST(parsed.NativeRep())
	if len(ast.MatchDescendants(root, ast.AllMatcher())) > maxNodes {
		return refuse("its macros expand to more than %d terms", maxNodes)
	}
	if macroNesting(root) > maxMacroNesting {
		return refuse("it chains or nests more than %d macros, such as map and all", maxMacroNesting)
	}
	instrument(parsed.NativeRep())
	return env.Check(parsed)
}

func macroNesting(e ast.NavigableExpr) (depth int) {
	for _, child := range e.Children() {
		depth = max(depth, macroNesting(child))
	}
	if e.Kind() == ast.ComprehensionKind {
		depth++
	}
	return depth
}

// instrument deals with the two effects of using a variable twice, as in {x: x}. Its type would double with each
// macro, so every variable becomes dynamic, as the object's fields are. Its value would double too, without being
// copied, so whatever is put in a list or map is charged for by its size.
func instrument(parsed *ast.AST) {
	factory, nextID := ast.NewExprFactory(), ast.MaxID(parsed)
	wrap := func(function string, e ast.Expr) {
		if e.Kind() == ast.LiteralKind {
			return
		}
		nextID++
		inner := factory.NewUnspecifiedExpr(nextID)
		inner.SetKindCase(e)
		if place, known := parsed.SourceInfo().GetOffsetRange(e.ID()); known {
			parsed.SourceInfo().SetOffsetRange(nextID, place)
		}
		e.SetKindCase(factory.NewCall(e.ID(), function, inner))
	}
	ast.PostOrderVisit(parsed.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.ComprehensionKind:
			wrap(overloads.TypeConvertDyn, e.AsComprehension().IterRange())
			// optMap binds its variable as the accumulator. The other macros begin with an empty list or a literal.
			if first := e.AsComprehension().AccuInit(); first.Kind() == ast.CallKind {
				wrap(overloads.TypeConvertDyn, first)
			}
		case ast.ListKind:
			for _, element := range e.AsList().Elements() {
				wrap(chargeFunction, element)
			}
		case ast.MapKind:
			for _, entry := range e.AsMap().Entries() {
				wrap(chargeFunction, entry.AsMapEntry().Key())
				wrap(chargeFunction, entry.AsMapEntry().Value())
			}
		}
	}))
}
