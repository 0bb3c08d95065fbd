package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/incluster/accountpolicy"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
)

// maxScheduleWait is the longest time between reconciles of a Schedule, so that a clock change or a suspended
// machine cannot delay a run for long.
const maxScheduleWait = time.Minute

// faultKinds are the kinds of run that inject faults. A Schedule can start any of them.
var faultKinds = []api.Kind{api.ExperimentKind, api.WorkflowKind, api.ScanKind}

func (c *controller) watchSchedules(mgr manager.Manager) error {
	b := builder.ControllerManagedBy(mgr).For(metadataOf(api.ScheduleKind), changedOrAnnotated())
	// A run gives up its finalizer once it is Finished.
	ended := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return !slices.Contains(e.ObjectNew.GetFinalizers(), api.Finalizer) }}
	for _, kind := range faultKinds {
		b = b.Watches(metadataOf(kind), handler.EnqueueRequestsFromMapFunc(scheduleOf), builder.WithPredicates(ended))
	}
	return b.Complete(reconcile.Func(c.reconcileSchedule))
}

func scheduleOf(_ context.Context, run client.Object) []reconcile.Request {
	if name := run.GetLabels()[api.ScheduleLabel]; name != "" {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: run.GetNamespace(), Name: name}}}
	}
	return nil
}

// scheduleReconcile holds the state of one reconcile of a Schedule.
type scheduleReconcile struct {
	*controller
	object *unstructured.Unstructured
	spec   *api.ScheduleSpec
	status api.ScheduleStatus
	// active and finished are its runs, the oldest first.
	active, finished []api.Run
}

func (c *controller) reconcileSchedule(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	object, err := c.objects(api.ScheduleKind, request.Namespace).Get(ctx, request.Name, metav1.GetOptions{})
	if err != nil || object.GetDeletionTimestamp() != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	stored, err := api.Decode[api.Object[struct{}, api.ScheduleStatus]](object)
	if err != nil {
		return reconcile.Result{}, reconcile.TerminalError(err)
	}
	s := &scheduleReconcile{controller: c, object: object, status: stored.Status}
	if err := s.listRuns(ctx); err != nil {
		return reconcile.Result{}, err
	}
	document, problem := api.Parse(object, c.types)
	valid := problem == nil
	if valid {
		problem = c.checkAuthor(ctx, object)
	}
	reason, now := "Refused", time.Now()
	if !valid || errors.Is(problem, accountpolicy.ErrUnchecked) {
		s.status.NextScheduleTime = metav1.Time{}
	} else {
		// If the policy could not be read, the run stays due for the next attempt.
		s.spec, reason = document.Spec.(*api.ScheduleSpec), "CannotStart"
		if problem == nil {
			problem = s.advance(ctx, now)
		}
	}
	s.status.ObservedGeneration, s.status.Active = object.GetGeneration(), nil
	for _, run := range s.active {
		s.status.Active = append(s.status.Active, run.Kind+"/"+run.Name)
	}
	c.setReady(object, &s.status.Conditions, reason, problem)
	if err := c.updateStatus(ctx, object, s.status); apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: time.Millisecond}, nil
	} else if err == nil && errors.Is(problem, accountpolicy.ErrUnchecked) {
		// No event tells when the policy is installed or mended.
		return reconcile.Result{RequeueAfter: maxScheduleWait}, nil
	} else if err != nil || s.spec == nil {
		return reconcile.Result{}, err
	}
	if err := cmp.Or(problem, s.prune(ctx)); err != nil || s.status.NextScheduleTime.IsZero() {
		return reconcile.Result{}, err
	}
	if next := s.status.NextScheduleTime; next.After(now) {
		return reconcile.Result{RequeueAfter: min(max(time.Until(next.Time), time.Millisecond), maxScheduleWait)}, nil
	}
	// The next run is waiting for an active one. When that one ends, the watch triggers a reconcile sooner.
	return reconcile.Result{RequeueAfter: maxScheduleWait}, nil
}

