package expression

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func TestNoExpressionBuildsAHugeValue(t *testing.T) {
	object := map[string]any{"text": strings.Repeat("a", 2000), "list": []any{"a", "b"}}
	for text, want := range map[string]string{
		`object.text.replace("", object.text) != ""`:                                   "over 2 MiB",
		`object.text.replace("a", object.text, 1999) != ""`:                            "over 2 MiB",
		`object.text.split("").join(object.text) != ""`:                                "over 2 MiB",
		`object.text.split("").map(a, object.text).join() != ""`:                       "over 2 MiB",
		`[object.text]` + strings.Repeat(".map(a, dyn(a + a))", 11) + `.size() > 0`:    "cost limit",
		`[object.list]` + strings.Repeat(".map(a, a + a + a + a)", 11) + `.size() > 0`: "cost limit",
		`"%s".format([object]) != ""`:                                                  "format is not available",
		`json.encode(object) != ""`:                                                    "json.encode is not available",
		`"a".matches(object.text)`:                                                     "must be a literal",
	} {
		_, err := evaluate(text, object)
		assert.Check(t, is.ErrorContains(err, want), text)
	}
	for _, text := range []string{
		`"aaa".replace("a", "bc") == "bcbcbc" && "aaa".replace("a", "", 2) == "a" && "aa".replace("a", "b", -1) == "bb"`,
		`object.list.join("-") == "a-b" && (object.list + object.list).join() == "abab" && ["", ""].join("-") == "-"`,
		`object.text.matches("^a+$") && (object.text + object.text + object.text).split("").map(a, a).size() == 6000`,
	} {
		held, err := evaluate(text, object)
		assert.Check(t, err == nil && held, "%s: %v", text, err)
	}
}
