package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/operator-chaos/operator-chaos/internal/incluster"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/results/history"
	"github.com/operator-chaos/operator-chaos/internal/ui/terminal"
	"github.com/operator-chaos/operator-chaos/reports"
)

// resource is one of the controller's runs, as `status` shows it. It omits the spec, because parameters may contain
// a Secret's values.
type resource struct {
	Kind      string             `json:"kind"`
	Namespace string             `json:"namespace"`
	Name      string             `json:"name"`
	State     reports.FaultState `json:"state"`
	CreatedAt time.Time          `json:"createdAt"`
	api.RunStatus
}

func newResource(run api.Run) resource {
	r := resource{run.Kind, run.Namespace, run.Name, reports.FaultCreated, run.CreationTimestamp.UTC(), run.Status}
	r.UID = cmp.Or(r.UID, string(run.UID))
	switch {
	case r.Phase == api.Reverting, r.Problem() != "":
		r.State = reports.FaultError
	case r.Phase == api.Finished:
		r.State = reports.FaultDestroyed
	case len(r.Faults) > 0:
		r.State = reports.FaultActive
	}
	return r
}

// clusterRuns lists the runs in the cluster that the command has connected to. An empty namespace means every
// namespace that the user may read.
func (a *app) clusterRuns(ctx context.Context, namespace string) (*incluster.Client, []api.Run, error) {
	resolved := a.connection.resolved.Load()
	client, err := incluster.New(resolved.config)
	if err != nil {
		return nil, nil, err
	}
	runs, err := client.List(ctx, namespace, cmp.Or(a.connection.namespace(), resolved.defaultNamespace, "default"))
	return client, runs, err
}

// resources returns the runs that match the filter. A user who may not read the journals may still be allowed to
// list these.
func (a *app) resources(ctx context.Context, filter history.Filter, journalsErr error) []resource {
	if cluster.IsOutage(journalsErr) {
		return nil
	}
	if filter.UID != "" {
		filter.Namespace = ""
	}
	_, runs, err := a.clusterRuns(ctx, filter.Namespace)
	if err != nil && journalsErr == nil {
		a.warn(err)
	}
	matches := func(wanted, value string) bool { return wanted == "" || strings.EqualFold(wanted, value) }
	var selected []resource
	for _, run := range runs {
		r := newResource(run)
		hasType := matches(filter.Type, r.Kind) || slices.ContainsFunc(r.Faults, func(f api.Fault) bool { return matches(filter.Type, f.Type) }) ||
			slices.ContainsFunc(r.Results, func(result reports.Result) bool { return matches(filter.Type, result.Type) })
		hasRoom := filter.Limit == 0 || len(selected) < filter.Limit || r.State != reports.FaultDestroyed
		if hasRoom && hasType && (filter.UID == "" || incluster.HasUID(run, filter.UID)) &&
			matches(filter.Experiment, r.Name) && matches(string(filter.State), string(r.State)) && !r.CreatedAt.Before(filter.Since) {
			selected = append(selected, r)
		}
	}
	return selected
}

func (p *page) resources(resources []resource) {
	var rows [][]span
	for _, r := range resources {
		rows = append(rows, append([]span{{Text: r.UID}, stateCell(r.State)},
			cells(r.Kind+" "+r.Namespace+"/"+r.Name, string(r.Phase), string(r.Verdict), age(r.CreatedAt))...))
	}
	p.table(rows, "UID", "STATE", "RESOURCE", "PHASE", "VERDICT", "AGE")
}

func (a *app) printResource(r resource, output output) error {
	if output.isJSON() {
		return a.printJSON(r)
	}
	p := a.newPage()
	p.resources([]resource{r})
	if r.Verdict == "" {
		p.line(cmp.Or(r.Message, "no controller has taken it up"))
	}
	for _, fault := range r.Faults {
		p.line(fmt.Sprintf("in force: %s, %s on %s", fault.UID, fault.Type, fault.Target))
	}
	if reverted := meta.FindStatusCondition(r.Conditions, api.RevertedCondition); reverted != nil && reverted.Message != "" {
		p.line(reverted.Message)
	}
	if len(r.Steps) > 0 {
		var rows [][]span
		for _, step := range r.Steps {
			rows = append(rows, cells(step.Name, step.Parent, step.Type, string(step.Phase), string(step.Verdict)))
		}
		p.line("")
		p.table(rows, "STEP", "IN", "TYPE", "PHASE", "VERDICT")
	}
	if len(r.Results) == 0 {
		return p.print()
	}
	p.line("")
	return cmp.Or(p.print(), r.Report().WriteText(a.stdout, reports.TextOptions{Color: terminal.UseColor(a.stdout), Verbose: a.verbose}))
}
