package refoperator

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	kindConfigMap  = "ConfigMap"
	kindSecret     = "Secret"
	kindService    = "Service"
	kindDeployment = "Deployment"

	labelName      = "app.kubernetes.io/name"
	labelInstance  = "app.kubernetes.io/instance"
	labelManagedBy = "app.kubernetes.io/managed-by"
	finalizer      = "demo.operatorchaos.io/cleanup"
	tickAnnotation = "demo.operatorchaos.io/tick"

	defaultImage = "webapp:1"
)

// ownedObject is one object that a WebApp owns.
type ownedObject struct {
	key    objectKey
	object client.Object
	extra  bool
	// mutate sets the desired content on object, which is either new or was just read.
	mutate func(recreated bool)
}

func (c *reconciliation) ownedObjects() []ownedObject {
	ownedObjects := []ownedObject{c.service(), c.configMap(), c.secret()}
	if c.app.Spec.Replicas != nil {
		ownedObjects = append(ownedObjects, c.deployment())
	}
	for i := range c.app.Spec.ExtraConfigMaps {
		ownedObjects = append(ownedObjects, c.extraConfigMap(i))
	}
	return ownedObjects
}

func (c *reconciliation) newOwnedObject(kind, suffix string, object client.Object, mutate func(recreated bool)) ownedObject {
	object.SetNamespace(c.app.Namespace)
	object.SetName(c.app.Name + suffix)
	return ownedObject{key: objectKey{c.app.Namespace, kind, object.GetName()}, object: object, mutate: mutate}
}

// setOwner labels the object and makes the WebApp its controller.
func (c *reconciliation) setOwner(object client.Object) {
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{labelName: "webapp", labelInstance: c.app.Name, labelManagedBy: operatorName}))
	if !metav1.IsControlledBy(object, c.app) {
		others := slices.DeleteFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return ref.UID == c.app.UID || ref.Controller != nil && *ref.Controller
		})
		object.SetOwnerReferences(append(others, *metav1.NewControllerRef(c.app, webAppKind)))
	}
}

func (c *reconciliation) podLabels() map[string]string { return map[string]string{"app": c.app.Name} }

func (c *reconciliation) service() ownedObject {
	service := &corev1.Service{}
	return c.newOwnedObject(kindService, "", service, func(recreated bool) {
		c.setOwner(service)
		service.Spec.Selector = c.podLabels()
		service.Spec.Ports = []corev1.ServicePort{{Name: "http", Protocol: corev1.ProtocolTCP, Port: 80, TargetPort: intstr.FromInt32(8080)}}
		if recreated && (c.app.has(WrongSelector) || c.app.has(LateSelector) && c.selectorIsLate(service)) {
			service.Spec.Selector["app"] += "-old"
		}
	})
}

func (c *reconciliation) selectorIsLate(service *corev1.Service) bool {
	since := time.Now()
	if service.UID != "" {
		since = c.serviceRecreatedAt()
	}
	return c.isDelayed(since, c.app.Spec.Delay.Duration)
}

func (c *reconciliation) serviceRecreatedAt() time.Time {
	return c.history.get(objectKey{c.app.Namespace, kindService, c.app.Name}).recreatedAt
}

func (c *reconciliation) configMap() ownedObject {
	configMap := &corev1.ConfigMap{}
	return c.newOwnedObject(kindConfigMap, "-config", configMap, func(recreated bool) {
		c.setOwner(configMap)
		configMap.Data = map[string]string{"greeting": "hello", "port": "8080"}
		if c.app.has(StuckFinalizer) || c.app.has(SlowFinalizer) {
			controllerutil.AddFinalizer(configMap, finalizer)
		}
		if c.app.has(CopyAnnotations) {
			for key, value := range c.app.Annotations {
				metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, key, value)
			}
		}
		if recreated && c.app.has(DropLabels) {
			delete(configMap.Labels, labelName)
		}
		if recreated && c.app.has(DropOwner) || c.app.has(Leak) || c.app.has(RefusesLeftovers) {
			configMap.OwnerReferences = nil
		}
		if recreated && c.app.has(HotLoop) || c.app.has(Restless) {
			// Truncate the time, or the event of each write would immediately cause another write.
			metav1.SetMetaDataAnnotation(&configMap.ObjectMeta, tickAnnotation, time.Now().Truncate(hotLoopPeriod).Format(time.RFC3339Nano))
			c.requeueIn(hotLoopPeriod)
		}
	})
}

func (c *reconciliation) extraConfigMap(index int) ownedObject {
	configMap := &corev1.ConfigMap{}
	p := c.newOwnedObject(kindConfigMap, fmt.Sprintf("-extra-%d", index), configMap, func(bool) {
		c.setOwner(configMap)
		configMap.Data = map[string]string{"index": fmt.Sprint(index)}
	})
	p.extra = true
	return p
}

var passwordOfThisProcess = sync.OnceValue(rand.Text)

func (c *reconciliation) secret() ownedObject {
	secret := &corev1.Secret{}
	return c.newOwnedObject(kindSecret, "-credentials", secret, func(recreated bool) {
		c.setOwner(secret)
		switch {
		case c.app.has(PasswordInMemory):
			secret.Data = map[string][]byte{"password": []byte(passwordOfThisProcess())}
		case !recreated || !c.app.has(RegenerateSecret):
			secret.Data = map[string][]byte{"password": fmt.Appendf(nil, "%x", sha256.Sum256([]byte(c.app.UID)))}
		case len(secret.Data) == 0:
			secret.Data = map[string][]byte{"password": []byte(rand.Text())}
		}
	})
}

func (c *reconciliation) deployment() ownedObject {
	deployment := &appsv1.Deployment{}
	return c.newOwnedObject(kindDeployment, "", deployment, func(bool) {
		c.setOwner(deployment)
		deployment.Spec.Replicas = new(*c.app.Spec.Replicas)
		deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: c.podLabels()}
		template := &deployment.Spec.Template
		template.Labels = labels.Merge(template.Labels, c.podLabels())
		if len(template.Spec.Containers) == 0 {
			template.Spec.Containers = []corev1.Container{{Name: "web", ReadinessProbe: &corev1.Probe{
				ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt32(8080)}},
				PeriodSeconds: 1, TimeoutSeconds: 5,
			}}}
		}
		// Set single fields, so that the server's defaults do not look like drift.
		web := &template.Spec.Containers[0]
		web.Image, web.Command, web.Args = cmp.Or(c.app.Spec.Image, defaultImage), nil, nil
		if c.app.has(ShuffledEnv) {
			web.Env = nil
			for name, value := range map[string]string{"GREETING": "hello", "PORT": "8080", "WORKERS": "4"} {
				web.Env = append(web.Env, corev1.EnvVar{Name: name, Value: value})
			}
		}
	})
}

// routesConfigMap returns the ConfigMap of the ForgetDependents bug. It is a dependent of the Service.
func routesConfigMap(service client.Object) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       service.GetNamespace(),
			Name:            service.GetName() + "-routes",
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(service, corev1.SchemeGroupVersion.WithKind(kindService))},
		},
		Data: map[string]string{"default": service.GetName()},
	}
}
