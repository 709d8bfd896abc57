package mesh

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

const (
	maxInterval     = 100 * time.Millisecond
	beatsPerSilence = 8
	// graceTicks lets operations finish that need no more of a rank, if it exits without a goodbye.
	graceTicks = 3
	// abortWait is how long a broken group tries to tell its ranks why.
	abortWait = time.Second
	// maxDrain bounds the passes over a pipe outside the driver's loop.
	maxDrain = 128
)

// health is what a mesh knows of losses. It counts ticks instead of reading the
// clock, so that a process that was frozen blames nobody on waking.
type health struct {
	ticks     int
	called    int       // the tick at which another rank last called anything
	beaten    time.Time // when the last beats went out
	suspected int       // the tick by which a loss must have broken the group; 0 if there is none
	told      error     // why another rank or a shard says that it is broken
	deserted  bool      // whether a rank has said goodbye
	shardLoss error
	warned    int // the tick of the last warning of a stall
	warning   []any

	err    error // why no operation can run
	linger int   // the tick at which the pipes then close
	closed bool
}

func (m *Mesh) ticksIn(d time.Duration) int { return int(d/m.interval) + 1 }

func (m *Mesh) tick() {
	m.lock()
	m.ticks++
	m.check()
	for range maxDrain {
		if !m.progress() {
			break
		}
	}
	m.pulse()
	for _, p := range m.peers {
		if !p.paused() {
			p.silent++
		}
		switch {
		case m.err != nil && m.ticks >= m.linger:
			p.end(nil)
		case p.silent > m.ticksIn(m.config.Silence) && p.raw != nil:
			cause := fmt.Errorf("it has been silent for %v", m.config.Silence)
			p.signal(abort(protocol.Errorf(protocol.ErrRankLost, "rank %d gave up on %s: %v", m.config.Rank, p.label, cause))) // in case it wakes
			p.write()
			p.end(cause)
		}
	}
	m.judge()
	m.checkStalls()
	m.flush()
	warning := m.warning
	m.warning = nil
	m.mu.Unlock()
	if warning != nil {
		m.config.Log.Warn(warning[0].(string), warning[1:]...)
	}
}

// pulse sends heartbeats if they are due. Work that can hold the lock for long calls it too.
func (m *Mesh) pulse() {
	if m.err != nil || time.Since(m.beaten) < m.config.Silence/beatsPerSilence {
		return
	}
	m.beaten = time.Now()
	for _, p := range m.peers {
		if !p.deaf && len(p.control) == 0 {
			p.signal(beat)
		}
		for p.write() && len(p.control) > 0 { //nolint:revive // the work is in write
		}
	}
}

// ended notes that a pipe has closed.
func (m *Mesh) ended(p *peer) {
	switch {
	case m.trash != nil:
	case p.rank < 0 && m.shardLoss == nil:
		m.shardLoss = protocol.Errorf(protocol.ErrShardLost, "%s is lost: %s", p.label, explain(p.lost))
		m.warning = []any{"the ranks will sum among themselves", "cause", m.shardLoss}
	case p.left && !p.needed:
		m.deserted = true
		for _, o := range m.ops {
			o.failIfDeserted()
		}
	case p.rank >= 0:
		m.suspected = cmp.Or(m.suspected, m.ticks+graceTicks)
	}
}

func explain(loss error) string {
	if loss == nil || errors.Is(loss, io.EOF) || errors.Is(loss, io.ErrUnexpectedEOF) {
		return "it hung up, so its process has probably ended"
	}
	return loss.Error()
}

func (m *Mesh) heardAbort(p *peer, text []byte) {
	if m.told == nil {
		m.told = protocol.Errorf(abortKinds[p.head.lane], "%s", text)
	}
	p.end(nil)
}

// judge breaks the group if a loss calls for that.
func (m *Mesh) judge() {
	switch {
	case m.err != nil:
	case m.told != nil:
		m.blame()
	case m.suspected != 0 && (m.ticks >= m.suspected || m.needsTheLost()):
		m.blame()
	case m.shardLoss != nil && m.running > 0 && m.oldest(func(o *Op) bool { return o.onShards }) != nil:
		m.fail(m.shardLoss, m.shardLoss)
	}
}

func (m *Mesh) needsTheLost() bool {
	lost := func(rank int) bool { return m.ranks[rank].lost != nil }
	return slices.ContainsFunc(m.peers, func(p *peer) bool { return p.rank >= 0 && p.needed }) ||
		m.oldest(func(o *Op) bool { return slices.ContainsFunc(o.missing(), lost) }) != nil
}

// blame breaks the group for a loss. It first reads what else has come,
// since a rank may have hung up only because it saw the real loss sooner.
func (m *Mesh) blame() {
	m.forgetData()
	m.check()
	var losses []string
	for _, p := range m.peers {
		for range maxDrain {
			if m.scanner.Scan(); !p.read() {
				break
			}
		}
		if p.rank >= 0 && (p.lost != nil || p.needed) {
			losses = append(losses, fmt.Sprintf("%s is lost: %s", p.label, explain(p.lost)))
		}
	}
	cause := m.told
	if cause == nil {
		cause = protocol.Errorf(protocol.ErrRankLost, "%s", strings.Join(losses, "; "))
	}
	m.fail(cause, cause)
}

func (m *Mesh) forgetData() {
	if m.trash == nil {
		m.trash = make([]byte, batchBytes)
		for _, p := range m.peers {
			p.forgetData()
		}
	}
}

// fail breaks the group: with one error for this rank, and one for the others.
func (m *Mesh) fail(own, theirs error) {
	if m.err != nil {
		return
	}
	m.leave(own, abort(theirs), abortWait)
	for _, o := range m.ops {
		o.end(own)
	}
}

// leave sends the last frame. A pipe stays open until its other end has read that
// and hung up, because closing sooner could discard what is still on its way.
func (m *Mesh) leave(cause error, last []byte, linger time.Duration) {
	m.forgetData()
	m.err, m.linger = cause, m.ticks+m.ticksIn(linger)
	for _, p := range m.peers {
		if p.rank < 0 {
			p.end(nil)
		} else {
			p.signal(last)
			for p.write() { //nolint:revive // the work is in write
			}
		}
	}
}
