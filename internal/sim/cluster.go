package sim

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/coordinator"
	"github.com/braid-ml/braid/internal/host"
	"github.com/braid-ml/braid/internal/wire"
)

// cluster is what the simulator has started.
type cluster struct {
	shards   []*node // alive
	trainers []*trainer
	healed   time.Duration // when the last pause or cut ends
	// fragile is set once the faults are more than braid promises to survive. A job may then be lost, loudly.
	fragile, lost bool
}

// startShard starts one with two replicas, at a free address if addr is empty.
func (s *sim) startShard(addr string, seeded, witness bool, expect int) *node {
	n := s.newNode("shard", addr, &wire.Member{Shard: true, Expect: uint32(expect)})
	s.logf("%s starts at %s", n.name, n.addr)
	n.post = n.mailbox(func(message any) { n.host.Receive(message) })
	n.host = host.New(host.Config{
		Node: n, Self: &wire.Shard{Name: n.name, Addr: n.addr, Host: n.addr, Witness: witness}, Seeded: seeded, Expect: expect, Replicas: 2,
		Restores: func() []string { return nil }, Spawn: n.spawn,
		Fail: func(err error) { s.failf("%s failed: %v", n.name, err) },
		Announce: func(cluster string, formed, orphan bool) {
			n.meta = proto.CloneOf(n.meta)
			n.meta.Cluster, n.meta.Formed, n.meta.Orphan = cluster, formed, orphan
			n.view.Put(n.member())
			s.gossip(n)
		},
	}, n.post)
	s.shards = append(s.shards, n)
	return n
}

// found starts a cluster in one of the two ways, in any order.
func (s *sim) found(size int, witness bool) {
	first := s.oneIn(2)
	for _, i := range s.Perm(size) {
		s.startShard("", !first || i > 0, witness && i == size-1, size)
		s.pass(s.between(0, time.Second/time.Duration(size)))
	}
}

func (s *sim) endShard(n *node, how state) {
	s.shards = slices.DeleteFunc(s.shards, func(other *node) bool { return other == n })
	n.end(how)
}

// leader returns the shard that runs the coordinator in the newest term, or nil.
func (s *sim) leader() (leader *node) {
	var term uint64
	for _, n := range s.shards {
		if known := n.host.Known(); known.GetTerm() > term && known.Leader == n.host.Council().Self.Id {
			leader, term = n, known.Term
		}
	}
	return leader
}

// settled reports whether all shards are in, and every vote and copy is where it belongs.
func (s *sim) settled() bool {
	leader := s.leader()
	if leader == nil || !leader.host.Known().Formed {
		return false
	}
	machine := leader.host.Council().Machine()
	members := machine.Members()
	if len(members) != len(s.shards) || slices.ContainsFunc(members, func(m coordinator.Member) bool { return m.Offline || m.Applied < m.Due }) {
		return false
	}
	for _, n := range s.shards {
		if c := n.host.Council(); c == nil || !slices.ContainsFunc(members, func(m coordinator.Member) bool { return m.Id == c.Self.Id }) {
			return false
		}
	}
	status := machine.Status()
	return status.Seated && status.Exposed == 0 && status.Moving == 0
}

// settle waits until the cluster has been settled for a while. Sooner, the followers
// may not know of it, or the leader of what a fault that has just ended set off.
func (s *sim) settle() {
	since := s.now
	s.until("the cluster has settled", 100*time.Second, func() bool {
		if !s.settled() {
			since = s.now
		}
		return s.lost || s.now-since > 200*time.Millisecond && s.now > s.healed+2*time.Second
	})
}

// close frees the partitions, whose memory is not the collector's.
func (s *sim) close() {
	for _, n := range s.nodes {
		for _, c := range n.copies {
			c.Close()
		}
	}
}
