package link

import "sync"

// loan is the state of a Buffer whose bytes are still its owner's, which saves a copy on the way to a socket.
// A link reads them only under the lock, and never waits while it has that. So the owner can always have them back.
type loan struct {
	mu   sync.Mutex
	kept *Buffer // a copy, once the bytes are the owner's again
}

var loans = sync.Pool{New: func() any { return &Buffer{loan: new(loan)} }}

// Lend returns data as a payload, or nil if a copy is as quick on this connection, which may be nil.
// Besides the usual hold there is one for the owner, who must not change data before it has called Recall or Settle.
func (c *Conn) Lend(data []byte) *Buffer {
	if c == nil || c.arena != nil || len(data) < smallBytes || len(data) > maxChunk {
		return nil
	}
	b := loans.Get().(*Buffer)
	b.B, b.pool = data, &loans
	b.refs.Store(2)
	return b
}

// Recall gives up the owner's hold on a loan, which may be nil. If there are other holders, they go on with a copy.
func (b *Buffer) Recall() { b.recall(1) }

// Settle is Recall for an owner who still has the usual hold too, and will not send the payload again.
func (b *Buffer) Settle() { b.recall(2) }

func (b *Buffer) recall(own int32) {
	if b != nil && b.refs.Load() > own {
		b.loan.mu.Lock()
		b.keep()
		b.loan.mu.Unlock()
	}
	b.Release()
}

// Readable passes the caller's hold on to a buffer whose bytes it may read. That is b itself, unless b is a loan.
func (b *Buffer) Readable() *Buffer {
	if b == nil || b.loan == nil {
		return b
	}
	b.loan.mu.Lock()
	kept := b.keep()
	kept.Retain()
	b.loan.mu.Unlock()
	b.Release()
	return kept
}

// keep needs the loan's lock.
func (b *Buffer) keep() *Buffer {
	if b.loan.kept == nil {
		b.loan.kept = NewBuffer(len(b.B))
		copy(b.loan.kept.B, b.B)
	}
	return b.loan.kept
}

// lentPart is a loan, and its place among a burst's parts.
type lentPart struct {
	*Buffer
	at int
}

// offer writes what the stream takes without waiting. What is left of loans then comes from copies.
func (b *burst) offer(s stream) error {
	for _, p := range b.lent {
		if p.loan.mu.Lock(); p.loan.kept != nil {
			b.parts[p.at] = p.loan.kept.B
		}
	}
	err := s.write(&b.unsent, false)
	for _, p := range b.lent {
		if p.at >= len(b.parts)-len(b.unsent) {
			b.parts[p.at] = p.keep().B[len(p.B)-len(b.parts[p.at]):]
		}
		p.loan.mu.Unlock()
	}
	clear(b.lent)
	b.lent = b.lent[:0]
	return err
}
