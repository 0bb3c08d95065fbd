package container

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/operator-chaos/operator-chaos/internal/results/atomicfile"
)

// files maps a path inside a volume to its content.
type files map[string][]byte

// Volumes keeps the container's mounts in a folder of the machine: what is mounted at /etc/x is in ROOT/etc/x.
type Volumes struct {
	Root string
	// written holds the files of the last Sync, by their path on the machine.
	written files
}

// Sync writes the files that have changed, and removes those whose keys are gone. Files that the program wrote stay.
func (v *Volumes) Sync(ctx context.Context, c *Container) error {
	wanted := files{}
	for _, mount := range c.Spec.VolumeMounts {
		content, err := c.mountedFiles(ctx, mount)
		if err != nil {
			return fmt.Errorf("the volume %s: %w", mount.Name, err)
		}
		target := v.Path(mount.MountPath)
		if _, isFile := content[""]; !isFile {
			if err := os.MkdirAll(target, 0o700); err != nil {
				return err
			}
		}
		for name, data := range content {
			wanted[filepath.Join(target, name)] = data
		}
	}
	var errs []error
	// In this order tls.key comes before tls.crt, which is the file that programs wait for.
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(wanted))) {
		if old, found := v.written[path]; !found || !bytes.Equal(old, wanted[path]) {
			errs = append(errs, atomicfile.Write(path, func(w io.Writer) error { _, err := w.Write(wanted[path]); return err }))
		}
	}
	for path := range v.written {
		if _, found := wanted[path]; !found {
			errs = append(errs, os.RemoveAll(path))
		}
	}
	v.written = wanted
	return errors.Join(errs...)
}

// Path returns where a path of the container is on the machine. It never leaves the root.
func (v *Volumes) Path(inContainer string) string {
	return filepath.Join(v.Root, filepath.Join(string(filepath.Separator), inContainer))
}

// mountedFiles returns the files below the mount point. If a single file is mounted, its name is "".
func (c *Container) mountedFiles(ctx context.Context, mount corev1.VolumeMount) (files, error) {
	all := files{}
	for _, projection := range Projections(c.Pod.Spec.Volumes, mount.Name) {
		if err := c.project(ctx, projection, all); err != nil {
			return nil, err
		}
	}
	if mount.SubPath == "" {
		return all, nil
	}
	below := files{}
	for name, data := range all {
		if rest, found := strings.CutPrefix(name+"/", filepath.ToSlash(filepath.Clean(mount.SubPath))+"/"); found {
			below[strings.TrimSuffix(rest, "/")] = data
		}
	}
	return below, nil
}

// Projections describes the named volume as if it were a projected one. Volumes of any other type, such as emptyDir, start out empty.
func Projections(volumes []corev1.Volume, name string) []corev1.VolumeProjection {
	i := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == name })
	if i < 0 {
		return nil
	}
	switch v := volumes[i]; {
	case v.Projected != nil:
		return v.Projected.Sources
	case v.Secret != nil:
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret.SecretName}, Items: v.Secret.Items, Optional: v.Secret.Optional,
		}}}
	case v.ConfigMap != nil:
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional,
		}}}
	case v.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}}
	}
	return nil
}

func (c *Container) project(ctx context.Context, p corev1.VolumeProjection, into files) error {
	switch {
	case p.Secret != nil:
		return c.projectKeys(ctx, secretSource(p.Secret.Name, p.Secret.Optional), p.Secret.Items, into)
	case p.ConfigMap != nil:
		return c.projectKeys(ctx, configMapSource(p.ConfigMap.Name, p.ConfigMap.Optional), p.ConfigMap.Items, into)
	case p.ServiceAccountToken != nil:
		token, err := c.Token(ctx, p.ServiceAccountToken.Audience)
		into[p.ServiceAccountToken.Path] = []byte(token)
		return err
	case p.DownwardAPI != nil:
		for _, item := range p.DownwardAPI.Items {
			value, err := c.downward(item.FieldRef, item.ResourceFieldRef)
			if err != nil {
				return err
			}
			into[item.Path] = []byte(value)
		}
	}
	return nil
}

func (c *Container) projectKeys(ctx context.Context, from source, items []corev1.KeyToPath, into files) error {
	var keys []string
	for _, item := range items {
		keys = append(keys, item.Key)
	}
	data, err := c.readKeys(ctx, from, keys...)
	if len(items) == 0 {
		maps.Copy(into, data)
	}
	for _, item := range items {
		if value, found := data[item.Key]; found {
			into[item.Path] = value
		}
	}
	return err
}
