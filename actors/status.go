package actors

import (
	"context"

	"github.com/braid-ml/braid/internal/session"
	"github.com/braid-ml/braid/internal/status"
)

// Status is a cluster as its coordinator has it.
type Status struct {
	Shards []ShardStatus `json:"shards"`
	// Jobs names those that have variables.
	Jobs     []string `json:"jobs"`
	Replicas int      `json:"replicas"`
	// Exposed counts the partitions with fewer copies than Replicas.
	Exposed int `json:"exposed"`
	// Settled reports that no partition or vote is moving, and no shard is silent or draining.
	Settled bool `json:"settled"`
	// Losses counts the shards that the cluster has lost without a drain.
	Losses int `json:"losses"`
}

// ShardStatus is one shard's part in a cluster.
type ShardStatus struct {
	Name    string `json:"name"`
	Addr    string `json:"addr"`
	Host    string `json:"host"`
	Witness bool   `json:"witness"`
	// A voter has a copy of the coordinator, and the leader runs it.
	Voter    bool `json:"voter"`
	Leader   bool `json:"leader"`
	Draining bool `json:"draining"`
	Silent   bool `json:"silent"`
	// Primaries and Backups count its copies of partitions.
	Primaries int `json:"primaries"`
	Backups   int `json:"backups"`
}

// Status asks the coordinator.
func (s *Shard) Status(ctx context.Context) (Status, error) { return StatusOf(ctx, s.node) }

// StatusOf is Shard.Status for any node. Like NewNode, it is for braid's own packages.
func StatusOf(ctx context.Context, n session.Node) (Status, error) {
	coordinator, err := n.Coordinator(ctx)
	if err != nil {
		return Status{}, err
	}
	got, err := session.Status(ctx, session.Config{Node: n, Coordinator: coordinator})
	if err != nil {
		return Status{}, err
	}
	summary, members := status.Summarize(got)
	s := Status{Jobs: summary.Jobs, Replicas: summary.Replicas, Exposed: summary.Exposed, Settled: summary.Settled, Losses: summary.Losses}
	for _, m := range members {
		s.Shards = append(s.Shards, ShardStatus(m))
	}
	return s, nil
}
