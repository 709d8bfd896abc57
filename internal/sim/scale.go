package sim

import (
	"slices"
	"time"

	"github.com/braid-ml/braid/internal/wire"
)

// Scale is what a large cluster costs. Gossip's own packets, and heartbeats, are not counted.
type Scale struct {
	// From the first start until every trainer has had an answer from every partition, and then through a barrier.
	Converged, Barrier time.Duration
	// The coordinator's bytes a second, sent and received, in calm training.
	Leader, Trainer, Cluster float64
	// From the leader's death until every trainer has had such answers again, and until every copy is back.
	Paused, Repaired time.Duration
}

// Measure starts a cluster, lets it train, and kills its leader.
func Measure(shards, trainers int) (Scale, error) {
	s := newSim(1, nil)
	defer s.close()
	s.ledger = ledger{slots: trainers, books: map[uint64]*book{}, chunksDone: map[uint64]bool{}}
	for range trainers {
		s.startTrainer(2 * time.Second)
	}
	s.found(shards, false)
	s.settle()
	s.sweep(false)
	scale, passed := Scale{Converged: s.now}, 0
	if s.failure != nil {
		return scale, s.failure
	}
	for _, t := range s.trainers {
		t.ask(&wire.Control{Command: &wire.Control_Barrier{Barrier: "all"}}, func(*wire.Outcome) { passed++ })
	}
	scale.Barrier = s.until("all have passed the barrier", timeout, func() bool { return passed == trainers })

	const calm = 5 * time.Second
	for _, n := range s.nodes {
		n.bytes = 0
	}
	s.pass(calm)
	rate := func(n *node) float64 { return float64(n.bytes) / calm.Seconds() }
	for _, n := range s.nodes {
		scale.Cluster += rate(n) / 2
	}
	scale.Leader = rate(s.leader())
	scale.Trainer = rate(slices.MaxFunc(s.trainers, func(a, b *trainer) int { return a.bytes - b.bytes }).node)

	s.endShard(s.leader(), killed)
	began := s.now
	s.after(0, func() { s.watchRepair(began, &scale.Repaired) })
	scale.Paused = s.sweep(true)
	s.until("every copy is back", timeout, func() bool { return scale.Repaired > 0 })
	s.finish()
	return scale, s.failure
}

func (s *sim) watchRepair(began time.Duration, took *time.Duration) {
	if s.settled() {
		*took = s.now - began
	} else {
		s.after(20*time.Millisecond, func() { s.watchRepair(began, took) })
	}
}
