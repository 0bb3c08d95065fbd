package cli

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/reports"
)

func TestAKeptBackupIsFinishedByRestore(t *testing.T) {
	result := func(uid string, revert reports.Revert, command string) reports.Result {
		return reports.Result{UID: uid, Revert: revert, Backup: &reports.Backup{Command: "operator-chaos " + command}}
	}
	report := reports.New(result("a", reports.Incomplete, "clean"), result("b", reports.Incomplete, "restore b"), result("c", reports.NotNeeded, "restore c"), result("d", reports.Incomplete, "clean"))
	assert.DeepEqual(t, finishingCommands(report), []string{"clean", "restore b"})
}
