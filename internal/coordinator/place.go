package coordinator

import (
	"cmp"
	"slices"

	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/update"
	"github.com/braid-ml/braid/internal/wire"
)

// place gives variables their partitions, and those their shards.
// It returns false if r must wait or has been refused.
func (m *Machine) place(r *request, s *session, variables []declaration) bool {
	j, hosts := s.job, m.hosts()
	if !slices.ContainsFunc(hosts, func(s *member) bool { return !s.offline }) {
		if r.wait("a shard that is no witness to join"); len(hosts) > 0 {
			r.waitOn(hosts[0].Shard)
		}
		return false
	}
	tablePartitions := protocol.TablePartitions(len(hosts))
	for _, v := range variables {
		if err := cmp.Or(check(v.Variable, tablePartitions), checkMode(v.mode)); err != nil {
			m.refuse(r, protocol.ErrInvalid, "variable %q: %v", v.Name, err)
			return false
		}
	}
	placements, partitions := layOut(variables, m.nextPartition, tablePartitions)
	if err := m.checkRoom(j, hosts, placements, partitions); err != nil {
		m.answer(r, Answer{Err: err})
		return false
	}
	for _, p := range placements {
		j.addVariable(&variable{p, s})
	}
	for range partitions {
		j.seats = append(j.seats, &seat{Seat: &wire.Seat{Partition: m.nextPartition}})
		m.nextPartition++
	}
	m.planner().plan(j)
	for _, s := range j.seats[len(j.seats)-partitions:] {
		m.reseat(j, s, func(next *wire.Seat) { next.Holders = slices.Clone(s.want) })
	}
	m.act(r, j)
	m.rearrange()
	return true
}

func check(v *wire.Variable, tablePartitions int) error {
	if v.Table != nil {
		return rowstore.Check(v, tablePartitions)
	}
	if protocol.Values(v.Shape) == 0 {
		return protocol.Errorf(protocol.ErrInvalid, "shape %v is empty or too large", v.Shape)
	}
	_, err := update.New(v.Rule)
	return err
}

// layOut cuts and fuses variables into partitions, numbered from first.
func layOut(variables []declaration, first uint64, tablePartitions int) (placements []*wire.Placement, partitions int) {
	deal := func(p *wire.Placement, n int) {
		p.First, p.Partitions = first+uint64(partitions), uint32(n)
		partitions += n
	}
	// Where the next small variable goes. A partition travels whole, so only those of one mode share it.
	open := map[wire.Mode_Kind]*wire.Placement{}
	for _, v := range variables {
		p := &wire.Placement{Variable: v.Variable}
		switch n := protocol.Values(v.Shape); {
		case v.Table != nil:
			deal(p, tablePartitions)
		case n > protocol.FuseValues:
			deal(p, protocol.DensePartitions(n))
		default:
			fused := open[v.mode.GetKind()]
			if fused == nil || int(fused.Offset)+n > protocol.PartitionValues {
				fused = new(wire.Placement)
				open[v.mode.GetKind()] = fused
				deal(fused, 1)
			}
			p.First, p.Partitions, p.Piece, p.Offset = fused.First, 1, fused.Piece, fused.Offset
			fused.Piece++
			fused.Offset += uint32(n)
		}
		placements = append(placements, p)
	}
	return placements, partitions
}

// checkRoom refuses what the cluster cannot hold, before any shard allocates it.
func (m *Machine) checkRoom(j *job, hosts []*member, placements []*wire.Placement, partitions int) error {
	if len(j.variables)+len(placements) > maxVariables {
		return protocol.Errorf(protocol.ErrInvalid, "job %q would have over %d variables; join the small ones", j.name, maxVariables)
	}
	var bytes, memory int64
	count := func(v *wire.Variable) {
		if v.Table == nil {
			bytes += partition.DenseBytes(v) * int64(min(int(m.replicas), len(hosts)))
		}
	}
	for _, p := range placements {
		count(p.Variable)
	}
	for _, other := range m.jobs {
		partitions += len(other.seats)
		for _, v := range other.variables {
			count(v.Variable)
		}
	}
	if partitions > maxPartitions {
		return protocol.Errorf(protocol.ErrInvalid, "the cluster would have %d partitions, over its limit of %d; drop a job, or use tables", partitions, maxPartitions)
	}
	for _, s := range hosts {
		if memory += int64(s.Memory); s.Memory == 0 {
			return nil
		}
	}
	if bytes > memory {
		return protocol.Errorf(protocol.ErrInvalid,
			"the cluster's dense variables would take %d bytes with their copies, and its shards have %d; add shards, drop a job, or raise --max-memory (ShardConfig.MaxMemory)", bytes, memory)
	}
	return nil
}
