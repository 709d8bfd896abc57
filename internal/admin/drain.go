package admin

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Drain has a shard, given by its name or its HOST:PORT, hand everything over and end. Only with force
// does it leave partitions with fewer copies. If it fails, the shard serves on once this node has left.
func (c *Cluster) Drain(ctx context.Context, shard string, force bool) (*wire.Shard, error) {
	before, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	m, err := find(ctx, before, shard)
	if err != nil {
		return nil, err
	}
	if err := checkDrain(before, m, force); err != nil {
		return nil, err
	}
	log := c.config.Node.Log()
	log.Info("draining", "shard", m.Shard.Name, "partitions", m.Primaries+m.Backups)
	answered := make(chan error, 1)
	c.config.Node.Shard(m.Shard).Send(&link.Call{
		Request:  wire.Request{Op: wire.Op_OP_DRAIN, Member: m.Shard.Id},
		Priority: link.Control, From: c.config.Node.Name(), Done: func(call *link.Call) { answered <- call.Err() },
	})
	select {
	case err = <-answered:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// Its goodbye may overtake its answer.
	if errors.Is(err, protocol.ErrGone) || errors.Is(err, protocol.ErrClosed) {
		same := func(other *wire.Status_Member) bool { return other.Shard.Id == m.Shard.Id }
		if after, failed := c.Status(ctx); failed == nil && after.GetLosses() == before.GetLosses() && !slices.ContainsFunc(after.GetMembers(), same) {
			err = nil
		}
	}
	if err == nil && len(before.Members) == 3 {
		log.Warn("two shards are left, with one voter, so the cluster may not survive a loss; add a shard or a witness")
	}
	return m.Shard, err
}

func find(ctx context.Context, status *wire.Status, shard string) (*wire.Status_Member, error) {
	addrs, _ := membership.Resolve(ctx, shard) // it may be a shard's name
	var found *wire.Status_Member
	var all, matches []string
	for _, m := range status.GetMembers() {
		all = append(all, m.Shard.Addr)
		if addr, _ := netip.ParseAddrPort(m.Shard.Addr); m.Shard.Name == shard || slices.Contains(addrs, addr) {
			found, matches = m, append(matches, m.Shard.Addr)
		}
	}
	switch len(matches) {
	case 0:
		return nil, invalid("the cluster has no such shard; give one of %s", strings.Join(all, ", "))
	case 1:
		return found, nil
	}
	return nil, invalid("that name stands for %d shards; give one of %s", len(matches), strings.Join(matches, ", "))
}

func checkDrain(status *wire.Status, m *wire.Status_Member, force bool) error {
	left := uint32(0) // shards that can take partitions
	for _, other := range status.Members {
		if other != m && !other.Shard.Witness && !other.Draining && !other.Silent {
			left++
		}
	}
	switch {
	case m.Silent:
		return invalid("it does not answer the coordinator, so it can hand nothing over; see whether it runs")
	case m.Shard.Witness:
	case left == 0:
		return invalid(`no other shard can take its partitions; add one first, or save the jobs with "braid checkpoint" and stop it with SIGTERM`)
	case left < status.Replicas && !force:
		return invalid("that would leave each partition with %d of its %d copies; add a shard first, or pass --force", left, status.Replicas)
	}
	return nil
}
