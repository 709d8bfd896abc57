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
