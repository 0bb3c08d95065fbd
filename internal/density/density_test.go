package density

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"gotest.tools/v3/assert"
)

func TestOnlyDocumentsAndTheirListsCountAsRecords(t *testing.T) {
	for text, want := range map[string]int{
		`{"a": [1, 2, 3], "b": {"c": 1, "d": [4, 5]}}`: 3,
		`{"a": ["x\",[,", "\\", ","]}`:                 3,
		`{} null {}`:                                   3,
		`]]] {"a": [[[[1, 2]]]]}`:                      1,
	} {
		for limit, fits := range map[int]bool{want: true, want - 1: false} {
			_, err := io.ReadAll(JSONLimits{Records: limit, Depth: 3}.Reader(iotest.OneByteReader(strings.NewReader(text))))
			assert.Equal(t, err == nil, fits, "%s with the limit %d", text, limit)
		}
	}
}

func TestYAMLEntries(t *testing.T) {
	for text, want := range map[string]int{"a-b: c-d": 1, "- a\n-\n-": 3, "[a, b]": 2, "{a, b}": 2, "? a\n? b": 2, "-\u0085-\u0085": 2} {
		assert.Equal(t, YAMLEntries([]byte(text)), want, text)
	}
}
