package link

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// spinTime covers the other end's work on a partition, and its wake-up.
	spinTime = 500 * time.Microsecond
	// maxRest is the most waits that go straight to sleep after a spin that found nothing.
	maxRest = 256
)

// spinner decides whether a wait begins with a spin. Spinning hurts once processes
// outnumber cores, so each one that finds nothing doubles the rest from it.
type spinner struct {
	rest, resting int
	// Idle says that the process has nothing else to do. A spin then counts as good
	// if it finds something after lending its core to others, however long they kept it.
	Idle bool
}

func (s *spinner) rests() bool {
	s.resting = max(s.resting-1, -1)
	return s.resting >= 0
}

// skip has the next wait go straight to sleep.
func (s *spinner) skip() { s.resting = max(s.resting, 1) }

// Spinner is a spinner for those who poll a Raw. It is not safe for concurrent use.
type Spinner struct{ spinner }

// Spin reports whether ready came true before it was better to sleep.
func (s *Spinner) Spin(ready func() bool) bool { return ready() || !s.rests() && s.retry(ready) }

// resting is a stream whose reader spins, and can be told not to the next time.
type resting interface{ rest() }

// spinning counts the goroutines that are. They leave half the cores to those with work.
var spinning atomic.Int32

var maxSpinning = int32(max(1, runtime.GOMAXPROCS(0)/2))

// spin reports whether ready came true in time.
func (s *spinner) spin(ready func() bool) bool { return ready() || s.retry(ready) }

// retry is spin, for a caller that has just looked.
func (s *spinner) retry(ready func() bool) bool {
	defer spinning.Add(-1)
	if spinning.Add(1) > maxSpinning {
		return false
	}
	for start := time.Now(); ; {
		yield() // the other end may be waiting for this very core
		late := time.Since(start) > spinTime
		if (!late || s.Idle) && ready() {
			s.rest /= 2
			return true
		}
		if late {
			break
		}
	}
	s.resting, s.rest = s.rest, min(2*s.rest+1, maxRest)
	return false
}

// pollable is a stream that a caller can read in place of the reader.
type pollable interface {
	// await returns when there may be something to read. It may overlap with the other methods.
	await() error
	// holds reports whether n bytes can be read without waiting.
	holds(n int) bool
	// peek fills p without consuming it, if so much is there.
	peek(p []byte) bool
	// poll tells the other end whether it can spare itself the trouble of ending an await.
	poll(on bool)
	// wake ends an await, now or next.
	wake()
}

// Poll reads answers from the targets on the calling goroutine, for
// as long as they keep coming and done is false. That saves the wake-ups of the
// reader and of the caller, which cost more than a small call. The caller then
// waits as it would have without it.
func Poll(targets []Target, done func() bool) {
	if done() {
		return
	}
	var room [8]*reader
	readers := room[:0]
	for _, t := range targets {
		if c := t.Conn(); c != nil && c.reader.source != nil && len(readers) < len(room) && c.reader.turn.TryLock() {
			readers = append(readers, c.reader)
		}
	}
	if len(readers) == 0 {
		return
	}
	if s := &readers[0].spinner; !s.rests() {
		for _, r := range readers {
			r.source.poll(true)
		}
		progress := func() (moved bool) {
			for _, r := range readers {
				moved = r.readSome() || moved
			}
			return moved || done()
		}
		for !done() && s.spin(progress) { //nolint:revive // the work is in progress
		}
		for _, r := range readers {
			r.source.poll(false)
		}
	}
	for _, r := range readers {
		r.turn.Unlock()
	}
}

// readSome reads what it can of the next frame without waiting, and reports whether that was anything.
// A payload is read as it comes, while the other end is still writing it.
func (r *reader) readSome() (moved bool) {
	if r.ctx.Err() != nil {
		return false
	}
	var err error
	if r.begun == nil {
		if !r.source.peek(r.prefix[:]) {
			return false
		}
		if f, err := parseFrame(&r.prefix); err == nil && !r.source.holds(f.head()) {
			return false
		}
		moved, err = true, r.begin()
	}
	for n := 0; err == nil && len(r.unread) > 0 && r.source.holds(1); r.unread = r.unread[n:] {
		n, err = r.stream.Read(r.unread)
		moved = true
		r.heard.Store(true)
	}
	if err == nil && r.begun != nil && len(r.unread) == 0 {
		err = r.frame()
	}
	if err != nil {
		r.cancel(err)
	}
	r.release()
	return moved
}
