// Package cli is the operator-chaos command line. A program with injectors of its own passes them to Main.
package cli

import (
	"context"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/operator-chaos/operator-chaos/injectors"
)

// Main runs the command line and exits. The extra injectors add fault types to the built-in ones.
// The create command starts the program a second time, to end its fault at the ttl, and that process must reach Main too.
func Main(extra ...injectors.Injector) {
	// The Kubernetes libraries log every retry. Anything that matters also comes back as an error.
	klog.SetLogger(logr.Discard())
	ctx, cancel := context.WithCancelCause(context.Background())
	a := newApp(ctx)
	a.extensions, a.stop = loadExtensions(extra), cancel
	a.onInterrupt(cancel)
	root := a.rootCommand()
	if os.Getenv(timerVariable) != "" {
		// The plugins that the timer calls may run operator-chaos themselves.
		_ = os.Unsetenv(timerVariable)
		root.SetArgs([]string{timerCommandName})
	}
	err := root.ExecuteContext(ctx)
	a.close()
	os.Exit(a.reportError(ctx, err))
}
