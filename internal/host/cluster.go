package host

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/council"
	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/replica"
	"github.com/braid-ml/braid/internal/wire"
)

// orphanTicks is how long a shard gives its own cluster to come back once it sees a new one.
const orphanTicks = 20

// standing is what lasts from one stay in a cluster to the next.
type standing struct {
	announced announcement
	losses    []*wire.Loss    // for the next cluster to know
	probe     *council.Client // of a cluster that this founder may yield to
	drained   bool
	closed    bool
}

type announcement struct {
	cluster        string
	formed, orphan bool
}

// stay is a shard's time in a cluster under one id.
type stay struct {
	self     *wire.Shard
	council  *council.Council
	client   *council.Client
	polls    []*link.Call
	pings    []ping
	enlisted bool
	// An orphan's coordinator seems lost. It keeps its partitions until it has had
	// another cluster in sight for a while, since a split may look the same.
	orphan   bool
	tempted  int // ticks
	draining *drain

	replicas replica.Config
	version  uint64
	jobs     map[string]*wire.JobMap
	peers    map[uint64]*wire.Shard // that the maps have named
	reports  map[reportKey]*wire.Report
	telling  bool // whether reports are under way
}

// clusters returns the shards that gossip shows in each cluster but this shard's.
func (h *Host) clusters() map[string][]membership.Member {
	clusters := map[string][]membership.Member{}
	for _, m := range h.Node.View().Select(func(m membership.Member) bool {
		return m.Cluster != "" && m.Cluster != h.Cluster() && m.Name != h.Self.Name
	}) {
		clusters[m.Cluster] = append(clusters[m.Cluster], m)
	}
	return clusters
}

// seek gives a shard a cluster, if it has none and can.
func (h *Host) seek() {
	if h.stay != nil || h.drained || h.closed {
		return
	}
	if clusters := h.clusters(); len(clusters) == 1 {
		h.join(slices.Collect(maps.Keys(clusters))[0])
	} else if len(clusters) == 0 && h.mayFound() {
		h.found()
	}
}

// mayFound is true on one shard at most: one without seeds, or else the first by name of those that
// know the cluster's size, once all of it is present. Orphans alone found nothing, since they may yet recover.
func (h *Host) mayFound() bool {
	shards := h.Node.View().Select(func(m membership.Member) bool { return m.Shard })
	if h.stay != nil && !slices.ContainsFunc(shards, func(m membership.Member) bool { return !m.Orphan && m.Cluster == "" && m.Name != h.Self.Name }) {
		return false
	}
	first := slices.IndexFunc(shards, func(m membership.Member) bool { return m.Expect > 0 })
	return !h.Seeded || first >= 0 && shards[first].Name == h.Self.Name && len(shards) >= h.Expect
}

func (h *Host) found() {
	config := h.begin("")
	h.council, h.enlisted = council.Found(config, h.enlistment()), true
	h.losses = nil
	h.remain()
}

func (h *Host) join(cluster string) {
	config := h.begin(cluster)
	h.council = council.New(config)
	h.ask(&wire.Control{Command: &wire.Control_Enlist{Enlist: h.enlistment()}}, func(err error) {
		switch {
		case err == nil:
			h.enlisted, h.losses = true, nil
			h.announce()
			h.remain()
		case errors.Is(err, protocol.ErrShardLost): // gossip showed a cluster that is no more
			h.leave()
		default:
			h.Fail(err)
		}
	})
}

// begin starts a stay, in a new cluster if none is named.
func (h *Host) begin(cluster string) council.Config {
	s := &stay{
		self: &wire.Shard{Name: h.Self.Name, Addr: h.Self.Addr, Host: h.Self.Host, Witness: h.Self.Witness, Memory: h.Self.Memory},
		jobs: map[string]*wire.JobMap{}, peers: map[uint64]*wire.Shard{}, reports: map[reportKey]*wire.Report{},
	}
	s.self.Id = h.Node.Random()>>2 + 1 // Raft keeps the highest for itself
	s.self.Cluster = cmp.Or(cluster, fmt.Sprintf("cluster-%012x", h.Node.Random()>>16))
	h.stay = s
	h.cluster.Store(s.self.Cluster)
	s.replicas = replica.Config{Node: h.Node, Self: s.self, Quota: h.Quota, Report: func(reports []*wire.Report) {
		h.during(s, func() { h.report(reports) })
	}}
	s.client = council.NewClient(h.Node, s.self.Cluster, func(id uint64) { h.during(s, func() { s.council.Down(id) }) })
	return council.Config{Node: h.Node, Self: s.self, Post: h.post, Connected: func(node string) bool { return h.callers[node] }, Learn: h.learn}
}

