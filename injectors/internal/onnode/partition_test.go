package onnode

import (
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/injectors/internal/labtest"
	"github.com/operator-chaos/operator-chaos/internal/lab/sandbox"
	"github.com/operator-chaos/operator-chaos/internal/testing/nodetest"
	"github.com/operator-chaos/operator-chaos/reports"
)

// enforce does for the namespace what the node's network does not: it drops what a NetworkPolicy
// with no rules forbids. Its table lies in the node's own network namespace, and goes with it.
func enforce(l *labtest.Lab) {
	l.Helper()
	_, apiPort, err := net.SplitHostPort(strings.TrimPrefix(l.Config.Host, "https://"))
	assert.NilError(l, err)
	done := make(chan struct{})
	l.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		inForce := ""
		for ticks := time.Tick(200 * time.Millisecond); l.Context().Err() == nil; <-ticks {
			between, toAPI, err := forbidden(l, apiPort)
			rules := fmt.Sprintf(`table bridge %[1]s; delete table bridge %[1]s; table ip %[1]s; delete table ip %[1]s
				table bridge %[1]s { chain pods { type filter hook forward priority 0; %[2]s }; }
				table ip %[1]s { chain api { type filter hook input priority 0; %[3]s }; }`+"\n", l.Namespace, between, toAPI)
			if err != nil || rules == inForce {
				continue
			}
			nft := exec.Command("nft", "-f", "-")
			nft.Stdin, inForce = strings.NewReader(rules), rules
			output, err := nft.CombinedOutput()
			assert.Check(l, err, "%s", output)
		}
	}()
}

func forbidden(l *labtest.Lab, apiPort string) (between, toAPI string, err error) {
	policies, err := l.Client.Typed.NetworkingV1().NetworkPolicies(l.Namespace).List(l.Context(), metav1.ListOptions{})
	if err != nil {
		return "", "", err
	}
	for _, policy := range policies.Items {
		selected, err := l.Client.Typed.CoreV1().Pods(l.Namespace).List(l.Context(), metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(&policy.Spec.PodSelector)})
		if err != nil {
			return "", "", err
		}
		for _, pod := range selected.Items {
			if slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
				between += fmt.Sprintf("ip daddr %s drop; ", pod.Status.PodIP)
			}
			if slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
				toAPI += fmt.Sprintf("ip saddr %s tcp dport %s drop; ", pod.Status.PodIP, apiPort)
			}
		}
	}
	return between, toAPI, nil
}

func assertNoPartitionLeft(l *labtest.Lab) {
	l.Helper()
	policies, err := l.Client.Typed.NetworkingV1().NetworkPolicies(l.Namespace).List(l.Context(), metav1.ListOptions{})
	assert.NilError(l, err)
	assert.Check(l, is.Len(policies.Items, 0))
	assert.Check(l, is.Len(pods(l, "chaos.operatorchaos.io/probe"), 0))
}

func TestIgnoredPartitionIsInconclusive(t *testing.T) {
	l := newLab(t)
	operate(l, 15*time.Second) // The Lease is shorter than the run, so the run has to notice its renewals.

	partition := fault("NetworkPartition", 0, "labelSelector", nodetest.OperatorSelector, "probeImage", sandbox.WorkloadImage)
	// If the probe pod is not ready in time, the run ends before it makes the NetworkPolicy.
	result := waitOut(l, partition, inconclusiveFor(l, func(reason string) bool { return !strings.Contains(reason, "may ignore NetworkPolicy") }))

	l.Verify(result, reports.Inconclusive)
	assert.Check(t, is.Contains(result.Reason, "without a renewal; the probe pod still gets through. The network may ignore NetworkPolicy"))
	assertNoPartitionLeft(l)
	// The node can pull nothing.
	l.ExpectReason(fault("NetworkPartition", ample, "labelSelector", "app=web"), reports.Inconclusive, "cannot be pulled: set probeImage")
	assertNoPartitionLeft(l)
}

func TestEnforcedPartitionIsShownByTheLease(t *testing.T) {
	l := newLab(t)
	operate(l, 10*time.Second)
	enforce(l)

	l.Expect(fault("NetworkPartition", ample, "labelSelector", nodetest.OperatorSelector), reports.Resilient)

	assertNoPartitionLeft(l)
	// The operator may yet restart for the renewals that it missed, which is no matter here.
	drift := fault("ConfigDrift", ample, "name", "web-config", "key", "greeting")
	drift.Spec.Target.Resource = ""
	l.Expect(drift, reports.Resilient)
}

func TestEnforcedPartitionIsShownByAProbe(t *testing.T) {
	l := newLab(t)
	operate(l, steadyLease)
	l.Restrict()
	enforce(l)
	for _, direction := range []string{"ingress", "egress"} {
		l.Expect(fault("NetworkPartition", ample, "labelSelector", "app=web", "direction", direction, "probeImage", sandbox.WorkloadImage), reports.Resilient)
		assertNoPartitionLeft(l)
	}
}
