package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// referenceCopies go through the whole lifecycle, after a first copy has shown what the operator does at all.
const referenceCopies = 2

// subject is a sample, and what its reference runs have shown.
type subject struct {
	name string
	// versions holds the sample, and then its later versions.
	versions []project.Sample
	kind     cluster.Resource
	home     string
	// staysHome says that a copy cannot have a namespace of its own, and whyAlone why copies cannot be told apart.
	staysHome bool
	whyAlone  string

	// references has one entry for each stage of the lifecycle that the reference runs got through, and examples the first run's states.
	references []endstate.Reference
	examples   []endstate.State
	slowest    time.Duration
}

func (s *subject) lifecycle() []scenario.Step { return scenario.Lifecycle(len(s.versions) - 1) }

func (s *subject) target() reports.Object {
	return reports.Object(s.kind.Ref(s.home, s.versions[0].Resource.GetName()))
}

func (a *auditor) newSubject(ctx context.Context, versions []project.Sample) (s *subject, err error) {
	resource := versions[0].Resource
	s = &subject{name: a.uniqueName(resource.GetKind() + "-" + resource.GetName()), versions: versions}
	if s.kind, err = a.client.Resolve(ctx, resource.GetAPIVersion(), resource.GetKind()); err != nil {
		return nil, err
	}
	if s.home, err = a.lab.HomeNamespace(ctx, versions[0]); err != nil {
		return nil, err
	}
	switch watched, _, err := a.lab.Operator().WatchedNamespaces(s.kind.GroupResource()); {
	case err != nil:
		return nil, err
	case !s.kind.Namespaced:
		s.stayHome("it is cluster-scoped")
	case len(watched) > 0:
		s.stayHome("the operator watches only " + phrase.Abridge(watched))
	case versions[0].NamesNamespace(s.home):
		s.stayHome("its spec names its namespace")
	}
	return s, nil
}

func (s *subject) stayHome(why string) { s.staysHome, s.whyAlone = true, why }

// life is one reference run. It has an entry in runs for each stage that it got through.
type life struct {
	runs []endstate.Run
	// failed is the result of the stage that it did not get through.
	failed reports.Result
}

// untestable says why a sample has no trials.
type untestable struct {
	verdict reports.Verdict
	reason  string
}

func (u untestable) Error() string { return u.reason }

// learn makes the reference runs. The error is an untestable if only this sample is at fault.
func (a *auditor) learn(ctx context.Context, s *subject) error {
	began := time.Now()
	scouts, err := a.live(ctx, s, 1, len(s.versions))
	if err != nil {
		return err
	}
	scout := scouts[0]
	if scout.failed.Verdict == reports.Inconclusive && len(scout.runs) == 0 && !s.staysHome {
		s.stayHome("the cluster rejects it in another namespace")
		return a.learn(ctx, s)
	}
	if err := a.checkStart(ctx, s, scout); err != nil {
		return err
	}
	if s.whyAlone == "" {
		if s.whyAlone, err = a.sharedWrite(began); err != nil {
			return err
		}
	}
	// The next wave starts it again. What it makes up once in each process then differs by chance too.
	a.lab.Operator().Kill()
	lives, err := a.liveWholeLives(ctx, s, scout)
	if err != nil {
		return err
	}
	for stage := 0; !slices.ContainsFunc(lives, func(l life) bool { return len(l.runs) <= stage }); stage++ {
		var runs []endstate.Run
		for _, l := range append(lives, scout) {
			runs = append(runs, l.runs[min(stage, len(l.runs)):min(stage+1, len(l.runs))]...)
		}
		s.references, s.examples = append(s.references, endstate.Learn(runs...)), append(s.examples, runs[0].After)
	}
	return nil
}

func (a *auditor) liveWholeLives(ctx context.Context, s *subject, scout life) (lives []life, err error) {
	if s.whyAlone == "" && a.Parallel > 1 {
		lives, err = a.live(ctx, s, referenceCopies, len(s.lifecycle()))
		if err != nil || !slices.ContainsFunc(lives, func(l life) bool { return !l.resembles(scout) }) {
			return lives, cmp.Or(err, a.lab.Operator().Check(ctx))
		}
		s.whyAlone, lives = "two copies side by side do not end like one alone", nil
	}
	for range referenceCopies {
		one, err := a.live(ctx, s, 1, len(s.lifecycle()))
		if err == nil {
			err = a.checkStart(ctx, s, one[0])
		}
		if err != nil {
			return nil, err
		}
		lives = append(lives, one...)
	}
	return lives, nil
}

