package link

import (
	"context"
	"errors"
	"sync"

	"github.com/braid-ml/braid/internal/protocol"
)

// Line is the calling side of a link to one start of one shard. It keeps calls
// across connections. Its callers bound how many they have unanswered.
type Line struct {
	mu     sync.Mutex
	conn   *Conn
	parked []*Call // waiting for a connection
	lastID uint64
	err    error
}

// Send implements Target.
func (l *Line) Send(call *Call) {
	l.mu.Lock()
	err, conn, corked := l.err, l.conn, call.corked
	via := call.relay(call.Body)
	l.lastID++
	call.id = l.lastID
	switch {
	case err != nil:
	case conn != nil:
		_, full := conn.enqueue(call)
		corked = corked && !full
	default:
		l.parked = append(l.parked, call)
	}
	l.mu.Unlock()
	if err != nil {
		call.Finish(err)
	} else if conn != nil && !corked && !via.willFlush(conn) {
		conn.flush()
	}
}

// Conn implements Target.
func (l *Line) Conn() *Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.conn
}

// Run carries calls over c until it ends, as Conn.Run does. Those left unanswered
// go out again, unchanged and in order, in the next Run. Runs must not overlap.
func (l *Line) Run(ctx context.Context, c *Conn) error {
	l.mu.Lock()
	l.conn = c
	for _, call := range l.parked {
		c.enqueue(call)
	}
	l.parked = nil
	if l.err != nil {
		c.Drop(l.err)
	}
	l.mu.Unlock()

	cause := c.Run(ctx)

	l.mu.Lock()
	c.mu.Lock() // a flush may still be finding out that the connection has ended
	l.conn, l.parked = nil, c.outbox
	for _, call := range c.sent {
		call.Resent++
		call.Again() // an answer may have arrived in part
		l.parked = append(l.parked, call)
	}
	c.outbox, c.sent = nil, nil
	c.mu.Unlock()
	l.mu.Unlock()
	l.failParked()
	return cause
}

// Fail ends the connection, and finishes every call with err, later ones too.
func (l *Line) Fail(err error) {
	l.mu.Lock()
	if l.err == nil {
		l.err = err
	}
	if l.conn != nil && !errors.Is(err, protocol.ErrStopped) { // a node that stops says goodbye
		l.conn.Drop(err)
	}
	l.mu.Unlock()
	l.failParked()
}

// Err returns what the line failed with, or nil.
func (l *Line) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

func (l *Line) failParked() {
	l.mu.Lock()
	err := l.err
	var calls []*Call
	if err != nil {
		calls, l.parked = l.parked, nil
	}
	l.mu.Unlock()
	for _, call := range calls {
		call.Finish(err)
	}
}
