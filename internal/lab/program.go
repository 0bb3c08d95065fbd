package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/operator-chaos/operator-chaos/internal/lab/enclosure"
)

// builtProgram is what kubebuilder calls both the program and its container. It becomes the operator's field manager.
const builtProgram = "manager"

// prepare finds out how the operator can run on this machine, and finds or builds its program.
func (o *Operator) prepare(ctx context.Context) (err error) {
	unavailable := errors.New("it was turned off")
	if !o.lab.opts.NoEnclosure {
		unavailable = enclosure.Check(o.dir)
	}
	o.enclosed = unavailable == nil
	if !o.enclosed {
		o.lab.note("the operator runs without a pod-like enclosure (%v). It gets KUBECONFIG and no token under /var/run/secrets, "+
			"its volumes are in another folder, its leader election flag is turned off, and it shares this machine's ports and network", unavailable)
	}
	if len(o.project.Command) == 0 {
		return o.build(ctx)
	}
	name := o.project.Command[0]
	if strings.ContainsAny(name, "/"+string(filepath.Separator)) && !filepath.IsAbs(name) {
		name = filepath.Join(o.project.Dir, name)
	}
	o.program, err = exec.LookPath(name)
	if err != nil {
		return fail(BuildFailed, "the operator's command cannot be run: %v", err)
	}
	return nil
}

func (o *Operator) build(ctx context.Context) error {
	goTool, err := exec.LookPath("go")
	if err != nil {
		return fail(BuildFailed, "building the operator needs Go on PATH: install it, or give the operator's command after --")
	}
	o.program = filepath.Join(o.dir, builtProgram)
	if runtime.GOOS == "windows" {
		o.program += ".exe"
	}
	o.lab.progress("building the operator from " + o.project.MainPackage)
	// The supervisor ends the compilers too if this process is killed.
	build, err := enclosure.Start(enclosure.Spec{
		Path: goTool, Args: []string{"go", "build", "-o", o.program, o.project.MainPackage}, Dir: o.project.Dir,
		Env: append(os.Environ(), "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH, "GOTMPDIR="+o.dir),
	}, filepath.Join(o.lab.dir, "build.log"))
	if err != nil {
		return fmt.Errorf("building the operator: %w", err)
	}
	defer context.AfterFunc(ctx, build.Kill)()
	if build.Wait() == nil {
		return nil
	}
	failure := fail(BuildFailed, "the operator does not build: `go build %s` failed in %s", o.project.MainPackage, o.project.Dir)
	failure.Log = build.LogTail()
	if strings.Contains(failure.Log, "DeepCopy") {
		failure.Message += " (run `make generate` first)"
	}
	return failure
}
