//go:build !linux

package netlab

import (
	"net/netip"
	"os/exec"
)

type relay struct{}

func newHost(netip.Addr) (*Host, error)                  { return nil, ErrUnavailable }
func startRelay([]*Host, *fabric, *cuts) (*relay, error) { return nil, ErrUnavailable }
func (*relay) stop() error                               { return nil }
func dieWithThread(*exec.Cmd)                            {}
