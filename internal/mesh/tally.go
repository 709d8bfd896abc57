package mesh

import "time"

// Tally is what a mesh has done, and what holds it up.
type Tally struct {
	// Of the operations that this rank has Issued, so many have Started, with so many Bytes of its tensors.
	Issued, Started, Bytes uint64
	// Waited is how long the oldest operation has waited for other ranks to call it, if Pending.
	Pending bool
	Waited  time.Duration
	// Operation and Cause describe that one, once it has waited long.
	Operation, Cause string
	// Joined says that this rank has called Join. Err is why no operation can run.
	Joined bool
	Err    error
}

// Tally describes a wait from the given length on.
func (m *Mesh) Tally(long time.Duration) Tally {
	m.lock()
	defer m.mu.Unlock()
	t := Tally{Issued: m.lastID, Started: m.starts, Bytes: m.carried, Err: m.err}
	t.Joined = m.oldest(func(o *Op) bool { return o.Kind == Join }) != nil
	if o := m.oldest(func(o *Op) bool { return !o.started }); o != nil {
		if t.Pending, t.Waited = true, time.Duration(m.ticks-o.tick)*m.interval; t.Waited >= long {
			t.Operation, t.Cause = o.String(), o.laggards()
		}
	}
	return t
}
