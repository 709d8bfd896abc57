package meet

import (
	"cmp"
	"context"
	"fmt"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// maxDials keeps a large group from overflowing the handshakes that a node lets wait.
	maxDials  = 16
	maxParked = 2 * MaxRanks
)

// parking names a pipe that has come in, perhaps before the offer that it is for.
type parking struct{ node, topic string }

// mesh is the pipes of one offer. Each rank dials those after it. The node's mutex guards it, and it may be nil.
type mesh struct {
	node   *Node
	roster *wire.Roster
	topic  string
	rank   int
	cancel context.CancelFunc
	pipes  []*link.Pipe // nil once they are closed or handed over
	err    error
}

func (f *forming) connect(offer *wire.Roster) *mesh {
	if offer == nil {
		return nil
	}
	m := &mesh{
		node: f.Node, roster: offer, topic: fmt.Sprintf("roster-%016x", offer.Id),
		rank: placeIn(offer, f.dialer.Node), pipes: make([]*link.Pipe, len(offer.Members)),
	}
	var ctx context.Context
	ctx, m.cancel = context.WithCancel(f.ctx)
	for first := m.rank + 1; first < min(len(offer.Members), m.rank+1+maxDials); first++ {
		f.tasks.Go(func() {
			for rank := first; rank < len(offer.Members) && ctx.Err() == nil; rank += maxDials {
				m.dial(ctx, rank)
			}
		})
	}
	return m
}

func (m *mesh) dial(ctx context.Context, rank int) {
	n, to := m.node, m.roster.Members[rank]
	dialer := n.dialer
	dialer.TCPOnly = dialer.TCPOnly || to.Host != n.settings.Host
	pipe, err := dialer.Pipe(ctx, to, m.topic)
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case err != nil:
		m.err = cmp.Or(m.err, fmt.Errorf("rank %d cannot reach rank %d at %s: %w; %s", m.rank, rank, to.Addr, err, reachAll))
	case m.pipes == nil:
		pipe.Close()
	default:
		m.pipes[rank] = pipe
	}
	n.wake()
}

// park keeps a pipe for the Form in progress, without reading from it.
func (n *Node) park(pipe *link.Pipe) {
	n.mu.Lock()
	defer n.mu.Unlock()
	key := parking{pipe.Node, pipe.Topic}
	if !n.meeting.self.Forming || n.parked[key] != nil || len(n.parked) >= maxParked {
		pipe.Close() // the offer is then never ready here, so it cannot form
		return
	}
	n.parked[key] = pipe
	n.wake()
}

func (m *mesh) offer() *wire.Roster {
	if m == nil {
		return nil
	}
	return m.roster
}

// state claims the pipes that have come in, and reports whether all are there, or why they will not be.
func (m *mesh) state() (connected bool, broken error) {
	if m == nil {
		return false, nil
	}
	connected = true
	for rank, member := range m.roster.Members {
		if key := (parking{member.Name, m.topic}); rank < m.rank && m.pipes[rank] == nil {
			m.pipes[rank] = m.node.parked[key]
			delete(m.node.parked, key)
		}
		connected = connected && (rank == m.rank || m.pipes[rank] != nil)
	}
	return connected, m.err
}

func (m *mesh) take() (pipes []*link.Pipe) {
	pipes, m.pipes = m.pipes, nil
	return pipes
}

func (m *mesh) close() {
	if m == nil {
		return
	}
	m.cancel()
	for _, pipe := range m.take() {
		if pipe != nil {
			pipe.Close()
		}
	}
}