func (l life) resembles(scout life) bool {
	for stage, run := range scout.runs {
		if stage >= len(l.runs) || len(l.runs[stage].After.Lasting()) != len(run.After.Lasting()) {
			return false
		}
	}
	return true
}

// live takes copies through the first stages of the lifecycle, with no fault.
func (a *auditor) live(ctx context.Context, s *subject, copies, stages int) ([]life, error) {
	w, err := a.newWave(ctx, copies, copies == 1)
	if err != nil {
		return nil, err
	}
	lives, slowest := make([]life, copies), make([]float64, copies)
	for range copies {
		w.newCopy(s)
	}
	crash := w.run(ctx, func(ctx context.Context, i int) {
		c, run := a.inUse[i], a.newResult(s, s.name+".reference")
		defer a.Progress(reports.Progress{UID: run.UID, Experiment: run.Experiment, Result: &reports.Result{}})
		for _, stage := range s.lifecycle()[:stages] {
			goal, before := scenario.Healthy, c.State()
			if stage.Do == scenario.Delete {
				goal = scenario.Removed
			}
			result := a.quiet.RunTrial(ctx, runner.Trial{Run: run, Copy: c, Steps: scenario.Undisturbed(stage, scenario.Await(goal, 0, a.referenceLimit(), executor.QuietPeriod))})
			if result.Verdict != reports.Resilient {
				lives[i].failed = result
				return
			}
			lives[i].runs, slowest[i] = append(lives[i].runs, endstate.Run{Before: before, After: c.State()}), max(slowest[i], *result.RecoverySeconds)
		}
	})
	s.slowest = max(s.slowest, time.Duration(slices.Max(slowest)*float64(time.Second)))
	if crash != "" {
		return nil, &lab.Failure{Reason: lab.Exited, Message: string(crash)}
	}
	return lives, context.Cause(ctx)
}

// checkStart says why a run with no fault gives nothing to compare trials with. A deletion that hangs is left to `teardown`.
func (a *auditor) checkStart(ctx context.Context, s *subject, l life) error {
	operator := a.lab.Operator()
	if err := operator.Check(ctx); err != nil {
		return err
	}
	if len(l.runs) >= len(s.versions) {
		if made := l.runs[0].After.Objects; len(made) == 1 && made[0].Object["status"] == nil {
			return untestable{reports.Skipped, "the operator made nothing for it, and gave it no status"}
		}
		return nil
	}
	if l.failed.Verdict == reports.Inconclusive {
		return &lab.Failure{Reason: lab.SampleRejected, Message: "the cluster rejects a sample: " + l.failed.Reason, Log: operator.LogTail()}
	}
	worst := l.failed.Violations[0]
	if worst.Code == reports.ExcessiveReconciles {
		return &lab.Failure{Reason: lab.NeverSettles, Message: "the operator never settles: " + worst.Message, Log: operator.LogTail()}
	}
	why := fmt.Sprintf("it does not become healthy even with no fault: %s. Pods are only simulated here, so an operator that must talk to its application cannot be audited", worst.Message)
	return untestable{reports.Inconclusive, (&lab.Failure{Message: why, Log: operator.LogTail()}).Error()}
}

// sharedWrite describes a write of the operator that another copy could have led to as well, if there was one.
func (a *auditor) sharedWrite(since time.Time) (string, error) {
	requests, err := a.lab.Operator().Requests(since)
	for _, request := range requests {
		if request.IsWrite() && !slices.ContainsFunc(a.census.copies, func(other *resourceCopy) bool { return other.isNamedIn(request.Namespace, request.Name) }) {
			return "the operator does this for it, outside its namespace: " + request.String(), err
		}
	}
	return "", err
}

// versionsOf gives each sample the later versions that have its kind and name.
func versionsOf(samples, later []project.Sample) (all [][]project.Sample, err error) {
	for _, sample := range samples {
		all = append(all, []project.Sample{sample})
	}
	for _, version := range later {
		i := slices.IndexFunc(samples, func(sample project.Sample) bool { return sample.Resource.IsSameAs(version.Resource) })
		if i < 0 {
			return nil, fmt.Errorf("--then has %s, but no sample has that kind, name and namespace", version.Resource)
		}
		all[i] = append(all[i], version)
	}
	return all, nil
}
