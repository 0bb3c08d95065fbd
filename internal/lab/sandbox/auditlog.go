package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
)

const (
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.jsonl"
)

// AuditLog returns the path of the file that holds the requests of Options.AuditedUser, as audit.k8s.io/v1 Events, one on each line.
func (s *Sandbox) AuditLog() string { return filepath.Join(s.stateDir(), auditLogFile) }

func (s *Sandbox) configureAudit(user string) error {
	if user == "" {
		return nil
	}
	policy := fmt.Sprintf("apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata, users: [%q]}]\n", user)
	// The size is in megabytes. A log that was rotated would lose its reader.
	s.apiServerFlags = append(s.apiServerFlags, "--audit-policy-file="+auditPolicyFile, "--audit-log-path="+auditLogFile, "--audit-log-maxsize=1000000")
	return os.WriteFile(filepath.Join(s.stateDir(), auditPolicyFile), []byte(policy), 0o600)
}
