//go:build !linux

package launch

import "syscall"

// adopt returns how to start the rank. Only Linux lets a process adopt orphans, so one that leaves the group escapes.
func adopt() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// strays returns what to kill.
func strays(group int) []int { return []int{-group} }
