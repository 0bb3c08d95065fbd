package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/internal/engine/runid"
	"github.com/operator-chaos/operator-chaos/internal/engine/scheduler"
	"github.com/operator-chaos/operator-chaos/internal/engine/workflow"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
	"github.com/operator-chaos/operator-chaos/reports"
)

// plan is the response to a dry run.
type plan struct {
	// Allowed is true if the safety checks would allow everything. A scan skips the targets that are refused, so
	// those do not count.
	Allowed bool `json:"allowed"`
	// Results has one entry for each experiment. Skipped means that it is allowed, and Inconclusive that it could
	// not be planned.
	Results []reports.Result `json:"results"`
	Notes   []string         `json:"notes,omitempty"`
}

func (r *request) plan() (plan, error) {
	document, err := r.document()
	if err == nil {
		err = r.authorize(r.ctx, "create", api.Kind(document.Kind), document.Metadata.Namespace)
	}
	if err != nil {
		return plan{}, err
	}
	if refusal, err := r.admissionRefusal(document); err != nil {
		return plan{}, err
	} else if refusal != "" {
		return plan{Results: []reports.Result{workflow.Unjudged(runid.New(), document.Metadata.Name, document.Kind, reports.Refused, refusal)}}, nil
	}
	p := &planner{request: r, runNamespace: document.Metadata.Namespace}
	engine := workflow.Engine{Connect: p.connect, Queue: scheduler.NewQueue(maxPlanners), DefaultNamespace: p.runNamespace, DryRun: true}
	report := engine.Run(r.ctx, unwrapSchedule(document), "").Report
	notes := slices.Concat(p.notes, report.Notes)
	for i, note := range notes {
		notes[i] = strings.ReplaceAll(note, "--allow-dangerous", "allowDangerous")
	}
	for i, result := range report.Results {
		report.Results[i].Reason = riskFlagPattern.ReplaceAllString(result.Reason, "allowRisks: [$1]")
	}
	return plan{api.Summarize(report.Results).Verdict == reports.Skipped, report.Results, notes}, nil
}

// riskFlagPattern finds the advice that is meant for the command line.
var riskFlagPattern = regexp.MustCompile(`--allow-risk ([a-z-]+)`)

// admissionRefusal says why the cluster would forbid the caller to create the resource, as it does if the caller may not
// act as its ServiceAccount. Other objections, such as a name that is taken, are no reason to withhold the plan.
func (r *request) admissionRefusal(document experiments.Document) (string, error) {
	kind := api.Kind(document.Kind)
	object, err := api.New(kind, document.Metadata, document.Spec)
	if err != nil {
		return "", err
	}
	_, err = r.objects(kind, object.GetNamespace()).Create(r.ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if apierrors.IsForbidden(err) {
		return err.Error(), nil
	}
	return "", nil
}

// unwrapSchedule returns the run that a Schedule would create. It returns any other document unchanged.
func unwrapSchedule(document experiments.Document) experiments.Document {
	if spec, ok := document.Spec.(*api.ScheduleSpec); ok {
		kind, _ := spec.Template()
		document.Kind = string(kind)
		document.Spec = map[api.Kind]experiments.Body{api.ExperimentKind: spec.Experiment, api.WorkflowKind: spec.Workflow, api.ScanKind: spec.Scan}[kind]
	}
	return document
}

// planner gives each step of a dry run the identity that is closest to the real run's.
type planner struct {
	*request
	runNamespace string

	mu    sync.Mutex
	notes []string
}

func (p *planner) connect(ctx context.Context, placement api.Placement) (workflow.Cluster, error) {
	if placement.RemoteCluster != "" {
		return nil, errors.New("it runs on a RemoteCluster, which only the controller connects to")
	}
	name := cmp.Or(placement.ServiceAccountName, api.DefaultAccount)
	if _, err := p.client.Typed.CoreV1().ServiceAccounts(p.runNamespace).Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%w: %w", workflow.ErrRefused, api.MissingAccount(p.runNamespace, name))
	}
	actor, err := p.asAccount(p.runNamespace, name)
	if err != nil {
		return nil, err
	}
	note := fmt.Sprintf("planned as the ServiceAccount %s/%s, which the run acts as", p.runNamespace, name)
	if actor == nil {
		actor, note = p.caller, fmt.Sprintf("planned with your own rights, since you may not impersonate the ServiceAccount %s/%s, which the run acts as", p.runNamespace, name)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.notes, note) {
		p.notes = append(p.notes, note)
	}
	options := p.runnerOptions(p.runNamespace)
	options.DryRun, options.Custody.Elsewhere = true, true
	return actor.runnerWith(options)
}
