package enclosure

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// switchRoot gives this process a root that looks like the machine's, with the pod's mounts added.
//
// A user cannot create a mount point in a folder such as /var/run. So the new root is a tmpfs, in which each
// folder above a mount point is rebuilt from bind mounts of its entries.
func switchRoot(pod *Pod) error {
	root := filepath.Join(pod.Scratch, "root")
	if err := os.MkdirAll(root, 0o700); err != nil {
		return err
	}
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE); err != nil {
		return err
	}
	// The new root is unbindable, or binding the folder that holds it would copy it into itself.
	if err := errors.Join(mount("tmpfs", root, "tmpfs", 0), mount("", root, "", unix.MS_UNBINDABLE)); err != nil {
		return err
	}
	var mounts []Mount
	for _, m := range pod.Mounts {
		mounts = append(mounts, Mount{m.Source, withoutSymlinks(m.Target)})
	}
	slices.SortStableFunc(mounts, func(a, b Mount) int { return strings.Compare(a.Target, b.Target) }) // Folders come before what is in them.
	if err := mirror("/", root, mounts); err != nil {
		return err
	}
	for _, m := range append(mounts, coveredPaths(pod.Visible, mounts)...) {
		if err := bind(m.Source, root+m.Target); err != nil {
			return err
		}
	}
	for _, path := range pod.Hidden {
		if err := hide(root + withoutSymlinks(path)); err != nil {
			return err
		}
	}
	// The kernel refuses this inside a container that masks parts of /proc. The machine's /proc then has to do.
	_ = mount("proc", root+"/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC)
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("switching to the new root: %w", err)
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"))
}

// withoutSymlinks resolves as much of the path as exists. For example, /var/run is a link to /run.
func withoutSymlinks(path string) string {
	path = filepath.Join("/", path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(withoutSymlinks(filepath.Dir(path)), filepath.Base(path))
}

func isBelow(path, folder string) bool { return strings.HasPrefix(path, folder+"/") }

// coveredPaths returns a mount for each of the paths that one of the mounts would hide.
func coveredPaths(paths []string, mounts []Mount) (covered []Mount) {
	for _, path := range paths {
		path = withoutSymlinks(path)
		isCovered := slices.ContainsFunc(mounts, func(m Mount) bool { return isBelow(path, m.Target) })
		wouldCover := slices.ContainsFunc(mounts, func(m Mount) bool { return m.Target == path || isBelow(m.Target, path) })
		if isCovered && !wouldCover {
			covered = append(covered, Mount{path, path})
		}
	}
	return covered
}

// mirror rebuilds a folder of the machine below root, and leaves room for the mounts.
func mirror(folder, root string, mounts []Mount) error {
	entries, err := os.ReadDir(folder)
	if err != nil && !isOutOfReach(err) {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		isAboveMount := slices.ContainsFunc(mounts, func(m Mount) bool { return isBelow(m.Target, path) })
		var err error
		switch {
		case slices.ContainsFunc(mounts, func(m Mount) bool { return m.Target == path }):
		case isAboveMount && entry.IsDir():
			err = errors.Join(os.Mkdir(root+path, 0o755), mirror(path, root, mounts))
		case isAboveMount: // A file is where the pod needs a folder.
		case entry.Type() == fs.ModeSymlink:
			err = copySymlink(path, root+path)
		default:
			err = bind(path, root+path)
		}
		// The kernel answers EINVAL for a mount that is unbindable.
		if err != nil && !isOutOfReach(err) && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	return nil
}

// isOutOfReach reports whether a file has just been deleted, or is one that the program could not use anyway.
func isOutOfReach(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ESTALE)
}

func copySymlink(from, to string) error {
	destination, err := os.Readlink(from)
	if err != nil {
		return err
	}
	return os.Symlink(destination, to)
}

// bind mounts a file or a folder, and creates the mount point if it has to.
func bind(source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(target, 0o755)
	} else if _, err = os.Lstat(target); err != nil {
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o600))
	}
	if err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND|unix.MS_REC)
}

func hide(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil: // The program cannot see it either.
		return nil
	case info.IsDir():
		return mount("tmpfs", path, "tmpfs", 0)
	}
	return mount(os.DevNull, path, "", unix.MS_BIND)
}

func mount(source, target, kind string, flags uintptr) error {
	return os.NewSyscallError("mount "+target, unix.Mount(source, target, kind, flags, ""))
}
