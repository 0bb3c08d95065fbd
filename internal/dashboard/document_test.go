package dashboard

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
)

func TestADeepDraftIsNotWrittenOutAsYAML(t *testing.T) {
	body := strings.Repeat(`{"a":`, 4000) + "1" + strings.Repeat("}", 4000)
	got, err := (&request{Server: &Server{}, body: []byte(body)}).draft()
	assert.NilError(t, err)
	assert.Equal(t, len(got.YAML), len(body))
	assert.Equal(t, len(got.Problems), 1)
}
