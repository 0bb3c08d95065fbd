package reports

import (
	"testing"

	"gotest.tools/v3/assert"
	"gotest.tools/v3/assert/cmp"
)

func TestLastingTarget(t *testing.T) {
	for _, c := range []struct {
		kind, name, want   string
		generated, scanned bool
	}{
		{kind: "Pod", name: "web-7d9f8c6b5-x2k4p", want: "web-*", generated: true},
		{kind: "Pod", name: "web-7d9f8c6b5-x2k4p", want: "web-*"},
		{kind: "Pod", name: "web-7d9f8c6b5-24567", want: "web-*"},
		{kind: "Pod", name: "backup-29384756-x2k4p", want: "backup-*", generated: true},
		{kind: "Pod", name: "backup-29384756-x2k4p", want: "backup-*"},
		{kind: "Pod", name: "demo-head-x2k4p", want: "demo-head-*", scanned: true},
		{kind: "Pod", name: "db-1", want: "db-*"},
		{kind: "Pod", name: "db-1", want: "db-1", scanned: true},
		{kind: "Job", name: "backup-29384756", want: "backup-*"},
		{kind: "Secret", name: "tokenx2k4p", want: "token*", generated: true},
		{kind: "Service", name: "web-https", want: "web-https"},
		{kind: "NetworkPolicy", name: "chaos-0123abcd", want: "chaos-*"},
	} {
		r := Result{UID: "0123abcd", Target: Object{Kind: c.kind, Namespace: "ci-7", Name: c.name}, GeneratedName: c.generated, Scanned: c.scanned}
		assert.Check(t, cmp.Equal(r.LastingTarget(), Object{Kind: c.kind, Name: c.want}), "%+v", c)
	}
}
