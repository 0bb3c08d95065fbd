package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/operator-chaos/operator-chaos/experiments"
	"github.com/operator-chaos/operator-chaos/experiments/library"
	"github.com/operator-chaos/operator-chaos/internal/incluster/api"
)

// loadFlags say how experiment files are read.
type loadFlags struct {
	set       []string
	recursive bool
}

func (f *loadFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&f.recursive, "recursive", "R", false, "enter subfolders")
	cmd.Flags().StringArrayVar(&f.set, "set", nil, "override a field of every experiment, as `path=value`; can be repeated")
}

func (a *app) loader(flags loadFlags) experiments.Loader {
	return experiments.Loader{Types: a.faultTypes(), Set: flags.set, Recursive: flags.recursive, Stdin: a.stdin}
}

// load reads the experiments at the paths. With no paths, it reads the components' experiments from the library. It
// prints the loader's notes. If it returns an error, the caller must run nothing.
func (a *app) load(flags loadFlags, paths []string, components ...string) ([]experiments.Experiment, error) {
	var loaded experiments.Loaded
	var err error
	if len(paths) == 0 && len(components) > 0 {
		loaded, err = library.Load(a.loader(flags), components...)
	} else {
		loaded, err = a.loader(flags).Load(paths...)
	}
	a.note(loaded.Notes...)
	a.warnAboutUnknownTypes(err)
	return loaded.Experiments, err
}

// loadDocuments is like load, but also accepts workflows and the controller's other resources.
func (a *app) loadDocuments(flags loadFlags, paths []string) (experiments.Loaded, error) {
	loader := a.loader(flags)
	loader.Bodies = api.Bodies()
	loaded, err := loader.Load(paths...)
	a.note(loaded.Notes...)
	a.warnAboutUnknownTypes(err)
	return loaded, err
}

// loadRuns loads the documents that `run` can execute, and skips the others, such as Schedules.
func (a *app) loadRuns(flags loadFlags, paths, components []string) (experiments.Loaded, error) {
	if len(paths) == 0 {
		suite, err := a.load(flags, paths, components...)
		return experiments.Loaded{Experiments: suite}, err
	}
	loaded, err := a.loadDocuments(flags, paths)
	loaded.Documents = slices.DeleteFunc(loaded.Documents, func(d experiments.Document) bool {
		if api.Kind(d.Kind).IsRun() {
			return false
		}
		a.note(fmt.Sprintf("%s: skipped the %s %s: it is for the controller, so apply it with kubectl", d.Source, d.Kind, d.Metadata.Name))
		return true
	})
	if err == nil && len(loaded.Documents) == 0 {
		err = errors.New("nothing to run: there is no experiment, workflow, scan or status check")
	}
	return loaded, err
}
