package session

import (
	"context"
	"log/slog"
	"time"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/membership"
	"github.com/braid-ml/braid/internal/merge"
	"github.com/braid-ml/braid/internal/secure"
	"github.com/braid-ml/braid/internal/status"
	"github.com/braid-ml/braid/internal/world"
)

// NodeConfig describes a node. Without seeds, it runs a shard that founds a cluster;
// without Bind either, it uses no network.
type NodeConfig struct {
	membership.Network
	Security secure.Config
	// Job is empty for a node that is only a shard.
	Job      string
	ReadOnly bool
	// Expect is how many shards the cluster has when it forms.
	Expect int
	// These are as in actors.ShardConfig.
	Replicas  int
	Witness   bool
	Host      string
	MaxMemory int64
	// Restores names the jobs that nobody may open until this shard has offered their checkpoints.
	Restores []string
	// Traffic, if not nil, counts the bytes on the node's links to shards.
	Traffic *link.Traffic
	// Reporter, if not nil, answers those who ask how the node is.
	Reporter *status.Reporter
	// Timeout and Log have defaults.
	Timeout time.Duration
	Log     *slog.Logger
}

// Node is the actors of one trainer or shard. Package actors implements it.
type Node interface {
	world.Node
	// Context ends, with the cause, when the node begins to stop.
	Context() context.Context
	// Coordinator waits, up to the timeout, until gossip shows a cluster that has formed.
	Coordinator(ctx context.Context) (link.Target, error)
	// StartSender sets the batch's Wake and sends its flights until stop.
	// It calls fail if a flight cannot be settled.
	StartSender(b *merge.Batch, fail func(error)) (stop func())
	// Stop returns once everything is released, which takes a fraction of a second.
	Stop()
}
