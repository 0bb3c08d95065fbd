package trace_test

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
)

func TestADenseTraceIsRefusedButADenseObjectIsNot(t *testing.T) {
	read := func(events string) error {
		_, err := trace.Read(strings.NewReader(`{"started":{"version":1}}` + events + `{"mark":"finished"}`))
		return err
	}
	assert.ErrorContains(t, read(strings.Repeat("{}\n", 100_000)), "too many entries for its size")
	assert.ErrorContains(t, read(`{"planned":{"plan":[`+strings.Repeat("{},", 100_000)+`{}]}}`), "too many entries for its size")
	object := `{"apiVersion":"v1","kind":"Widget","numbers":[` + strings.Repeat("0,", 100_000) + `0]}`
	assert.NilError(t, read(`{"watching":{"first":{"objects":[{"object":`+object+`}]}}}`))
	assert.NilError(t, read(`{"observed":{"objects":[{"object":`+object+`}]}}`))
}
