package actors

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// host makes a node a shard. As an actor it follows the coordinator's maps and
// supervises the partitions; as a link.Target it routes calls to them.
type host struct {
	node        *node
	pid         *actor.PID
	coordinator atomic.Pointer[actor.PID] // set if this shard founded the cluster
	cluster     atomic.Value              // a string, empty while the shard has none
	restored    atomic.Bool               // whether the node's checkpoint has been offered
	inbound     inbound

	routes     sync.RWMutex
	partitions map[uint64]*partitionActor

	leader string // the node of the coordinator
	jobs   map[string]*hostedJob
}

type hostedJob struct {
	version uint64
	specs   map[uint64]*partition.Spec
}

// formed is the coordinator's word that the expected shards are in.
type formed struct{}

func startHost(n *node) *host {
	h := &host{node: n, partitions: map[uint64]*partitionActor{}, jobs: map[string]*hostedJob{}}
	h.cluster.Store("")
	h.pid = n.spawn(actor.PropsFromProducer(func() actor.Actor { return h }), stopAnd(n.fail))
	n.system.ProcessRegistry.Add(callProcess{h}, shardID)
	return h
}

func (h *host) clusterID() string { return h.cluster.Load().(string) }

// Send routes a call, on its sender's goroutine.
func (h *host) Send(call *link.Call) {
	root := h.node.system.Root
	switch call.Request.Op {
	case wire.Op_OP_ENLIST, wire.Op_OP_MAP:
		root.Send(h.pid, call)
	case wire.Op_OP_CONTROL:
		if !h.tellCoordinator(call) {
			call.Finish(protocol.Errorf(protocol.ErrInternal, "%s does not run the coordinator", h.node.name))
		}
	default:
		h.routes.RLock()
		p := h.partitions[call.Request.Partition]
		if p != nil {
			p.holders.Add(1)
		}
		h.routes.RUnlock()
		if p == nil {
			call.Finish(protocol.Errorf(protocol.ErrFenced, "%s no longer holds the variable", h.node.name))
			return
		}
		root.Send(p.pid, call)
		p.release(root)
	}
}

func (*host) Conn() *link.Conn { return nil }

func (h *host) tellCoordinator(message any) bool {
	pid := h.coordinator.Load()
	if pid != nil {
		h.node.system.Root.Send(pid, message)
	}
	return pid != nil
}

func (h *host) Receive(c actor.Context) {
	switch m := c.Message().(type) {
	case membersChanged:
		if h.shouldFound() {
			h.cluster.Store(h.node.name)
			h.announce(false)
			h.coordinator.Store(spawnCoordinator(c, h.node))
		}
		h.tellCoordinator(m)
	case formed:
		h.announce(true)
	case nodeLost:
		if m.node == h.leader {
			h.node.config.Log.Warn("the coordinator is gone, and its jobs with it; waiting for a new cluster", "cause", m.cause)
			h.join("", "")
		}
	case *link.Call:
		if m.Request.Op == wire.Op_OP_ENLIST {
			m.Finish(h.enlist(c, m))
		} else {
			m.Finish(h.follow(c, m.Request.Map))
		}
	}
}

// shouldFound is true on one shard at most: alone without seeds, or else the first by name
// of those that know the cluster's size, once all of it is present and none of it has another.
func (h *host) shouldFound() bool {
	n := h.node
	if h.clusterID() != "" || n.ctx.Err() != nil {
		return false
	}
	if len(n.config.Seeds) == 0 {
		return true
	}
	shards := n.view.Select(func(m membership.Member) bool { return m.Shard })
	first := slices.IndexFunc(shards, func(m membership.Member) bool { return m.Expect > 0 })
	return first >= 0 && shards[first].Name == n.name && len(shards) >= n.config.Expect &&
		!slices.ContainsFunc(shards, func(m membership.Member) bool { return m.Cluster != "" })
}

func (h *host) announce(coordinator bool) {
	n := h.node
	meta := proto.CloneOf(n.meta)
	meta.Cluster, meta.Coordinator = h.clusterID(), coordinator
	if n.gossip != nil {
		n.gossip.Announce(meta)
	} else {
		n.view.Put(membership.Member{Name: n.name, Member: meta})
	}
}

func (h *host) enlist(c actor.Context, call *link.Call) error {
	n, e := h.node, call.Request.Enlist
	if cluster := h.clusterID(); e.GetCoordinator() == nil || cluster != "" && cluster != e.Cluster {
		return protocol.Errorf(protocol.ErrInvalid, "%s is in cluster %s", n.name, cluster)
	}
	if e.Coordinator.Name != n.name {
		h.join(e.Cluster, e.Coordinator.Name)
		n.watch(e.Coordinator, c.Self())
	}
	if !h.restored.Load() {
		call.Reply.Restores = n.config.Restores
	}
	return nil
}

// join empties the shard and makes it part of a cluster, or of none.
func (h *host) join(cluster, leader string) {
	for name := range h.jobs {
		h.retain(name, nil)
	}
	h.leader = leader
	h.cluster.Store(cluster)
	h.announce(false)
}

// follow makes the partitions match a map. Calls that come after it find them so.
func (h *host) follow(c actor.Context, m *wire.JobMap) error {
	if h.clusterID() == "" {
		return emptied(h.node.endpoint("")) // its partitions must never come back as zeros
	}
	if job := h.jobs[m.GetJob()]; m == nil || job != nil && job.version >= m.Version {
		return nil
	}
	specs := partition.Specs(m, h.node.name)
	h.retain(m.Job, specs)
	if len(specs) > 0 {
		h.jobs[m.Job] = &hostedJob{m.Version, specs}
	}
	for id, spec := range specs {
		if p := h.partitions[id]; p != nil {
			c.Send(p.pid, spec)
			continue
		}
		state, err := partition.New(spec)
		if err != nil {
			return protocol.Errorf(protocol.ErrInternal, "%s cannot hold %q: %v", h.node.name, spec.Placements[0].Variable.GetName(), err)
		}
		p := spawnPartition(c, state)
		h.routes.Lock()
		h.partitions[id] = p
		h.routes.Unlock()
	}
	return nil
}

func emptied(shard *wire.Shard) error {
	return protocol.Errorf(protocol.ErrShardLost, "shard %s at %s is lost: it emptied itself when the coordinator stopped answering", shard.Name, shard.Addr)
}

// retain forgets a job, and stops those of its partitions that are not in keep.
func (h *host) retain(name string, keep map[uint64]*partition.Spec) {
	job := h.jobs[name]
	if job == nil {
		return
	}
	delete(h.jobs, name)
	for id := range job.specs {
		if p := h.partitions[id]; p != nil && keep[id] == nil {
			h.routes.Lock()
			delete(h.partitions, id)
			h.routes.Unlock()
			p.release(h.node.system.Root)
		}
	}
}

// HandleFailure lets a partition that panicked run on only to fail its calls: stopping it would drop them silently.
func (h *host) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, message any) {
	if pid := h.coordinator.Load(); pid != nil && pid.Equal(child) {
		stopAnd(h.node.fail)(supervisor, child, h.node.panicked("the coordinator", reason))
		return
	}
	cause := protocol.Errorf(protocol.ErrInternal, "%w; restore the job from a checkpoint", h.node.panicked("a partition", reason))
	for _, p := range h.partitions {
		if p.pid.Equal(child) {
			p.broken.Store(&cause)
		}
	}
	if call, ok := message.(*link.Call); ok && call != nil {
		call.Finish(cause)
	}
	supervisor.ResumeChildren(child)
}
