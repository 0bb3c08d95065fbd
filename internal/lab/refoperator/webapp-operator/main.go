// Command webapp-operator runs the reference operator in a pod, for the pod's own namespace.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/lab/refoperator"
)

func main() {
	var opts refoperator.Options
	flag.StringVar(&opts.Namespace, "namespace", "", "the namespace to reconcile, which also holds the Lease")
	flag.StringVar(&opts.Candidate, "candidate", "", "this replica's identity in the leader election; empty turns it off")
	flag.DurationVar(&opts.LeaseDuration, "lease-duration", 8*time.Second, "how long a silent leader keeps the Lease")
	flag.StringVar(&opts.MetricsAddress, "metrics-addr", ":8080", "where to serve /metrics")
	flag.StringVar(&opts.HealthAddress, "health-addr", ":8081", "where to serve /healthz and /readyz")
	flag.Parse()
	if err := run(opts); err != nil {
		log.Fatal(err)
	}
}

func run(opts refoperator.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return refoperator.Serve(ctx, opts)
}
