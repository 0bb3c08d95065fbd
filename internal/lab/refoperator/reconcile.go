package refoperator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	flapPeriod     = 300 * time.Millisecond
	collateralGap  = 300 * time.Millisecond
	hotLoopPeriod  = 50 * time.Millisecond
	busyLoopPeriod = 20 * time.Millisecond
	pollPeriod     = 50 * time.Millisecond
)

type reconciler struct {
	client client.Client
	// apiReader bypasses the cache, whose lag would make the bugs flaky.
	apiReader  client.Reader
	history    *history
	crash      func()
	reconciles *prometheus.CounterVec
}

// reconciliation is one reconcile of one WebApp.
type reconciliation struct {
	*reconciler
	app     *webApp
	requeue time.Duration
	missing []objectKey
	// recreated is true if any owned object has been recreated since its first creation.
	recreated bool
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	r.reconciles.WithLabelValues(request.Namespace, request.Name).Inc()
	app := &webApp{}
	if err := r.apiReader.Get(ctx, request.NamespacedName, app); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.updateFinalizer(ctx, app); err != nil || app.DeletionTimestamp != nil {
		return reconcile.Result{}, err
	}
	c := &reconciliation{reconciler: r, app: app.deepCopy()}
	if c.app.Status.FirstUIDs == nil {
		c.app.Status.FirstUIDs = map[string]types.UID{}
	}
	var errs []error
	for _, p := range c.ownedObjects() {
		errs = append(errs, c.ensure(ctx, p))
		isLeftover := c.app.has(RefusesLeftovers) && p.object.GetCreationTimestamp().Time.Before(app.CreationTimestamp.Time)
		if p.object.GetUID() == "" || isLeftover {
			c.missing = append(c.missing, p.key)
		}
	}
	if c.app.has(StrayRole) {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: app.Namespace + "-" + app.Name}}
		errs = append(errs, client.IgnoreAlreadyExists(c.client.Create(ctx, role)))
	}
	if err := errors.Join(append(errs, c.writeStatus(ctx, app))...); err != nil {
		return reconcile.Result{}, err
	}
	if c.app.has(Polling) {
		c.requeueIn(pollPeriod)
	}
	if c.app.has(BusyLoop) && c.recreated {
		c.requeueIn(busyLoopPeriod)
	}
	return reconcile.Result{RequeueAfter: c.requeue}, nil
}

func (r *reconciler) updateFinalizer(ctx context.Context, app *webApp) error {
	before := app.deepCopy()
	switch {
	case app.DeletionTimestamp == nil && app.has(HangingFinalizer) && controllerutil.AddFinalizer(app, finalizer):
	case app.DeletionTimestamp != nil && controllerutil.RemoveFinalizer(app, finalizer):
		secret := (&reconciliation{reconciler: r, app: app}).secret()
		if err := r.apiReader.Get(ctx, client.ObjectKeyFromObject(secret.object), secret.object); err != nil {
			return err
		}
	default:
		return nil
	}
	return client.IgnoreNotFound(r.client.Patch(ctx, app, client.MergeFrom(before)))
}

// ensure creates or repairs one owned object. Afterwards, the object has a UID if it exists.
func (c *reconciliation) ensure(ctx context.Context, p ownedObject) error {
	err := c.read(ctx, p)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	firstUID := c.app.Status.FirstUIDs[p.key.kind]
	recreated := !p.extra && firstUID != "" && firstUID != p.object.GetUID()
	c.recreated = c.recreated || recreated

	switch {
	case apierrors.IsNotFound(err) && (recreated || p.extra && c.app.Status.ObservedGeneration == c.app.Generation):
		err = c.recreate(ctx, p)
	case apierrors.IsNotFound(err):
		p.mutate(false)
		err = c.create(ctx, p)
	case p.object.GetDeletionTimestamp() != nil:
		err = c.finalize(ctx, p)
	case recreated && p.key.kind == kindConfigMap && c.app.has(Flapping) && !c.isDelayed(c.history.get(p.key).recreatedAt, flapPeriod):
		err = client.IgnoreNotFound(c.client.Delete(ctx, p.object))
	case !c.app.has(NoRepair):
		err = c.repair(ctx, p, recreated)
	}
	if err != nil || p.extra || firstUID != "" {
		return err
	}
	if p.key.kind == kindService && c.app.has(ForgetDependents) {
		dependent := routesConfigMap(p.object)
		if err := client.IgnoreAlreadyExists(c.client.Create(ctx, dependent)); err != nil {
			c.missing = append(c.missing, objectKey{dependent.Namespace, kindConfigMap, dependent.Name})
			return err
		}
	}
	c.app.Status.FirstUIDs[p.key.kind] = p.object.GetUID()
	return nil
}

func (c *reconciliation) read(ctx context.Context, p ownedObject) error {
	key := client.ObjectKeyFromObject(p.object)
	// There can be thousands of extra ConfigMaps, so read them from the cache when it has them.
	if p.extra && c.client.Get(ctx, key, p.object) == nil {
		return nil
	}
	return c.apiReader.Get(ctx, key, p.object)
}

