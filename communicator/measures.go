package communicator

import "github.com/braid-ml/braid/internal/merge"

// Traffic is the bytes that a communicator has exchanged with shards, headers included.
// Gossip is not counted, and an embedded shard takes none.
type Traffic struct {
	Sent     uint64 `json:"bytes_sent"`
	Received uint64 `json:"bytes_received"`
}

// Traffic returns the bytes so far.
func (c *Communicator) Traffic() Traffic {
	return Traffic{c.traffic.Sent.Load(), c.traffic.Received.Load()}
}

// Staleness says how old the values were that a trainer's payloads came from, since it last joined the job.
type Staleness struct {
	// Mean and Max count the updates that a partition took from others between this trainer's last exchange
	// with it and the arrival of its next payload. It is 0 under Sync, and about N-1 among N equally fast trainers.
	Mean float64 `json:"mean"`
	Max  uint64  `json:"max"`
	// Lead is, under Bounded, the most steps that Step has left this trainer ahead of the slowest, as far as it knew.
	Lead uint64 `json:"lead"`
}

func stalenessOf(s merge.Staleness) Staleness {
	return Staleness{Mean: float64(s.Sum) / float64(max(s.Payloads, 1)), Max: s.Max, Lead: s.Lead}
}

// Staleness returns that of all variables together.
func (c *Communicator) Staleness() Staleness {
	if t := c.term.Load(); t != nil {
		return stalenessOf(t.Staleness())
	}
	return Staleness{}
}

// Staleness returns the variable's. Small variables that travel together share theirs.
func (d *Dense) Staleness() Staleness { return d.v.staleness() }

// Staleness returns the table's.
func (t *Table) Staleness() Staleness { return t.v.staleness() }

func (v *variable) staleness() Staleness {
	if r := v.bound(); r != nil {
		return stalenessOf(r.binding.Batch.Staleness())
	}
	return Staleness{}
}

// bound returns the variable's latest registration if that has succeeded, and else nil.
func (v *variable) bound() *registration {
	if r := v.registration.Load(); r != nil {
		select {
		case <-r.done:
			if r.err == nil {
				return r
			}
		default:
		}
	}
	return nil
}