func (s *scheduleReconcile) listRuns(ctx context.Context) error {
	var runs []api.Run
	for _, kind := range faultKinds {
		list, err := s.objects(kind, s.object.GetNamespace()).List(ctx, metav1.ListOptions{LabelSelector: api.ScheduleLabel + "=" + s.object.GetName()})
		if err != nil {
			return err
		}
		for i := range list.Items {
			if run, err := api.Decode[api.Run](&list.Items[i]); err == nil && metav1.IsControlledBy(&run, s.object) {
				runs = append(runs, run)
			}
		}
	}
	// A run's name ends in its scheduled time, so this sorts the oldest first.
	slices.SortFunc(runs, func(a, b api.Run) int { return strings.Compare(a.Name, b.Name) })
	for _, run := range runs {
		if run.Status.Phase == api.Finished {
			s.finished = append(s.finished, run)
		} else {
			s.active = append(s.active, run)
		}
		if run.Status.Verdict != "" {
			s.status.LastRun, s.status.LastVerdict = run.Kind+"/"+run.Name, run.Status.Verdict
		}
	}
	return nil
}

// advance starts the run that is due, if there is one. If several were missed, it starts only the latest.
func (s *scheduleReconcile) advance(ctx context.Context, now time.Time) error {
	created := s.object.GetCreationTimestamp().Time
	timetable, err := s.spec.Timetable(created)
	if err != nil {
		return err
	}
	next := &s.status.NextScheduleTime.Time
	switch {
	case s.spec.Suspend:
		*next = time.Time{}
	case s.object.GetGeneration() == 1 && s.status.ObservedGeneration == 0:
		*next = timetable.Next(created)
	case next.IsZero(), next.After(now), !timetable.Next(next.Add(-time.Second)).Equal(*next):
		// After a resume or a change of schedule, wait for the next scheduled time. Catching up would inject a fault
		// at a time that nobody chose.
		*next = timetable.Next(now)
	}
	if next.IsZero() || next.After(now) {
		return nil
	}
	due := timetable.Latest(*next, now)
	name := fmt.Sprintf("%s-%d", s.object.GetName(), due.Unix())
	switch deadline := s.spec.StartingDeadlineSeconds; {
	case slices.ContainsFunc(slices.Concat(s.active, s.finished), func(run api.Run) bool { return run.Name == name }):
		// An earlier reconcile started this run but failed to store the status.
		s.status.LastScheduleTime = metav1.NewTime(due)
	case deadline != nil && now.Sub(due).Seconds() > float64(*deadline):
		s.recordEvent(s.object, true, "Missed", fmt.Sprintf("the run due at %s is past startingDeadlineSeconds", due.UTC().Format(time.RFC3339)))
	case len(s.active) > 0 && s.spec.ConcurrencyPolicy == api.Replace:
		return s.abortActive(ctx)
	case len(s.active) > 0 && s.spec.ConcurrencyPolicy != api.Allow:
		return nil
	default:
		if err := s.start(ctx, name); err != nil {
			return err
		}
		s.status.LastScheduleTime = metav1.NewTime(due)
	}
	*next = timetable.Next(now)
	return nil
}

func (s *scheduleReconcile) start(ctx context.Context, name string) error {
	kind, field := s.spec.Template()
	spec, _, _ := unstructured.NestedFieldNoCopy(s.object.Object, "spec", field)
	run, err := api.New(kind, experiments.Metadata{Name: name, Labels: map[string]string{api.ScheduleLabel: s.object.GetName()}}, spec)
	if err != nil {
		return err
	}
	run.SetOwnerReferences([]metav1.OwnerReference{{
		APIVersion: s.object.GetAPIVersion(), Kind: s.object.GetKind(), Name: s.object.GetName(), UID: s.object.GetUID(), Controller: new(true),
	}})
	if _, err := s.objects(kind, s.object.GetNamespace()).Create(ctx, run, metav1.CreateOptions{}); err != nil {
		return fmt.Errorf("cannot create %s %s: %w", kind, name, err)
	}
	s.active = append(s.active, api.Run{TypeMeta: metav1.TypeMeta{Kind: string(kind)}, ObjectMeta: metav1.ObjectMeta{Name: name}})
	s.recordEvent(s.object, false, "Started", fmt.Sprintf("created %s %s", kind, name))
	return nil
}

func (s *scheduleReconcile) abortActive(ctx context.Context) error {
	for _, run := range s.active {
		if _, aborted := run.Annotations[api.AbortAnnotation]; aborted {
			continue
		}
		if err := api.Abort(ctx, s.objects(api.Kind(run.Kind), run.Namespace), run.Name, "its Schedule replaces it with the next run"); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

func (s *scheduleReconcile) prune(ctx context.Context) error {
	for _, run := range s.finished[:max(0, len(s.finished)-ptr.Deref(s.spec.HistoryLimit, api.DefaultHistoryLimit))] {
		if err := s.objects(api.Kind(run.Kind), run.Namespace).Delete(ctx, run.Name, *metav1.NewPreconditionDeleteOptions(string(run.UID))); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
