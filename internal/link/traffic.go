package link

import "sync/atomic"

// Traffic counts the bytes of frames, payloads in shared memory included.
type Traffic struct{ Sent, Received atomic.Uint64 }

// carried returns the bytes that a frame takes from one end to the other.
func (f frame) carried() int {
	if f.kind == frameLent {
		return f.size() + f.payload
	}
	return f.size()
}
