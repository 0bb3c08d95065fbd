package expression

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func TestAnExpressionThatNestsTooDeeplyIsRefused(t *testing.T) {
	for _, text := range []string{
		"[1]" + strings.Repeat(".map(x,{x:x})", 20) + ".size()>0",
		strings.Repeat("[1].all(x,", 13) + "true" + strings.Repeat(")", 13),
		strings.Repeat("[", 200) + strings.Repeat("]", 200) + "==[]",
		"[]" + strings.Repeat("[0]", 200),
		"optional.of(1)" + strings.Repeat(".optMap(x,x)", 30) + ".hasValue()",
	} {
		_, err := Compile(text)
		assert.Check(t, is.ErrorContains(err, "split it into several checks"), text)
	}
}

// inferredChain makes the type of each variable many times as large as the next one's, without any chain of macros.
func inferredChain(variables int) string {
	var open, body strings.Builder
	for i := range variables {
		fmt.Fprintf(&open, "[].all(v%d,", i)
		pair := fmt.Sprintf("{v%d:v%[1]d}", i)
		if i > 0 {
			fmt.Fprintf(&body, "v%d=={{%s:%[2]s}:{%[2]s:%[2]s}}&&", i-1, pair)
		}
	}
	return open.String() + body.String() + "true" + strings.Repeat(")", variables)
}

var hardToCheck = []string{
	"[1]" + strings.Repeat(".map(x,{{x:x}:{x:x}})", 10) + ".size()>0",
	inferredChain(9),
	strings.Repeat("[]+[]==[]&&", 370) + "true",
	strings.Repeat("[]"+strings.Repeat("[0]", 28)+"&&", 46) + "true",
}

func TestTypesDoNotMultiply(t *testing.T) {
	for _, text := range hardToCheck[:2] {
		allocations := testing.AllocsPerRun(1, func() {
			_, err := Compile(text)
			assert.NilError(t, err)
		})
		assert.Check(t, allocations < 200_000, "%.0f allocations for %s", allocations, text)
	}
}

func BenchmarkCompile(b *testing.B) {
	for i, text := range hardToCheck {
		b.Run(fmt.Sprint(i), func(b *testing.B) {
			for b.Loop() {
				_, _ = Compile(text)
			}
		})
	}
}

func evaluate(text string, object map[string]any) (bool, error) {
	e, err := Compile(text)
	if err != nil {
		return false, err
	}
	return e.Holds(object)
}

func TestNoCallDoesMoreWorkThanItIsChargedFor(t *testing.T) {
	numbers := make([]any, 5000)
	for i := range numbers {
		numbers[i] = int64(i)
	}
	object := map[string]any{"text": strings.Repeat("a", 100_000), "numbers": numbers, "nested": []any{numbers}}
	const eightTimes = "[x,x,x,x,x,x,x,x]"
	for text, want := range map[string]string{
		"[1]" + strings.Repeat(".map(x,"+eightTimes+")", 9) + ".all(x, x == x)":                          "cost limit",
		"[1].all(x," + strings.Repeat("["+eightTimes+"].all(x,", 9) + "x == x" + strings.Repeat(")", 10): "cost limit",
		"[object.nested]" + strings.Repeat(".map(x,x+x+x+x)", 7) + ".all(x, x == x)":                     "cost limit",
		"object.numbers.all(n, object.nested == object.nested)":                                          "cost limit",
		"object.numbers.all(n, object.numbers in object.nested)":                                         "cost limit",
		"object.numbers.all(n, sets.contains(object.nested, object.nested))":                             "cost limit",
		"object.numbers.all(n, object.text.size() > 0)":                                                  "cost limit",
		`"a".matches("` + strings.Repeat("a{1000}", 500) + `")`:                                          "pattern is too large",
	} {
		_, err := evaluate(text, object)
		assert.Check(t, is.ErrorContains(err, want), "%.200s", text)
	}
}

// Each of these calls would take many minutes, and CEL charges for a call only once it has returned.
func TestASingleCallThatCannotBePaidForIsNotMade(t *testing.T) {
	numbers := make([]any, 300_000)
	for i := range numbers {
		numbers[i] = int64(i)
	}
	object := map[string]any{"text": strings.Repeat("a", 20<<20), "part": strings.Repeat("a", 1<<20) + "b", "numbers": numbers}
	for _, text := range []string{
		"sets.contains(object.numbers, object.numbers)", "sets.equivalent(object.numbers, object.numbers)",
		"object.text.indexOf(object.part) < 0", "object.text.lastIndexOf(object.part, 9000000) < 0",
		`object.text.matches("` + strings.Repeat("[ab]{1000}", 9) + `c")`,
	} {
		_, err := evaluate(text, object)
		assert.Check(t, is.ErrorContains(err, "cost limit"), text)
	}
}

func TestRealisticExpressionsHold(t *testing.T) {
	var containers []any
	for i := range 100 {
		env := []any{map[string]any{"name": "MODE", "value": strings.Repeat("x", 200)}}
		containers = append(containers, map[string]any{"name": fmt.Sprint("c", i), "image": "example.com/web:1.2", "env": env})
	}
	object := map[string]any{"spec": map[string]any{"containers": containers}, "data": map[string]any{"a": "1,2", "big": strings.Repeat("line\n", 200_000)}}
	for _, text := range []string{
		`object.spec.containers.all(a, object.spec.containers.exists_one(b, a.name == b.name))`,
		`object.spec.containers.all(a, object.spec.containers.exists_one(b, a == b))`,
		`object.spec.containers.filter(c, has(c.env)).map(c, c.env.filter(e, e.name == "MODE").map(e, e.value)).all(v, v.size() == 1)`,
		`object.spec.containers.map(c, {c.name: c.image})[0] == {"c0": "example.com/web:1.2"}`,
		`sets.contains(object.spec.containers.map(c, c.name), ["c1", "c99"]) && !sets.intersects([1], [2])`,
		`object.spec.containers.all(c, c.image.matches("^[a-z.]{1,253}/[a-z]{1,63}:[0-9.]+$") && !matches(c.name, "^x"))`,
		`object.data.a.split(",").map(n, int(n)) == [1, 2] && object.data.a.indexOf(",") == 1 && object.data.a.lastIndexOf("2", 2) == 2`,
		`object.data.big.indexOf("absent") == -1 && object.data.big.matches("(?m)^line$") && object.data.big.size() > 0`,
		`object.?data.?a.optMap(a, a + "!").optFlatMap(a, optional.of(a)).orValue("") == "1,2!" && [?object.?absent] == [] && {?"a": object.?absent} == {}`,
		`["a", "big"].all(key, key in object.data) && object.data.exists(key, key == "a")`,
		strings.Repeat(`object.data.a != "" && `, 150) + "true",
	} {
		held, err := evaluate(text, object)
		assert.Check(t, err == nil && held, "%s: %v", text, err)
	}
}