// during has f run on the host's goroutine, unless the stay is over by then.
func (h *Host) during(s *stay, f func()) {
	h.post(func() {
		if h.stay == s {
			f()
		}
	})
}

func (h *Host) enlistment() *wire.Enlist {
	return &wire.Enlist{Shard: h.self, Replicas: uint32(h.Replicas), Expect: uint32(h.Expect), Restores: h.Restores(), Losses: h.losses}
}

// ask sends a request, in a session of its own unless it has one.
func (h *Host) ask(c *wire.Control, done func(error)) {
	if c.Session == 0 {
		c.Session, c.Number = h.Node.Random()|1, 1
	}
	s := h.stay
	s.client.Send(&link.Call{Request: wire.Request{Control: c}, Done: func(call *link.Call) { h.during(s, func() { done(call.Err()) }) }})
}

// remain waits to hear that the shard is out, and then has it join again, empty.
func (h *Host) remain() {
	h.ask(&wire.Control{Command: &wire.Control_Stay{Stay: h.self.Id}}, func(err error) {
		switch cluster := h.self.Cluster; {
		case h.drained:
		case err != nil:
			h.orphan = true
			h.Node.Log().Warn("the coordinator is lost; keeping the partitions until it is back, or there is a new cluster", "cause", err)
			h.announce()
		case h.draining != nil:
			h.endDrain(nil)
		default:
			known := h.Known()
			h.Node.Log().Warn("the cluster went on without this shard; joining it again, empty")
			h.leave()
			h.join(cluster)
			h.client.Learn(known)
		}
	})
}

// checkCluster runs at each tick of a stay.
func (h *Host) checkCluster() {
	switch {
	case !h.enlisted || h.drained:
	case h.orphan && h.client.Lost() == nil:
		h.orphan, h.tempted = false, 0
		h.Node.Log().Info("the coordinator is back")
		h.announce()
		h.remain()
		h.report(nil)
	case h.orphan:
		h.checkOrphan()
	case h.council.Machine() != nil && h.ticks%2 == 0:
		h.checkRivals()
	}
}

func (h *Host) checkOrphan() {
	clusters := h.clusters()
	founds := len(clusters) == 0 && h.mayFound()
	if h.tempted++; len(clusters) != 1 && !founds {
		h.tempted = 0
	}
	if h.tempted < orphanTicks {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(h.jobs)) {
		h.losses = append(h.losses, &wire.Loss{Job: name, Saved: h.jobs[name].Saved})
	}
	if h.leave(); founds {
		h.found()
	} else {
		h.join(slices.Collect(maps.Keys(clusters))[0])
	}
}

// checkRivals has a founder that is alone and empty join an older cluster that
// answers. That is what a first shard finds when it is started again without seeds.
func (h *Host) checkRivals() {
	if h.probe != nil || !h.council.Machine().Idle() {
		return
	}
	self := h.Node.View().Select(func(m membership.Member) bool { return m.Name == h.Self.Name })
	clusters := h.clusters()
	for _, cluster := range slices.Sorted(maps.Keys(clusters)) {
		if len(self) == 0 || !slices.ContainsFunc(clusters[cluster], func(m membership.Member) bool { return m.Started < self[0].Started }) {
			continue
		}
		s, probe := h.stay, council.NewClient(h.Node, cluster, nil)
		h.probe = probe
		probe.Probe(func(err error) {
			h.post(func() {
				if h.endProbe(); err == nil && h.stay == s && s.council.Machine().Idle() {
					h.Node.Log().Info("joining the older cluster that this shard has met")
					h.leave()
					h.join(cluster)
				}
			})
		})
		return
	}
}

func (h *Host) endProbe() {
	if probe := h.probe; probe != nil {
		h.probe = nil
		probe.Close()
	}
}

// leave ends the stay, if any, and frees its partitions.
func (h *Host) leave() {
	s := h.stay
	if s == nil {
		return
	}
	if s.draining != nil { // nothing is left to hand over
		h.endDrain(nil)
	}
	h.keepOnly(nil)
	h.stay = nil
	h.cluster.Store("")
	h.known.Store(nil)
	s.council.Close()
	s.client.Close()
	for _, p := range s.pings {
		s.polls = append(s.polls, p.Call)
	}
	for _, call := range s.polls {
		h.serve(call)
	}
	h.announce()
}

func (h *Host) announce() {
	var now announcement
	if h.stay != nil && h.enlisted && !h.drained {
		if now = (announcement{h.self.Cluster, h.Known().GetFormed(), false}); h.orphan {
			now = announcement{orphan: true}
		}
	}
	if now != h.announced && !h.closed {
		h.announced = now
		h.Announce(now.cluster, now.formed, now.orphan)
	}
}
