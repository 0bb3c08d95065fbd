package cli

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/results/history"
	"github.com/operator-chaos/operator-chaos/internal/ui/progress"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// app holds the state that the commands share. To add a command, write a method that returns a cobra.Command in a
// file of its own, and list it in rootCommand.
type app struct {
	stdin io.Reader
	// stdout and stderr escape what a CI system would take for a command, so all output goes through them.
	stdout, stderr io.Writer
	// progress owns stderr, except in a server, which only logs. Writing there directly would corrupt the live progress lines.
	progress   *progress.Progress
	history    *history.Recorder
	connection connection
	extensions extensions
	verbose    bool
	// resultFiles is nil unless a report is being written to --report-dir.
	resultFiles *resultFiles
	// stop ends the command as an interrupt does.
	stop context.CancelCauseFunc
	// pendingReverts holds the UIDs of the active faults, and a key for a revert in progress. While it is not empty,
	// exiting would leave the cluster changed.
	pendingReverts sync.Map
}

func newApp(ctx context.Context) *app {
	a := &app{stdin: cancelableReader{ctx, os.Stdin}, stdout: terminal.NewStream(os.Stdout), stderr: terminal.NewStream(os.Stderr)}
	a.progress = progress.New(a.stderr)
	a.history = history.NewRecorder(a.warn)
	return a
}

func (a *app) close() {
	a.progress.Close()
	a.abandonResultFiles()
	a.history.Flush()
}

// printStatus writes a line to stderr.
func (a *app) printStatus(text string) { a.progress.Println(text) }

// warn prints an error that does not stop the command.
func (a *app) warn(err error) { a.printStatus("warning: " + err.Error()) }

func (a *app) note(notes ...string) {
	for _, note := range notes {
		a.printStatus("note: " + note)
	}
}

// faultTypes returns the built-in fault types and those of extensions.
func (a *app) faultTypes() []experiments.FaultType {
	return injectors.Types(append(injectors.Builtin(), a.extensions.injectors()...))
}

// newRunner connects to the cluster that the flags name, and prints which one it is. It fills in the options that
// are the same for every command.
func (a *app) newRunner(options runner.Options) (*runner.Runner, error) {
	cluster, err := a.connection.resolve()
	if err != nil {
		return nil, err
	}
	a.printStatus(cluster.String())
	options.Namespace, options.DefaultNamespace = a.connection.namespace(), cluster.defaultNamespace
	options.BackupNamespace, options.Injectors = a.connection.backupNamespace, a.extensions.injectors()
	show := options.Progress
	if show == nil {
		show = a.progress.Update
	}
	if options.Record == nil {
		options.Record = a.record
	}
	options.Progress = func(update reports.Progress) {
		if result := update.Result; result != nil {
			if !result.DryRun && result.Verdict != reports.Skipped {
				a.history.Result(result.Cluster, *result)
			}
			a.storeResults(*result)
		}
		show(update)
	}
	r, err := runner.New(cluster.config, options)
	return r, asClusterError(err)
}

// discardProgress is the Progress callback for commands that change nothing.
func discardProgress(reports.Progress) {}

func (a *app) record(transition reports.Transition) {
	a.history.Transition(transition)
	switch transition.State {
	case reports.FaultCreated:
		a.pendingReverts.Store(transition.UID, true)
	case reports.FaultDestroyed:
		a.pendingReverts.Delete(transition.UID)
	}
}

// trackRevert records that this process is reverting another process's faults. Call done when it has finished.
func (a *app) trackRevert() (done func()) {
	const key = "revert"
	a.pendingReverts.Store(key, true)
	return func() { a.pendingReverts.Delete(key) }
}
