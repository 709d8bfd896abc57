package sim

import (
	"slices"

	"google.golang.org/protobuf/proto"
)

// ledger is what trainers have sent and seen. Each session adds ones to a slot of its own in every partition.
type ledger struct {
	slots, sessions int
	books           map[uint64]*book // by partition
	chunksDone      map[uint64]bool
	answers         int
}

type book struct {
	sent  []float32
	floor []float32 // the most that any answer has shown or acknowledged
}

func (l *ledger) book(partition uint64) *book {
	if l.books[partition] == nil {
		l.books[partition] = &book{make([]float32, l.slots), make([]float32, l.slots)}
	}
	return l.books[partition]
}

// checkValues holds an answer to all that was known when its call was sent, and to all that has been sent since.
func (s *sim) checkValues(partition uint64, before, values []float32) {
	b := s.book(partition)
	if len(values) != len(before) {
		s.failf("an answer has %d values, want %d", len(values), len(before))
		return
	}
	for slot, v := range values {
		if v < before[slot] {
			s.failf("an update was lost or a read was stale: session %d's count in partition %d is %v, after it had been %v", slot, partition, v, before[slot])
		}
		if v > b.sent[slot] {
			s.failf("an update was doubled: session %d's count in partition %d is %v, of %v sent", slot, partition, v, b.sent[slot])
		}
		b.floor[slot] = max(b.floor[slot], v)
	}
}

// checkCopies needs a world at rest. Each partition must have two copies, with the same bytes.
func (s *sim) checkCopies() {
	images := map[uint64][][]byte{}
	for _, n := range s.shards {
		for _, c := range n.copies {
			if partition, pages := c.Image(); pages != nil {
				images[partition] = append(images[partition], slices.Concat(pages...))
			}
		}
	}
	for partition := range s.books {
		if copies := images[partition]; len(copies) != 2 || !slices.Equal(copies[0], copies[1]) {
			s.failf("a partition has %d copies, or they differ", len(copies))
		}
	}
}

// checkVoters compares the coordinators that have had the same entries.
func (s *sim) checkVoters() {
	for i, a := range s.shards {
		for _, b := range s.shards[:i] {
			x, y := a.host.Council(), b.host.Council()
			if x == nil || y == nil || x.Machine() == nil || x.Applied() != y.Applied() || x.Self.Cluster != y.Self.Cluster {
				continue
			}
			if !proto.Equal(x.Machine().Snapshot(), y.Machine().Snapshot()) {
				s.failf("the coordinators on %s and %s differ after entry %d", a.name, b.name, x.Applied())
			}
		}
	}
}
