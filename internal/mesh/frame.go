package mesh

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
)

const (
	// headSize keeps data on cache lines in a socket's buffers, which some processors fill and drain twice as fast.
	headSize = 64
	// maxSegment is the most data in a frame, and so how much an urgent one may have to wait behind.
	maxSegment = 256 << 10
	// maxFrame leaves room for the terms of a grouped operation.
	maxFrame = 1 << 20
)

type frameKind uint8

const (
	// An intent and a summand are a message of `at` bytes, padding to a multiple of headSize, and data.
	intentFrame frameKind = iota + 1
	summandFrame
	// dataFrame is for the receiver's operation `op`, whose plan knows what `lane` and `at` mean.
	dataFrame
	beatFrame
	goodbyeFrame
	// abortFrame says in words why the group is broken. Its lane is an index of abortKinds.
	abortFrame
)

// The lanes of data, in the order in which an operation uses them. Later ones go first.
const (
	hostLane uint8 = iota
	partLane
	gramLane
	resultLane
	lanes
)

var errStray = errors.New("a frame fits no operation")

// head begins every frame.
type head struct {
	kind   frameKind
	lane   uint8
	slot   uint8 // if not 0, the body lies in this slot of shared memory, and does not follow
	size   int   // of the body
	op, at uint64
}

func (h head) append(b []byte) []byte {
	whole := [headSize]byte{byte(h.kind), h.lane, h.slot}
	binary.LittleEndian.PutUint32(whole[4:], uint32(h.size))
	binary.LittleEndian.PutUint64(whole[8:], h.op)
	binary.LittleEndian.PutUint64(whole[16:], h.at)
	return append(b, whole[:]...)
}

func parseHead(b *[headSize]byte) (head, error) {
	h := head{
		kind: frameKind(b[0]), lane: b[1], slot: b[2], size: int(binary.LittleEndian.Uint32(b[4:])),
		op: binary.LittleEndian.Uint64(b[8:]), at: binary.LittleEndian.Uint64(b[16:]),
	}
	message := h.kind == intentFrame || h.kind == summandFrame
	if h.kind < intentFrame || h.kind > abortFrame || h.lane >= lanes || h.size > maxFrame || h.slot != 0 && h.kind != dataFrame ||
		message && (h.at > maxFrame || padded(int(h.at)) > h.size) {
		return h, fmt.Errorf("a frame has the malformed head %x", b[:])
	}
	return h, nil
}

// abortKinds are the errors that break a group.
var abortKinds = [lanes]error{protocol.ErrRankLost, protocol.ErrStalled, protocol.ErrShardLost, protocol.ErrInternal}

var beat, goodbye = head{kind: beatFrame}.append(nil), head{kind: goodbyeFrame}.append(nil)

// abort returns the frame for an error that wraps one of abortKinds.
func abort(cause error) []byte {
	kind := slices.IndexFunc(abortKinds[:], func(kind error) bool { return errors.Is(cause, kind) })
	text := cause.Error()
	text = text[:min(len(text), maxFrame)]
	return append(head{kind: abortFrame, lane: uint8(kind), size: len(text)}.append(nil), text...)
}

func padded(n int) int { return n + -n&(headSize-1) }

// split returns the message and the data of an intent or a summand.
func (h head) split(body []byte) (message, data []byte) { return body[:h.at], body[padded(int(h.at)):] }

// frame is one that is yet to be written.
type frame struct {
	own   []byte       // the head, and whatever was copied in
	spans [][]byte     // the rest, which belongs to op or to held
	held  *link.Buffer // released once written
	op    *Op          // cannot end until then
	cost  int64        // of a shard's memory, until then

	urgency
}

type message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// announce makes f an intent or a summand, with so many bytes of data to follow.
func (f *frame) announce(kind frameKind, op uint64, m message, data int) {
	n := m.SizeVT()
	f.own = head{kind: kind, size: padded(n) + data, op: op, at: uint64(n)}.append(f.own[:0])
	f.own = append(f.own, make([]byte, padded(n))...)
	_, _ = m.MarshalToSizedBufferVT(f.own[headSize:][:n]) // only nested messages of other libraries can fail
}

// urgency orders the data for one pipe. Frames of one operation and lane stay in order.
type urgency struct {
	priority int
	op       uint64 // older operations go first
	lane     uint8
	number   uint64
}

// queue holds frames by urgency.
type queue []*frame

// push expects that most frames go last, so it keeps a sorted list and no heap.
func (q *queue) push(f *frame) {
	i, _ := slices.BinarySearchFunc(*q, f.urgency, func(queued *frame, u urgency) int {
		v := queued.urgency
		return cmp.Or(cmp.Compare(u.priority, v.priority), cmp.Compare(v.op, u.op), cmp.Compare(u.lane, v.lane), cmp.Compare(v.number, u.number))
	})
	*q = slices.Insert(*q, i, f)
}

func (q *queue) pop() *frame {
	f := (*q)[0]
	if (*q)[0] = nil; len(*q) == 1 {
		*q = (*q)[:0]
	} else {
		*q = (*q)[1:]
	}
	return f
}
