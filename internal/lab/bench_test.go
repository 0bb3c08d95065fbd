package lab_test

import (
	"testing"

	"gotest.tools/v3/assert"

	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
)

// BenchmarkLabReady measures from reading the manifests until the operator is ready and a sample is accepted.
func BenchmarkLabReady(b *testing.B) {
	needEnclosure(b)
	for name, from := range map[string]project.Options{"reference": referenceOperator(b), "webhooks": widgets(b, "rbac.yaml", "enclosed.yaml")} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				l, _ := start(b, from, lab.Options{})
				b.StopTimer()
				assert.NilError(b, l.Close())
				b.StartTimer()
			}
		})
	}
}

// BenchmarkOperatorRestart measures from SIGKILL until an operator with leader election and webhooks is ready again.
func BenchmarkOperatorRestart(b *testing.B) {
	needEnclosure(b)
	l, _ := start(b, widgets(b, "rbac.yaml", "enclosed.yaml"), lab.Options{})
	for b.Loop() {
		l.Operator().Kill()
		assert.NilError(b, l.Operator().Start(b.Context()))
	}
}
