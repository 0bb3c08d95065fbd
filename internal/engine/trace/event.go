// Package trace is the record of one run: a list of events that only grows. It holds
// data, and no value of a Secret. Package verify works out the run's result from it alone.
package trace

import (
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/injectors"
	"github.com/operator-chaos/operator-chaos/internal/engine/change"
	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/kube/kinds"
	"github.com/operator-chaos/operator-chaos/reports"
)

// Event is one line of a trace. It has a time, and one other field. docs/traces.md describes the format.
type Event struct {
	// At counts from the start of the run.
	At time.Duration `json:"at"`

	Started  *Started       `json:"started,omitempty"`
	Planned  *Planned       `json:"planned,omitempty"`
	Step     *scenario.Step `json:"step,omitempty"`
	Watching *Watching      `json:"watching,omitempty"`
	Observed *Observation   `json:"observed,omitempty"`
	Baseline *Baseline      `json:"baseline,omitempty"`
	Applied  *Applied       `json:"applied,omitempty"`
	Counted  *Readings      `json:"counted,omitempty"`
	Touched  *Touch         `json:"touched,omitempty"`
	Reverted *Reverted      `json:"reverted,omitempty"`
	Probed   *Probe         `json:"probed,omitempty"`
	Note     *Fact          `json:"note,omitempty"`
	Stopped  *Stop          `json:"stopped,omitempty"`
	Mark     Mark           `json:"mark,omitempty"`
	// FirstTry is the worst violation of a try that this run is to confirm.
	FirstTry *reports.Violation `json:"firstTry,omitempty"`
	// Image is the operator's image.
	Image string `json:"image,omitempty"`
	// Selected lists the keys of the target's labels that a selector in its namespace relies on. It may be empty.
	Selected *[]string `json:"selected,omitempty"`
	// Stalled is a period in which the API server took no writes, although no watch broke.
	Stalled *Period `json:"stalled,omitempty"`
	// LeftToOthers lists members of the family that another fault has locked, so that what happens to them is not judged.
	LeftToOthers []cluster.Ref `json:"leftToOthers,omitempty"`
	// Amended is the baseline's changes, with what was written to their objects while a finalizer held them.
	Amended change.Plan `json:"amended,omitempty"`

	// The rest are in the traces of an audit. Following is a copy as it is now, and Member a later change to it.
	Following *endstate.State `json:"following,omitempty"`
	Member    *Member         `json:"member,omitempty"`
	// Expected is what the current step compares the copy with.
	Expected *endstate.Reference `json:"expected,omitempty"`
	// Claimed is a condition by which the resource says that all is well.
	Claimed string `json:"claimed,omitempty"`
	// Crashed says how the operator exited or panicked.
	Crashed string `json:"crashed,omitempty"`
	// Aliases lists pairs of a name that is new on every run, and what the result shows in its place.
	Aliases []string `json:"aliases,omitempty"`
}

// Member is a new version of one of a copy's objects, or the last version of one that is gone.
type Member struct {
	Object *unstructured.Unstructured `json:"object"`
	Gone   bool                       `json:"gone,omitempty"`
}

// Period counts from the start of the run.
type Period struct {
	From time.Duration `json:"from"`
	To   time.Duration `json:"to"`
}

// Mark is an event that has no data but its time.
type Mark string

// The marks. Lifting and Lifted enclose the writes that end a fault.
const (
	EffectSeen Mark = "effectSeen"
	Lifting    Mark = "lifting"
	Lifted     Mark = "lifted"
	Diagnosed  Mark = "diagnosed"
	Finished   Mark = "finished"
	// OperatorBack follows a StartOperator, and Awaited ends an AwaitGoal.
	OperatorBack Mark = "operatorBack"
	Awaited      Mark = "awaited"
)

// Started is the first event. Run holds the fields of the result that name the run.
type Started struct {
	Version int            `json:"version"`
	Run     reports.Result `json:"run"`
}

// Planned lists the objects that the fault reaches, as far as they are known.
type Planned struct {
	Target reports.Object `json:"target"`
	Plan   []reports.Step `json:"plan"`
	// GeneratedName is as in the result.
	GeneratedName bool `json:"generatedName,omitempty"`
}

// Watching says that the watches have started anew, and what they first saw.
type Watching struct {
	Checks []Check `json:"checks,omitempty"`
	// Operator is the workload whose pods are watched for crashes.
	Operator cluster.Ref `json:"operator,omitzero"`
	First    Observation `json:"first"`
	Notes    []Fact      `json:"notes,omitempty"`
}

// Check is a steady-state check, without what it expects, since that may be a Secret's value.
type Check struct {
	// Ref is empty for most URLs.
	Ref cluster.Ref `json:"ref,omitzero"`
	// Address is what an http check asks. It is empty for any other check.
	Address    string `json:"address,omitempty"`
	Throughout bool   `json:"throughout,omitempty"`
	Abort      bool   `json:"abort,omitempty"`
	// Absent passes while the object does not exist. Afterwards says that it need not pass before the fault.
	Absent     bool `json:"absent,omitempty"`
	Afterwards bool `json:"afterwards,omitempty"`
}

