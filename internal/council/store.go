package council

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/braid-ml/braid/internal/protocol"
)

// The log is cut back to keptEntries when it has twice that many, and to nothing at maxLogBytes.
const keptEntries, maxLogBytes = 256, 16 << 20

// Up to these, a leader keeps what a slow voter lacks. A snapshot would have all blobs, and leave it behind again.
const spareEntries, spareBytes = 1 << 16, 2 * protocol.MaxBlob

// store is Raft's log. It keeps no snapshot, since the machine can make one when a voter needs it.
type store struct {
	*raft.MemoryStorage
	council *Council

	applied, appliedTerm uint64
	config               *raftpb.ConfState
	bytes                int // appended since the log was last emptied
}

func newStore(c *Council) *store { return &store{MemoryStorage: raft.NewMemoryStorage(), council: c} }

// Snapshot implements raft.Storage.
func (s *store) Snapshot() (*raftpb.Snapshot, error) {
	data, err := s.council.machine.Snapshot().MarshalVT()
	return &raftpb.Snapshot{Data: data, Metadata: &raftpb.SnapshotMetadata{Index: new(s.applied), Term: new(s.appliedTerm), ConfState: s.config}}, err
}

func (s *store) install(snapshot *raftpb.Snapshot) {
	meta := snapshot.Metadata
	must(s.ApplySnapshot(&raftpb.Snapshot{Metadata: meta}))
	s.applied, s.appliedTerm, s.config = meta.GetIndex(), meta.GetTerm(), meta.ConfState
}

func (s *store) append(ready raft.Ready) {
	if !raft.IsEmptyHardState(ready.HardState) {
		must(s.SetHardState(ready.HardState))
	}
	must(s.Append(ready.Entries))
	for _, entry := range ready.Entries {
		s.bytes += len(entry.Data)
	}
}

func (s *store) compact() {
	first, _ := s.FirstIndex() // memory cannot fail
	last, _ := s.LastIndex()
	if s.bytes <= maxLogBytes && s.applied <= first+2*keptEntries {
		return
	}
	spent := s.applied
	if s.bytes < spareBytes && s.applied < first+spareEntries {
		spent = s.shared()
	}
	switch {
	case s.bytes > maxLogBytes && spent >= first:
		if must(s.Compact(spent)); spent == last {
			s.bytes = 0
		}
	case spent > first+2*keptEntries:
		must(s.Compact(spent - keptEntries))
		s.bytes /= 2
	}
}

// shared returns the last applied entry that no voter will ask this shard for.
func (s *store) shared() uint64 {
	index := s.applied
	if s.council.leader != nil {
		s.council.raft.WithProgress(func(_ uint64, _ raft.ProgressType, p tracker.Progress) {
			if p.State == tracker.StateReplicate {
				index = min(index, p.Match)
			} else { // it is being probed there, or is getting a snapshot that ends there
				index = min(index, p.Next-1)
			}
		})
	}
	return index
}

// voters returns, in order, those of both sides while the configuration changes.
func (s *store) voters() []uint64 {
	ids := slices.Concat(s.config.GetVoters(), s.config.GetVotersOutgoing())
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (s *store) changing() bool { return len(s.config.GetVotersOutgoing()) > 0 }
