package expression

import (
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// longestValue is more than an object can hold. We check it ourselves, because CEL counts a value's cost only after building it.
const longestValue = 2 << 20

func tooLong() ref.Val {
	return types.NewErr("it would build a string of over %d MiB", longestValue>>20)
}

func tooLargeFor(function string) ref.Val {
	return types.NewErr("the values are too large for %s: it would pass the cost limit", function)
}

// bounds replaces the functions whose result or work can be far larger than their arguments.
func bounds() []cel.EnvOption {
	text, texts := cel.StringType, cel.ListType(cel.StringType)
	return []cel.EnvOption{
		cel.Function("replace",
			cel.MemberOverload("string_replace_string_string", []*cel.Type{text, text, text}, text, cel.FunctionBinding(replace)),
			cel.MemberOverload("string_replace_string_string_int", []*cel.Type{text, text, text, cel.IntType}, text, cel.FunctionBinding(replace))),
		cel.Function("join",
			cel.MemberOverload("list_join", []*cel.Type{texts}, text, cel.UnaryBinding(func(list ref.Val) ref.Val { return join(list, types.String("")) })),
			cel.MemberOverload("list_join_string", []*cel.Type{texts, text}, text, cel.BinaryBinding(join))),
		guard("indexOf", textSearchWeight), guard("lastIndexOf", textSearchWeight),
		guard("sets.contains", setsWeight), guard("sets.intersects", setsWeight), guard("sets.equivalent", setsWeight),
		RefuseUnbounded(),
	}
}

// guard makes a function refuse a call that no expression could pay for. CEL would charge only after the work is done.
func guard(function string, weight func(a, b ref.Val) int) cel.EnvOption {
	return func(env *cel.Env) (*cel.Env, error) {
		declared := env.Functions()[function]
		bindings, err := declared.Bindings()
		if err != nil {
			return nil, err
		}
		var guarded []cel.FunctionOpt
		for _, overload := range declared.OverloadDecls() {
			original := bindings[slices.IndexFunc(bindings, func(b *functions.Overload) bool { return b.Operator == overload.ID() })]
			declare := cel.Overload
			if overload.IsMemberFunction() {
				declare = cel.MemberOverload
			}
			guarded = append(guarded, declare(overload.ID(), overload.ArgTypes(), overload.ResultType(), cel.FunctionBinding(func(args ...ref.Val) ref.Val {
				switch {
				case weight(args[0], args[1]) > maxWeight:
					return tooLargeFor(function)
				case len(args) == 2:
					return original.Binary(args[0], args[1])
				}
				return original.Function(args...)
			})))
		}
		return cel.Function(function, guarded...)(env)
	}
}

func textSearchWeight(text, wanted ref.Val) int { return length(text) * length(wanted) }

func replace(args ...ref.Val) ref.Val {
	text, from, to := string(args[0].(types.String)), string(args[1].(types.String)), string(args[2].(types.String))
	count := int64(strings.Count(text, from))
	if len(args) > 3 && args[3].(types.Int) >= 0 {
		count = min(count, int64(args[3].(types.Int)))
	}
	if int64(len(text))+count*int64(len(to)-len(from)) > longestValue {
		return tooLong()
	}
	return types.String(strings.Replace(text, from, to, int(count)))
}

func join(list, separator ref.Val) ref.Val {
	var joined strings.Builder
	var between types.String
	for items := list.(traits.Lister).Iterator(); items.HasNext() == types.True; between = separator.(types.String) {
		item, isText := items.Next().(types.String)
		if !isText {
			return types.NewErr("join takes a list of strings")
		}
		if joined.Len()+len(between)+len(item) > longestValue {
			return tooLong()
		}
		joined.WriteString(string(between + item))
	}
	return types.String(joined.String())
}

// RefuseUnbounded rejects the calls for which the size of the result cannot be known in advance. It also declares
// what Check needs.
func RefuseUnbounded() cel.EnvOption { return cel.Lib(unbounded{}) }

type unbounded struct{}

func (u unbounded) CompileOptions() []cel.EnvOption {
	return []cel.EnvOption{
		cel.ASTValidators(u), cel.ParserRecursionLimit(maxNesting),
		cel.Function(chargeFunction, cel.Overload("charge_dyn", []*cel.Type{cel.DynType}, cel.DynType, cel.UnaryBinding(func(value ref.Val) ref.Val { return value }))),
	}
}

func (unbounded) ProgramOptions() []cel.ProgramOption { return nil }

func (unbounded) Name() string { return "operator-chaos.unbounded" }

func (unbounded) Validate(_ *cel.Env, _ cel.ValidatorConfig, checked *ast.AST, issues *cel.Issues) {
	for _, e := range ast.MatchDescendants(ast.NavigateAST(checked), ast.KindMatcher(ast.CallKind)) {
		switch call := e.AsCall(); call.FunctionName() {
		case "format", "json.encode":
			issues.ReportErrorAtID(e.ID(), "%s is not available; use + and string()", call.FunctionName())
		case overloads.Matches:
			if call.Args()[len(call.Args())-1].Kind() != ast.LiteralKind {
				issues.ReportErrorAtID(e.ID(), "the pattern of matches must be a literal")
			}
		}
	}
}
