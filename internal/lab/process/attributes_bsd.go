//go:build unix && !linux

package process

import "syscall"

// Attributes gives a child its own group, so that Ctrl-C reaches only the tool.
func Attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
