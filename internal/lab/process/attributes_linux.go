package process

import "syscall"

// Attributes gives a child its own group so that Ctrl-C reaches only the tool, which still
// needs the cluster to clean up. It dies with the tool, even after kill -9.
func Attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
