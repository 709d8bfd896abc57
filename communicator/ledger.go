package communicator

// Ledger counts calls of Push and PushPull, other than those that fail on their
// arguments, their context or a communicator that is not running.
// Once Flush has succeeded or Stop has returned, Accepted = Applied + Refused + Unconfirmed.
type Ledger struct {
	Accepted uint64 `json:"accepted"`
	Applied  uint64 `json:"applied"`
	// Refused pushes had NaN or Inf in them, or some partition would not take them.
	Refused uint64 `json:"refused"`
	// Unconfirmed pushes have an unknown fate: a shard was lost, the trainer was
	// fenced, or Stop ran out of time. None is ever applied twice.
	Unconfirmed uint64 `json:"unconfirmed"`
	// Retried counts payloads sent again after a connection dropped.
	Retried uint64 `json:"retried"`
}

// Ledger returns the counts so far.
func (c *Communicator) Ledger() Ledger { return Ledger(c.ledger.Counts()) }
