package mesh

import (
	"context"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/braid-ml/braid/internal/link"
)

// driver decides who moves a mesh's bytes: a caller that waits, or else the background goroutine.
type driver struct {
	waiting atomic.Bool  // whether a caller is
	spinner link.Spinner // is that caller's
	wanted  atomic.Int32 // goroutines that wait for the lock, to which those that spin give way

	asleep      bool // whether the background needs the bell to look again; under the lock
	bell, sleep *os.File
	stopped     chan struct{}
}

func (m *Mesh) startDriver() (err error) {
	if m.sleep, m.bell, err = os.Pipe(); err == nil {
		m.stopped, m.spinner.Idle = make(chan struct{}), true
		go m.background()
	}
	return err
}

func (m *Mesh) lock() {
	if !m.mu.TryLock() {
		m.wanted.Add(1)
		m.mu.Lock()
		m.wanted.Add(-1)
	}
}

// progress makes one pass over the pipes, and reports whether anything moved.
func (m *Mesh) progress() (moved bool) {
	m.scanner.Scan()
	for _, p := range m.peers {
		moved = p.read() || moved
		moved = p.write() || moved
	}
	m.judge()
	return moved
}

func (m *Mesh) flush() {
	for _, p := range m.peers {
		p.write()
	}
}

// try is progress for those who spin. It also reports whether data is still on its way.
func (m *Mesh) try() (moved, running bool) {
	if m.wanted.Load() > 0 || !m.mu.TryLock() {
		runtime.Gosched()
		return false, true
	}
	defer m.mu.Unlock()
	return m.progress(), m.running > 0
}

func (m *Mesh) busy() bool {
	return len(m.ops) > 0 || m.err != nil || slices.ContainsFunc(m.peers, (*peer).owes)
}

// rouse has the background take over whatever is left to do.
func (m *Mesh) rouse() {
	if m.asleep && m.busy() && !m.waiting.Load() {
		m.asleep = false
		_, _ = m.bell.Write([]byte{0}) // its next tick wakes it in any case
	}
}

// drive moves bytes until o ends, or nothing has come for a while.
func (m *Mesh) drive(ctx context.Context, o *Op) {
	if m.waiting.CompareAndSwap(false, true) {
		step := func() bool {
			if o.ended.Load() {
				return true
			}
			moved, _ := m.try()
			return moved
		}
		for !o.ended.Load() && ctx.Err() == nil && m.spinner.Spin(step) { //nolint:revive // the work is in step
		}
		m.waiting.Store(false)
	}
	m.lock()
	m.rouse()
	m.mu.Unlock()
}

func (m *Mesh) background() {
	defer close(m.stopped)
	defer m.bell.Close()
	defer m.sleep.Close()
	var (
		spinner link.Spinner
		running bool
		fds     = []unix.PollFd{{Fd: int32(m.sleep.Fd()), Events: unix.POLLIN}}
		due     = time.Now().Add(m.interval)
	)
	step := func() (moved bool) {
		if running = false; !m.waiting.Load() {
			moved, running = m.try()
		}
		return moved || !running
	}
	for {
		for running = true; running && time.Now().Before(due) && spinner.Spin(step); { //nolint:revive // the work is in step
		}
		if !time.Now().Before(due) {
			m.tick()
			due = time.Now().Add(m.interval)
		}
		var alive bool
		if fds, alive = m.nap(fds[:1], due); !alive {
			return
		}
	}
}

// nap sleeps until there may be work for the background. It reports false once there can be no more.
func (m *Mesh) nap(fds []unix.PollFd, until time.Time) (_ []unix.PollFd, alive bool) {
	m.lock()
	defer m.mu.Unlock()
	watching, ready := m.busy() && !m.waiting.Load(), false
	if watching && m.progress() {
		return fds, true
	}
	if m.closed && !slices.ContainsFunc(m.peers, func(p *peer) bool { return p.raw != nil }) {
		return fds, false
	}
	for _, p := range m.peers {
		if watching && p.raw != nil {
			var now bool
			fds, now = p.raw.Watch(fds, !p.paused(), p.owes())
			ready = ready || now
		}
	}
	if m.asleep = !ready; m.asleep {
		m.mu.Unlock()
		_, _ = unix.Poll(fds, max(0, int(time.Until(until).Milliseconds())+1)) // an interruption is an early wake-up
		m.lock()
		if !m.asleep {
			_, _ = m.sleep.Read(make([]byte, 1))
		}
		m.asleep = false
	}
	if watching {
		m.check()
	}
	return fds, true
}

func (m *Mesh) check() {
	for _, p := range m.peers {
		if p.raw != nil {
			p.raw.Check()
		}
	}
}
