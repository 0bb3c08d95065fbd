package audit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/operator-chaos/operator-chaos/internal/engine/endstate"
	"github.com/operator-chaos/operator-chaos/internal/engine/scenario"
	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
	"github.com/operator-chaos/operator-chaos/reports"
)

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
