package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

const (
	// timerInterval is how soon a timer notices that its ttl is over, or that its fault has been ended.
	timerInterval = time.Second
	// timerPatience is how long after the ttl a timer keeps trying. After that, the fault is left to `clean`.
	timerPatience = time.Hour
)

// timer is the background process that ends one fault of `create` when its ttl is over.
type timer struct {
	timerOrder
	runner   *runner.Runner
	client   *cluster.Client
	patience time.Duration
}

func (a *app) timerCommand() *cobra.Command {
	return &cobra.Command{
		Use: timerCommandName, Short: "End a fault at its ttl; create starts this by itself", Hidden: true, Args: argsBetween(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The command's own context ends when `create` exits, because that closes standard output.
			ctx, stop := signal.NotifyContext(context.WithoutCancel(cmd.Context()), os.Interrupt, syscall.SIGTERM)
			defer stop()
			t, err := a.acceptTimerOrder(ctx)
			if err != nil {
				fmt.Fprintln(a.stdout, strings.ReplaceAll(err.Error(), "\n", "; "))
				return err
			}
			fmt.Fprintln(a.stdout, timerReady)
			// Standard input ends when `create` exits or is killed. Until then it may replace the journal, and the gap
			// would look like the end of the fault.
			_, _ = io.Copy(io.Discard, a.stdin)
			if err = t.run(ctx); err != nil {
				// Nobody reads this process's output, so `status` has to show the error.
				a.record(reports.Transition{UID: t.UID, State: reports.FaultError, Reason: err.Error()})
			}
			return asClusterError(err)
		},
	}
}

// acceptTimerOrder reads the order, and makes sure that this process can see the fault's journal.
func (a *app) acceptTimerOrder(ctx context.Context) (*timer, error) {
	var order timerOrder
	if err := json.NewDecoder(a.stdin).Decode(&order); err != nil {
		return nil, fmt.Errorf("only create can start a timer: %w", err)
	}
	t, err := a.newTimer(order)
	if err != nil {
		return nil, err
	}
	_, err = t.findJournal(ctx)
	return t, err
}

func (a *app) newTimer(order timerOrder) (t *timer, err error) {
	if err := a.connection.takeOver(order.Connection); err != nil {
		return nil, err
	}
	t = &timer{timerOrder: order, patience: timerPatience}
	if t.runner, err = a.newRunner(runner.Options{}); err != nil {
		return nil, err
	}
	t.client, err = cluster.New(a.connection.resolved.Load().config)
	return t, err
}

// run returns once the fault is over, or cannot be ended from here. If ctx ends, as it does when the machine shuts
// down, run ends the fault early, since no process would be left to do it later.
func (t *timer) run(ctx context.Context) error {
	var overdueSince time.Time
	for delay := cluster.Backoff(timerInterval, 30*time.Second); ; cluster.Sleep(ctx, delay()) {
		lastTry := ctx.Err() != nil
		err := t.endFault(ctx)
		if err == nil || errors.Is(err, backup.ErrNoJournal) || t.Connection.clusterWasRemoved(err) {
			return nil
		}
		if overdueSince.IsZero() && t.isOverdue() {
			overdueSince = time.Now()
		}
		if lastTry || !overdueSince.IsZero() && time.Since(overdueSince) >= t.patience {
			return fmt.Errorf("its timer gave up, so only clean or destroy will end it: %w", err)
		}
	}
}

func (t *timer) isOverdue() bool { return !t.client.Now().Before(t.ExpiresAt) }

// endFault waits for the end of the ttl or of ctx, and then makes one attempt to revert the fault.
func (t *timer) endFault(ctx context.Context) error {
	lasting := context.WithoutCancel(ctx)
	for {
		journal, err := t.findJournal(lasting)
		if err != nil {
			return err
		}
		// The ttl starts again if `create` has had to replace the journal.
		t.ExpiresAt = cmp.Or(journal.ExpiresAt, t.ExpiresAt)
		// Another process is reverting a Live journal, or has died and its Lease has yet to expire.
		if ctx.Err() != nil || t.isOverdue() && journal.State != backup.Live {
			break
		}
		if err := t.awaitChange(ctx, journal); err != nil && ctx.Err() == nil {
			return err
		}
	}
	finding, err := t.runner.Destroy(lasting, t.UID, runner.DestroyOptions{})
	if err == nil && finding.Unfinished() {
		return errors.New(strings.Join(finding.Notes, "; "))
	}
	return err
}

// findJournal returns backup.ErrNoJournal if the fault is over.
func (t *timer) findJournal(ctx context.Context) (backup.Finding, error) {
	survey, err := t.runner.Journals(ctx)
	if err != nil {
		return backup.Finding{}, err
	}
	err = backup.ErrNoJournal
	for _, finding := range survey.Findings {
		if finding.UID == t.UID && finding.State != backup.Kept {
			return finding, nil
		} else if finding.UID == "" && finding.Action == backup.Incomplete {
			// The journal that could not be fetched may be this fault's.
			err = errors.New(strings.Join(finding.Notes, "; "))
		}
	}
	return backup.Finding{}, err
}

// awaitChange waits until the ttl is over or the journal's Secret is gone. It asks only for that Secret's metadata,
// because listing all journals every second would be costly with many faults.
func (t *timer) awaitChange(ctx context.Context, journal backup.Finding) error {
	secrets, err := t.client.Resolve(ctx, kinds.Secret.APIVersion, kinds.Secret.Name)
	selection := cluster.Selection{Resource: secrets, Namespace: journal.Namespace, Fields: "metadata.name=" + journal.Name}
	// The next fault on the same target has a journal of the same name.
	isOurs := func(secret cluster.Meta) bool {
		return slices.Contains(slices.Collect(maps.Values(secret.Labels)), t.UID)
	}
	for err == nil && cluster.Sleep(ctx, timerInterval) && !t.isOverdue() {
		var found []cluster.Meta
		found, _, err = t.client.ListMeta(ctx, selection, isOurs)
		if len(found) == 0 {
			break
		}
	}
	return err
}
