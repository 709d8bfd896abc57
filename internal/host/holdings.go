package host

import (
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/replica"
	"github.com/braid-ml/braid/internal/status"
)

// Ready reports whether the shard is in a cluster that takes jobs, and means to stay.
func (h *Host) Ready() bool {
	return h.stay != nil && h.announced.formed && h.draining == nil && len(h.Restores()) == 0
}

// Holdings returns all but the tables, and has each of their primaries send its part. The channel has room for just those.
func (h *Host) Holdings() (held *status.Holdings, parts <-chan status.Fill) {
	held = &status.Holdings{Memory: h.Quota.Used(), MemoryLimit: h.Quota.Limit()}
	if h.stay == nil {
		return held, nil
	}
	tables := map[uint64]status.Fill{}
	for name, m := range h.jobs {
		leads := map[uint64]bool{}
		for _, seat := range m.Seats {
			if leads[seat.Partition] = seat.Holders[0] == h.self.Id; leads[seat.Partition] {
				held.Primaries++
			} else {
				held.Backups++
			}
		}
		for _, p := range m.Placements {
			for id := p.First; p.Variable.GetTable() != nil && id < p.First+uint64(p.Partitions); id++ {
				if leads[id] && h.copies[id] != nil {
					tables[id] = status.Fill{Job: name, Table: p.Variable.Name}
				}
			}
		}
	}
	fills := make(chan status.Fill, len(tables))
	for id, table := range tables {
		h.copies[id].post(replica.Measure(func(f partition.Fill) {
			table.Rows, table.Room, table.Bytes = f.Rows, f.Room, f.Bytes
			fills <- table
		}))
	}
	return held, fills
}
