package enclosure

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownProgram returns a path that works even if the program's file has been replaced since it started.
func ownProgram() (string, error) { return "/proc/self/exe", nil }

// supervisorAttributes has no parent-death signal, because the supervisor must outlive its parent to kill the program's children.
func supervisorAttributes(inPod bool) *syscall.SysProcAttr {
	if !inPod {
		return &syscall.SysProcAttr{Setpgid: true}
	}
	return &syscall.SysProcAttr{
		Setpgid:    true,
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWUTS,
		// The user stays who they are. The capabilities count only inside the new namespaces.
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE},
	}
}

// enter turns the supervisor's new namespaces into the pod.
func enter(pod *Pod) error {
	if err := switchRoot(pod); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte(pod.Hostname)); err != nil {
		return fmt.Errorf("setting the host name: %w", err)
	}
	return openNetwork(pod)
}
