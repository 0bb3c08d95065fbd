package audit

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/executor"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/lab"
	"github.com/operator-chaos/operator-chaos/reports"
	"github.com/operator-chaos/operator-chaos/runner"
)

// referenceCopies go through the whole lifecycle, after a first copy has shown what the operator does at all.
const referenceCopies = 2

// life is one reference run. It has an entry in runs for each stage that it got through.
type life struct {
	runs []endstate.Run
	// failed is the result of the stage that it did not get through.
	failed reports.Result
}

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
		reference := endstate.Learn(runs...)
		if stage > 0 {
			reference = reference.WithChanceOf(s.references[0])
		}
		s.references, s.examples = append(s.references, reference), append(s.examples, runs[0].After)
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
	w, err := a.newWave(ctx, copies)
	if err != nil {
		return nil, err
	}
	lives, slowest := make([]life, copies), make([]float64, copies)
	for range copies {
		w.newCopy(s)
	}
	crash := w.run(ctx, func(ctx context.Context, i int) {
		go w.endIfDenied(ctx)
		c, run := a.inUse[i], a.newResult(s, s.name+".reference")
		defer a.hide(run)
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
