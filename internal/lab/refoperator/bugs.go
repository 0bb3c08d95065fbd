package refoperator

// Bug is a switch that breaks the operator for one WebApp. No bug affects the extra ConfigMaps.
type Bug string

const (
	// MissingWatch ignores all events of the Service. A reconcile that anything else triggers still recreates it.
	MissingWatch Bug = "MissingWatch"
	// WokenBySecrets is like MissingWatch, but an event of any Secret in the namespace triggers a reconcile 200 ms
	// later. The operator's own creates do not count.
	WokenBySecrets Bug = "WokenBySecrets"
	// CreateOnce never recreates the Service.
	CreateOnce Bug = "CreateOnce"
	// NoRepair recreates objects but never repairs drift.
	NoRepair Bug = "NoRepair"
	// WrongSelector recreates the Service with a wrong selector, and never corrects it.
	WrongSelector Bug = "WrongSelector"
	// LateSelector is WrongSelector, corrected after Spec.Delay.
	LateSelector Bug = "LateSelector"
	// StuckFinalizer puts a finalizer on the ConfigMap and never removes it.
	StuckFinalizer Bug = "StuckFinalizer"
	// SlowFinalizer removes that finalizer Spec.Delay after the deletion.
	SlowFinalizer Bug = "SlowFinalizer"
	// Flapping deletes and recreates a recreated ConfigMap every 300 ms.
	Flapping Bug = "Flapping"
	// RegenerateSecret recreates the Secret with a random value.
	RegenerateSecret Bug = "RegenerateSecret"
	// DropLabels recreates the ConfigMap without the label app.kubernetes.io/name.
	DropLabels Bug = "DropLabels"
	// DropOwner recreates the ConfigMap without its owner reference.
	DropOwner Bug = "DropOwner"
	// Slow recreates an object only after Spec.Delay.
	Slow Bug = "Slow"
	// HotLoop rewrites an annotation on a recreated ConfigMap every 50 ms.
	HotLoop Bug = "HotLoop"
	// BusyLoop reconciles every 20 ms after any recreation, with no writes.
	BusyLoop Bug = "BusyLoop"
	// Polling reconciles every 50 ms from the start.
	Polling Bug = "Polling"
	// Collateral deletes the ConfigMap on recreating the Service, and recreates it 300 ms later.
	Collateral Bug = "Collateral"
	// NeverReady keeps Ready False after any recreation.
	NeverReady Bug = "NeverReady"
	// ForgetDependents makes ConfigMap NAME-routes, owned by the Service, on first creation only.
	ForgetDependents Bug = "ForgetDependents"
	// Crash calls Options.Crash on finding the Service missing, and does not recreate it.
	Crash Bug = "Crash"
	// CopyAnnotations copies the WebApp's annotations to the ConfigMap and never takes them off.
	CopyAnnotations Bug = "CopyAnnotations"
	// ShuffledEnv builds the Deployment's environment from a map, so that its order changes.
	ShuffledEnv Bug = "ShuffledEnv"
	// PasswordInMemory gives the Secret a password that is new each time the operator starts.
	PasswordInMemory Bug = "PasswordInMemory"
	// EventDriven recreates the Service only if the operator has seen its deletion.
	EventDriven Bug = "EventDriven"
	// Leak never gives the ConfigMap an owner reference, so it outlives its WebApp.
	Leak Bug = "Leak"
	// HangingFinalizer puts a finalizer on the WebApp, and removes it only if it can still read the Secret.
	HangingFinalizer Bug = "HangingFinalizer"
	// StrayRole makes a ClusterRole for each WebApp, and neither watches nor removes it.
	StrayRole Bug = "StrayRole"
	// RefusesLeftovers is Leak, and keeps Ready False if it finds the ConfigMap of an earlier WebApp.
	RefusesLeftovers Bug = "RefusesLeftovers"
	// PanicOnce panics the first time that the Secret is deleted under its eyes. controller-runtime recovers from that.
	PanicOnce Bug = "PanicOnce"
	// Restless is HotLoop from the start.
	Restless Bug = "Restless"
	// NeedsApplication keeps Ready False, as an operator does that gets no answer from its pods.
	NeedsApplication Bug = "NeedsApplication"
)
