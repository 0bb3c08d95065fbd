package cli

import (
	"cmp"
	"net/url"
	"os"

	"github.com/operator-chaos/operator-chaos/reports"
)

// buildFromCI reads the usual variables of GitHub Actions, GitLab, Jenkins, CircleCI, Buildkite, Azure Pipelines and Prow.
func buildFromCI() reports.Build {
	firstOf := func(names ...string) (value string) {
		for _, name := range names {
			value = cmp.Or(value, os.Getenv(name))
		}
		return value
	}
	job := firstOf("CI_JOB_URL", "BUILD_URL", "CIRCLE_BUILD_URL", "BUILDKITE_BUILD_URL")
	if run := os.Getenv("GITHUB_RUN_ID"); run != "" {
		job = os.ExpandEnv("$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/") + run
		if attempt := os.Getenv("GITHUB_RUN_ATTEMPT"); attempt != "" && attempt != "1" {
			job += "/attempts/" + attempt
		}
	} else if os.Getenv("SYSTEM_COLLECTIONURI") != "" {
		job = os.ExpandEnv("$SYSTEM_COLLECTIONURI$SYSTEM_TEAMPROJECTID/_build/results?buildId=$BUILD_BUILDID")
	}
	build := reports.Build{Commit: firstOf("GITHUB_SHA", "CI_COMMIT_SHA", "GIT_COMMIT", "CIRCLE_SHA1", "BUILDKITE_COMMIT", "BUILD_SOURCEVERSION", "PULL_PULL_SHA", "PULL_BASE_SHA")}
	if address, err := url.Parse(job); err == nil && address.Host != "" {
		// Results are shared, and a URL may hold a password.
		address.User = nil
		build.JobURL = address.String()
	}
	return build
}
