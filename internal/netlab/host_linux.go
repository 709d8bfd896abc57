package netlab

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func newHost(addr netip.Addr) (*Host, error) {
	h := &Host{Addr: addr, calls: make(chan func())}
	onOwnThread(func() {
		for call := range h.calls {
			call()
		}
	})
	if err := h.Do(h.isolate); err != nil {
		h.close()
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return h, nil
}

// onOwnThread runs f on a thread that ends with it, and takes along whatever f did to it.
func onOwnThread(f func()) {
	moved := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			close(moved)
			f()
			return
		}
		// The main thread never ends. While it is held here, the next try gets another.
		onOwnThread(f)
		runtime.UnlockOSThread()
		close(moved)
	}()
	<-moved
}

// isolate moves the calling thread into a new namespace, whose only way out is h.device.
func (h *Host) isolate() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /dev/net/tun: %w", err)
	}
	// The file is made while it still blocks, which keeps it out of the runtime's poller.
	h.device = os.NewFile(uintptr(fd), "tun")
	request, _ := unix.NewIfreq("eth0") // fails only on a long name
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
	if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
		return fmt.Errorf("make a tun device: %w", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return err
	}
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(fmt.Sprintf("link set lo up\naddress add %v/24 dev eth0\nlink set eth0 mtu %d up\n", h.Addr, mtu))
	if out, err := ip.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, out)
	}
	return nil
}

func dieWithThread(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