// Observation is what has changed since the last one.
type Observation struct {
	Objects []Version `json:"objects,omitempty"`
	// Answers holds the new outcomes of http checks, by the check's index. Nil passes.
	Answers map[int]*Fact `json:"answers,omitempty"`
	// Distrust lists the certificates that their clients no longer accept. It is set only if that list has changed.
	Distrust *[]Distrust `json:"distrust,omitempty"`
	// Down says that a watch is down, or that an http check cannot be made.
	Down bool `json:"down,omitempty"`
	// Reread says that everything was read from the API server, and did not come from a watch.
	Reread bool `json:"reread,omitempty"`
}

// Distrust says that a caBundle trusted a Secret's certificate before the fault, and does not trust the one that it has now.
type Distrust struct {
	Secret cluster.Ref `json:"secret"`
	Key    string      `json:"key"`
	Client cluster.Ref `json:"client"`
}

// Version is an object as a Watch saw it.
type Version struct {
	Watch Watch  `json:"watch"`
	Name  string `json:"name"`
	// Object is nil once it is gone. An object that only a check looks at is recorded by its name alone.
	Object *unstructured.Unstructured `json:"object"`
	// Fails holds the checks that this version fails, by their index.
	Fails map[int]*Fact `json:"fails,omitempty"`
}

// Watch names a set of objects by the reason for watching them.
type Watch struct {
	Role Role        `json:"role"`
	Of   cluster.Ref `json:"of"`
}

// Role says how a Watch's objects relate to the one that it names.
type Role string

// The roles. Replacements are the new objects of a kind that Kubernetes rebuilds, so their Ref has no name. Added is a
// member of the family that is new since the fault, with the objects that have the same generated name.
const (
	Successors     Role = "successors"
	Replacements   Role = "replacements"
	EndpointSlices Role = "endpointSlices"
	OperatorPods   Role = "operatorPods"
	Checked        Role = "checked"
	Added          Role = "added"
	TokenHolder    Role = "tokenHolder"
	TrustStore     Role = "trustStore"
)

// Baseline is the fault, and what the operator must achieve, just before the injection.
type Baseline struct {
	Changes change.Plan `json:"changes"`
	// Disturbed lists the pods that the fault is aimed at.
	Disturbed []types.UID `json:"disturbed,omitempty"`
	// Related lists the checks on the faulted objects, their owners and their dependents, by index.
	Related    []int                  `json:"related,omitempty"`
	Hypothesis experiments.Hypothesis `json:"hypothesis"`
	TTL        time.Duration          `json:"ttl"`
	Settle     time.Duration          `json:"settle"`
	ServerTime time.Time              `json:"serverTime"`
}

// Applied says that the API server has confirmed the fault.
type Applied struct {
	// Versions holds the resourceVersion that each patch left, by the change's index.
	Versions map[int]string `json:"versions,omitempty"`
}

// Readings are those of the operator's reconcile counter. RateFrom and RateTo give its rate before the fault, and
// cycles count from Start to End. Later is taken only if that rate is in doubt.
type Readings struct {
	RateFrom Reading `json:"rateFrom"`
	RateTo   Reading `json:"rateTo"`
	Start    Reading `json:"start"`
	End      Reading `json:"end"`
	Later    Reading `json:"later,omitzero"`
}

// Reading is the counter's value at one time.
type Reading struct {
	At    time.Duration `json:"at"`
	Count float64       `json:"count"`
}

// Touch is a diagnosis's annotation of an owner, after which it waits for so long.
type Touch struct {
	Owner cluster.Ref   `json:"owner"`
	Wait  time.Duration `json:"wait"`
}

// Reverted is what a revert wrote, and how it ended.
type Reverted struct {
	Written []cluster.Ref   `json:"written,omitempty"`
	Outcome reports.Revert  `json:"outcome"`
	Backup  *reports.Backup `json:"backup,omitempty"`
}

// Probe says that a status check has looked at the checks. Error is why it could not.
type Probe struct {
	Error string `json:"error,omitempty"`
}

// Stop ends a run whose operator is not judged.
type Stop struct {
	Verdict     reports.Verdict `json:"verdict"`
	Reason      Fact            `json:"reason"`
	Interrupted bool            `json:"interrupted,omitempty"`
}

// ReplacementsOf returns the Watch for a dependent that is expected back in number, not by name. Endpoint objects are
// not: what matters is how many endpoints are ready. Nor is anything after a Patch, since an operator that prunes may adopt them again.
func ReplacementsOf(c change.Change, dependent change.Item) (watch Watch, counted bool) {
	watch = Watch{Replacements, dependent.Ref()}
	watch.Of.Name = ""
	return watch, c.Action == injectors.Delete && dependent.Fate == change.Rebuilt && !kinds.Of(dependent.Object).ListsEndpoints
}
