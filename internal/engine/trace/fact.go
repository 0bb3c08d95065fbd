package trace

import (
	"fmt"
	"strings"
)

// Fact is something that a result may have to say, as a code and its values. It is put into words only for the result.
type Fact struct {
	Code   Code     `json:"code"`
	Values []string `json:"values,omitempty"`
}

// Code says which Fact it is.
type Code string

// With returns the Fact that has these values.
func (c Code) With(values ...string) *Fact { return &Fact{c, values} }

// The codes. Quoted passes on a text that no verdict depends on, such as an error.
const (
	Quoted Code = "quoted"

	Missing            Code = "missing"
	Exists             Code = "exists"
	Terminating        Code = "terminating"
	NoCondition        Code = "noCondition"
	ConditionNotTrue   Code = "conditionNotTrue"
	NotReady           Code = "notReady"
	NoField            Code = "noField"
	FieldDiffers       Code = "fieldDiffers"
	SecretFieldDiffers Code = "secretFieldDiffers"
	CELFalse           Code = "celFalse"
	CELError           Code = "celError"
	SecretCELFalse     Code = "secretCELFalse"
	SecretCELError     Code = "secretCELError"
	WrongStatus        Code = "wrongStatus"
	BodyLacks          Code = "bodyLacks"
	LongBodyLacks      Code = "longBodyLacks"
	TimedOut           Code = "timedOut"
	NoAnswer           Code = "noAnswer"
	Unreachable        Code = "unreachable"

	DryRun       Code = "dryRun"
	LeftActive   Code = "leftActive"
	NeedsWebhook Code = "needsWebhook"

	OperatorKindUnknown Code = "operatorKindUnknown"
	OperatorMissing     Code = "operatorMissing"
	EndpointsUnwatched  Code = "endpointsUnwatched"
	TrustUnwatched      Code = "trustUnwatched"
	NeverQuiet          Code = "neverQuiet"
	MetricsUnusable     Code = "metricsUnusable"
	RanBeside           Code = "ranBeside"
	NoTimeToDiagnose    Code = "noTimeToDiagnose"
	NoOwner             Code = "noOwner"
	OwnerRefused        Code = "ownerRefused"
	OwnerUnwritable     Code = "ownerUnwritable"
	BackTooLate         Code = "backTooLate"
	StillWrong          Code = "stillWrong"
	ManagedUnwatched    Code = "managedUnwatched"
)

// wordings has a format for each Code. The failure of a check ends a sentence that begins with what was checked.
var wordings = map[Code]string{
	Quoted: "%s",

	Missing:            "does not exist",
	Exists:             "exists",
	Terminating:        "is terminating",
	NoCondition:        "has no condition %s",
	ConditionNotTrue:   "has the condition %s=%s",
	NotReady:           "is not ready (%s)",
	NoField:            "has no field %s",
	FieldDiffers:       "has %s = %.200q, not %.200q",
	SecretFieldDiffers: "has another value in %s",
	CELFalse:           "does not satisfy `%.200s`",
	CELError:           "does not satisfy `%.200s` (%.200s)",
	SecretCELFalse:     "does not satisfy its cel check",
	SecretCELError:     "makes its cel check end in an error, which is not shown for a Secret",
	WrongStatus:        "answered %s, not %s",
	BodyLacks:          "answered without %.200q",
	LongBodyLacks:      "answered without %.200q in its first MiB",
	TimedOut:           "did not answer within %s",
	NoAnswer:           "did not answer: %s",
	Unreachable:        "could not be reached: %.300s",

	DryRun:       "dry run",
	LeftActive:   "the fault is in force, and nothing was judged",
	NeedsWebhook: "the API server needs the operator's webhook for this, so it cannot happen while the operator is stopped",

	OperatorKindUnknown: "target.resource was not watched for crashes: %s",
	OperatorMissing:     "%s does not exist, so no operator was watched for crashes",
	EndpointsUnwatched:  "the endpoints of %s were not watched: the caller may not %s",
	TrustUnwatched:      "did not check whether every caBundle trusts the certificates: the caller may not list and watch %s",
	NeverQuiet:          "the operator was still writing after %s, so it may have repaired the target by accident",
	MetricsUnusable:     "cycles are counted from writes, because the operator's metrics could not be used: %s",
	RanBeside:           "it ran beside %s, so either fault may have woken the operator for both",
	NoTimeToDiagnose:    "no diagnosis: the ttl leaves no time for it",
	NoOwner:             "no diagnosis: it has no owner; name what manages it in target.resource",
	OwnerRefused:        "no diagnosis: its owner %s %s",
	OwnerUnwritable:     "no diagnosis: cannot annotate %s: %s",
	BackTooLate:         "no diagnosis: it came back by itself, just too late",
	StillWrong:          "%s is still as wrong as an earlier run left it, so it is expected back as it was before that run; `%s` mends it, and `%s` accepts it as it is",
	ManagedUnwatched:    "these managedResources were not watched, because they are missing, or are not this run's to read and change: %s",
}

// String puts the Fact into words. One that is damaged, or that a later version added, is shown as its code and values.
func (f Fact) String() string {
	format, known := wordings[f.Code]
	if !known || strings.Count(format, "%") != len(f.Values) {
		return fmt.Sprint(f.Code, " ", f.Values)
	}
	values := make([]any, len(f.Values))
	for i, value := range f.Values {
		values[i] = value
	}
	return fmt.Sprintf(format, values...)
}

// Quote returns a Quoted Fact for each text.
func Quote(texts ...string) (facts []Fact) {
	for _, text := range texts {
		facts = append(facts, *Quoted.With(text))
	}
	return facts
}
