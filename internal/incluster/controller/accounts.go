package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/backup"
	"github.com/operator-chaos/operator-chaos/internal/engine/workflow"
	"github.com/operator-chaos/operator-chaos/internal/incluster/accountpolicy"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/runner"
)

// tenantCleanupAccount is the ServiceAccount in a tenant's namespace that reverts the faults whose journals are
// stored in that namespace.
const tenantCleanupAccount = "operator-chaos"

// refusal is an error that ends a run as Refused.
type refusal struct{ error }

func (refusal) Is(target error) bool { return target == workflow.ErrRefused }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

func accountUser(namespace, account string) string {
	return cluster.AccountUser(namespace, cmp.Or(account, api.DefaultAccount))
}

func impersonating(config *rest.Config, user string) *rest.Config {
	config = rest.CopyConfig(config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	return config
}

// actAs returns the identity that reverts a journal, or nil for the controller's own. Anyone who can write a Secret
// can forge a journal. A journal outside the backup namespace is therefore reverted as a ServiceAccount whose token
// that writer could obtain anyway.
func (c *controller) actAs(actor, namespace string, trusted bool) *rest.Config {
	switch {
	case !trusted:
		return impersonating(c.config, accountUser(namespace, tenantCleanupAccount))
	case actor != "":
		return impersonating(c.config, actor)
	case c.CleanAs != "":
		return impersonating(c.config, accountUser(backup.SystemNamespace, c.CleanAs))
	}
	return nil
}

// checkAccount refuses a ServiceAccount that is missing or is the controller's own. The check is needed because the
// API server allows impersonating an account that does not exist.
func (c *controller) checkAccount(ctx context.Context, namespace, account string) error {
	account = cmp.Or(account, api.DefaultAccount)
	if namespace == backup.SystemNamespace && slices.Contains([]string{controllerName, c.CleanAs}, account) {
		return refuse("the ServiceAccount %s/%s is the controller's own; name another in serviceAccountName", namespace, account)
	}
	err := cluster.Do(ctx, func(ctx context.Context) error {
		_, err := c.typed.CoreV1().ServiceAccounts(namespace).Get(ctx, account, metav1.GetOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return refusal{api.MissingAccount(namespace, account)}
	}
	return err
}

// checkAuthor returns an error unless the admission policy has checked the resource's author. A revert never waits for it.
func (c *controller) checkAuthor(ctx context.Context, resource *unstructured.Unstructured) error {
	if c.AllowAnyAccount {
		return nil
	}
	return cluster.Do(ctx, func(ctx context.Context) error { return accountpolicy.Verify(ctx, c.typed, resource) })
}

// connect returns a Runner for the placement's ServiceAccount and cluster. It is valid until ctx ends.
func (c *controller) connect(ctx context.Context, namespace string, placement api.Placement, options runner.Options) (*runner.Runner, error) {
	if err := c.checkAccount(ctx, namespace, placement.ServiceAccountName); err != nil {
		return nil, err
	}
	options.DefaultNamespace, options.AllowNamespaces, options.Settle = namespace, c.AllowNamespaces, c.Settle
	if placement.RemoteCluster != "" {
		remote, err := c.remote(ctx, namespace, placement)
		if err != nil {
			return nil, err
		}
		options.Custody.Untrusted = true
		return runner.New(remote.config, options)
	}
	options.Custody.Actor, options.BackupNamespace = accountUser(namespace, placement.ServiceAccountName), backup.SystemNamespace
	shared, err := c.runners.borrow(ctx, c.config, options.Custody.Actor)
	if err != nil {
		return nil, err
	}
	return shared.With(options), nil
}

// runnerPool lets the runs of one account share their watches.
type runnerPool struct {
	mu     sync.Mutex
	byUser map[string]*pooledRunner
}

type pooledRunner struct {
	*runner.Runner
	borrowers int
}

// borrow returns a Runner that impersonates user but writes its journals with config's own identity. The Runner is
// given back to the pool when ctx ends.
func (p *runnerPool) borrow(ctx context.Context, config *rest.Config, user string) (*runner.Runner, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	entry := p.byUser[user]
	if entry == nil {
		r, err := runner.New(impersonating(config, user), runner.Options{Custody: runner.Custody{Keeper: config}})
		if err != nil {
			return nil, err
		}
		entry = &pooledRunner{Runner: r}
		p.byUser[user] = entry
	}
	entry.borrowers++
	context.AfterFunc(ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		entry.borrowers--
		if entry.borrowers == 0 {
			delete(p.byUser, user)
		}
	})
	return entry.Runner, nil
}