func (c *reconciliation) create(ctx context.Context, p ownedObject) error {
	c.history.update(p.key, func(r *record) { r.creating = true })
	err := c.client.Create(ctx, p.object)
	if err != nil {
		c.history.update(p.key, func(r *record) { r.creating = false })
	}
	return err
}

func (c *reconciliation) recreate(ctx context.Context, p ownedObject) error {
	known := c.history.get(p.key)
	if p.key.kind == kindService && c.app.has(EventDriven) && known.deletedAt.IsZero() {
		return nil
	}
	if p.key.kind == kindSecret && c.app.has(PanicOnce) && !known.deletedAt.IsZero() && !known.panicked {
		c.history.update(p.key, func(r *record) { r.panicked = true })
		panic("the Secret is missing")
	}
	deletedAt := c.history.update(p.key, func(r *record) { setOnce(&r.deletedAt) }).deletedAt
	if !p.extra && c.bugBlocksRecreation(ctx, p.key.kind, deletedAt) {
		return nil
	}
	p.mutate(!p.extra)
	if err := c.create(ctx, p); err != nil {
		return err
	}
	rec := c.history.update(p.key, func(r *record) { r.recreatedAt, r.recovery = time.Now(), time.Since(deletedAt) })
	ctrllog.FromContext(ctx).Info("recreated", "kind", p.key.kind, "object", p.key.name, "after", rec.recovery)

	if p.key.kind == kindConfigMap && c.app.has(Flapping) {
		c.requeueIn(flapPeriod)
	}
	if p.key.kind == kindService && c.app.has(Collateral) {
		return client.IgnoreNotFound(c.client.Delete(ctx, c.configMap().object))
	}
	return nil
}

// bugBlocksRecreation reports whether a bug keeps a missing object from coming back now.
func (c *reconciliation) bugBlocksRecreation(ctx context.Context, kind string, deletedAt time.Time) bool {
	if kind == kindService && c.app.has(Crash) {
		ctrllog.FromContext(ctx).Error(nil, "crashing: the Service is missing")
		if c.crash != nil {
			c.crash()
		}
		return true
	}
	return kind == kindService && c.app.has(CreateOnce) ||
		kind == kindConfigMap && c.app.has(Collateral) && c.isDelayed(c.serviceRecreatedAt(), collateralGap) ||
		c.app.has(Slow) && c.isDelayed(deletedAt, c.app.Spec.Delay.Duration)
}

func (c *reconciliation) repair(ctx context.Context, p ownedObject, recreated bool) error {
	before := p.object.DeepCopyObject()
	p.mutate(recreated)
	if equality.Semantic.DeepEqual(before, p.object) {
		return nil
	}
	return c.client.Update(ctx, p.object)
}

func (c *reconciliation) finalize(ctx context.Context, p ownedObject) error {
	since := c.history.update(p.key, func(r *record) { setOnce(&r.terminatingAt) }).terminatingAt
	if c.app.has(StuckFinalizer) || c.app.has(SlowFinalizer) && c.isDelayed(since, c.app.Spec.Delay.Duration) {
		return nil
	}
	if !controllerutil.RemoveFinalizer(p.object, finalizer) {
		return nil
	}
	return client.IgnoreNotFound(c.client.Update(ctx, p.object))
}

func (c *reconciliation) writeStatus(ctx context.Context, before *webApp) error {
	ready := metav1.Condition{Type: conditionReady, Status: metav1.ConditionFalse, ObservedGeneration: c.app.Generation}
	switch {
	case len(c.missing) > 0:
		ready.Reason, ready.Message = "ObjectMissing", fmt.Sprintf("%s %s is missing", c.missing[0].kind, c.missing[0].name)
	case c.app.has(NeedsApplication):
		ready.Reason, ready.Message = "NoAnswer", "the application does not answer"
	case c.recreated && c.app.has(NeverReady):
		ready.Reason, ready.Message = "ObjectReplaced", "an object was replaced"
	default:
		ready.Status, ready.Reason, ready.Message = metav1.ConditionTrue, "ObjectsExist", "all objects exist"
	}
	meta.SetStatusCondition(&c.app.Status.Conditions, ready)
	c.app.Status.ObservedGeneration = c.app.Generation
	if equality.Semantic.DeepEqual(before.Status, c.app.Status) {
		return nil
	}
	return client.IgnoreNotFound(c.client.Status().Patch(ctx, c.app, client.MergeFrom(before)))
}

// isDelayed reports whether the delay has yet to pass. If so, it requeues the WebApp for when it has.
func (c *reconciliation) isDelayed(since time.Time, delay time.Duration) bool {
	left := time.Until(since.Add(delay))
	if left > 0 {
		c.requeueIn(left)
	}
	return left > 0
}

func (c *reconciliation) requeueIn(delay time.Duration) {
	if c.requeue == 0 || delay < c.requeue {
		c.requeue = delay
	}
}
