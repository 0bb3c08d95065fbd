package experiments

// FaultType describes a type of injection. Validation, the flags of `create` and the output of `types` are all derived from it.
type FaultType struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
	// Evidence says how a run sees that the fault took effect. It completes the sentence "Its effect is shown when".
	Evidence string `json:"evidence,omitempty"`
	// Dangerous types need blastRadius.allowDangerous.
	Dangerous bool `json:"dangerous"`
	// ClusterScoped types may create cluster-scoped objects, and delete a Namespace. Any type may patch them.
	ClusterScoped bool `json:"clusterScoped,omitempty"`
	// Expect is the default of hypothesis.expect. If it is empty, the default is Repair for a
	// target that has an owner reference, and Recover for any other.
	Expect     Expectation `json:"expect,omitempty"`
	Parameters []Parameter `json:"parameters"`
	// Alternatives lists groups of parameters. An experiment must set exactly one parameter of each group.
	Alternatives [][]string `json:"alternatives,omitempty"`
}

// Parameter describes one key of injection.parameters.
type Parameter struct {
	Name     string    `json:"name"`
	Help     string    `json:"help"`
	Type     ValueType `json:"type"`
	Required bool      `json:"required,omitempty"`
	Default  string    `json:"default,omitempty"`
	// Choices, if there are any, are the only values allowed.
	Choices []string `json:"choices,omitempty"`
	// Min and Max limit an IntegerValue. Max also limits a DurationValue, in seconds.
	Min *int `json:"min,omitempty"`
	Max *int `json:"max,omitempty"`
	// Secret marks a parameter whose value may come from a Secret. Errors never quote such a value.
	Secret bool `json:"secret,omitempty"`
}

// ValueType says which strings a Parameter takes.
type ValueType string

// The types of value.
const (
	TextValue       ValueType = "text"
	NameValue       ValueType = "name"
	NamespaceValue  ValueType = "namespace"
	APIVersionValue ValueType = "apiVersion"
	DurationValue   ValueType = "duration"
	// IntegerValue is a whole number. An injector gets it as strconv.Itoa writes it.
	IntegerValue ValueType = "integer"
	// BooleanValue takes what a boolean field takes. An injector gets "true" or "false".
	BooleanValue ValueType = "boolean"
	// SelectorValue is a label selector that requires at least one label.
	SelectorValue ValueType = "selector"
	// QuantityValue is an amount that is not negative, such as 100m or 1Gi.
	QuantityValue ValueType = "quantity"
	// FieldPathValue is the path of a field, such as spec.ports[0].port.
	FieldPathValue ValueType = "fieldPath"
	// JSONValue is one JSON document.
	JSONValue ValueType = "json"
	// DataKeyValue is a key of a ConfigMap or a Secret.
	DataKeyValue ValueType = "dataKey"
	// QualifiedNameValue is a label's key or a finalizer, such as example.com/name.
	QualifiedNameValue ValueType = "qualifiedName"
	// LabelValue is a label's value.
	LabelValue ValueType = "labelValue"
	// AddressValue is HOST:PORT.
	AddressValue ValueType = "address"
)
