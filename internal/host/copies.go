package host

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/replica"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// hosted is the way to a copy.
type hosted struct {
	post    world.Post
	stop    func()
	version uint64 // of the seat in its last order
}

// follow makes the copies match the maps. Calls that come after it find them so.
func (h *Host) follow(tell *wire.Tell) error {
	if tell.GetVersion() <= h.version {
		return nil
	}
	jobs, orders := map[string]*wire.JobMap{}, map[string][]*replica.Order{}
	for _, name := range tell.Jobs {
		jobs[name] = h.jobs[name]
	}
	for _, m := range tell.Maps {
		var ok bool
		if orders[m.Job], ok = ordersOf(m); !ok {
			return protocol.Errorf(protocol.ErrInvalid, "the map of job %q is malformed", m.Job)
		}
		jobs[m.Job] = m
	}
	keep := map[uint64]bool{}
	for name, m := range jobs {
		if m == nil {
			return protocol.Errorf(protocol.ErrInvalid, "%s has no map of job %q", h.Self.Name, name)
		}
		for _, seat := range m.Seats {
			keep[seat.Partition] = true
		}
	}
	h.keepOnly(keep)
	for _, m := range tell.Maps {
		same := sameSpecs(h.jobs[m.Job], m)
		for _, order := range orders[m.Job] {
			h.order(order, same)
		}
		for _, shard := range m.Shards {
			h.peers[shard.Id] = shard
		}
	}
	h.version, h.jobs = tell.Version, jobs
	for _, id := range slices.Sorted(maps.Keys(h.peers)) {
		if !slices.Contains(tell.Members, id) { // one that fell silent would keep the entries sent to it
			h.Node.Recall(h.peers[id])
			delete(h.peers, id)
		}
	}
	return nil
}

func sameSpecs(a, b *wire.JobMap) bool {
	spec := func(m *wire.JobMap) *wire.Spec {
		return &wire.Spec{Placements: m.GetPlacements(), Sessions: m.GetSessions(), Trainers: m.GetTrainers()}
	}
	return proto.Equal(spec(a), spec(b))
}

// ordersOf returns one for each seat, unless the map contradicts itself.
func ordersOf(m *wire.JobMap) (orders []*replica.Order, ok bool) {
	shards := map[uint64]*wire.Shard{}
	for _, shard := range m.Shards {
		shards[shard.Id] = shard
	}
	for _, seat := range m.Seats {
		unknown := func(id uint64) bool { return shards[id] == nil }
		if len(seat.Holders) == 0 || slices.ContainsFunc(seat.Holders, unknown) || seat.Joiner != 0 && unknown(seat.Joiner) {
			return nil, false
		}
		orders = append(orders, &replica.Order{Job: m.Job, Seat: seat, Shards: shards, Spec: &wire.Spec{Sessions: m.Sessions, Trainers: m.Trainers}})
	}
	for _, p := range m.Placements {
		at, _ := slices.BinarySearchFunc(m.Seats, p.First, func(s *wire.Seat, first uint64) int { return cmp.Compare(s.Partition, first) })
		for ; at < len(orders) && m.Seats[at].Partition-p.First < uint64(p.Partitions); at++ {
			spec := orders[at].Spec
			spec.Placements, spec.Index = append(spec.Placements, p), uint32(m.Seats[at].Partition-p.First)
		}
	}
	return orders, true
}

func (h *Host) order(order *replica.Order, sameSpec bool) {
	c := h.copies[order.Seat.Partition]
	if c != nil {
		if c.version != order.Seat.Version || !sameSpec {
			c.version = order.Seat.Version
			c.post(order)
		}
		return
	}
	config := &h.replicas
	c = &hosted{version: order.Seat.Version}
	c.post, c.stop = h.Spawn(func(post world.Post) *replica.Copy { return replica.New(config, post) })
	c.post(order)
	h.routes.Lock()
	defer h.routes.Unlock()
	h.copies[order.Seat.Partition] = c
}

func (h *Host) keepOnly(keep map[uint64]bool) {
	for _, partition := range slices.Sorted(maps.Keys(h.copies)) {
		if c := h.copies[partition]; !keep[partition] {
			h.routes.Lock()
			delete(h.copies, partition)
			h.routes.Unlock()
			c.stop()
		}
	}
}

type reportKey struct {
	partition, shard uint64
	kind             wire.Report_Kind
}

// report passes the copies' news on, with one request under way at a time.
func (h *Host) report(reports []*wire.Report) {
	for _, r := range reports {
		key := reportKey{r.Partition, r.Shard, r.Kind}
		if h.reports[key].GetVersion() < r.Version {
			h.reports[key] = r
		}
	}
	if h.telling || len(h.reports) == 0 || h.orphan {
		return
	}
	batch := slices.SortedFunc(maps.Values(h.reports), func(a, b *wire.Report) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Shard, b.Shard))
	})
	clear(h.reports)
	h.telling = true
	h.ask(&wire.Control{Command: &wire.Control_Reports{Reports: &wire.Reports{Reports: batch}}}, func(err error) {
		if h.telling = false; err == nil {
			batch = nil
		}
		h.report(batch)
	})
}
