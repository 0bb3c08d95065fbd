package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/operator-chaos/operator-chaos/internal/kube/cluster"
	"github.com/operator-chaos/operator-chaos/internal/ui/phrase"
)

type filter struct{ include, exclude []cluster.Pattern }

func newFilter(ctx context.Context, client *cluster.Client, query Query) (f filter, err error) {
	f.include, err = client.ParsePatterns(ctx, query.Include)
	if err == nil {
		f.exclude, err = client.ParsePatterns(ctx, query.Exclude)
	}
	if errors.As(err, new(*cluster.PatternError)) {
		err = fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return f, err
}

func (f filter) takes(object *unstructured.Unstructured) bool {
	ref := cluster.RefOf(object)
	return (len(f.include) == 0 || slices.ContainsFunc(f.include, func(p cluster.Pattern) bool { return p.Selects(ref) })) &&
		!slices.ContainsFunc(f.exclude, func(p cluster.Pattern) bool { return p.Covers(ref) })
}

// checkExclusions rejects an excluded name that matches no object while others of its kind would be
// deleted, since it is probably a typo.
func (f filter) checkExclusions(objects []*unstructured.Unstructured) error {
	for _, p := range f.exclude {
		var others []string
		wholeKind := p
		wholeKind.Name = "*"
		for _, object := range objects {
			if wholeKind.Covers(cluster.RefOf(object)) && f.takes(object) {
				others = append(others, object.GetName())
			}
		}
		matchesNothing := !slices.ContainsFunc(objects, func(object *unstructured.Unstructured) bool { return p.Covers(cluster.RefOf(object)) })
		if matchesNothing && len(others) > 0 && !strings.Contains(p.Name, "*") {
			return fmt.Errorf("%w: the exclusion %q matches nothing, and there is %s; if it need not exist, end it with *", ErrInvalid, p.Text, phrase.Abridge(others))
		}
	}
	return nil
}
