package netlab

import (
	"net/netip"
	"os"
	"os/exec"
)

// Host is a network namespace, and the thread that lives in it.
type Host struct {
	Addr netip.Addr

	device *os.File // the far end of its link
	calls  chan func()
}

// Do runs f on the host's thread, so sockets that f opens belong to the host. Goroutines that f starts do not.
func (h *Host) Do(f func() error) error {
	done := make(chan error)
	h.calls <- func() { done <- f() }
	return <-done
}

// Start starts cmd on the host. The process is killed when the lab closes, or this program ends.
func (h *Host) Start(cmd *exec.Cmd) error {
	dieWithThread(cmd)
	return h.Do(cmd.Start)
}

func (h *Host) close() {
	close(h.calls)
	h.device.Close()
}
