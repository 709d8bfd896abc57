package protocol

import (
	"errors"
	"sync"
)

// Counts is a reading of a ledger. Package communicator documents its fields.
type Counts struct {
	Accepted, Applied, Refused, Unconfirmed, Retried uint64
}

// Ledger counts a trainer's pushes, and keeps what went wrong in the background
// until a caller has been told. It is safe for concurrent use.
type Ledger struct {
	mu            sync.Mutex
	counts        Counts
	refused, lost news
}

// news is a number of pushes that nobody has been told of, and the first cause.
type news struct {
	pushes uint64
	cause  error
}

func (n *news) add(pushes uint64, cause error) {
	if n.cause == nil {
		n.cause = cause
	}
	n.pushes += pushes
}

// Accept counts a push that entered a merge buffer.
func (l *Ledger) Accept() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.Accepted++
}

// Reject counts a push whose caller got the refusal at once.
func (l *Ledger) Reject() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.Accepted++
	l.counts.Refused++
}

// Settle counts pushes as applied or, if refusal is not nil, as refused.
func (l *Ledger) Settle(pushes uint64, refusal error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if refusal == nil {
		l.counts.Applied += pushes
		return
	}
	l.counts.Refused += pushes
	l.refused.add(pushes, refusal)
}

// Lose counts pushes whose fate will never be known.
func (l *Ledger) Lose(pushes uint64, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.counts.Unconfirmed += pushes; pushes > 0 {
		l.lost.add(pushes, cause)
	}
}

// Retry counts a payload that was sent again.
func (l *Ledger) Retry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts.Retried++
}

// Counts returns a consistent reading.
func (l *Ledger) Counts() Counts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts
}

// Refusals reports the pushes that shards refused and nobody was told of, or nil.
func (l *Ledger) Refusals() error { return l.tell(&l.refused, ErrRefused, "refused") }

// News is Refusals, and the same for unconfirmed pushes.
func (l *Ledger) News() error {
	return errors.Join(l.Refusals(), l.tell(&l.lost, ErrUnconfirmed, "unconfirmed"))
}

func (l *Ledger) tell(n *news, kind error, fate string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n.cause == nil {
		return nil
	}
	err := Errorf(kind, "%d of %d pushes %s: %w", n.pushes, l.counts.Accepted, fate, n.cause)
	if n.pushes == 0 {
		err = Errorf(kind, "what compression had held back was %s: %w", fate, n.cause)
	}
	*n = news{}
	return err
}
