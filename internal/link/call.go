package link

import (
	"math"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Control is the priority of calls that go before all data and need no credit.
const Control = math.MaxInt32

// Target takes calls without blocking, and finishes each exactly once.
type Target interface {
	Send(*Call)
	// Conn returns the current connection, or nil.
	Conn() *Conn
}

// Call is a request and, later, its answer. From Send until Done runs, it belongs
// to the target; before and after, it and both its buffers belong to the caller.
type Call struct {
	Request wire.Request
	Body    *Buffer
	Reply   wire.Reply
	Answer  *Buffer

	// Priority orders calls and their answers on a link, highest first.
	Priority int32
	// Expect is the size of the answer, which credit must cover too.
	Expect int
	// Tag is the caller's own.
	Tag int
	// From names the calling node.
	From string
	// Resent counts the connections that dropped with the call unanswered.
	Resent int
	// Via is the connection that brought this call, an entry's answer, or whatever caused them.
	// If its reader has more to read, a small frame waits for that, to share a write.
	Via *Conn
	// Done runs on any goroutine, and must not block.
	Done func(*Call)
	// Detour, if set, sees a failure before Done, and reports whether it has taken the call over.
	// Attempt is its own.
	Detour  func(*Call) bool
	Attempt uint64

	id      uint64
	conn    *Conn // of an inbound call
	corked  bool
	started bool // whether the header has left on the current connection
	offset  int  // how much of the payload has
	held    int  // what an inbound call counts against its connection
}

// NewAnswer is Conn.NewBuffer for the way back.
func (c *Call) NewAnswer(n int) *Buffer { return c.conn.NewBuffer(n) }

// LendAnswer is Conn.Lend for the way back.
func (c *Call) LendAnswer(data []byte) *Buffer { return c.conn.Lend(data) }

// Finish hands the call back to its caller, as failed if err is not nil.
func (c *Call) Finish(err error) {
	c.Reply.Failure = protocol.Failure(err)
	c.complete()
}

func (c *Call) complete() {
	if c.Reply.Failure == nil || c.Detour == nil || !c.Detour(c) {
		c.Done(c)
	}
}

// Again forgets a finished call's answer, so that it can be sent once more.
func (c *Call) Again() {
	c.Reply.Reset()
	c.Answer.Release()
	c.Answer, c.corked = nil, false
}

// Err returns why a finished call failed, or nil.
func (c *Call) Err() error { return protocol.Cause(c.Reply.Failure) }

// Reset releases the buffers and clears the messages, for use in another call.
func (c *Call) Reset() {
	c.Body.Release()
	c.Answer.Release()
	*c = Call{
		Request:  wire.Request{Pieces: c.Request.Pieces[:0]},
		Priority: c.Priority, Tag: c.Tag, From: c.From, Done: c.Done,
	}
}

// callOverhead makes even empty calls use up credit.
const callOverhead = 1 << 10

// Cost returns the bytes that the call counts against credit.
func (c *Call) Cost() int {
	if c.Priority == Control {
		return 0
	}
	return callOverhead + max(len(c.Body.Bytes()), c.Expect)
}

// queue is a heap of calls: highest priority first, then oldest.
type queue []*Call

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(c any)   { *q = append(*q, c.(*Call)) }

func (q queue) Less(i, j int) bool {
	if q[i].Priority != q[j].Priority {
		return q[i].Priority > q[j].Priority
	}
	return q[i].id < q[j].id
}

func (q *queue) Pop() any {
	last := len(*q) - 1
	c := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return c
}
