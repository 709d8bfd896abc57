package actors

import (
	"cmp"
	"net"

	"github.com/asynkron/protoactor-go/actor"
	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/host"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/mesh"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/replica"
	"github.com/braid-ml/braid/internal/wire"
	"github.com/braid-ml/braid/internal/world"
)

// hostActor makes a node a shard. It runs the host and its council, and supervises the partitions.
type hostActor struct {
	*host.Host
	node    *node
	pid     *actor.PID
	context actor.Context // of the message in hand
	inbound inbound
	summer  mesh.Summer
	ready   chan struct{} // closed once pid is set
}

// start runs the host, once the node has its address.
func (h *hostActor) start() {
	n := h.node
	self := &wire.Shard{Name: n.name, Witness: n.config.Witness}
	if n.gossip != nil {
		self.Addr = n.gossip.Addr()
	}
	ip, _, _ := net.SplitHostPort(self.Addr) // a node without a network has no other to be told from
	memory := quota.New(n.config.MaxMemory)
	h.summer.Quota = memory
	self.Host, self.Memory = cmp.Or(n.config.Host, ip), uint64(memory.Limit())
	var retire func()
	if n.config.Job == "" {
		retire = func() { n.fail(errRetired) }
	}
	h.Host = host.New(host.Config{
		Node: n, Self: self, Seeded: len(n.config.Seeds) > 0, Expect: n.config.Expect, Replicas: n.config.Replicas, Quota: memory,
		Restores: n.restores, Announce: h.announce, Fail: n.fail, Retire: retire,
		Spawn: func(create func(world.Post) *replica.Copy) (world.Post, func()) {
			return spawnPartition(h.context, create)
		},
	}, h.post)
	h.pid = n.spawn(actor.PropsFromProducer(func() actor.Actor { return h }), stopAnd(n.fail))
	n.system.ProcessRegistry.Add(callProcess{h.Host}, shardID)
	n.local = target{h.Host, n.system.Root, actor.NewPID(n.name, shardID)}
	close(h.ready)
}

func (h *hostActor) post(message any) {
	<-h.ready
	h.node.system.Root.Send(h.pid, message)
}

func (h *hostActor) Receive(c actor.Context) {
	h.context = c
	if _, stopping := c.Message().(*actor.Stopping); stopping {
		h.Close()
	} else {
		h.Host.Receive(c.Message())
	}
}

func (h *hostActor) announce(cluster string, formed, orphan bool) {
	n := h.node
	meta := proto.CloneOf(n.meta)
	meta.Cluster, meta.Formed, meta.Orphan = cluster, formed, orphan
	if n.gossip != nil {
		n.gossip.Announce(meta)
	} else {
		n.view.Put(membership.Member{Name: n.name, Member: meta})
	}
}

// HandleFailure is for a panic that a copy could not turn into its own failure.
func (h *hostActor) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	stopAnd(h.node.fail)(supervisor, child, h.node.panicked("a partition", reason))
}
