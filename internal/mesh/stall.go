package mesh

import (
	"time"

	"github.com/braid-ml/braid/internal/protocol"
)

// checkStalls looks at the operation that has waited longest for other ranks to call it.
func (m *Mesh) checkStalls() {
	var o *Op
	for _, other := range m.ops {
		if other.Kind == Join { // it may wait for as long as the others have work
			other.tick = max(other.tick, m.called)
		}
		if !other.started && (o == nil || other.tick < o.tick || other.tick == o.tick && other.id < o.id) {
			o = other
		}
	}
	if o == nil {
		return
	}
	ticks := m.ticks - o.tick
	waited := (time.Duration(ticks-1) * m.interval).Round(m.interval)
	switch warn := m.ticksIn(m.config.StallWarning); {
	case ticks > m.ticksIn(m.config.StallLimit):
		cause := protocol.Errorf(protocol.ErrStalled,
			"rank %d has waited %v in %s: %s; a rank that has run out of data should call Join, and a slow one needs a longer Config.StallTimeout",
			m.config.Rank, waited, o, o.laggards())
		m.fail(cause, cause)
	case ticks > warn && (m.warned <= o.tick || m.ticks-m.warned >= 4*warn):
		m.warned = m.ticks
		m.warning = []any{"a collective is stalled", "rank", m.config.Rank, "operation", o.String(), "waited", waited, "cause", o.laggards()}
	}
}
