package mesh

import "github.com/braid-ml/braid/internal/link"

// send queues a range of t for a rank. The range must stay as it is until it has been written.
func (o *Op) send(rank int, lane uint8, at int, t tensors, from, to int) {
	f := o.mesh.newFrame()
	f.spans = t.cut(f.spans, from, to)
	o.sendFrame(rank, lane, at, f)
}

// lend sends what lies in a slot that this rank shares with the other, which takes a hold of its own.
func (o *Op) lend(rank int, lane uint8, at int, slot *link.Buffer) {
	p, f := o.mesh.ranks[rank], o.mesh.newFrame()
	f.own = head{kind: dataFrame, lane: lane, slot: uint8(p.slots.Lend(slot)), size: len(slot.B), op: o.ids[rank], at: uint64(at)}.append(f.own)
	o.enqueue(p, lane, f)
	p.write()
}

// sendBuffer is send for a buffer, on which it takes a hold of its own.
func (o *Op) sendBuffer(rank int, lane uint8, at int, b *link.Buffer) {
	f := o.mesh.newFrame()
	b.Retain()
	f.spans, f.held = append(f.spans, b.B), b
	o.sendFrame(rank, lane, at, f)
}

func (o *Op) sendFrame(rank int, lane uint8, at int, f *frame) {
	f.own = head{kind: dataFrame, lane: lane, size: length(f.spans), op: o.ids[rank], at: uint64(at)}.append(f.own)
	o.enqueue(o.mesh.ranks[rank], lane, f)
}

func (o *Op) enqueue(p *peer, lane uint8, f *frame) {
	o.open++
	o.mesh.frames++
	f.op, f.urgency = o, urgency{o.Priority, o.order, lane, o.mesh.frames}
	p.data.push(f)
	p.needed = p.raw == nil
}

// stream sends all of t, in frames that say where in it they begin.
func (o *Op) stream(rank int, lane uint8, t tensors) {
	for at := 0; at < t.size(); at += maxSegment {
		o.send(rank, lane, at, t, at, min(at+maxSegment, t.size()))
	}
}
