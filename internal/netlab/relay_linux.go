package netlab

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Waking up is most of the relay's cost. So while many packets are under way it works
// in ticks, as a network card coalesces interrupts, which adds about a tick each way.
const (
	busyPackets = 8
	busyTick    = time.Millisecond
)

// relay moves packets between the hosts' devices when the fabric says so.
// It waits in ppoll, because the runtime's timers are up to a millisecond late.
type relay struct {
	fabric *fabric
	cuts   *cuts
	hosts  map[netip.Addr]int
	polled []unix.PollFd // the hosts' devices, then the pipe whose end stops the relay
	quit   *os.File
	done   chan error
}

func startRelay(hosts []*Host, f *fabric, c *cuts) (*relay, error) {
	r := &relay{fabric: f, cuts: c, hosts: map[netip.Addr]int{}, done: make(chan error, 1)}
	for i, host := range hosts {
		r.hosts[host.Addr] = i
		r.polled = append(r.polled, unix.PollFd{Fd: int32(host.device.Fd()), Events: unix.POLLIN})
	}
	stopped, quit, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	r.quit, r.polled = quit, append(r.polled, unix.PollFd{Fd: int32(stopped.Fd()), Events: unix.POLLIN})
	onOwnThread(func() {
		// A cable does not wait for a core. Without the right to this, the round trip grows on a busy machine.
		_ = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_FIFO, Priority: 1}, 0)
		err := r.run()
		stopped.Close()
		r.done <- err
	})
	return r, nil
}

func (r *relay) stop() error {
	r.quit.Close()
	if err := <-r.done; err != nil {
		return fmt.Errorf("the test network's relay: %w", err)
	}
	return nil
}

func (r *relay) run() error {
	began, buffer := time.Now(), make([]byte, mtu)
	devices, quit := r.polled[:len(r.hosts)], &r.polled[len(r.hosts)]
	for {
		if err := r.wait(time.Since(began)); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || quit.Revents != 0 {
			return err
		}
		now := time.Since(began)
		for from, device := range devices {
			for device.Revents != 0 {
				n, err := unix.Read(int(device.Fd), buffer)
				if errors.Is(err, unix.EAGAIN) {
					break
				} else if err != nil {
					return err
				}
				if to, ok := r.destination(buffer[:n]); ok && !r.cuts[from][to].Load() {
					r.fabric.send(now, from, to, bytes.Clone(buffer[:n]))
				}
			}
		}
		for p, ok := r.fabric.receive(now); ok; p, ok = r.fabric.receive(now) {
			if _, err := unix.Write(int(devices[p.to].Fd), p.data); err != nil {
				return err
			}
		}
	}
}

// wait returns when there may be a packet to take or to deliver.
func (r *relay) wait(now time.Duration) error {
	var timeout *unix.Timespec
	if at, ok := r.fabric.next(); len(r.fabric.packets) >= busyPackets {
		nap := unix.NsecToTimespec(int64(busyTick))
		// As a raw call, so that the runtime does not spend as much again on handing over this thread's processor.
		_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&nap)), 0, 0)
		timeout = new(unix.Timespec)
	} else if ok {
		timeout = new(unix.NsecToTimespec(int64(max(at-now, 0))))
	}
	_, err := unix.Ppoll(r.polled, timeout, nil)
	return err
}

// destination returns the host that an IPv4 packet is for. Any other packet goes nowhere.
func (r *relay) destination(packet []byte) (host int, ok bool) {
	if len(packet) >= 20 && packet[0]>>4 == 4 {
		host, ok = r.hosts[netip.AddrFrom4([4]byte(packet[16:20]))]
	}
	return host, ok
}
