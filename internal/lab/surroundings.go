package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/operator-chaos/operator-chaos/internal/lab/container"
	"github.com/operator-chaos/operator-chaos/internal/lab/enclosure"
	"github.com/operator-chaos/operator-chaos/internal/lab/project"
	"github.com/operator-chaos/operator-chaos/internal/lab/sandbox"
)

// describeProcess writes the operator's files, and returns its arguments, its environment and its enclosure.
func (o *Operator) describeProcess(ctx context.Context, c *container.Container) (enclosure.Spec, error) {
	overrides := container.Env{}
	for _, pair := range o.project.Env {
		name, value, _ := strings.Cut(pair, "=")
		overrides[name] = value
	}
	podEnv, err := c.Env(ctx, overrides)
	if err != nil {
		return enclosure.Spec{}, err
	}
	maps.DeleteFunc(podEnv, func(name, _ string) bool { return project.ChoosesCluster(name) })
	if err := errors.Join(o.writeFiles(c), o.volumes.Sync(ctx, c), o.writeKubeconfig(ctx, c)); err != nil {
		return enclosure.Spec{}, err
	}
	env := inheritedEnv(o.homeDir())
	env["HOSTNAME"] = c.Pod.Name
	machineValues := slices.Concat(slices.Collect(maps.Values(env)), slices.Collect(maps.Values(overrides)), o.project.Command)

	arguments := containerArguments(o.project.Command, c.Spec)
	for i, argument := range arguments {
		arguments[i] = podEnv.Expand(argument)
	}
	spec := enclosure.Spec{Path: o.program, Args: []string{o.program}, Dir: o.project.Dir}
	if o.enclosed {
		spec.Pod = o.describePod(c, machineValues)
		env["KUBERNETES_SERVICE_HOST"], env["KUBERNETES_SERVICE_PORT"] = sandbox.APIServiceIP, apiPortInPod(c)
	} else {
		o.adaptToMachine(c, podEnv, arguments)
		env["KUBECONFIG"] = o.kubeconfigPath()
		for _, name := range []string{"TMPDIR", "TMP", "TEMP"} {
			env[name] = o.volumes.Path("/tmp")
		}
	}
	// The image's PATH and HOME mean nothing on this machine.
	maps.DeleteFunc(podEnv, func(name, _ string) bool { return name == "PATH" || name == "HOME" })
	maps.Copy(env, podEnv)
	maps.Copy(env, overrides)
	for _, word := range o.project.Command[min(1, len(o.project.Command)):] {
		spec.Args = append(spec.Args, strings.ReplaceAll(word, "$(KUBECONFIG)", o.kubeconfigPath()))
	}
	spec.Args, spec.Env = append(spec.Args, arguments...), env.List()
	return spec, nil
}

func (o *Operator) homeDir() string { return filepath.Join(o.dir, "home") }

// kubeconfigPath is where clients look by default, so that they never go on to look for the user's.
func (o *Operator) kubeconfigPath() string { return filepath.Join(o.homeDir(), ".kube", "config") }

func (o *Operator) writeKubeconfig(ctx context.Context, c *container.Container) (err error) {
	config := o.lab.Config()
	config.Host = "https://" + o.apiAddress
	if o.enclosed {
		config.Host = "https://" + net.JoinHostPort(sandbox.APIServiceIP, apiPortInPod(c))
	}
	config.BearerToken, err = c.Token(ctx, "")
	if err != nil {
		return err
	}
	return sandbox.WriteKubeconfig(o.kubeconfigPath(), config, c.Pod.Namespace)
}

// apiPortInPod gives way to an operator that listens on 443 itself.
func apiPortInPod(c *container.Container) string {
	if slices.ContainsFunc(c.Spec.Ports, func(port corev1.ContainerPort) bool { return port.ContainerPort == 443 }) {
		return "6443"
	}
	return "443"
}

// writeFiles writes what is in no volume: the hosts file, and a certificate for webhooks whose manifests mount none.
func (o *Operator) writeFiles(c *container.Container) error {
	hosts := fmt.Sprintf("%s localhost\n%s %s\n%s %s\n", loopback, c.Pod.Status.PodIP, c.Pod.Name, sandbox.APIServiceIP, strings.Join(sandbox.APIServiceNames(), " "))
	if err := errors.Join(os.MkdirAll(o.volumes.Path(webhookDir), 0o700), os.WriteFile(filepath.Join(o.dir, "hosts"), []byte(hosts), 0o600)); err != nil {
		return err
	}
	certDir := o.volumes.Path(defaultCertDir)
	isMounted := slices.ContainsFunc(c.Spec.VolumeMounts, func(m corev1.VolumeMount) bool { return strings.HasPrefix(m.MountPath, webhookDir) })
	if _, err := os.Stat(certDir); err == nil || isMounted || !o.lab.plan.hasWebhooks() {
		return nil
	}
	files, err := o.lab.plan.servingCertificate()
	err = errors.Join(err, os.MkdirAll(certDir, 0o700))
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(certDir, name), content, 0o600))
	}
	return err
}

// describePod is given the words and values that came from this machine. Those that are paths stay visible.
func (o *Operator) describePod(c *container.Container, machineValues []string) *enclosure.Pod {
	const longestHostname = 63
	pod := &enclosure.Pod{
		Hostname: c.Pod.Name[:min(len(c.Pod.Name), longestHostname)], IP: c.Pod.Status.PodIP, Scratch: o.dir,
		Listen: net.JoinHostPort(sandbox.APIServiceIP, apiPortInPod(c)), Forward: o.apiAddress,
		Mounts:  []enclosure.Mount{{Source: filepath.Join(o.dir, "hosts"), Target: "/etc/hosts"}, {Source: o.volumes.Path(webhookDir), Target: webhookDir}},
		Visible: append(existingPaths(o.project.Dir, machineValues), o.project.Dir, o.program),
		Hidden:  usersKubeconfigs(),
	}
	for _, mount := range c.Spec.VolumeMounts {
		// New files in /tmp are private anyway, because of the mount below it. An emptyDir would only hide what the user keeps there.
		if path.Clean(mount.MountPath) != "/tmp" || len(container.Projections(c.Pod.Spec.Volumes, mount.Name)) > 0 {
			pod.Mounts = append(pod.Mounts, enclosure.Mount{Source: o.volumes.Path(mount.MountPath), Target: mount.MountPath})
		}
	}
	return pod
}

// existingPaths finds the paths in values such as "main.py", "--config=/tmp/x" and "/bin:/usr/bin".
func existingPaths(dir string, values []string) (paths []string) {
	for _, value := range values {
		for _, word := range strings.FieldsFunc(value, func(r rune) bool { return r == '=' || r == filepath.ListSeparator }) {
			if !filepath.IsAbs(word) {
				word = filepath.Join(dir, word)
			}
			if _, err := os.Stat(word); err == nil {
				paths = append(paths, word)
			}
		}
	}
	return paths
}

// adaptToMachine points the values that name a mounted path at the folder where its files really are.
func (o *Operator) adaptToMachine(c *container.Container, env container.Env, arguments []string) {
	relocate := func(value string) string {
		for _, mount := range c.Spec.VolumeMounts {
			if strings.HasPrefix(value+"/", path.Clean(mount.MountPath)+"/") {
				return o.volumes.Path(value)
			}
		}
		return value
	}
	for name, value := range env {
		env[name] = relocate(value)
	}
	for i, argument := range arguments {
		if flag, value, hasValue := strings.Cut(argument, "="); hasValue {
			argument = flag + "=" + relocate(value)
		}
		arguments[i] = withoutLeaderElection(relocate(argument))
	}
}
