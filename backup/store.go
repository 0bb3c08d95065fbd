package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

// Refusal is the error of a change that must not be made. Nothing was changed.
type Refusal struct{ reason string }

func (r *Refusal) Error() string { return r.reason }

// Options configures a Store.
type Options struct {
	// Namespace holds the journals. If it is empty, they go to SystemNamespace, or else to the target's namespace.
	Namespace string
	// Keeper, if set, reads and writes the journals and their Leases.
	Keeper *cluster.Client
	// ActAs, if set, returns the account that reverts a stored journal, or nil for the Store's own client.
	ActAs func(actor, targetNamespace string, trusted bool) *rest.Config
	// Untrusted says that anyone may have written the journals, so large ones are not read.
	Untrusted bool
	// Injectors are searched for the Executor of a fault's type.
	Injectors []injectors.Injector
	// Settle is how long restored objects must stay as they are, if an operator could undo that.
	Settle time.Duration
}

// Store reads and writes the journals of one cluster.
type Store struct {
	// client reads and writes the journals, and targets changes the objects in them.
	client, targets *cluster.Client
	options         Options

	mu     sync.Mutex
	usable map[string]bool
}

// NewStore returns a Store that injects and reverts faults through the client.
func NewStore(client *cluster.Client, options Options) *Store {
	return &Store{client: cmp.Or(options.Keeper, client), targets: client, options: options, usable: map[string]bool{}}
}

// actor returns the client that reverts a stored journal.
func (s *Store) actor(r record, place string) (*cluster.Client, error) {
	if s.options.ActAs == nil {
		return s.targets, nil
	}
	if !s.trusts(place) {
		r.Actor = ""
	}
	if config := s.options.ActAs(r.Actor, r.Changes.Namespace(), s.trusts(place)); config != nil {
		return cluster.New(config)
	}
	return s.targets, nil
}

// JournalRights returns what a caller needs to keep journals in a namespace, and to clean up there.
func JournalRights(namespace string) []cluster.Right {
	return slices.Concat(
		cluster.Rights(namespace, schema.GroupResource{Resource: "secrets"}, "create", "get", "list", "delete"),
		cluster.Rights(namespace, schema.GroupResource{Group: "coordination.k8s.io", Resource: "leases"}, "create", "get", "list", "update", "delete"))
}

func (s *Store) home() string { return cmp.Or(s.options.Namespace, SystemNamespace) }

// PlaceFor returns the namespace in which to store the plan's journal, or a Refusal if that would not do. It writes nothing.
func (s *Store) PlaceFor(ctx context.Context, plan change.Plan) (string, error) {
	place, err := s.NamespaceFor(ctx, plan.Namespace())
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(plan, func(c change.Change) bool { return c.RisksNamespace(place) }) {
		return "", &Refusal{"the backup of the namespace " + place + " would be deleted with it: name another with --backup-namespace"}
	}
	// A plugin's fault is ended with --backup-namespace, which the message about it names.
	objects := record{Changes: slices.DeleteFunc(slices.Clone(plan), isExec)}
	if outside, ok := errors.AsType[*untrusted](s.confine(ctx, objects, place)); ok {
		return "", &Refusal{fmt.Sprintf("a backup in %s could not be used after a crash, since it would %s: name a place with --backup-namespace", place, outside.would)}
	}
	if lacking, err := s.client.MissingRights(ctx, AmendRights(place, plan)); err != nil || len(lacking) == 0 {
		return place, err
	}
	return "", &Refusal{fmt.Sprintf("what is written while the finalizer holds %s could not be backed up: the caller may not update secrets in %s", plan.Target(), place)}
}

// AmendRights returns what the plan's journal needs besides JournalRights.
func AmendRights(namespace string, plan change.Plan) []cluster.Right {
	if !holdsDeletion(plan) {
		return nil
	}
	return cluster.Rights(namespace, schema.GroupResource{Resource: "secrets"}, "update")
}

// NamespaceFor returns the namespace in which to store the journal of a target in targetNamespace. It writes nothing.
func (s *Store) NamespaceFor(ctx context.Context, targetNamespace string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	places := []string{s.home()}
	if s.options.Namespace == "" && targetNamespace != "" {
		places = append(places, targetNamespace)
	}
	var why error
	for _, place := range places {
		// The last namespace is checked again after a refusal, since that gives the reason to return.
		if usable, known := s.usable[place]; !known || !usable && place == places[len(places)-1] {
			why = s.checkPlace(ctx, place, targetNamespace)
			if why != nil && !isRefusal(why) {
				return "", why
			}
			s.usable[place] = why == nil
		}
		if s.usable[place] {
			return place, nil
		}
	}
	return "", why
}

func (s *Store) checkPlace(ctx context.Context, place, targetNamespace string) error {
	lacking, err := s.client.MissingRights(ctx, JournalRights(place))
	if err == nil && len(lacking) == 0 && place != targetNamespace {
		lacking, err = s.lacksToCreate(ctx, place)
	}
	if len(lacking) == 0 {
		return err
	}
	var names []string
	for _, right := range lacking {
		names = append(names, right.String())
	}
	return &Refusal{fmt.Sprintf("there is nowhere to keep a backup: for the namespace %s, the caller may not %s (`operator-chaos preflight` prints the Role)", place, phrase.Abridge(names))}
}

// lacksToCreate is for a caller who may write Secrets everywhere, but may not create the missing namespace.
func (s *Store) lacksToCreate(ctx context.Context, place string) ([]cluster.Right, error) {
	lacking, err := s.client.MissingRights(ctx, cluster.Rights("", schema.GroupResource{Resource: "namespaces"}, "create"))
	if err != nil || len(lacking) == 0 {
		return nil, err
	}
	probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: partPrefix}}
	_, err = cluster.Call(ctx, func(ctx context.Context) (*corev1.Secret, error) {
		return s.secrets(place).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	})
	if cluster.IsAbsent(err) {
		return lacking, nil
	}
	return nil, err
}

// inNamespace calls write. If the namespace does not exist, it creates that and calls write again.
func (s *Store) inNamespace(ctx context.Context, name string, write func() error) error {
	if err := write(); !cluster.IsAbsent(err) {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{labelManagedBy: managedBy}}}
	_, err := cluster.Call(ctx, func(ctx context.Context) (*corev1.Namespace, error) {
		return s.client.Typed.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	return write()
}

// Command returns the command line that acts on a journal in this Store.
func (s *Store) Command(words string) string {
	if s.home() != SystemNamespace {
		words += " --backup-namespace " + s.options.Namespace
	}
	return "operator-chaos " + words
}
