package link

import "slices"

// Cork sends calls so that small ones to one shard share a write. Its owner must Flush before it waits.
type Cork struct {
	targets []Target
}

// Send is t.Send, but a small call may stay queued until Flush.
func (k *Cork) Send(t Target, call *Call) {
	if call.corked = len(call.Body.Bytes()) < smallBytes; call.corked && !slices.Contains(k.targets, t) {
		k.targets = append(k.targets, t)
	}
	t.Send(call)
}

// Flush sends what is queued.
func (k *Cork) Flush() {
	for _, t := range k.targets {
		if c := t.Conn(); c != nil {
			c.flush()
		}
	}
	k.targets = k.targets[:0]
}

// relay returns the connection for which a frame with this payload may wait, or nil.
func (c *Call) relay(payload *Buffer) *Conn {
	if len(payload.Bytes()) >= relayBytes {
		return nil
	}
	return c.Via
}

// willFlush reports whether c, which may be nil, has taken on to flush another connection before its reader waits.
func (c *Conn) willFlush(other *Conn) bool {
	if c == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.corked && !slices.Contains(c.also, other) {
		c.also = append(c.also, other)
	}
	return c.corked
}

// hold has small frames wait until release.
func (r *reader) hold() {
	if !r.holding {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.corked, r.holding = true, true
	}
}

func (r *reader) release() {
	if !r.holding {
		return
	}
	r.mu.Lock()
	also := r.also // nobody adds to it until the next hold
	r.corked, r.holding, r.also = false, false, also[:0]
	r.mu.Unlock()
	r.flush()
	for _, c := range also {
		c.flush()
	}
	// No call comes until another process has done its part, and that needs the core.
	if s, ok := r.stream.(resting); ok && r.serve != nil && (len(also) > 0 || r.feeds) {
		s.rest()
	}
	clear(also)
}
