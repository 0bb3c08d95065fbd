package cli

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/reports"
)

func TestBuildFromCI(t *testing.T) {
	for _, name := range []string{"GITHUB_RUN_ID", "GITHUB_SHA", "SYSTEM_COLLECTIONURI"} {
		t.Setenv(name, "")
	}
	t.Setenv("CI_COMMIT_SHA", "abc")
	t.Setenv("CI_JOB_URL", "https://user:password@ci.example/jobs/7")
	assert.Equal(t, buildFromCI(), reports.Build{Commit: "abc", JobURL: "https://ci.example/jobs/7"})
}
