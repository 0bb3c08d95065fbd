package observe

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/trace"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/compare"
	"github.com/operator-chaos/operator-chaos/internal/kube/expression"
	"github.com/operator-chaos/operator-chaos/internal/kube/fieldpath"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
)

type check struct {
	experiments.Check
	recorded   trace.Check
	expression *expression.Expression
}

// Checked returns the objects, besides the fault's own, that the verdict rests on.
func (o *Observer) Checked() (refs []cluster.Ref) {
	for _, c := range o.checks {
		refs = append(refs, c.recorded.Ref)
	}
	return slices.DeleteFunc(append(refs, o.operator, o.named), func(ref cluster.Ref) bool { return ref.Name == "" })
}

// ToBeRemoved returns the objects of the experiment's resourceAbsent checks. The run itself reports a kind that is unknown.
func ToBeRemoved(ctx context.Context, client *cluster.Client, experiment experiments.Experiment) (refs []cluster.Ref) {
	for _, c := range experiment.Spec.SteadyState.Checks {
		if c.Type != experiments.ResourceAbsent {
			continue
		}
		if resource, err := client.Resolve(ctx, c.APIVersion, c.Kind); err == nil {
			refs = append(refs, resource.Ref(c.Namespace, c.Name))
		}
	}
	return refs
}

// failure returns nil if the object passes the check.
func (c *check) failure(object *unstructured.Unstructured) *trace.Fact {
	if c.Type == experiments.ResourceAbsent {
		return trace.Exists.With()
	}
	if object.GetDeletionTimestamp() != nil {
		return trace.Terminating.With()
	}
	switch c.Type {
	case experiments.ConditionTrue:
		if status := compare.Condition(object, c.ConditionType); status == "" {
			return trace.NoCondition.With(c.ConditionType)
		} else if status != "True" {
			return trace.ConditionNotTrue.With(c.ConditionType, status)
		}
	case experiments.Ready:
		if why := compare.Unready(object); why != "" {
			return trace.NotReady.With(why)
		}
	case experiments.FieldEquals:
		return c.fieldFailure(object)
	case experiments.CEL:
		return c.expressionFailure(object)
	}
	return nil
}

func (c *check) expressionFailure(object *unstructured.Unstructured) *trace.Fact {
	holds, err := c.expression.Holds(object.Object)
	// The expression may spell out a Secret's value, and the error may quote one.
	switch secret, text := kinds.Secret.Is(object), strings.Join(strings.Fields(c.Expression), " "); {
	case holds:
		return nil
	case secret && err != nil:
		return trace.SecretCELError.With()
	case secret:
		return trace.SecretCELFalse.With()
	case err != nil:
		return trace.CELError.With(text, err.Error())
	default:
		return trace.CELFalse.With(text)
	}
}

func (c *check) fieldFailure(object *unstructured.Unstructured) *trace.Fact {
	// The experiment has been validated.
	path, _ := fieldpath.Parse(c.FieldPath)
	value, found := path.Get(object.Object)
	text, isText := value.(string)
	if !isText {
		encoded, _ := json.Marshal(value)
		text = string(encoded)
	}
	switch {
	case !found:
		return trace.NoField.With(c.FieldPath)
	case text == c.ExpectedValue:
		return nil
	case !kinds.Secret.Is(object):
		return trace.FieldDiffers.With(c.FieldPath, fmt.Sprintf("%.200s", text), c.ExpectedValue)
	case text == base64.StdEncoding.EncodeToString([]byte(c.ExpectedValue)):
		return nil
	}
	return trace.SecretFieldDiffers.With(c.FieldPath)
}
