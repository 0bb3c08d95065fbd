package controller

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/reports"
)

// keptBackup describes a finding in the state Kept as a result does.
func keptBackup(fault api.Fault, finding backup.Finding) *reports.Backup {
	command := reports.RestoreCommand + fault.UID
	if namespace := cmp.Or(fault.BackupNamespace, backup.SystemNamespace); namespace != backup.SystemNamespace {
		command += " --namespace " + namespace
	}
	// The finding's note ends with the command.
	reason, _, _ := strings.Cut(strings.Join(finding.Notes, "; "), "; `"+reports.RestoreCommand)
	return &reports.Backup{Namespace: finding.Namespace, Name: finding.Name, Reason: reason, Command: command}
}

// restoreAdvice says what is not as it was, and how to restore it. It is empty if no result awaits a restore.
func restoreAdvice(results []reports.Result) string {
	var lines []string
	for _, result := range results {
		if result.AwaitsRestore() {
			lines = append(lines, fmt.Sprintf("%s; the backup is kept for 7 days, and `%s` applies it", truncate(result.Backup.Reason, maxMessage/4), result.Backup.Command))
		}
	}
	return strings.Join(lines, "; ")
}
