package mesh

import (
	"bytes"
	"net"
	"slices"

	"github.com/braid-ml/braid/internal/link"
)

// batchBytes is how much a write gathers from small frames.
const batchBytes = 64 << 10

// peer is the pipe to another rank or to a shard, and the frames that are on their way through it.
type peer struct {
	mesh  *Mesh
	rank  int // or -1 for a shard
	label string
	raw   link.Raw // nil once it has ended
	slots link.Slots

	left   bool  // it said goodbye
	lost   error // it ended without a word
	needed bool  // and something had yet to cross
	silent int   // ticks since it was last heard

	control []*frame
	data    queue
	batch   []*frame
	unsent  net.Buffers // of batch
	room    [][]byte    // for unsent
	deaf    bool        // a write has failed, and reading will tell why

	prefix [headSize]byte
	got    int // of prefix
	head   head
	placed bool         // whether the body has somewhere to go
	into   [][]byte     // the room for the rest of it
	spans  [][]byte     // for into
	body   *link.Buffer // holds it, unless it goes straight to a tensor
	target *Op
	skip   int // bytes of it that nobody wants
}

func (p *peer) owes() bool { return !p.deaf && len(p.batch)+len(p.control)+len(p.data) > 0 }

// paused reports whether the next frame is for an operation that has not started here.
// That ends once the intents that its sender had seen arrive here too.
func (p *peer) paused() bool { return p.got == headSize && !p.placed }

// signal queues a beat, a goodbye or an abort.
func (p *peer) signal(whole []byte) {
	f := p.mesh.newFrame()
	f.own = append(f.own, whole...)
	p.control = append(p.control, f)
}

// write sends up to a batch, and reports whether anything went.
func (p *peer) write() bool {
	if !p.owes() {
		return false
	}
	if len(p.batch) == 0 {
		p.gather()
	}
	parts, first := len(p.unsent), len(p.unsent[0])
	p.deaf = p.raw.Write(&p.unsent) != nil
	if len(p.unsent) > 0 {
		return len(p.unsent) < parts || len(p.unsent[0]) < first
	}
	for _, f := range p.batch {
		p.mesh.written(f)
	}
	clear(p.room)
	p.batch = p.batch[:0]
	return true
}

func (p *peer) gather() {
	p.batch, p.control = append(p.batch, p.control...), p.control[:0]
	for size := 0; size < batchBytes && len(p.data) > 0; {
		f := p.data.pop()
		p.batch, size = append(p.batch, f), size+len(f.own)+length(f.spans)
	}
	p.room = p.room[:0]
	for _, f := range p.batch {
		p.room = append(append(p.room, f.own), f.spans...)
	}
	p.unsent = p.room
}

// read takes in what has come, up to a batch, and reports whether there was anything.
func (p *peer) read() (moved bool) {
	for size := 0; size < batchBytes && p.raw != nil; size += headSize + p.head.size {
		whole, err := p.readFrame(&moved)
		if whole {
			p.got, p.placed = 0, false
			err = p.mesh.receive(p)
		}
		if err != nil {
			p.end(err)
		}
		if !whole {
			return moved || err != nil
		}
	}
	return moved
}

func (p *peer) readFrame(moved *bool) (whole bool, err error) {
	for {
		var room []byte
		switch {
		case p.got < headSize:
			room = p.prefix[p.got:]
		case !p.placed:
			if p.head, err = parseHead(&p.prefix); err == nil {
				p.placed, err = p.mesh.place(p)
			}
			if !p.placed || err != nil {
				return false, err
			}
			*moved = true
			continue
		case p.skip > 0:
			room = p.mesh.trash[:min(p.skip, len(p.mesh.trash))]
		case len(p.into) > 0:
			room = p.into[0]
		default:
			return true, nil
		}
		n, err := p.raw.Read(room)
		if n == 0 {
			return false, err
		}
		*moved, p.silent = true, 0
		switch {
		case p.got < headSize:
			p.got += n
		case p.skip > 0:
			p.skip -= n
		case n < len(room):
			p.into[0] = room[n:]
		default:
			p.into[0], p.into = nil, p.into[1:]
		}
	}
}

// direct has the body of the frame in hand land in a range of t, and buffer has it land in p.body.
func (p *peer) direct(t tensors, from, to int) {
	if p.spans = t.cut(p.spans[:0], from, to); p.head.slot == 0 {
		p.into = p.spans
		return
	}
	lent := p.take()
	scatter(p.spans, lent.B)
	lent.Release()
}

func (p *peer) buffer() {
	if p.head.slot != 0 {
		return
	}
	if p.body = link.NewBuffer(p.head.size); p.head.size > 0 {
		p.spans = append(p.spans[:0], p.body.B)
		p.into = p.spans
	}
}

// take passes the body on to the caller.
func (p *peer) take() (body *link.Buffer) {
	body, p.body = p.body, nil
	return body
}

// forgetData lets go of every operation's memory. The stream stays whole, so that an abort can follow.
func (p *peer) forgetData() {
	if p.target != nil {
		p.skip, p.into, p.target, p.body = length(p.into), nil, nil, nil
	}
	p.data = nil
	if len(p.batch) > 0 {
		p.batch, p.unsent = []*frame{p.mesh.newFrame()}, net.Buffers{bytes.Join(p.unsent, nil)}
	}
}

// end closes the pipe. The cause is nil if the peer has said why, or if this rank needs it no more.
func (p *peer) end(cause error) {
	if p.raw == nil {
		return
	}
	_ = p.raw.Close()
	p.raw, p.deaf, p.lost = nil, true, cause
	p.needed = p.got > 0 || len(p.data) > 0 || slices.ContainsFunc(p.batch, func(f *frame) bool { return f.op != nil })
	p.mesh.ended(p)
}
